//! The budget for host memory, and how far a rank runs ahead of its program without one.

use froth_core::{Builder, InOut, Kind, Policy, Runtime, Simulation};
use froth_partition::{Matrix, Object, Objects, Placement};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const MB: usize = 1_000_000;

fn small(memory: usize) -> Builder {
    Runtime::builder().workers(2).gpus(0).memory(memory as u64)
}

/// Counts the values of its type that are alive and full.
#[derive(Default)]
struct Frame<const TEST: usize>(bool);

static FULL: [[AtomicUsize; 2]; 2] = [const { [const { AtomicUsize::new(0) }; 2] }; 2];

impl<const TEST: usize> Frame<TEST> {
    fn full() -> Self {
        FULL[TEST][1].fetch_max(FULL[TEST][0].fetch_add(1, Relaxed) + 1, Relaxed);
        Self(true)
    }

    fn most_at_once() -> usize {
        FULL[TEST][1].load(Relaxed)
    }
}

impl<const TEST: usize> Drop for Frame<TEST> {
    fn drop(&mut self) {
        FULL[TEST][0].fetch_sub(self.0.into(), Relaxed);
    }
}

impl<const TEST: usize> froth_core::Pack for Frame<TEST> {
    fn pack(&self, _: &mut Vec<u8>) {}

    fn unpack(_: &[u8]) -> Result<Self, froth_core::Failure> {
        Ok(Self::full())
    }

    fn heap_bytes(&self) -> usize {
        usize::from(self.0) * 8 * MB
    }
}

type Use<const TEST: usize> = Kind<(InOut<Object<u32>>, froth_core::In<Object<Frame<TEST>>>)>;
const fn slow_use<const TEST: usize>() -> Use<TEST> {
    Use::<TEST>::new("use").cost(|_| 1e9).cpu(|_, (count, frame)| {
        *count += u32::from(frame.0);
        std::thread::sleep(Duration::from_millis(2));
        Ok(())
    })
}

#[test]
fn dropped_data_does_not_pile_up() {
    static USE: Use<0> = slow_use();
    let rt = Runtime::builder().workers(4).gpus(0).build().unwrap();
    let count = Object::new(&rt, 0);
    (0..100).for_each(|_| rt.submit(&USE, (&count, &Object::new(&rt, Frame::full()))));
    assert_eq!(count.into_inner().unwrap(), 100);
    assert!(Frame::<0>::most_at_once() <= 10, "{}", Frame::<0>::most_at_once());
}

#[test]
fn temporaries_are_not_filled_far_ahead() {
    static USE: Use<1> = slow_use();
    static STREAM: Kind<InOut<Object<u32>>> = Kind::<InOut<Object<u32>>>::new("stream").split(|s, count| {
        for _ in 0..100 {
            let frame = Object::<Frame<1>>::temp(s, count);
            s.spawn(frame, |_, frame| {
                *frame = Frame::full();
                Ok(())
            });
            s.submit(&USE, (count, frame));
        }
    });
    let rt = Runtime::builder().workers(4).gpus(0).build().unwrap();
    let count = Object::new(&rt, 0);
    rt.submit(&STREAM, &count);
    assert_eq!(count.into_inner().unwrap(), 100);
    assert!(Frame::<1>::most_at_once() <= 25, "{}", Frame::<1>::most_at_once());
}

#[test]
fn a_larger_job_fills_more_temporaries_ahead() {
    type OnMatrix = Kind<(f64, InOut<Matrix>)>;
    static WORK: OnMatrix = OnMatrix::new("work").cost(|&(seconds, _)| 50e9 * seconds).cpu(|_, _| Ok(()));
    static SUM: OnMatrix = OnMatrix::new("sum").split(|s, (seconds, total)| {
        s.submit(&WORK, (seconds, total));
        for _ in 0..30 {
            let term = Matrix::<f64>::temp(s, (1024, 1024), total);
            s.submit(&WORK, (0.03, term));
            s.spawn((total, term.input()), |_, _| Ok(()));
        }
    });
    // One other worker has time for all the terms while the first task runs.
    for (ranks, workers, fills_all) in [(1, 2, false), (1, 12, true), (6, 2, true)] {
        let machine = Simulation::modelled(ranks).settings(Runtime::builder().workers(workers));
        let run = machine.run(|rt| rt.submit(&SUM, (1.0, &Matrix::<f64>::zeros(rt, (1, 1), Placement::single()))));
        let seconds = run.unwrap().seconds;
        assert_eq!(seconds < 1.01, fills_all, "{seconds} s on {ranks} ranks of {workers} workers");
    }
}

#[test]
fn idle_workers_do_not_unroll_all_that_waits() {
    static SLOW: Kind<InOut<Matrix>> = Kind::<InOut<Matrix>>::new("slow").cost(|_| 1e12).cpu(|_, _| Ok(()));
    let program = |rt: &Runtime| {
        let x = Matrix::<f64>::zeros(rt, (16, 16), Placement::single());
        rt.submit(&SLOW, &x);
        (0..150).for_each(|_| rt.for_each(x.part().input(), |_, _| Ok(())));
        rt.stats().unwrap()
    };
    let settings = Runtime::builder().workers(2).split_policy(Policy::Size(1));
    let stats = Simulation::modelled(1).settings(settings).run(program).unwrap().results[0];
    assert!(stats.tasks > 38_000 && stats.peak_live_tasks < 20_000, "{stats:?}");
}

