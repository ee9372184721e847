//! The block borders along one axis.

use crate::region::MAX_EXTENT;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

/// The block borders along one dimension.
#[derive(Clone, Debug)]
pub struct Cuts(Spacing);

#[derive(Clone, Debug)]
enum Spacing {
    Even(u32),
    Uneven(Arc<Borders>),
}

#[derive(Debug)]
struct Borders {
    key: u32,
    at: Vec<usize>,
}

/// [`Cuts`] in a form that can travel. Even ones stay even, since split bodies tile those differently.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum PackedCuts {
    Even(u32),
    Uneven(Vec<usize>),
}

impl PackedCuts {
    pub fn of(cuts: &Cuts) -> Self {
        match &cuts.0 {
            Spacing::Even(size) => Self::Even(*size),
            Spacing::Uneven(borders) => Self::Uneven(borders.at.clone()),
        }
    }

    pub fn cuts(&self) -> Cuts {
        match self {
            Self::Even(size) => Cuts::even(*size as usize),
            Self::Uneven(at) => Cuts::uneven(at.clone()),
        }
    }
}

/// [`Cuts`] in a form that a `Copy` part can carry: a block size, or the key of a list in [`UNEVEN`].
///
/// It is never 0, so that an `Option` of a part is no larger than the part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CutsKey(NonZeroU32);

const UNEVEN_BIT: u32 = 1 << 31;

/// The live lists of uneven borders. They never change, so sharing the table between runtimes couples nothing.
static UNEVEN: RwLock<BTreeMap<u32, Weak<Borders>>> = RwLock::new(BTreeMap::new());

impl Drop for Borders {
    fn drop(&mut self) {
        UNEVEN.write().remove(&self.key);
    }
}

impl CutsKey {
    #[track_caller]
    pub fn cuts(self) -> Cuts {
        let key = self.0.get();
        if key & UNEVEN_BIT == 0 {
            return Cuts(Spacing::Even(key));
        }
        let borders = UNEVEN.read().get(&key).and_then(Weak::upgrade);
        Cuts(Spacing::Uneven(borders.expect("this part is stale: its datum is gone")))
    }
}

impl Cuts {
    /// A border every `size` indices.
    #[track_caller]
    pub fn even(size: usize) -> Self {
        assert!(size > 0, "a block cannot have a side of 0");
        Self(Spacing::Even(size.min(MAX_EXTENT) as u32))
    }

    /// No border.
    pub fn none() -> Self {
        Self::even(MAX_EXTENT)
    }

    /// These borders, from 0 to the length of the dimension.
    #[track_caller]
    pub fn uneven(at: Vec<usize>) -> Self {
        static NEXT_KEY: AtomicU32 = AtomicU32::new(0);
        assert!(at.first() == Some(&0) && at.is_sorted_by(|a, b| a < b), "block borders must rise strictly from 0");
        let borders = Arc::new(Borders { key: NEXT_KEY.fetch_add(1, Ordering::Relaxed) | UNEVEN_BIT, at });
        UNEVEN.write().insert(borders.key, Arc::downgrade(&borders));
        Self(Spacing::Uneven(borders))
    }

    pub(crate) fn key(&self) -> CutsKey {
        let key = match &self.0 {
            Spacing::Even(size) => *size,
            Spacing::Uneven(borders) => borders.key,
        };
        CutsKey(NonZeroU32::new(key).expect("a block has a side of at least 1"))
    }

    #[inline]
    pub(super) fn block_of(&self, index: usize) -> usize {
        match &self.0 {
            // Most data has an axis that is not cut, and a division is slow.
            Spacing::Even(size) if (index as u32) < *size => 0,
            Spacing::Even(size) => (index as u32 / size) as usize,
            Spacing::Uneven(borders) => borders.at.partition_point(|&border| border <= index) - 1,
        }
    }

    #[inline]
    pub(super) fn start_of(&self, block: usize) -> usize {
        match &self.0 {
            Spacing::Even(size) => block * *size as usize,
            Spacing::Uneven(borders) => borders.at[block],
        }
    }

    /// Whether they can cut an axis of this length.
    pub(super) fn suit(&self, len: usize) -> bool {
        !matches!(&self.0, Spacing::Uneven(borders) if borders.at.last() != Some(&len))
    }

    /// The blocks that `range` touches.
    #[inline]
    pub fn blocks(&self, range: Range<usize>) -> Range<usize> {
        if range.is_empty() { 0..0 } else { self.block_of(range.start)..self.block_of(range.end - 1) + 1 }
    }

    /// `range`, cut at each border.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
        let clip = move |block| self.start_of(block).max(range.start)..self.start_of(block + 1).min(range.end);
        self.blocks(range.clone()).map(clip)
    }

    /// A tile size that takes about half of the blocks of `range`, if it spans several.
    pub(crate) fn half(&self, range: Range<usize>) -> Option<usize> {
        let blocks = self.blocks(range.clone()).len();
        (blocks > 1).then(|| match &self.0 {
            Spacing::Even(size) if range.start.is_multiple_of(*size as usize) => blocks.div_ceil(2) * *size as usize,
            _ => self.pieces(range.clone()).map(|piece| piece.len()).fold(range.len().div_ceil(2), usize::max),
        })
    }
}
