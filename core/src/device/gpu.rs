//! Finding GPUs, and sharing them out among the ranks of a host.

use super::hardware::Hardware;
use super::{Backend, Emulated};
use crate::error::Failure;
use crate::topology::Topology;
use std::ops::Range;

/// More threads than this do not copy faster than the link.
const MOST_COPIERS: usize = 12;

/// A GPU that a rank may use.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub name: String,
    /// The most that this rank may take of its memory.
    pub bytes: u64,
    /// CUDA's number for it; `None` if it is emulated.
    pub ordinal: Option<usize>,
    /// The ranks that use it.
    sharers: usize,
    copiers: usize,
}

impl Gpu {
    pub fn emulated(count: usize) -> Vec<Self> {
        vec![Self { name: "emulated GPU".into(), bytes: u64::MAX, ordinal: None, sharers: 1, copiers: 0 }; count]
    }

    /// This rank's share of the host's GPUs, or as near to `wanted` of them as there are.
    pub fn find(topology: &Topology, wanted: Option<usize>) -> Result<Vec<Self>, Failure> {
        let (found, ranks) = (crate::cuda::devices()?, topology.ranks_on_host);
        let own = share(topology.rank_on_host, ranks, found.len(), wanted);
        let copiers = (topology.cpus.len() * 3 / 4 / own.len().max(1)).clamp(2, MOST_COPIERS);
        let gpu = |turn: usize| {
            let ordinal = turn % found.len();
            let uses_it = |&rank: &usize| share(rank, ranks, found.len(), wanted).any(|at| at % found.len() == ordinal);
            let (sharers, (name, bytes)) = ((0..ranks).filter(uses_it).count(), found[ordinal].clone());
            Self { name, bytes: bytes / sharers as u64, ordinal: Some(ordinal), sharers, copiers }
        };
        Ok(own.map(gpu).collect())
    }

    /// A back end that runs in real time. It stays on the thread that makes it.
    pub fn backend(&self) -> Box<dyn Backend> {
        match self.ordinal {
            Some(ordinal) => Box::new(Hardware::new(ordinal, self.sharers, self.copiers)),
            None => Box::new(Emulated::new(None, true)),
        }
    }
}

/// The GPUs of one of a host's ranks, counted round and round. Neighbouring ranks get the same or neighbouring ones.
fn share(rank: usize, ranks: usize, gpus: usize, wanted: Option<usize>) -> Range<usize> {
    let (first, next) = (rank * gpus / ranks, (rank + 1) * gpus / ranks);
    first..first + wanted.unwrap_or((next - first).max(1)).min(gpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_out_the_gpus() {
        let shares = |ranks, gpus, wanted| Vec::from_iter((0..ranks).map(|rank| share(rank, ranks, gpus, wanted)));
        assert_eq!(shares(2, 5, None), [0..2, 2..5]);
        assert_eq!(shares(4, 2, None), [0..1, 0..1, 1..2, 1..2]);
        assert_eq!(shares(2, 4, Some(1)), [0..1, 2..3]);
        assert_eq!(shares(2, 2, Some(3)), [0..2, 1..3]);
        assert_eq!(shares(2, 0, None), [0..0, 0..0]);
    }
}
