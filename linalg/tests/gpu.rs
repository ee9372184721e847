//! The dense kinds on an emulated GPU, and on a real one if this machine has one.

use froth_core::{Builder, Decision, Failure, InOut, Kind, Offer, Policy, Processor, Runtime, Simulation};
use froth_linalg::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Triangle, dense, kernels};
use froth_partition::{Matrix, Placement};
use ndarray::{Array2, ShapeBuilder, Zip};
use num_complex::Complex;
use num_traits::One;
use std::io::Write;
use std::sync::Mutex;

const OPS: [Op; 3] = [Op::None, Op::Transpose, Op::Adjoint];
const TRIANGLES: [Triangle; 2] = [Triangle::Lower, Triangle::Upper];

/// A fault ruins the GPU for the whole process until its runtimes have ended, so tests take turns.
static REAL_GPU: Mutex<()> = Mutex::new(());

fn on_gpu() -> Builder {
    Runtime::builder().workers(2).model_cache("off").split_policy(|_: &Offer| Decision::WholeOn(Processor::Gpu))
}

fn on_real_gpu(name: &str, settings: Builder, test: impl FnOnce(&Runtime)) {
    let _turn = REAL_GPU.lock();
    match settings.emulated_gpus(0).gpus(1).build() {
        Ok(rt) => test(&rt),
        // The test harness hides what `eprintln` writes.
        Err(reason) => _ = writeln!(std::io::stderr(), "{name}: not run on a real GPU: {reason}"),
    }
}

fn on_both(name: &str, settings: Builder, test: impl Fn(&Runtime)) {
    test(&settings.clone().emulated_gpus(1).build().unwrap());
    on_real_gpu(name, settings, test);
}

/// Bit `operand` of `orders` chooses its memory order. It is far from singular if it is square.
fn sample<T: Scalar>(dim: (usize, usize), orders: usize, operand: usize) -> Array2<T> {
    let wave =
        |i: usize, j: usize, k: usize| T::Real::from_f64(((i * 31 + j * 17 + k * 5) as f64).sin() / dim.0 as f64);
    let entry = |(i, j)| match i == j {
        true => T::from_f64(3.0),
        false => T::from_parts(wave(i, j, operand), wave(j, i, operand + 3)),
    };
    Array2::from_shape_fn(dim.set_f(orders >> operand & 1 == 0), entry)
}

#[track_caller]
fn assert_near<T: Scalar>(got: Matrix<T>, want: &Array2<T>, case: std::fmt::Arguments) {
    let is_near = |&got: &T, &want: &T| Scalar::abs(got - want).to_f64() < 1e3 * T::EPSILON;
    assert!(Zip::from(&got.into_array().unwrap()).and(want).all(is_near), "{case} for {:?}", T::TAG);
}

