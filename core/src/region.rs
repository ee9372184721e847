//! Boxes of indices, and sets of them.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::fmt;
use std::ops::Range;

/// The most rows or columns that a datum may have.
pub const MAX_EXTENT: usize = i32::MAX as usize;

/// A box of indices: a range of rows by a range of columns.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub(crate) start: [u32; 2],
    pub(crate) end: [u32; 2],
}

impl Region {
    /// The box of these rows and columns.
    #[track_caller]
    #[inline]
    pub fn new(rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && cols.start <= cols.end, "the box [{rows:?}, {cols:?}] runs backwards");
        assert!(rows.end.max(cols.end) <= MAX_EXTENT, "a datum has at most {MAX_EXTENT} rows or columns");
        Self { start: [rows.start as u32, cols.start as u32], end: [rows.end as u32, cols.end as u32] }
    }

    /// The indices along `axis`: 0 for rows, 1 for columns.
    #[inline]
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis] as usize..self.end[axis] as usize
    }

    /// The numbers of rows and of columns.
    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        ((self.end[0] - self.start[0]) as usize, (self.end[1] - self.start[1]) as usize)
    }

    /// The number of indices.
    #[inline]
    pub fn area(&self) -> usize {
        self.dim().0 * self.dim().1
    }

    /// Whether it holds no index.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start[0] >= self.end[0] || self.start[1] >= self.end[1]
    }

    #[inline]
    pub(crate) fn intersection(&self, other: &Self) -> Option<Self> {
        let common = Self {
            start: [self.start[0].max(other.start[0]), self.start[1].max(other.start[1])],
            end: [self.end[0].min(other.end[0]), self.end[1].min(other.end[1])],
        };
        (!common.is_empty()).then_some(common)
    }

    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.meets(other) && !self.is_empty() && !other.is_empty()
    }

    /// As `overlaps`, for two boxes that are not empty.
    #[inline]
    pub(crate) fn meets(&self, other: &Self) -> bool {
        self.start[0] < other.end[0]
            && other.start[0] < self.end[0]
            && self.start[1] < other.end[1]
            && other.start[1] < self.end[1]
    }

    #[inline]
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.start[0] <= other.start[0]
            && other.end[0] <= self.end[0]
            && self.start[1] <= other.start[1]
            && other.end[1] <= self.end[1]
    }

    /// What lies outside `other`. Columns are cut first, so that whole columns stay together.
    pub(crate) fn minus(&self, other: &Self) -> SmallVec<[Self; 4]> {
        let Some(common) = self.intersection(other) else { return SmallVec::from_slice(&[*self]) };
        let pieces = [
            Self { start: self.start, end: [self.end[0], common.start[1]] },
            Self { start: [self.start[0], common.start[1]], end: [common.start[0], common.end[1]] },
            Self { start: [common.end[0], common.start[1]], end: [self.end[0], common.end[1]] },
            Self { start: [self.start[0], common.end[1]], end: self.end },
        ];
        pieces.into_iter().filter(|piece| !piece.is_empty()).collect()
    }

    /// The union, if the two boxes share a whole side.
    fn joined(&self, other: &Self) -> Option<Self> {
        let axis = (0..2).find(|&axis| {
            self.range(1 - axis) == other.range(1 - axis)
                && (self.end[axis] == other.start[axis] || other.end[axis] == self.start[axis])
        })?;
        let mut union = *self;
        union.start[axis] = self.start[axis].min(other.start[axis]);
        union.end[axis] = self.end[axis].max(other.end[axis]);
        Some(union)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{:?}, {:?}]", self.range(0), self.range(1))
    }
}

/// A set of indices, kept as disjoint boxes.
#[derive(Clone, Debug, Default)]
pub(crate) struct BoxSet(SmallVec<[Region; 2]>);

impl BoxSet {
    pub fn of(region: Region) -> Self {
        let mut set = Self::default();
        set.insert(region);
        set
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn boxes(&self) -> &[Region] {
        &self.0
    }

    pub fn insert(&mut self, mut region: Region) {
        if region.is_empty() {
            return;
        }
        self.remove(&region);
        while let Some((at, union)) = self.0.iter().enumerate().find_map(|(at, held)| Some((at, held.joined(&region)?)))
        {
            self.0.remove(at);
            region = union;
        }
        self.0.push(region);
    }

    pub fn remove(&mut self, region: &Region) {
        if self.0.iter().any(|held| held.overlaps(region)) {
            self.0 = self.0.iter().flat_map(|held| held.minus(region)).collect();
        }
    }

    /// The indices of `region` that the set lacks.
    pub fn missing(&self, region: Region) -> Self {
        let mut rest = Self::of(region);
        self.0.iter().for_each(|held| rest.remove(held));
        rest
    }
}

/// Sets are equal if their indices are, however they are cut into boxes.
impl PartialEq for BoxSet {
    fn eq(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| b.0.iter().all(|&region| a.missing(region).is_empty());
        covers(self, other) && covers(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn indices(region: &Region) -> impl Iterator<Item = (usize, usize)> + use<> {
        let cols = region.range(1);
        region.range(0).flat_map(move |i| cols.clone().map(move |j| (i, j)))
    }

    fn region() -> impl Strategy<Value = Region> {
        (0..6usize, 0..4usize, 0..6usize, 0..4usize).prop_map(|(i, m, j, n)| Region::new(i..i + m, j..j + n))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_box_set_is_a_set_of_indices(steps in prop::collection::vec((any::<bool>(), region()), 0..12), probe in region()) {
            let (mut set, mut model) = (BoxSet::default(), BTreeSet::new());
            for (insert, region) in steps {
                if insert {
                    set.insert(region);
                    model.extend(indices(&region));
                } else {
                    set.remove(&region);
                    indices(&region).for_each(|index| _ = model.remove(&index));
                }
            }
            let sorted = |set: &BoxSet| {
                let mut all: Vec<_> = set.boxes().iter().flat_map(indices).collect();
                all.sort();
                all
            };
            prop_assert_eq!(sorted(&set), Vec::from_iter(model.iter().copied()));
            prop_assert_eq!(sorted(&set.missing(probe)), Vec::from_iter(indices(&probe).filter(|index| !model.contains(index))));
        }
    }
}
