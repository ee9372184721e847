//! The longest chain of kernels in which each reads what the one before it wrote, with messages taking no time.
//!
//! It is fed each rank's events in the order in which they happened, and keeps a time per box, never a task. So a
//! simulation of any length can follow it as it goes.

use super::box_map::BoxMap;
use super::log::Part;
use crate::region::Region;
use rustc_hash::FxHashMap;

/// The end of a chain.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Link {
    pub nanos: u64,
    /// The last kernel, counted from 1 in the order given.
    pub kernel: u64,
}

/// The sender, the receiver, and the number of a message between them.
pub(super) type MessageName = (u32, u32, u64);

#[derive(Default)]
pub(crate) struct CriticalPath {
    pub longest: Link,
    kernels: u64,
    /// By rank and datum, since a copy may be older than its owner's block.
    written: FxHashMap<(u32, u64), BoxMap<Link>>,
    under_way: FxHashMap<MessageName, Vec<(Region, Link)>>,
}

impl CriticalPath {
    fn map(&mut self, rank: u32, part: &Part) -> &mut BoxMap<Link> {
        self.written.entry((rank, part.datum)).or_insert_with(|| BoxMap::new(part.whole()))
    }

    /// Returns the chain that the kernel extends.
    pub(super) fn kernel(&mut self, rank: u32, parts: impl Iterator<Item = Part> + Clone, nanos: u64) -> Link {
        let mut before = Link::default();
        for part in parts.clone().filter(|part| part.mode.reads()) {
            self.map(rank, &part).visit(&part.region, &mut |_, link| before = before.max(link));
        }
        self.kernels += 1;
        let after = Link { nanos: before.nanos.saturating_add(nanos), kernel: self.kernels };
        parts.filter(|part| part.mode.writes()).for_each(|part| self.map(rank, &part).set(&part.region, after));
        self.longest = self.longest.max(after);
        before
    }

    pub(super) fn send(&mut self, message: MessageName, piece: &Part) {
        let links = self.map(message.0, piece).pieces(&piece.region);
        self.under_way.insert(message, links);
    }

    /// Returns false, and does nothing, if the message has not been sent.
    pub(super) fn receive(&mut self, message: MessageName, piece: &Part) -> bool {
        let Some(links) = self.under_way.remove(&message) else { return false };
        let map = self.map(message.1, piece);
        links.iter().for_each(|(region, link)| map.set(region, *link));
        true
    }

    pub(super) fn free(&mut self, rank: u32, blocks: &Part) {
        if blocks.region == blocks.whole() {
            self.written.remove(&(rank, blocks.datum));
        } else {
            self.map(rank, blocks).set(&blocks.region, Link::default());
        }
    }
}
