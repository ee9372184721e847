//! A datum's *pages*, the units in which its memory is counted, goes to the disk, and is found to have changed.
//!
//! A page is a dense block, or a run of objects inside a block.

use super::atomic::counted_from;
use super::{AtomicStore, DatumState, Grid, Store};
use crate::region::{Region, positions};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// A page of objects ends once their estimates reach this. The disk is slow on less.
const LEAST_BYTES: u64 = 128 << 10;

/// Objects of unknown size are dealt evenly to at most this many pages, beside those that block borders make.
const MOST_PAGES_IF_UNSIZED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// A dense block of zeros, which takes no memory.
    Blank,
    InMemory,
    OnDisk,
}

/// The task graph or the pager's lock orders what matters here, so no access needs an ordering of its own.
pub(crate) struct Pages {
    /// Where each page of objects begins, and where the last ends.
    borders: SmallVec<[usize; 2]>,
    presence: SmallVec<[AtomicU8; 8]>,
    blank: AtomicUsize,
    on_disk: AtomicUsize,
    /// For objects that own memory: how much each had when it was last measured, and each page.
    heap: Option<[Box<[AtomicU64]>; 2]>,
    /// The index of the first of those objects.
    first_object: usize,
    /// How often each page has been written, once anybody has asked.
    versions: OnceLock<Box<[AtomicU64]>>,
}

fn counters(count: usize) -> Box<[AtomicU64]> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

fn borders_of(objects: &AtomicStore, grid: &Grid) -> SmallVec<[usize; 2]> {
    let most_objects = if objects.is_unsized() { objects.len().div_ceil(MOST_PAGES_IF_UNSIZED) } else { usize::MAX };
    let (mut borders, mut start) = (smallvec![0], 0);
    for block in grid.cuts(0).pieces(0..objects.len()) {
        for end in objects.stored().start.clamp(block.start + 1, block.end)..=block.end {
            if end == block.end || end - start == most_objects || objects.weight(start..end) >= LEAST_BYTES {
                borders.push(end);
                start = end;
            }
        }
    }
    borders
}

impl Pages {
    pub(super) fn new(store: &Store, grid: &Grid) -> Self {
        let (borders, first, owner_of_memory) = match store {
            Store::Dense(dense) if dense.is_adopted() => (SmallVec::new(), Presence::InMemory, None),
            Store::Dense(_) => (SmallVec::new(), Presence::Blank, None),
            Store::Atomic(it) => (borders_of(it, grid), Presence::InMemory, it.owns_memory().then_some(it)),
        };
        let count = borders.len().checked_sub(1).unwrap_or(grid.block_count());
        Self {
            borders,
            presence: (0..count).map(|_| AtomicU8::new(first as u8)).collect(),
            blank: AtomicUsize::new(if first == Presence::Blank { count } else { 0 }),
            on_disk: AtomicUsize::new(0),
            heap: owner_of_memory.map(|objects| [objects.stored().len(), count].map(counters)),
            first_object: owner_of_memory.map_or(0, |objects| objects.stored().start),
            versions: OnceLock::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.presence.len()
    }

    #[inline]
    pub fn has_blank(&self) -> bool {
        self.blank.load(Relaxed) > 0
    }

    /// Whether a write changes a size or a version.
    #[inline]
    pub fn follows_writes(&self) -> bool {
        self.heap.is_some() || self.versions.get().is_some()
    }

    pub fn has_varying_sizes(&self) -> bool {
        self.heap.is_some()
    }

    pub fn presence(&self, page: usize) -> Presence {
        presence(self.presence[page].load(Relaxed))
    }

    /// Returns what it was.
    pub fn set_presence(&self, page: usize, new: Presence) -> Presence {
        let old = presence(self.presence[page].swap(new as u8, Relaxed));
        for (counted, count) in [(Presence::Blank, &self.blank), (Presence::OnDisk, &self.on_disk)] {
            match (old == counted, new == counted) {
                (true, false) => _ = count.fetch_sub(1, Relaxed),
                (false, true) => _ = count.fetch_add(1, Relaxed),
                _ => {}
            }
        }
        old
    }

    /// Has the writes of all tasks submitted from here on counted.
    pub fn watch(&self) {
        self.versions.get_or_init(|| counters(self.count()));
    }

    pub fn version(&self, page: usize) -> u64 {
        self.versions.get().map_or(0, |versions| versions[page].load(Relaxed))
    }

    /// The memory that some objects owned when they were last measured.
    pub fn heap_bytes(&self, objects: Range<usize>) -> u64 {
        let objects = counted_from(self.first_object, objects);
        self.heap.iter().flat_map(|[sizes, _]| &sizes[objects.clone()]).map(|size| size.load(Relaxed)).sum()
    }

    fn of_objects(&self, objects: Range<usize>) -> Range<usize> {
        let after = |index| self.borders.partition_point(|&border| border <= index);
        if objects.is_empty() { 0..0 } else { after(objects.start) - 1..after(objects.end - 1) }
    }
}

fn presence(code: u8) -> Presence {
    [Presence::Blank, Presence::InMemory, Presence::OnDisk][usize::from(code)]
}

impl DatumState {
    /// Whether moving its pages to the disk would free any memory.
    pub(crate) fn is_pageable(&self) -> bool {
        self.dense().map_or(self.pages.has_varying_sizes(), |dense| !dense.is_adopted())
    }