fn every_form<T: Scalar>(rt: &Runtime) {
    let place = |array: &Array2<T>| Matrix::placed(rt, array.clone(), Placement::block_cyclic(24));
    let (m, n, k) = (37, 25, 30);
    let (alpha, beta) = (T::from_parts(T::Real::from_f64(0.5), T::Real::one()), T::from_f64(-2.0));
    for orders in 0..8 {
        for (op_a, op_b) in OPS.into_iter().flat_map(|a| OPS.map(|b| (a, b))) {
            let (a, b) = (sample(op_a.apply((m, k)), orders, 0), sample(op_b.apply((k, n)), orders, 1));
            let mut want = sample((m, n), orders, 2);
            let got = place(&want);
            dense::gemm(rt, alpha, (op_a, &place(&a)), (op_b, &place(&b)), beta, &got);
            kernels::gemm(alpha, op_a, a.view(), op_b, b.view(), beta, want.view_mut());
            assert_near(got, &want, format_args!("gemm {op_a:?} {op_b:?} {orders}"));
        }
    }
    for (orders, triangle) in (0..4).flat_map(|orders| TRIANGLES.map(|triangle| (orders, triangle))) {
        for op in [Op::None, Op::Adjoint] {
            let (a, mut want) = (sample::<T>(op.apply((m, k)), orders, 0), sample((m, m), orders, 1));
            let got = place(&want);
            dense::herk::<T>(rt, triangle, alpha.re(), (op, &place(&a)), beta.re(), &got);
            kernels::herk(triangle, op, alpha.re(), a.view(), beta.re(), want.view_mut());
            assert_near(got, &want, format_args!("herk {triangle:?} {op:?} {orders}"));
        }
        for (op, (side, len)) in OPS.into_iter().flat_map(|op| [(op, (Side::Left, m)), (op, (Side::Right, n))]) {
            for diagonal in [Diagonal::Stored, Diagonal::Unit] {
                let (a, mut want) = (sample::<T>((len, len), orders, 0), sample((m, n), orders, 1));
                let got = place(&want);
                dense::trsm(rt, side, triangle, diagonal, (op, &place(&a)), &got);
                kernels::trsm(side, triangle, op, diagonal, a.view(), want.view_mut());
                assert_near(got, &want, format_args!("trsm {side:?} {triangle:?} {op:?} {diagonal:?} {orders}"));
            }
        }
    }
    (0..2).for_each(|order| factors_right::<T>(rt, (m, 24), order, false));
}

/// The upper triangle must stay as it is, too.
fn factors_right<T: Scalar>(rt: &Runtime, (size, block): (usize, usize), order: usize, is_pinned: bool) {
    let mut want = sample::<T>((size, size), order, 0);
    let got = Matrix::placed(rt, want.clone(), Placement::block_cyclic(block));
    if is_pinned {
        rt.pin(&got).unwrap();
    }
    dense::potrf(rt, &got);
    kernels::potrf(want.view_mut(), 0).unwrap();
    assert_near(got, &want, format_args!("potrf {size} {order} {is_pinned}"));
}

#[test]
fn kernels_take_every_scalar_form_and_memory_order() {
    on_both("kernels", on_gpu(), |rt| {
        every_form::<f32>(rt);
        every_form::<f64>(rt);
        every_form::<Complex<f32>>(rt);
        every_form::<Complex<f64>>(rt);
        let stats = rt.stats().unwrap();
        assert_eq!(stats.gpu_tasks, stats.tasks);
    });
}

#[test]
fn cholesky_is_right_under_a_budget_from_pinned_and_ordinary_memory() {
    on_both("budget", on_gpu().gpu_budget(2 * 700 * 700), |rt| {
        (0..4).for_each(|case| factors_right::<f64>(rt, (700, 150), case % 2, case > 1));
        let stats = rt.stats().unwrap();
        assert_eq!(stats.gpu_tasks, stats.tasks);
    });
}

#[test]
fn a_bad_pivot_names_its_row() {
    on_both("pivots", on_gpu(), |rt| {
        for (pivot, order) in
            [-2.0, 0.0, f64::NAN, f64::INFINITY].into_iter().flat_map(|pivot| [(pivot, 0), (pivot, 1)])
        {
            let mut array = Array2::zeros((400, 400).set_f(order == 0));
            array.diag_mut().fill(4.0);
            (array[[341, 300]], array[[341, 341]]) = (2.0, pivot + 1.0);
            dense::potrf(rt, &Matrix::placed(rt, array, Placement::block_cyclic(200)));
            let error: NotPositiveDefinite = rt.wait().unwrap_err().downcast().unwrap();
            assert_eq!((error.row, error.pivot.to_string()), (341, pivot.to_string()));
        }
    });
}

type Unary = Kind<InOut<Matrix>>;

fn double(mut a: ndarray::ArrayViewMut2<f64>) -> Result<(), Failure> {
    a *= 2.0;
    Ok(())
}

static CHECKED: Unary = Unary::new("checked").cuda(|gpu, _| {
    gpu.then(|| Err(Failure::new("checked too late")));
    Ok(())
});

