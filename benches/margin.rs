//! What the margin buys, on real ranks and real messages, with kernels that sleep for their modelled time. Sleeping lets a
//! small machine play 16 ranks of 8 cores.
//!
//!     cargo bench --features mpi --bench margin --no-run
//!     mpirun -n 16 --oversubscribe --bind-to none target/release/deps/margin-* [SIZE [BLOCK [CORE_GFLOPS]]]
//!
//! It prints CSV: for each margin, the least time of a few rounds, and the messages of one.

use froth::prelude::*;
use std::time::Duration;

const WORKERS: usize = 8;
const GRAIN: usize = 512;
const ROUNDS: usize = 3;

/// The rate of a core, in flop/s.
type Rate = f64;

fn sleep_for(rate: Rate, factor: f64, sides: [usize; 3]) -> Result<(), Failure> {
    std::thread::sleep(Duration::from_secs_f64(factor * sides.iter().product::<usize>() as f64 / rate));
    Ok(())
}

type Potrf = Kind<(Rate, InOut<Matrix>)>;
static POTRF: Potrf =
    Potrf::new("potrf").cpu(|_, (rate, a)| sleep_for(rate, 1.0 / 3.0, [a.nrows(); 3])).split(|s, (rate, a)| {
        let Some(size) = s.tile_size() else { return s.decline() };
        let a = a.tiles(size);
        for k in 0..a.nrows() {
            s.task(&POTRF, (rate, a[[k, k]])).priority(1).submit();
            for i in k + 1..a.nrows() {
                s.submit(&TRSM, (rate, a[[k, k]], a[[i, k]]));
                s.submit(&SYRK, (rate, a[[i, k]], a[[i, i]]));
                (k + 1..i).for_each(|j| s.submit(&GEMM, (rate, a[[i, k]], a[[j, k]], a[[i, j]])));
            }
        }
    });

type Update = Kind<(Rate, In<Matrix>, InOut<Matrix>)>;
static TRSM: Update = Update::new("trsm")
    .cpu(|_, (rate, l, b)| sleep_for(rate, 1.0, [l.nrows(), l.nrows(), b.nrows()]))
    .split(|s, (rate, l, b)| {
        let Some(size) = s.tile_size() else { return s.decline() };
        let (l, b) = (l.tiles(size), b.tiles(size));
        for ((k, i), &tile) in b.t().indexed_iter() {
            s.submit(&TRSM, (rate, l[[k, k]], tile));
            (k + 1..b.ncols()).for_each(|j| s.submit(&GEMM, (rate, tile, l[[j, k]], b[[i, j]])));
        }
    });

static SYRK: Update = Update::new("syrk")
    .cpu(|_, (rate, a, c)| sleep_for(rate, 1.0, [c.nrows(), c.nrows(), a.ncols()]))
    .split(|s, (rate, a, c)| {
        let Some(size) = s.tile_size() else { return s.decline() };
        let (a, c) = (a.tiles(size), c.tiles(size));
        for ((k, i), &tile) in a.t().indexed_iter() {
            s.submit(&SYRK, (rate, tile, c[[i, i]]));
            (0..i).for_each(|j| s.submit(&GEMM, (rate, tile, a[[j, k]], c[[i, j]])));
        }
    });

type Gemm = Kind<(Rate, In<Matrix>, In<Matrix>, InOut<Matrix>)>;
static GEMM: Gemm = Gemm::new("gemm")
    .cpu(|_, (rate, a, _, c)| sleep_for(rate, 2.0, [c.nrows(), c.ncols(), a.ncols()]))
    .split(|s, (rate, a, b, c)| {
        let Some(size) = s.tile_size() else { return s.decline() };
        let (a, b, c) = (a.tiles(size), b.tiles(size), c.tiles(size));
        for k in 0..a.ncols() {
            c.t().indexed_iter().for_each(|((j, i), &tile)| s.submit(&GEMM, (rate, a[[i, k]], b[[j, k]], tile)));
        }
    });

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo bench` adds `--bench`.
    let given: Vec<usize> =
        std::env::args().skip(1).filter(|text| text != "--bench").map(|text| text.parse()).collect::<Result<_, _>>()?;
    let [size, block, gflops] =
        [(0, 16384), (1, 4096), (2, 50)].map(|(at, default)| given.get(at).copied().unwrap_or(default));
    let mut best = [(f64::INFINITY, 0); 4];
    for (margin, _) in (0..ROUNDS).flat_map(|round| (0..4).map(move |margin| (margin, round))) {
        let rt =
            Runtime::builder().workers(WORKERS).gpus(0).split_policy(Policy::Size(GRAIN)).margin(margin).build()?;
        let a = Matrix::zeros(&rt, (size, size), Placement::block_cyclic(block));
        for block in a.part().blocks().into_iter().filter(|block| block.rows().end > block.cols().start) {
            rt.spawn(block, |_, mut block| {
                block.fill(1.0);
                Ok(())
            });
        }
        rt.wait()?;
        let start = rt.elapsed();
        rt.submit(&POTRF, (gflops as f64 * 1e9, &a));
        rt.wait()?;
        best[margin] = (best[margin].0.min((rt.elapsed() - start).as_secs_f64()), rt.stats()?.messages);
    }
    if froth::launcher_rank() == 0 {
        println!("margin,seconds,messages");
        best.iter().enumerate().for_each(|(margin, (seconds, messages))| println!("{margin},{seconds:.4},{messages}"));
    }
    Ok(())
}