    /// The pages that `region` touches.
    pub(crate) fn pages_of(&self, region: &Region) -> impl Iterator<Item = usize> + use<'_> {
        let span = match &self.store {
            _ if region.is_empty() => [0..0, 0..0, 0..0],
            Store::Dense(_) => self.grid.span(region),
            Store::Atomic(_) => [self.pages.of_objects(region.range(0)), 0..1, 0..1],
        };
        positions(span).map(move |position| self.grid.number(position))
    }

    /// Each page that `region` touches, with the piece of `region` in it.
    pub(crate) fn page_pieces(&self, region: Region) -> impl Iterator<Item = (usize, Region)> {
        self.pages_of(&region).filter_map(move |page| Some((page, self.page(page).intersection(&region)?)))
    }

    /// The indices of a page.
    pub(crate) fn page(&self, page: usize) -> Region {
        match &self.store {
            Store::Dense(_) => self.grid.block(page),
            Store::Atomic(_) => Region::new(self.pages.borders[page]..self.pages.borders[page + 1], 0..1),
        }
    }

    /// The memory that a page takes while it is in memory, beside the datum's [`fixed_bytes`](Self::fixed_bytes).
    pub(crate) fn page_bytes(&self, page: usize) -> u64 {
        match (self.dense(), &self.pages.heap) {
            (Some(dense), _) if !dense.is_adopted() => dense.block_extent(self.grid.block(page).sides()) as u64,
            (_, Some([_, pages])) => pages[page].load(Relaxed),
            _ => 0,
        }
    }

    /// The memory that the datum takes from first to last: an adopted array, or the array of its objects.
    pub(crate) fn fixed_bytes(&self) -> u64 {
        match &self.store {
            Store::Dense(dense) => u64::from(dense.is_adopted()) * self.weight(&self.grid.whole()),
            Store::Atomic(objects) => objects.array_bytes(),
        }
    }

    /// Gives the pages of `region` new versions.
    pub(crate) fn note_change(&self, region: &Region) {
        if let Some(versions) = self.pages.versions.get() {
            self.pages_of(region).for_each(|page| _ = versions[page].fetch_add(1, Relaxed));
        }
    }

    /// Sets the memory that each object of `region` owns. Returns the growth of their sum, which wraps if they shrink.
    pub(crate) fn resize(&self, region: Region, mut bytes: impl FnMut(usize) -> u64) -> u64 {
        let Some([objects, pages]) = &self.pages.heap else { return 0 };
        let first = self.pages.first_object;
        self.page_pieces(region).fold(0, |total: u64, (page, piece)| {
            let growth = counted_from(first, piece.range(0)).fold(0, |growth: u64, at| {
                let new = bytes(first + at);
                growth.wrapping_add(new).wrapping_sub(objects[at].swap(new, Relaxed))
            });
            pages[page].fetch_add(growth, Relaxed);
            total.wrapping_add(growth)
        })
    }

    /// Panics if any of `region` is on the disk, where it would otherwise read as zeros or defaults.
    #[inline]
    pub(crate) fn assert_in_memory(&self, region: &Region) {
        if self.pages.on_disk.load(Relaxed) > 0 {
            self.assert_none_on_disk(region);
        }
    }

    #[cold]
    fn assert_none_on_disk(&self, region: &Region) {
        let is_away = self.pages_of(region).any(|page| self.pages.presence(page) == Presence::OnDisk);
        assert!(!is_away, "{:?}{region:?} is used while it is on the disk", self.id);
    }
}
