//! A kind with a CUDA kernel of its own, compiled at run time by NVRTC. Without a GPU it runs on cores.
#![allow(unsafe_code)]

use cudarc::driver::{result as cu, sys};
use froth::prelude::*;
use froth::{Cuda, DeviceViewMut};
use std::ffi::{CString, c_void};

const SOURCE: &str = r#"
extern "C" __global__ void logistic(double *x, size_t run, size_t runs, size_t ld, unsigned steps) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < run * runs; at += gridDim.x * blockDim.x) {
        double *entry = x + at % run + at / run * ld, value = *entry;
        for (unsigned step = 0; step < steps; step++) value = 2.5 * value * (1.0 - value);
        *entry = value;
    }
}"#;

/// Iterates `x = 2.5 x (1 - x)` on each entry, which converges to 0.6.
type Logistic = Kind<(u32, InOut<Matrix>)>;
static LOGISTIC: Logistic = Logistic::new("logistic")
    .cost(|(steps, x)| 3.0 * f64::from(*steps) * x.len() as f64)
    .cpu(|_, (steps, mut x)| {
        (0..steps).for_each(|_| x.mapv_inplace(|value| 2.5 * value * (1.0 - value)));
        Ok(())
    })
    .cuda(|gpu, (steps, x)| launch(gpu, steps, x))
    .split(|s, (steps, x)| match s.tile_size() {
        Some(size) => x.tiles(size).for_each(|&tile| s.submit(&LOGISTIC, (steps, tile))),
        None => s.decline(),
    });

/// The compiled kernel. A stream keeps one, since each GPU needs its own.
#[derive(Default)]
struct Compiled(Option<sys::CUfunction>);

// SAFETY: a function belongs to a context, not to a thread.
unsafe impl Send for Compiled {}

fn compile<A>(gpu: &Cuda<A>) -> Result<sys::CUfunction, Failure> {
    // SAFETY: it only loads NVIDIA's library.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(gpu.unavailable("NVRTC was not found"));
    }
    let ptx = CString::new(cudarc::nvrtc::compile_ptx(SOURCE)?.to_src())?;
    // SAFETY: the text is PTX, and the GPU's context is current.
    Ok(unsafe { cu::module::get_function(cu::module::load_data(ptx.as_ptr().cast())?, c"logistic".into()) }?)
}

fn launch<A>(gpu: &Cuda<A>, mut steps: u32, mut x: DeviceViewMut<f64>) -> Result<(), Failure> {
    let mut compiled = gpu.local::<Compiled>();
    let function = compiled.0.map_or_else(|| compile(gpu), Ok)?;
    compiled.0 = Some(function);
    let (rows, cols) = x.dim();
    let (mut run, mut runs) = if x.order() == ndarray::Order::ColumnMajor { (rows, cols) } else { (cols, rows) };
    let (mut first, mut ld) = (x.as_mut_ptr(), x.ld());
    let mut arguments: [*mut c_void; 5] = [
        (&raw mut first).cast(),
        (&raw mut run).cast(),
        (&raw mut runs).cast(),
        (&raw mut ld).cast(),
        (&raw mut steps).cast(),
    ];
    // SAFETY: the arguments have the kernel's types, and it stays inside the view.
    Ok(unsafe { cu::launch_kernel(function, (1024, 1, 1), (256, 1, 1), 0, gpu.stream().cast(), &mut arguments) }?)
}

fn main() -> froth::Result<()> {
    // Left to itself, the runtime would not start a GPU for so little work.
    let rt = Runtime::builder().split_policy(|_: &Offer| Decision::WholeOn(Processor::Gpu)).build()?;
    let x = Matrix::from_fn(&rt, (1000, 1000), Placement::block_cyclic(500), |i, j| (1 + i + j) as f64 / 2001.0);
    rt.submit(&LOGISTIC, (200, &x));
    let farthest = x.into_array()?.fold(0.0, |farthest: f64, value| farthest.max((value - 0.6).abs()));
    let stats = rt.stats()?;
    if rt.rank() == 0 {
        println!("converged: {}, with {} kernels on a GPU", farthest < 1e-12, stats.gpu_tasks);
    }
    rt.finish()
}
