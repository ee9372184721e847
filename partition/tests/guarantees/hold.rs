//! Holding one kernel up on the virtual clock, to see exactly what does not wait for it.

use crate::language::Program;
use crate::language::oracle::expected;
use froth_core::{Decision, InOut, Kind, Offer, Simulation, SplitPolicy};
use froth_partition::Object;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// The held kernel takes twice as long as the timer. All else takes milliseconds.
const TIMER_SECONDS: f64 = 1000.0;

type Clock = Kind<InOut<Object<u8>>>;
static TIMER: Clock = Clock::new("timer").cpu(|_, _| Ok(()));
static ALARM: Clock = Clock::new("alarm").cpu(|_, _| Ok(()));

/// What happened before the held kernel could end, by task.
#[derive(Clone, Debug, Default)]
pub struct Meanwhile {
    /// The held task is among them.
    pub started: BTreeSet<usize>,
    pub split: BTreeSet<usize>,
    is_over: bool,
}

/// Runs `program` with the task `held` taking very long. The outcome must still be the oracle's.
pub fn hold(program: &Program, held: usize) -> Meanwhile {
    let meanwhile = Arc::new(Mutex::new(Meanwhile::default()));
    let (for_policy, for_clock, policy) = (meanwhile.clone(), meanwhile.clone(), program.policy());
    let policy = move |offer: &Offer| {
        let (decision, mut meanwhile) = (policy.decide(offer), for_policy.lock().unwrap());
        if decision == Decision::Split && !meanwhile.is_over {
            meanwhile.split.insert(offer.cost() as usize);
        }
        decision
    };
    let seconds = move |kind: &str, cost: f64| {
        let mut meanwhile = for_clock.lock().unwrap();
        match kind {
            "timer" => return Some(TIMER_SECONDS),
            "alarm" => meanwhile.is_over = true,
            "leaf" | "bubble" if !meanwhile.is_over => {
                meanwhile.started.insert(cost as usize);
                return (cost as usize == held).then_some(2.0 * TIMER_SECONDS);
            }
            _ => {}
        }
        None
    };
    // The timer and the held kernel take a worker each.
    let settings = program.builder().workers(program.settings.workers + 2).split_policy(policy);
    let simulation = Simulation::hostile(program.settings.ranks, program.settings.seed).settings(settings);
    let outcome = simulation.kernel_seconds(seconds).run(|rt| {
        let clock = Object::new(rt, 0);
        [&TIMER, &ALARM].into_iter().for_each(|kind| rt.submit(kind, &clock));
        program.run(rt)
    });
    assert_eq!(outcome.unwrap().results, expected(program), "in {program:?}");
    meanwhile.lock().unwrap().clone()
}
