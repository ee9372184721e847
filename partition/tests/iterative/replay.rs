use crate::{hostile, settings};
use froth_core::{Commute, Failure, Gathered, In, InOut, Kind, Out, Peek, Policy, Runtime, Scope, Simulation};
use froth_partition::{At, Halo, Matrix, Object, Objects, Placement, Sum};
use ndarray::Array2;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const LEN: usize = 12;

fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(17) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1)
}

type Spread = Kind<(In<Object<u64>>, Commute<Objects<u64>>)>;
static SPREAD: Spread = Spread::new("spread").cpu(|_, (value, sums)| {
    sums.iter_mut().for_each(|sum| *sum += value % 1000);
    Ok(())
});

type Stir = Kind<(In<Objects<u64>>, InOut<Object<u64>>)>;
static STIR: Stir = Stir::new("stir").cpu(|_, (values, state)| {
    *state = values.iter().fold(*state, |state, &value| mix(state, value)) >> 32;
    Ok(())
});

/// Adds `x` to `y` through a temporary, which must be zero in every round.
type Detour = Kind<(In<Matrix<u64>>, InOut<Matrix<u64>>)>;
static DETOUR: Detour = Detour::new("detour").split(|s, (x, y)| {
    let temporary = Matrix::<u64>::temp(s, x.dim(), x);
    for (from, to) in [(x, temporary), (temporary.input(), y)] {
        s.for_each_with_cuda(
            (to, from),
            |_, (mut to, from)| {
                to.zip_mut_with(&from, |to, &from| *to = mix(*to, from));
                Ok(())
            },
            |_, _| unreachable!("an emulated GPU runs the CPU kernel"),
        );
    }
});

struct Data {
    vectors: [Matrix<u64>; 3],
    state: Object<u64>,
    sums: Objects<u64>,
}

impl Data {
    fn new(rt: &Runtime) -> Self {
        let vector = |block| Matrix::from_fn(rt, (LEN, 1), Placement::block_cyclic(block), |i, _| i as u64);
        let state = Object::placed(rt, 1, Placement::single().owners(|_, _, ranks| ranks - 1));
        Self {
            vectors: [3, 4, LEN].map(vector),
            state,
            sums: Objects::placed(rt, vec![0; 4], Placement::block_cyclic(2)),
        }
    }

    /// Submits tasks of all sorts, drawn from `seed`. Their result does not depend on the splits.
    fn submit(&self, s: &Scope, seed: u64, count: usize) {
        let mut random = SmallRng::seed_from_u64(seed);
        for _ in 0..count {
            let (len, first) = (random.random_range(1..=LEN), random.random_range(0..3));
            let [x, y] = [first, (first + 1) % 3].map(|at| {
                let start = random.random_range(0..=LEN - len);
                self.vectors[at].part().slice(start..start + len)
            });
            let sums = self.sums.part().slice(random.random_range(0..2)..random.random_range(2..5));
            match random.random_range(0..6) {
                0 => s.submit(&DETOUR, (x, y)),
                1 => s.submit(&SPREAD, (&self.state, sums)),
                2 => s.submit(&STIR, (sums, &self.state)),
                3 => s.for_each((x.input(), self.state.part().reduce(Sum)), |_, (x, sum)| {
                    *sum += x.iter().map(|x| x % 1000).sum::<u64>();
                    Ok(())
                }),
                4 => s.for_each((y.output(), self.state.part().input()), |_, (mut y, &state)| {
                    y.fill(state);
                    Ok(())
                }),
                _ => s.for_each((y, Gathered(x.input())), |_, (mut y, x)| {
                    let all = x.iter().flat_map(|piece| piece.view.iter()).fold(0, |all, &x| mix(all, x));
                    y.mapv_inplace(|y| mix(y, all));
                    Ok(())
                }),
            }
        }
    }

    fn result(self) -> impl PartialEq + std::fmt::Debug + Send {
        (
            self.vectors.map(|vector| vector.into_array().unwrap()),
            self.state.into_inner().unwrap(),
            self.sums.into_vec().unwrap(),
        )
    }
}

