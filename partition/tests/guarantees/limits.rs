//! Limits of MPI, and shapes of jobs, that break other runtimes.

use crate::mpirun::on_ranks;
use froth_core::Runtime;
use froth_partition::{Matrix, Object, Objects, Placement};
use ndarray::{Array2, s};
use std::time::Duration;

#[track_caller]
fn holds_on(ranks: usize, program: impl FnOnce(&Runtime)) {
    let Some((run, _)) = on_ranks(ranks, || program(&Runtime::builder().workers(1).build().unwrap())) else { return };
    assert_eq!((run.status, run.stdout.matches("1 passed").count()), (Some(0), ranks), "{run:#?}");
}

fn on_rank_1(rt: &Runtime) -> Object<u64> {
    Object::placed(rt, 0, Placement::single().owners(|_, _, _| 1))
}

#[test]
fn one_message_may_be_over_2_gib() {
    const SHAPE: (usize, usize) = (1 << 16, 4100);
    holds_on(2, |rt| {
        let (a, sum) = (Matrix::<u64>::zeros(rt, SHAPE, Placement::single()), on_rank_1(rt));
        rt.spawn(a.part(), |_, mut a| {
            a.slice_mut(s![-1, ..;-100]).fill(1);
            Ok(())
        });
        rt.spawn((a.part().input(), sum.part()), |_, (a, sum)| {
            *sum = a.slice(s![-1, ..;-100]).sum();
            Ok(())
        });
        assert_eq!(sum.into_inner().unwrap(), 41);
        let stats = rt.stats().unwrap();
        assert!(stats.messages == 1 && stats.bytes_sent > 1 << 31, "{stats:?}");
    });
}

#[test]
fn a_pair_may_exchange_more_large_messages_than_mpi_has_tags() {
    const MESSAGES: u64 = 40_000;
    holds_on(2, |rt| {
        let (a, sum) = (Matrix::<u64>::zeros(rt, (500, 200), Placement::single()), on_rank_1(rt));
        for number in 0..MESSAGES {
            let column = a.part().submatrix(.., number as usize % 200..=number as usize % 200);
            rt.spawn(column, move |_, mut column| {
                column[[499, 0]] = number;
                Ok(())
            });
            rt.spawn((column.input(), sum.part()), move |_, (column, sum)| {
                *sum += u64::from(column[[499, 0]] == number);
                Ok(())
            });
        }
        assert_eq!((sum.into_inner().unwrap(), rt.stats().unwrap().messages), (MESSAGES, MESSAGES));
    });
}

#[test]
fn data_may_arrive_before_its_task_is_submitted() {
    holds_on(2, |rt| {
        let (small, large) = (Object::new(rt, 7), Matrix::new(rt, Array2::<u64>::ones((300, 300))));
        let sum = on_rank_1(rt);
        if rt.rank() == 1 {
            std::thread::sleep(Duration::from_millis(300));
        }
        rt.spawn((small.part().input(), large.part().input(), sum.part()), |_, (small, large, sum)| {
            *sum = small + large.sum();
            Ok(())
        });
        assert_eq!(sum.into_inner().unwrap(), 90_007);
    });
}

#[test]
fn there_may_be_more_ranks_than_blocks_and_a_prime_number() {
    holds_on(7, |rt| {
        for len in [2, 30] {
            let sums = Objects::placed(rt, vec![1; len], Placement::block_cyclic(1));
            for at in 1..len {
                rt.spawn((sums.part().slice(at - 1..at).input(), sums.part().slice(at..=at)), |_, (before, this)| {
                    this[0] += before[0];
                    Ok(())
                });
            }
            assert_eq!(sums.into_vec().unwrap(), Vec::from_iter(1..=len));
        }
        let array = Array2::from_shape_fn((20, 20), |(i, j)| 20 * i + j);
        let spread = Matrix::placed(rt, array.clone(), Placement::block_cyclic(3));
        assert_eq!(spread.redistributed(rt, Placement::block_cyclic(10)).into_array().unwrap(), array);
    });
}
