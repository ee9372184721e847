//! Coherency and placement, on emulated GPUs.

use froth_core::{
    Builder, Commute, Decision, Failure, In, InOut, Kind, Offer, Out, Part, Pieces, Policy, Processor, Runtime,
    Simulation, Split, mode::Mode,
};
use froth_partition::{Matrix, Placement};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, ShapeBuilder, Zip, s};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

type M = Matrix<u32>;

const SIDE: usize = 8;
const BLOCK: usize = 4;
const BLOCK_BYTES: u64 = (BLOCK * BLOCK * 4) as u64;

fn never<T>(_: T) -> Result<(), Failure> {
    unreachable!("an emulated GPU runs the CPU kernel")
}

fn mix(a: ArrayView2<u32>, b: ArrayViewMut2<u32>) {
    Zip::from(b).and(a).for_each(|b, a| *b = b.wrapping_mul(3).wrapping_add(*a));
}

/// The same halves of two parts of one shape.
fn halves<A: Mode, B: Mode>(s: &Split, a: Part<M, A>, b: Part<M, B>) -> Vec<(Part<M, A>, Part<M, B>)> {
    let (rows, cols) = a.dim();
    match (rows / 2, cols / 2) {
        (0, 0) => {
            s.decline();
            Vec::new()
        }
        (i, _) if rows >= cols => vec![(a.slice(..i), b.slice(..i)), (a.slice(i..), b.slice(i..))],
        (_, j) => vec![(a.submatrix(.., ..j), b.submatrix(.., ..j)), (a.submatrix(.., j..), b.submatrix(.., j..))],
    }
}

type Binary<B> = Kind<(In<M>, B)>;

static MIX: Binary<InOut<M>> = Binary::<InOut<M>>::new("mix")
    .cpu(|_, (a, b)| {
        mix(a, b);
        Ok(())
    })
    .cuda(|_, views| never(views))
    .split(|s, (a, b)| halves(s, a, b).into_iter().for_each(|half| s.submit(&MIX, half)));

static COPY: Binary<Out<M>> = Binary::<Out<M>>::new("copy")
    .cpu(|_, (a, mut b)| {
        b.assign(&a);
        Ok(())
    })
    .cuda(|_, views| never(views))
    .split(|s, (a, b)| halves(s, a, b).into_iter().for_each(|half| s.submit(&COPY, half)));

static ADD: Binary<Commute<M>> = Binary::<Commute<M>>::new("add")
    .cpu(|_, (a, b)| {
        Zip::from(b).and(a).for_each(|b, a| *b = b.wrapping_add(*a));
        Ok(())
    })
    .cuda(|_, views| never(views))
    .split(|s, (a, b)| halves(s, a, b).into_iter().for_each(|half| s.submit(&ADD, half)));

type Increment = Kind<Pieces<InOut<M>>>;
static INCREMENT: Increment = Increment::new("increment")
    .cpu(|_, pieces| {
        pieces.into_iter().for_each(|mut piece| piece.view.map_inplace(|x| *x = x.wrapping_add(1)));
        Ok(())
    })
    .cuda(|_, views| never(views));

type Fail = Kind<InOut<M>>;
static FAIL: Fail = Fail::new("fail").cpu(|_, _| Err(Failure::new("on purpose"))).cuda(|_, view| never(view));
static GPU_ONLY: Fail = Fail::new("gpu only").cuda(|_, view| never(view));

fn numbered(first: usize, is_column_major: bool) -> Array2<u32> {
    Array2::from_shape_fn((SIDE, SIDE).set_f(is_column_major), |(i, j)| (first + i * SIDE + j) as u32)
}