#[test]
fn a_replayed_loop_equals_the_plain_one_with_any_tasks_before_and_after() {
    for seed in 0..48 {
        // Short bodies make long rings, which more rounds must go around.
        let (count, rounds) = [(20, 14), (5, 50), (9, 3)][seed as usize % 3];
        let program = |rt: &Runtime, replays: bool| {
            let data = Data::new(rt);
            let body = |s: &Scope| data.submit(s, seed, count);
            let recorded = rt.record_loop(body);
            for (rounds, around) in [(rounds, 1000), (4, 2000)] {
                data.submit(rt, seed + around, 4);
                if replays {
                    recorded.repeat(rounds)
                } else {
                    (0..rounds).for_each(|_| body(rt))
                }
                data.submit(rt, seed + around + 100, 4);
            }
            data.result()
        };
        let plain = program(&Runtime::builder().workers(1).build().unwrap(), false);
        let policy = [Policy::Whole, Policy::Size(2)][seed as usize / 4 % 2];
        assert_eq!(hostile(seed, policy, |rt| program(rt, true)), plain, "seed {seed}");
        if seed % 6 == 0 {
            let threads =
                settings(seed, policy).workers(2).run_ranks(1 + seed as usize / 6 % 3, |rt| program(rt, true));
            assert_eq!(threads.unwrap()[0], plain, "seed {seed}");
        }
    }
}

fn heat_step(s: &Scope, u: &Matrix, next: &Matrix) {
    s.for_each((next.part().interior((1, 1)).output(), Halo::star(u.part(), (1, 1))), |_, (next, u)| {
        u.apply(next, |cell| 0.25 * (cell.at(-1, 0) + cell.at(1, 0) + cell.at(0, -1) + cell.at(0, 1)));
        Ok(())
    });
}

#[test]
fn only_halos_travel_and_neither_planning_nor_the_graph_grows_with_the_rounds() {
    let (side, ranks) = (24, 3);
    let run = |rounds: usize, replays: bool| {
        let program = |rt: &Runtime| {
            let placement = Placement::blocks(6, 4).owners(|_, column, _| column / 2);
            let [u, v] =
                [(); 2].map(|()| Matrix::from_fn(rt, (side, side), placement.clone(), |i, _| f64::from(i == 0)));
            let body = |s: &Scope| [(&u, &v), (&v, &u)].into_iter().for_each(|(u, next)| heat_step(s, u, next));
            if replays {
                rt.record_loop(body).repeat(rounds)
            } else {
                (0..rounds).for_each(|_| body(rt))
            }
            (rt.stats().unwrap(), u.into_array().unwrap())
        };
        let settings = Runtime::builder().split_policy(Policy::Whole);
        Simulation::hostile(ranks, 5).settings(settings).run(program).unwrap().results.remove(0)
    };
    let ((short, _), (long, grid), (plain, plain_grid)) = (run(10, true), run(80, true), run(80, false));
    assert_eq!(grid, plain_grid);
    assert_eq!(long.bytes_sent, (80 * 2 * 2 * (ranks - 1) * (side - 2) * 8) as u64);
    assert_eq!((long.messages, long.tasks, long.splits), (plain.messages, plain.tasks, plain.splits));
    assert_eq!(long.visited_per_rank, short.visited_per_rank);
    assert!(long.peak_live_tasks < 700, "{long:?}");
}

static RESET: Kind<Out<Object<u64>>> = Kind::<Out<Object<u64>>>::new("reset").cpu(|_, total| {
    *total = 0;
    Ok(())
});

/// Counts up in each element of `x`, and sums them. The count `failing` is an error.
fn count_and_sum(s: &Scope, x: &Matrix<u64>, total: &Object<u64>, failing: u64) {
    s.submit(&RESET, total);
    s.for_each((x.part(), total.part().reduce(Sum)), move |cx, (mut x, total)| {
        x += 1;
        *total += x.sum();
        // Later rows fail in earlier rounds.
        let count = x[[0, 0]] + cx.args().0.rows().start as u64;
        if count == failing { Err(Failure::new(format!("round {}", x[[0, 0]]))) } else { Ok(()) }
    });
}

#[test]
fn a_reduced_value_stops_the_loop_after_exactly_its_lag() {
    for seed in 0..24 {
        let (lag, most) = ([0, 2, 90][seed as usize % 3], [100, 30][seed as usize / 12]);
        let (stopped, seen, x) = hostile(seed, Policy::Size(2), |rt| {
            let (x, total) = (Matrix::zeros(rt, (10, 1), Placement::block_cyclic(3)), Object::new(rt, 0));
            let mut seen = Vec::new();
            let stopped =
                rt.record_loop(|s| count_and_sum(s, &x, &total, 0)).lag(lag).repeat_until(&total, most, |&total| {
                    seen.push(total / 10);
                    total >= 400
                });
            (stopped.unwrap(), seen, x.into_array().unwrap())
        });
        let rounds = most.min(40 + lag);
        assert_eq!((stopped, x), ((most >= 40).then_some(rounds), Array2::from_elem((10, 1), rounds as u64)));
        assert_eq!(seen, Vec::from_iter(1..=most.min(40) as u64));
    }
}

