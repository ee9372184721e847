//! Cholesky with a GPU, from host memory back to host memory. It prints one line of JSON per case.
//!
//! - `gpu real N [CASE..]` runs on this machine. A case is `pinned`, `array` (ordinary and column-major), `rows`
//!   (ordinary and row-major) or `quarter` (pinned, under a budget of a quarter of the matrix).
//! - `gpu simulated N` compares split policies, and budgets, on simulated ranks of 16 cores and a GPU.

use froth::linalg::dense;
use froth::ndarray::{Array2, Axis, ShapeBuilder};
use froth::prelude::*;
use froth::{Builder, Error, Result, Simulation};
use serde_json::json;

const REPEATS: usize = 5;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match (words.first().map(String::as_str), words.get(1).and_then(|size| size.parse().ok())) {
        (Some("real"), Some(n @ 1..)) => words[2..].iter().try_for_each(|case| real(n, case)),
        (Some("simulated"), Some(n @ 1..)) => simulated(n),
        (None, _) => simulated(16384),
        _ => Err(Error::new("usage: gpu real N [pinned|array|rows|quarter].. | gpu simulated N")),
    }
}

/// Random in [-0.5, 0.5), with `n` added on the diagonal.
fn entry(i: usize, j: usize, n: usize) -> f64 {
    let hash = ((i + j * n) as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = (hash ^ hash >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((hash ^ hash >> 29) >> 11) as f64 / (1u64 << 53) as f64 - 0.5 + if i == j { n as f64 } else { 0.0 }
}

/// Sets the lower triangle, and touches the rest.
fn fill(array: &mut Array2<f64>) {
    let (n, by_rows) = (array.nrows(), array.is_standard_layout());
    let (outer, each) = (Axis(usize::from(!by_rows)), n.div_ceil(32));
    std::thread::scope(|scope| {
        for (chunk, mut lines) in array.axis_chunks_iter_mut(outer, each).enumerate() {
            scope.spawn(move || {
                for (line, mut values) in (chunk * each..).zip(lines.axis_iter_mut(outer)) {
                    for (at, value) in values.iter_mut().enumerate() {
                        let (i, j) = if by_rows { (line, at) } else { (at, line) };
                        *value = if i >= j { entry(i, j, n) } else { 0.0 };
                    }
                }
            });
        }
    });
}

/// The largest `|L Lᵀ - A| / n` over a sample of entries.
fn residual(l: &Array2<f64>) -> f64 {
    let n = l.nrows();
    let error = |sample: usize| {
        let i = n - 1 - sample * 7919 % n;
        let j = i - sample * sample * 104_729 % (i + 1);
        ((0..=j).map(|k| l[[i, k]] * l[[j, k]]).sum::<f64>() - entry(i, j, n)).abs() / n as f64
    };
    (0..128).map(error).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn real(n: usize, case: &str) -> Result<()> {
    let (builder, is_pinned) = match case {
        "pinned" => (Runtime::builder(), true),
        "quarter" => (Runtime::builder().gpu_budget(2 * (n * n) as u64), true),
        "array" | "rows" => (Runtime::builder(), false),
        _ => return Err(Error::new(format!("{case} is not a case: use pinned, array, rows or quarter"))),
    };
    let rt = builder.gpus(1).build()?;
    let block = dense::default_block(&rt, n);
    let (mut array, mut seconds) = (Array2::zeros((n, n).set_f(case != "rows")), Vec::new());
    for _ in 0..=REPEATS {
        fill(&mut array);
        let mut start = rt.elapsed();
        let a = Matrix::placed(&rt, array, Placement::block_cyclic(block));
        if is_pinned {
            rt.pin(&a)?;
            start = rt.elapsed();
        }
        dense::potrf(&rt, &a);
        rt.visit_local(a.part().input(), |_| ())?;
        let at_home = rt.elapsed();
        array = a.into_array()?;
        seconds.push((if is_pinned { at_home } else { rt.elapsed() } - start).as_secs_f64());
        if !(0.0..1e-12).contains(&residual(&array)) {
            return Err(Error::new(format!("the result is wrong: its residual is {:e}", residual(&array))));
        }
    }
    let (first, stats) = (seconds.remove(0), rt.stats()?);
    seconds.sort_by(f64::total_cmp);
    let median = seconds[REPEATS / 2];
    let result = json!({
        "case": case, "gpu": rt.topology().gpus[0], "n": n, "block": block, "seconds": median, "least": seconds[0],
        "first": first, "gflops": ((n as f64).powi(3) / 3e9 / median).round(), "tasks": stats.tasks,
        "gpu_tasks": stats.gpu_tasks,
    });
    println!("{result}");
    rt.finish()
}

fn simulated(n: usize) -> Result<()> {
    const WORKERS: usize = 16;
    const CORE_GFLOPS: f64 = 50.0;
    let seconds = |advantage: f64, settings: Builder| -> Result<f64> {
        let machine = Simulation::modelled(1).core_gflops(CORE_GFLOPS).settings(settings.workers(WORKERS).gpus(1));
        let run = machine.gpu_gflops(advantage * WORKERS as f64 * CORE_GFLOPS).run(|rt| {
            let a = Matrix::<f64>::zeros(rt, (n, n), Placement::block_cyclic(dense::default_block(rt, n)));
            dense::potrf(rt, &a);
            rt.visit_local(a.part().input(), |_| ()).map(|()| rt.elapsed().as_secs_f64())
        });
        run?.results.remove(0)
    };
    for advantage in [3.0, 8.0, 80.0] {
        let gpu_only =
            seconds(advantage, Runtime::builder().split_policy(|_: &Offer| Decision::WholeOn(Processor::Gpu)))?;
        let sizes = [2048, 1024, 512, 256].into_iter().filter(|size| n / size <= 64).map(Policy::Size);
        let policies = [Policy::Auto].into_iter().chain(sizes);
        let mut cases: Vec<_> = policies.map(|it| (it.to_string(), Runtime::builder().split_policy(it))).collect();
        cases.push(("auto, quarter".into(), Runtime::builder().gpu_budget(2 * (n * n) as u64)));
        for (case, settings) in cases {
            let seconds = seconds(advantage, settings)?;
            let result = json!({"n": n, "advantage": advantage, "case": case, "seconds": seconds, "of_gpu_only": seconds / gpu_only});
            println!("{result}");
        }
    }
    Ok(())
}
