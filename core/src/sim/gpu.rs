//! How long a simulated GPU takes.

use super::timing::Clock;
use crate::device::{Operation, Timeline};
use crate::policy::Processor;
use parking_lot::Mutex;
use std::sync::Arc;

/// A modelled GPU runs one kernel at a time, beside one copy in each direction. A hostile one keeps no order at all.
pub(super) struct SimulatedGpu {
    pub clock: Arc<Mutex<Clock>>,
    pub rank: usize,
    pub device: usize,
    /// Until when it is copying up, copying down, and computing.
    pub busy_until: [u64; 3],
}

impl Timeline for SimulatedGpu {
    fn now(&self) -> u64 {
        self.clock.lock().now
    }

    fn issue(&mut self, operation: Operation) -> (u64, bool) {
        let mut clock = self.clock.lock();
        let rates = clock.timing.rates();
        let (unit, seconds) = match operation {
            Operation::Copy(direction, bytes) => (direction as usize, rates.copy_seconds(bytes)),
            Operation::Kernel(task) => (2, rates.kernel_seconds(task.cost as f64, Processor::Gpu)),
        };
        self.busy_until[unit] = self.busy_until[unit].max(clock.now) + (seconds.min(1e9) * 1e9) as u64;
        let end = clock.delay(self.rank).map_or(self.busy_until[unit], |delay| clock.now + delay);
        clock.gpu_events.push((end, self.rank, self.device));
        (end, clock.toss())
    }
}
