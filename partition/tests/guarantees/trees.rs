//! Pieces that many ranks read, and the packing of pieces.

use crate::case::SEEDS;
use froth_core::{Builder, Failure, Pack, Runtime, Simulation};
use froth_partition::{Matrix, Object, Objects, Placement};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// Each rank adds up a square block of rank 0, which is ones once a task has filled it.
fn broadcast(rt: &Runtime, side: usize) -> (Vec<f64>, u64) {
    let a = Matrix::<f64>::zeros(rt, (side, side), Placement::single());
    let sums = Objects::placed(rt, vec![0.0; rt.ranks()], Placement::block_cyclic(1));
    rt.wait().unwrap();
    rt.spawn(a.part(), |_, mut a| {
        a.fill(1.0);
        std::thread::sleep(Duration::from_millis(1));
        Ok(())
    });
    for rank in 0..rt.ranks() {
        rt.spawn((sums.part().slice(rank..=rank), a.part().input()), |_, (sum, a)| {
            sum[0] = a.sum();
            Ok(())
        });
    }
    (sums.into_vec().unwrap(), rt.stats().unwrap().messages)
}

#[test]
fn no_rank_sends_a_piece_more_often_than_the_fan_out() {
    const SIDE: usize = 1024;
    // At 1 GB/s.
    let once = (SIDE * SIDE * 8) as f64 / 1e9;
    let run = |ranks: usize, settings: Builder| {
        let machine = Simulation::modelled(ranks).settings(settings).network(1.0, 2.0);
        let run = machine.kernel_seconds(|_, _| Some(1e-3)).run(|rt| broadcast(rt, SIDE).1).unwrap();
        assert_eq!(run.results[0], ranks as u64 - 1);
        ((run.sending_seconds / once).round() as usize, run.seconds)
    };
    for ranks in [5, 16, 63] {
        let (tree, direct) = (run(ranks, Runtime::builder()), run(ranks, Runtime::builder().fan_out(ranks)));
        assert_eq!((tree.0, direct.0), (2, ranks - 1));
        assert!(tree.1 < once * (2 * ranks.ilog2() + 2) as f64 && direct.1 > once * (ranks - 1) as f64);
    }
}

#[test]
fn pieces_of_any_size_reach_every_reader_along_any_tree() {
    for (seed, side) in (0..SEEDS).zip([1, 30, 100].into_iter().cycle()) {
        let (settings, right) = (Runtime::builder().fan_out(1 + seed as usize % 4), (vec![(side * side) as f64; 7], 6));
        let simulated = Simulation::hostile(7, seed).settings(settings.clone()).run(|rt| broadcast(rt, side));
        assert!(simulated.unwrap().results.iter().all(|result| *result == right), "seed {seed}");
        if seed < 6 {
            let results = settings.workers(1).run_ranks(7, |rt| broadcast(rt, side)).unwrap();
            assert!(results.iter().all(|result| *result == right), "seed {seed}");
        }
    }
}

/// Holds each caller until three have come.
struct Meeting(Mutex<usize>, Condvar);

impl Meeting {
    fn attend(&self) {
        let mut count = self.0.lock().unwrap();
        *count += 1;
        self.1.notify_all();
        let (_count, wait) = self.1.wait_timeout_while(count, Duration::from_secs(60), |count| *count < 3).unwrap();
        assert!(!wait.timed_out(), "the others did not come");
    }
}

#[test]
fn workers_pack_and_unpack_side_by_side() {
    static MEETINGS: [Meeting; 2] = [const { Meeting(Mutex::new(0), Condvar::new()) }; 2];
    #[derive(Default)]
    struct Sociable;
    impl Pack for Sociable {
        fn pack(&self, _: &mut Vec<u8>) {
            MEETINGS[0].attend();
        }

        fn unpack(_: &[u8]) -> Result<Self, Failure> {
            MEETINGS[1].attend();
            Ok(Self)
        }
    }
    let outcomes = Runtime::builder().workers(3).run_ranks(2, |rt| {
        let on = |rank| Placement::block_cyclic(1).owners(move |_, _, _| rank);
        let from = Objects::placed(rt, vec![Sociable, Sociable, Sociable], on(0));
        let to = Objects::placed(rt, vec![0u8; 3], on(1));
        (0..3).for_each(|i| rt.spawn((to.part().slice(i..=i), from.part().slice(i..=i).input()), |_, _| Ok(())));
        // If the network's own thread is the first to be held, only a worker that is awake takes in the other messages.
        let arrived = Object::placed(rt, 0, on(1));
        while rt.fetch(&arrived)? < 3 {
            rt.spawn(arrived.part(), |_, arrived| {
                *arrived = *MEETINGS[1].0.lock().unwrap();
                Ok(())
            });
        }
        rt.wait()
    });
    outcomes.unwrap().into_iter().for_each(Result::unwrap);
    assert_eq!(MEETINGS.each_ref().map(|meeting| *meeting.0.lock().unwrap()), [3, 3]);
}