/// Runs random operations on three matrices, and the same in order on arrays.
fn random_program(rt: &Runtime, seed: u64) {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut arrays: Vec<_> = (0..3).map(|k| numbered(100 * k, k == 0)).collect();
    let place = |array: &Array2<u32>| Matrix::placed(rt, array.clone(), Placement::block_cyclic(BLOCK));
    let matrices: Vec<M> = arrays.iter().map(place).collect();
    for _ in 0..24 {
        let (rows, cols) = (random.random_range(1..=5), random.random_range(1..=5));
        let from = random.random_range(0..3);
        let to = (from + random.random_range(1..3)) % 3;
        let mut corner = || (random.random_range(0..=SIDE - rows), random.random_range(0..=SIDE - cols));
        let ((i, j), (k, l)) = (corner(), corner());
        let a = matrices[from].part().submatrix(i..i + rows, j..j + cols);
        let b = matrices[to].part().submatrix(k..k + rows, l..l + cols);
        let source = arrays[from].slice(s![i..i + rows, j..j + cols]).to_owned();
        let mut target = arrays[to].slice_mut(s![k..k + rows, l..l + cols]);
        match random.random_range(0..10) {
            0..3 => {
                rt.submit(&MIX, (a, b));
                mix(source.view(), target);
            }
            3..5 => {
                rt.submit(&COPY, (a, b));
                target.assign(&source);
            }
            5..8 => {
                rt.submit(&ADD, (a, b));
                target.zip_mut_with(&source, |b, a| *b = b.wrapping_add(*a));
            }
            8 => {
                rt.submit(&INCREMENT, Pieces(b));
                target.map_inplace(|x| *x = x.wrapping_add(1));
            }
            _ => assert_eq!(rt.fetch(a).unwrap(), source, "seed {seed}"),
        }
    }
    for (matrix, array) in matrices.into_iter().zip(arrays) {
        assert_eq!(matrix.into_array().unwrap(), array, "seed {seed}");
    }
}

/// Settings that the seed draws: 1 to 3 GPUs, a budget from less than one block to plenty, and a fickle policy.
fn drawn(seed: u64) -> Builder {
    let fickle = move |offer: &Offer| match (seed as usize + offer.shapes().map(|(m, n)| 3 * m + n).sum::<usize>()) % 7
    {
        0 | 1 => Decision::Split,
        2 => Decision::Inline,
        3 => Decision::WholeOn(Processor::Cpu),
        4 => Decision::WholeOn(Processor::Gpu),
        _ => Decision::Whole,
    };
    let budget = [BLOCK_BYTES / 2, 2 * BLOCK_BYTES, 3 * BLOCK_BYTES, 5 * BLOCK_BYTES, 1 << 20][seed as usize % 5];
    Runtime::builder().workers(2).emulated_gpus(1 + seed as usize % 3).gpu_budget(budget).split_policy(fickle)
}

fn on_gpu(_: &Offer) -> Decision {
    Decision::WholeOn(Processor::Gpu)
}

fn one_gpu() -> Builder {
    Runtime::builder().workers(2).emulated_gpus(1).model_cache("off")
}

#[test]
fn random_programs_mean_what_they_say_under_hostile_schedules() {
    let mut gpu_tasks = 0;
    for seed in 0..400 {
        let run = Simulation::hostile(1 + seed as usize % 4 / 2, seed).settings(drawn(seed)).run(|rt| {
            random_program(rt, seed);
            rt.stats().unwrap().gpu_tasks
        });
        gpu_tasks += run.unwrap_or_else(|error| panic!("seed {seed}: {error}")).results[0];
    }
    assert!(gpu_tasks > 10_000, "{gpu_tasks}");
}

#[test]
fn random_programs_mean_what_they_say_on_threads() {
    for seed in 0..30 {
        drawn(seed).model_cache("off").run_ranks(1 + seed as usize % 4 / 3, |rt| random_program(rt, seed)).unwrap();
    }
}

/// The seconds of a modelled program, on a link that takes one second for each block.
fn seconds_on_a_slow_link(program: impl Fn(&Runtime, &[M]) + Sync) -> f64 {
    let simulation = Simulation::modelled(1).settings(Runtime::builder().gpus(1).split_policy(on_gpu));
    let run = simulation.gpu_link(4e-3).run(|rt| {
        program(rt, &[(); 3].map(|()| Matrix::zeros(rt, (1000, 1000), Placement::single())));
        rt.wait().unwrap();
        rt.elapsed().as_secs_f64()
    });
    (run.unwrap().results[0] * 100.0).round() / 100.0
}

