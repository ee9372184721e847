//! How near a rank's workers are to each other.

use std::ops::Range;

/// The cores of a rank's workers, numbered so that those which share a cache or a NUMA node are neighbours.
///
/// Without the `hwloc` feature, or where workers are not [bound](crate::Builder::bind), all are equally near.
#[derive(Clone, Debug)]
pub struct Cores(Vec<Core>);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Core {
    /// The levels of the machine's tree up to what it shares with the core before it.
    pub gap: u8,
    pub numa_node: usize,
}

impl Cores {
    pub(crate) fn flat(workers: usize) -> Self {
        Self(vec![Core::default(); workers])
    }

    /// A machine with so many cores to a cache, and to a NUMA node.
    pub(crate) fn synthetic(workers: usize, [per_cache, per_node]: [usize; 2]) -> Self {
        let gap = |at: usize| if at.is_multiple_of(per_node) { 2 } else { u8::from(at.is_multiple_of(per_cache)) };
        Self((0..workers).map(|at| Core { gap: gap(at), numa_node: at / per_node }).collect())
    }

    pub(super) fn new(cores: Vec<Core>) -> Self {
        Self(cores)
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.0.len()
    }

    /// The NUMA node of a worker.
    pub fn numa_node(&self, worker: usize) -> usize {
        self.0[worker].numa_node
    }

    pub(crate) fn has_several_nodes(&self) -> bool {
        self.0.iter().any(|core| core.numa_node != self.numa_node(0))
    }

    /// Ever wider runs of workers around one, each of which shares something. The last is all.
    pub(crate) fn domains(&self, worker: usize) -> Vec<Range<usize>> {
        let widest = self.0.iter().map(|core| core.gap).max().unwrap_or(0);
        let mut domains =
            Vec::from_iter((0..=widest).map(|level| self.run_around(worker, |at| self.0[at].gap <= level)));
        domains.retain(|domain| domain.len() > 1 || domain.len() == self.workers());
        domains.dedup();
        domains
    }

    /// The workers of a worker's NUMA node.
    pub(crate) fn node_of(&self, worker: usize) -> Range<usize> {
        self.run_around(worker, |at| self.numa_node(at) == self.numa_node(at - 1))
    }

    fn run_around(&self, worker: usize, joins_previous: impl Fn(usize) -> bool) -> Range<usize> {
        let start = (1..=worker).rev().find(|&at| !joins_previous(at)).unwrap_or(0);
        start..(worker + 1..self.workers()).find(|&at| !joins_previous(at)).unwrap_or(self.workers())
    }
}

#[test]
fn domains_widen_from_the_cache_to_the_host() {
    let cores = Cores::synthetic(40, [4, 16]);
    assert_eq!(cores.domains(21), [20..24, 16..32, 0..40]);
    assert_eq!((cores.node_of(39), cores.numa_node(39)), (32..40, 2));
    assert_eq!(Cores::flat(3).domains(1).pop(), Some(0..3));
}