#[test]
fn one_of_many_objects_stops_the_loop_wherever_it_lives() {
    for seed in 0..8 {
        let stopped = hostile(seed, Policy::Whole, |rt| {
            let counts = Objects::placed(rt, vec![0; 6], Placement::block_cyclic(1));
            let count_up = |s: &Scope| {
                s.for_each(counts.part(), |_, counts| {
                    counts.iter_mut().for_each(|count| *count += 1);
                    Ok(())
                });
            };
            rt.record_loop(count_up).repeat_until(counts.part().at(5), 20, |&count| count == 7).unwrap()
        });
        assert_eq!(stopped, Some(7), "seed {seed}");
    }
}

#[test]
fn the_error_of_a_loop_is_that_of_its_earliest_round() {
    for seed in 0..8 {
        let message = hostile(seed, Policy::Whole, |rt| {
            let (x, total) = (Matrix::zeros(rt, (10, 1), Placement::block_cyclic(3)), Object::new(rt, 0));
            let recorded = rt.record_loop(|s| count_and_sum(s, &x, &total, 30));
            let outcome = if seed < 4 {
                recorded.repeat(40);
                rt.wait()
            } else {
                recorded.lag(12).repeat_until(&total, 1000, |_| false).map(drop)
            };
            outcome.unwrap_err().message().to_owned()
        });
        assert_eq!(message, "round 21", "seed {seed}");
    }
}

#[test]
fn a_round_begins_before_the_last_has_ended() {
    let rt = Runtime::builder().workers(2).build().unwrap();
    let [slow, fast] = [(); 2].map(|()| Matrix::<u64>::zeros(&rt, (1, 1), Placement::single()));
    let fast_rounds = Arc::new(AtomicU64::new(0));
    let counter = fast_rounds.clone();
    let recorded = rt.record_loop(|s| {
        s.for_each(fast.part(), move |_, _| {
            counter.fetch_add(1, Ordering::SeqCst);
            Ok(())
        });
        s.for_each(slow.part(), move |_, mut round| {
            round += 1;
            let start = std::time::Instant::now();
            while fast_rounds.load(Ordering::SeqCst) <= round[[0, 0]].min(599) {
                assert!(start.elapsed().as_secs() < 20, "round {round} is a barrier");
                std::thread::yield_now();
            }
            Ok(())
        });
    });
    recorded.repeat(600);
    assert_eq!(slow.into_array().unwrap()[[0, 0]], 600);
}

/// Adds 1 to the element that a counter names.
type Poke = Kind<(Peek<Object<u64>>, InOut<Matrix<u64>>)>;
static POKE: Poke = Poke::new("poke").split(|s, (at, x)| {
    let at = *s.peek(at) as usize % x.nrows();
    s.for_each(x.slice(at..=at), |_, mut x| {
        x += 1;
        Ok(())
    });
});

static COUNT: Kind<InOut<Object<u64>>> = Kind::<InOut<Object<u64>>>::new("count").cpu(|_, count| {
    *count += 1;
    Ok(())
});

#[test]
fn a_body_that_peeks_follows_its_data_in_every_round() {
    for seed in 0..8 {
        let x = hostile(seed, Policy::Whole, |rt| {
            let (x, at) = (Matrix::<u64>::zeros(rt, (5, 1), Placement::block_cyclic(2)), Object::new(rt, 0));
            let recorded = rt.record_loop(|s| {
                s.submit(&POKE, (at.part(), &x));
                s.submit(&COUNT, &at);
            });
            recorded.repeat(20);
            x.into_array().unwrap()
        });
        assert_eq!(x, Array2::from_elem((5, 1), 4));
    }
}

#[test]
fn misuse_of_a_loop_panics() {
    let refusal = |misuse: fn(&Runtime, Object<u64>)| {
        let panic = std::panic::catch_unwind(|| {
            let rt = Runtime::builder().workers(1).build().unwrap();
            misuse(&rt, Object::new(&rt, 0));
        });
        let panic = panic.unwrap_err();
        panic.downcast_ref::<String>().cloned().unwrap_or_else(|| panic.downcast_ref::<&str>().unwrap().to_string())
    };
    assert!(refusal(|rt, x| drop(rt.record_loop(|_| rt.submit(&COUNT, &x)))).contains("scope that it is given"));
    assert!(refusal(|rt, x| drop(rt.record_loop(|s| s.spawn(x.part(), |_, _| Ok(()))))).contains("runs only once"));
    let stale = |rt: &Runtime, x: Object<u64>| {
        let recorded = rt.record_loop(|s| s.submit(&COUNT, &x));
        drop(x);
        recorded.repeat(1);
    };
    assert!(refusal(stale).contains("is stale"));
}
