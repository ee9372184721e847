//! A simulated rank's program runs on a thread of its own, which is parked except in its turn.

use super::timing::{Clock, OVERHEAD};
use crate::exec::{Engine, Host, Until, Worker};
use parking_lot::Mutex;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

/// The planning time that a program may run up before it gives up its turn. Less would cost many thread switches.
const MOST_DEBT: u64 = 500_000;

/// Why a program gives up its turn: for this long, and then until this holds.
pub(super) enum Yield {
    Paused(u64, Option<Until>),
    Ended,
}

/// Tells the cluster that the program has ended, however it does.
pub(super) struct Ending(pub Sender<Yield>);

impl Drop for Ending {
    fn drop(&mut self) {
        _ = self.0.send(Yield::Ended);
    }
}

pub(super) struct SimulatedHost {
    pub clock: Arc<Mutex<Clock>>,
    pub yields: Sender<Yield>,
    pub turns: Receiver<()>,
    /// The tasks whose planning has been paid for, and those planned.
    pub paid: Cell<u64>,
    pub visited: Cell<u64>,
}

impl SimulatedHost {
    fn debt(&self) -> u64 {
        (self.visited.get() - self.paid.get()) * OVERHEAD
    }

    fn pause(&self, engine: &Engine, nanoseconds: u64, until: Option<Until>) {
        self.paid.set(self.visited.get());
        if self.yields.send(Yield::Paused(nanoseconds, until)).is_err() || self.turns.recv().is_err() {
            engine.abort(crate::error::Error::new("the simulation has stopped"));
        }
    }
}

impl Host for SimulatedHost {
    fn block(&self, engine: &Engine, _: &mut Worker, until: &Until) {
        if !engine.has_reached(until) {
            self.pause(engine, self.debt(), Some(until.clone()));
        }
    }

    fn submitted(&self, engine: &Engine, _: &mut Worker, visited: u64) {
        self.visited.set(visited);
        let delay = {
            let mut clock = self.clock.lock();
            if clock.toss() && clock.toss() { clock.delay(engine.settings.rank) } else { None }
        };
        if let Some(nanoseconds) = delay.or(Some(self.debt()).filter(|&debt| debt > MOST_DEBT)) {
            self.pause(engine, nanoseconds, None);
        }
    }

    fn spend(&self, engine: &Engine, nanoseconds: u64) {
        self.pause(engine, nanoseconds.saturating_add(self.debt()), None);
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.clock.lock().now)
    }
}