#[test]
fn a_reader_keeps_few_objects_whose_size_nobody_has_told() {
    let program = |rt: &Runtime| {
        let objects = Objects::placed(rt, vec![Vec::<u8>::new(); 60], Placement::block_cyclic(1).owners(|_, _, _| 1));
        let total = Object::new(rt, 0);
        for at in 0..60 {
            rt.spawn(objects.part().slice(at..=at), |_, values| {
                values[0] = vec![1; 1000];
                Ok(())
            });
            rt.spawn((total.part(), objects.part().slice(at..=at).input()), |_, (total, values)| {
                *total += values[0].len();
                Ok(())
            });
        }
        (total.into_inner().unwrap(), rt.stats().unwrap().peak_copy_bytes)
    };
    let (total, estimated_bytes) = Simulation::hostile(2, 1).run(program).unwrap().results[0];
    assert!(total == 60_000 && estimated_bytes <= 9 * size_of::<Vec<u8>>() as u64, "{estimated_bytes}");
}

#[test]
fn what_cannot_fit_is_an_error_on_every_rank_and_the_runtime_goes_on() {
    let program = |rt: &Runtime| {
        let on_last = Placement::block_cyclic(100).owners(|_, _, ranks| ranks - 1);
        let by_tasks = Matrix::from_fn(rt, (400, 400), on_last.clone(), |_, _| 1.0);
        let errors = [rt.wait().unwrap_err(), {
            drop(by_tasks);
            Matrix::from_blocks(rt, (400, 400), on_last.clone(), |_, _, mut block| block.fill(1.0))
                .into_array()
                .unwrap_err()
        }];
        rt.wait().unwrap_err();
        assert_eq!(Matrix::from_fn(rt, (200, 200), on_last, |_, _| 1.0).into_array().unwrap().sum(), 40_000.0);
        errors.map(|error| error.message().to_owned())
    };
    for message in small(MB).run_ranks(3, program).unwrap().into_iter().flatten() {
        assert!(message.contains("rank 2 needs at least 1") && message.contains("--disk"), "{message}");
    }
}

fn grow_and_sum(rt: &Runtime) -> froth_core::Result<f64> {
    let (values, sum) = (Objects::new(rt, vec![Vec::<f64>::new(); 40]), Object::new(rt, 0.0));
    for at in 0..40 {
        rt.spawn(values.part().slice(at..=at), move |_, values| {
            values[0] = vec![at as f64; 10_000];
            Ok(())
        });
    }
    for at in 0..40 {
        rt.spawn((sum.part(), values.part().slice(at..=at).input()), |_, (sum, values)| {
            *sum += values[0][9999];
            Ok(())
        });
    }
    rt.wait().and_then(|()| sum.into_inner())
}

#[test]
fn objects_count_at_their_real_size_and_go_to_the_disk() {
    assert!(grow_and_sum(&small(MB).build().unwrap()).unwrap_err().message().starts_with("out of memory"));
    let folder = tempfile::tempdir().unwrap();
    let rt = small(MB).disk(folder.path()).build().unwrap();
    assert_eq!(grow_and_sum(&rt).unwrap(), 780.0);
    assert!(rt.stats().unwrap().disk_bytes_written > 2 * MB as u64);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn an_array_larger_than_the_memory_goes_to_the_disk_unless_one_block_is() {
    let rt = small(MB).disk(std::env::temp_dir()).build().unwrap();
    let array = ndarray::Array2::from_shape_fn((600, 600), |(i, j)| (600 * i + j) as f64);
    assert_eq!(Matrix::placed(&rt, array.clone(), Placement::block_cyclic(200)).into_array().unwrap(), array);
    let error = Matrix::new(&rt, array).into_array().unwrap_err();
    assert!(error.message().contains("one task's blocks must fit"), "{error}");
    rt.wait().unwrap_err();
}

#[test]
fn a_folder_that_cannot_be_used_stops_every_rank() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = small(MB).disk(file.path()).run_ranks(2, |_| ()).unwrap_err();
    assert!(error.message().contains("as the disk"), "{error}");
}

#[test]
fn a_simulated_disk_takes_its_bytes_over_its_bandwidth() {
    let program = |rt: &Runtime| {
        let x = Matrix::<f64>::zeros(rt, (128, 4096), Placement::blocks(128, 128));
        (0..2).for_each(|_| rt.for_each(x.part(), |_, _| Ok(())));
        rt.stats().unwrap()
    };
    for gigabytes_per_second in [0.001, 0.004] {
        let machine = Simulation::modelled(1).settings(small(MB).disk(std::env::temp_dir()));
        let run = machine.disk_bandwidth(gigabytes_per_second).run(program).unwrap();
        let bytes = run.results[0].disk_bytes_read + run.results[0].disk_bytes_written;
        let ratio = run.seconds / (bytes as f64 / gigabytes_per_second / 1e9);
        assert!(bytes > 4 * MB as u64 && (0.9..1.1).contains(&ratio), "{bytes} bytes in {} s", run.seconds);
    }
}
