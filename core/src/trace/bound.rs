//! What no schedule of a simulated run can beat, followed as the run goes.

use super::critical_path::{CriticalPath, Piece};
use super::log::{Lane, Span};
use crate::model::{Processor, Rates};
use crate::task::{Task, Work};
use smallvec::SmallVec;

/// All ranks of a simulation share one.
pub(crate) struct Bound {
    rates: Rates,
    path: CriticalPath,
    /// The nanoseconds of all kernels on cores, and of all on GPUs.
    work: [u128; 2],
}

impl Bound {
    pub fn new(rates: Rates) -> Self {
        Self { rates, path: CriticalPath::default(), work: [0; 2] }
    }

    pub fn critical_path_seconds(&self) -> f64 {
        self.path.longest.nanos as f64 / 1e9
    }

    /// The longest of the critical path, the cores' work spread over all cores, and the GPUs' over all GPUs.
    pub fn seconds(&self, cores: usize, gpus: usize) -> f64 {
        let shares = self.work.iter().zip([cores, gpus]).map(|(&work, count)| work as f64 / 1e9 / count.max(1) as f64);
        shares.fold(self.critical_path_seconds(), f64::max)
    }

    pub fn core_seconds(&self) -> f64 {
        self.work[0] as f64 / 1e9
    }

    pub(super) fn ran(&mut self, rank: u32, task: &Task, span: Span) {
        let pieces = task.parts().flat_map(Piece::in_blocks);
        match task.work {
            Work::Job(_) => {
                // A stream's span includes the wait for other streams.
                let on_gpu = matches!(span.lane, Lane::Stream { .. });
                let alone = on_gpu.then(|| (self.rates.kernel_seconds(task.cost as f64, Processor::Gpu) * 1e9) as u64);
                let nanos = span.nanos().min(alone.unwrap_or(u64::MAX));
                self.work[usize::from(on_gpu)] += u128::from(nanos);
                self.path.kernel(rank, &pieces.collect::<SmallVec<[_; 4]>>(), nanos);
            }
            // A long run makes ever new temporaries, but few other data, and those may have very many blocks.
            Work::Free(_) if task.parts().all(|part| part.datum.id.is_temporary() || !part.spans_blocks()) => {
                pieces.for_each(|block| self.path.free(rank, &block));
            }
            _ => {}
        }
    }

    /// A send is ready, or a receive has ended.
    pub(super) fn transferred(&mut self, rank: u32, task: &Task) {
        for piece in task.parts().flat_map(Piece::in_blocks) {
            match &task.work {
                Work::Send(message) => self.path.send((rank, message.peer as u32, message.number), &piece),
                Work::Receive(message) => _ = self.path.receive((message.peer as u32, rank, message.number), &piece),
                _ => {}
            }
        }
    }
}