static UNAVAILABLE: Unary = Unary::new("unavailable")
    .cpu(|_, a| double(a))
    .cuda(|gpu, _| Err(gpu.unavailable("as this test wants")))
    .split(|s, _| s.decline());

#[allow(unsafe_code)]
static FAULTY: Unary = Unary::new("faulty").cuda(|gpu, _| {
    use cudarc::driver::result::{launch_kernel, module};
    let ptx = c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry fault() { trap; }\n";
    // SAFETY: the kernel takes no argument, and touches no memory.
    unsafe {
        let function = module::get_function(module::load_data(ptx.as_ptr().cast())?, c"fault".into())?;
        Ok(launch_kernel(function, (1, 1, 1), (1, 1, 1), 0, gpu.stream().cast(), &mut [])?)
    }
});

#[test]
fn a_kernel_can_fail_late_or_leave_its_kind_to_the_cores() {
    on_real_gpu("late failures", on_gpu(), |rt| {
        let [a, b] = [(); 2].map(|()| Matrix::new(rt, Array2::ones((3, 3))));
        rt.submit(&CHECKED, &a);
        assert_eq!(rt.wait().unwrap_err().message(), "checked too late");
        (0..2).for_each(|_| rt.submit(&UNAVAILABLE, &b));
        assert_eq!(b.into_array().unwrap().sum(), 36.0);
    });
}

/// A fault cannot be undone in its process, so this test runs itself in another.
#[test]
fn a_fault_is_its_task_s_error_and_the_cores_carry_on() {
    const IS_ALONE: &str = "FROTH_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output = test.arg("a_fault_is").env(IS_ALONE, "1").stderr(std::process::Stdio::inherit()).output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    on_real_gpu("faults", on_gpu(), |rt| {
        let [a, factored] = [(); 2].map(|()| Matrix::new(rt, Array2::<f64>::eye(3)));
        dense::potrf(rt, &factored);
        rt.wait().unwrap();
        rt.submit(&FAULTY, &a);
        let error = rt.wait().unwrap_err();
        assert!(error.task() == Some("faulty") && error.message().starts_with("CUDA_ERROR_"), "{error}");
        assert!(rt.fetch(&factored).unwrap_err().message().contains("was lost on GPU 0"));
        factors_right::<f64>(rt, (40, 16), 0, false);
    });
}

/// Cholesky from host to host, on 16 simulated cores and a GPU that is `advantage` times as fast as all of them.
fn simulated_seconds(size: usize, advantage: f64, settings: Builder) -> f64 {
    let machine = Simulation::modelled(1).core_gflops(50.0).gpu_gflops(advantage * 16.0 * 50.0);
    let run = machine.settings(settings.workers(16).gpus(1)).run(|rt| {
        let a = Matrix::<f64>::zeros(rt, (size, size), Placement::block_cyclic(dense::default_block(rt, size)));
        dense::potrf(rt, &a);
        rt.visit_local(a.part().input(), |_| ()).unwrap();
    });
    run.unwrap().seconds
}

#[test]
fn simulated_cores_help_a_slow_gpu_and_do_not_hinder_a_fast_one() {
    let seconds =
        |advantage, policy: Policy| simulated_seconds(16384, advantage, Runtime::builder().split_policy(policy));
    let auto = seconds(3.0, Policy::Auto);
    assert!(auto < 0.85 * simulated_seconds(16384, 3.0, on_gpu()));
    assert!([2048, 1024, 512].into_iter().all(|size| auto < seconds(3.0, Policy::Size(size))));
    assert!(seconds(80.0, Policy::Auto) < 1.02 * simulated_seconds(16384, 80.0, on_gpu()));
}

#[test]
fn a_simulated_gpu_that_holds_a_quarter_of_the_matrix_keeps_most_of_its_rate() {
    let seconds = |settings| simulated_seconds(32768, 60.0, settings);
    assert!(0.7 * seconds(Runtime::builder().gpu_budget(2 << 30)) < seconds(Runtime::builder()));
}