#[test]
fn only_stale_boxes_are_copied_and_each_once() {
    let two_readers = |rt: &Runtime, m: &[M]| m[1..].iter().for_each(|to| rt.submit(&COPY, (&m[0], to)));
    assert_eq!(seconds_on_a_slow_link(two_readers), 1.0);
    let a_quarter_changes = |rt: &Runtime, m: &[M]| {
        rt.submit(&COPY, (&m[0], &m[1]));
        rt.spawn(m[0].part().slice(..250), |_, _| Ok(()));
        rt.submit(&COPY, (&m[0], &m[2]));
    };
    assert_eq!(seconds_on_a_slow_link(a_quarter_changes), 1.25);
}

#[test]
fn an_iteration_stops_sending_its_rounds_home() {
    let rounds = |rt: &Runtime, m: &[M]| (0..40).for_each(|k| rt.submit(&COPY, (&m[k % 2], &m[1 - k % 2])));
    assert!(seconds_on_a_slow_link(rounds) <= 3.0);
}

#[test]
fn one_kind_goes_whole_to_the_gpu_and_split_to_the_cores() {
    let policy = |offer: &Offer| match offer.extent() {
        SIDE => Decision::WholeOn(Processor::Gpu),
        BLOCK => Decision::Split,
        _ => Decision::WholeOn(Processor::Cpu),
    };
    let rt = one_gpu().split_policy(policy).build().unwrap();
    let (a, b) = (Matrix::new(&rt, numbered(0, true)), Matrix::new(&rt, numbered(0, false)));
    rt.submit(&MIX, (&a, &b));
    rt.submit(&MIX, (b.part().submatrix(..BLOCK, ..1), a.part().submatrix(..BLOCK, ..1)));
    let stats = rt.stats().unwrap();
    assert_eq!((stats.gpu_tasks, stats.tasks, rt.gpus()), (1, 3, 1));
    assert_eq!(a.into_array().unwrap()[[1, 0]], 7 * SIDE as u32);
}

#[test]
fn a_failure_on_the_gpu_poisons_what_it_writes_until_that_is_overwritten() {
    let rt = one_gpu().split_policy(on_gpu).build().unwrap();
    let [a, b, c] = [0, 100, 200].map(|first| Matrix::new(&rt, numbered(first, true)));
    rt.submit(&FAIL, &a);
    rt.submit(&MIX, (&a, &b));
    assert_eq!(rt.wait().unwrap_err().task(), Some("fail"));
    assert_eq!(rt.fetch(&b).unwrap_err().message(), "on purpose");
    rt.submit(&COPY, (&c, &b));
    assert_eq!(b.into_array().unwrap(), numbered(200, true));
    assert_eq!(rt.stats().unwrap().gpu_tasks, 2);
}

#[test]
fn a_task_too_large_for_the_gpu_runs_on_cores_or_says_why_it_cannot() {
    let rt = one_gpu().gpu_budget(BLOCK_BYTES).split_policy(Policy::Whole).build().unwrap();
    let [a, b] = [0, 100].map(|first| Matrix::new(&rt, numbered(first, true)));
    rt.submit(&COPY, (&a, &b));
    assert_eq!(rt.fetch(&b).unwrap(), numbered(0, true));
    assert_eq!(rt.stats().unwrap().gpu_tasks, 0);
    rt.submit(&GPU_ONLY, &a);
    let error = rt.wait().unwrap_err();
    assert!(error.message().starts_with("its blocks take 256 bytes, of the 64 that a GPU may hold"), "{error}");
}

#[test]
fn asking_for_gpus_that_are_not_there_is_an_error() {
    let error = one_gpu().gpus(2).build().err().unwrap();
    assert!(error.message().starts_with("gpus is 2, but"), "{error}");
    assert_eq!(one_gpu().gpus(0).build().unwrap().gpus(), 0);
}
