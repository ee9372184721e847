//! Finding that a round of a loop leaves the planner as it found it, so that every later round would be planned alike.

use super::Planner;
use super::copies::{Holdings, Pair};
use crate::task::{Message, Work};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The planner before a round.
pub(crate) struct Mark {
    holdings: Holdings,
    counts: Stride,
}

/// What one round adds to the planner's counts.
pub(crate) struct Stride {
    numbers: FxHashMap<usize, [u64; 2]>,
    dropped: FxHashMap<Pair, u64>,
    pub splits: u64,
}

impl Planner {
    pub fn mark(&self) -> Mark {
        Mark { holdings: self.copies.holdings(), counts: self.counts() }
    }

    fn counts(&self) -> Stride {
        Stride { numbers: self.numbers.clone(), dropped: self.copies.dropped().collect(), splits: self.shared_splits }
    }

    /// What has been added since `mark`, if each reader holds the boxes that it held then.
    pub fn stride_since(&self, Mark { holdings, counts }: Mark) -> Option<Stride> {
        let mut stride = self.counts();
        for (peer, before) in counts.numbers {
            stride.numbers.entry(peer).and_modify(|after| *after = [after[0] - before[0], after[1] - before[1]]);
        }
        for (pair, before) in counts.dropped {
            stride.dropped.entry(pair).and_modify(|after| *after -= before);
        }
        stride.splits -= counts.splits;
        (self.copies.holdings() == holdings).then_some(stride)
    }

    /// Counts rounds that were entered without planning.
    pub fn skip(&mut self, stride: &Stride, rounds: u64) {
        for (peer, step) in &stride.numbers {
            self.numbers.entry(*peer).and_modify(|next| *next = [0, 1].map(|way| next[way] + rounds * step[way]));
        }
        stride.dropped.iter().for_each(|(&pair, bytes)| self.copies.count_as_dropped(pair, rounds * bytes));
        self.shared_splits += rounds * stride.splits;
    }
}

impl Stride {
    /// The transfer that stands where `work` does, `rounds` later, on `rank`. `None` if it is no transfer.
    #[inline]
    pub fn transfer_after(&self, work: &Work, rounds: u64, rank: usize) -> Option<Work> {
        // Groups are numbered by the tasks planned, which stay far below this.
        const GROUP_BITS: u32 = 40;
        let later = |message: &Message, sends: bool| {
            let dropped =
                self.dropped.get(&Pair { owner: message.peer, reader: rank }).filter(|_| message.after_freed > 0);
            Arc::new(Message {
                number: message.number + rounds * self.numbers[&message.peer][usize::from(sends)],
                after_freed: message.after_freed + rounds * dropped.unwrap_or(&0),
                group: message.group ^ rounds << GROUP_BITS,
                ..message.clone()
            })
        };
        match work {
            Work::Send(message) => Some(Work::Send(later(message, true))),
            Work::Receive(message) => Some(Work::Receive(later(message, false))),
            _ => None,
        }
    }
}
