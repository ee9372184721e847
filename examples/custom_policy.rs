//! A split policy of one's own, beside the built-in ones, on a Cholesky factorization.
//!
//!     cargo run --release --example custom_policy

use froth::linalg::dense::{lower_from_fn, potrf};
use froth::prelude::*;

/// Splits the critical path finely, and the rest only while cores lack work. A GPU takes what it can, whole.
fn critical_path_first(offer: &Offer) -> Decision {
    let cores_lack_work = offer.backlog(Processor::Cpu) < offer.workers(Processor::Cpu);
    match offer.extent() {
        ..=128 => Decision::Whole,
        _ if offer.kind() == "potrf" => Decision::Split,
        _ if offer.can_run_on(Processor::Gpu) => Decision::WholeOn(Processor::Gpu),
        _ if cores_lack_work && offer.seconds(Processor::Cpu) > 1e-3 => Decision::Split,
        _ => Decision::Whole,
    }
}

fn factor(name: &str, policy: impl SplitPolicy) -> froth::Result<()> {
    let rt = Runtime::builder().split_policy(policy).build()?;
    let a = lower_from_fn(&rt, 2048, Placement::block_cyclic(1024), |i, j| (i.min(j) + 1) as f64);
    rt.wait()?;
    let (start, before) = (rt.elapsed(), rt.stats()?.tasks);
    potrf(&rt, &a);
    rt.wait()?;
    let (time, kernels) = (rt.elapsed() - start, rt.stats()?.tasks - before);
    if rt.rank() == 0 {
        println!("{name:>20}: {kernels:4} kernels in {time:.1?}");
    }
    rt.finish()
}

fn main() -> froth::Result<()> {
    factor("whole", Policy::Whole)?;
    factor("size:256", Policy::Size(256))?;
    factor("auto", Policy::Auto)?;
    factor("critical path first", critical_path_first)
}
