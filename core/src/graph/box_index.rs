//! Finds, among the boxes of one datum, the few lists that may hold those which overlap a given box.

use super::small_map::SmallMap;
use crate::region::{AXES, Region};
use smallvec::SmallVec;

/// The boxes of one size class, each in the cell where it begins. Cells are as large as the boxes, so a search looks at few.
struct Level {
    /// The base-2 logarithms of a cell's sides.
    shifts: [u32; AXES],
    /// The sides of the last box. The next mostly has the same, which saves working out its class.
    last_sides: [u32; AXES],
    /// Whether any box reaches into the next cell, along each axis.
    overhangs: [bool; AXES],
    lists: SmallMap<u64>,
}

/// Cells of different layers may share a key, and so a list. That costs a search time, and is rare.
///
/// A layer goes into low bits, because the highest bits of a key hardly change where a small map looks for it.
#[inline]
fn key(i: u32, j: u32, k: u32) -> u64 {
    (u64::from(j) << 32 | u64::from(i)) ^ (u64::from(k & 0xffff) << 16 | u64::from(k >> 16) << 48)
}

/// Maps boxes to the numbers of lists, which the caller keeps. What is left of a box after a cut may stay in its list.
#[derive(Default)]
pub(super) struct BoxIndex {
    levels: SmallVec<[Level; 1]>,
}

impl BoxIndex {
    /// The list that `region` belongs in, which is `new` if there was none; and whether no other can overlap it.
    #[inline(always)]
    pub fn home(&mut self, Region { start, end }: &Region, new: u32) -> (u32, bool) {
        let sides = [end[0] - start[0], end[1] - start[1], end[2] - start[2]];
        let (is_only_level, level) = match &mut self.levels[..] {
            [only] if only.last_sides == sides => (true, &mut self.levels[0]),
            _ => self.level(sides),
        };
        let mut first = [0; AXES];
        for axis in 0..AXES {
            // Along an axis that the datum lacks, every box has only the index 0.
            if end[axis] > 1 {
                first[axis] = start[axis] >> level.shifts[axis];
                level.overhangs[axis] |= (end[axis] - 1) >> level.shifts[axis] != first[axis];
            }
        }
        let list = level.lists.get_or_insert(key(first[0], first[1], first[2]), new);
        (list, is_only_level && level.overhangs == [false; AXES])
    }

    /// Whether the level for a box of these sides is the only one, and that level, which it makes if need be.
    fn level(&mut self, sides: [u32; AXES]) -> (bool, &mut Level) {
        let shifts = sides.map(|side| u32::BITS - (side - 1).leading_zeros());
        let at = self.levels.iter().position(|level| level.shifts == shifts).unwrap_or_else(|| {
            self.levels.push(Level { shifts, last_sides: sides, overhangs: [false; AXES], lists: SmallMap::default() });
            self.levels.len() - 1
        });
        self.levels[at].last_sides = sides;
        (self.levels.len() == 1, &mut self.levels[at])
    }

    pub fn lists(&self) -> impl Iterator<Item = u32> {
        self.levels.iter().flat_map(|level| level.lists.values())
    }

    /// Calls `found` once on every list that may hold a box which overlaps `region`.
    #[inline]
    pub fn near(&self, Region { start, end }: &Region, mut found: impl FnMut(u32)) {
        for Level { shifts, overhangs, lists, .. } in &self.levels {
            let cells = |axis: usize| {
                (start[axis] >> shifts[axis]).saturating_sub(overhangs[axis].into())
                    ..((end[axis] - 1) >> shifts[axis]) + 1
            };
            let (rows, cols, layers) = (cells(0), cells(1), cells(2));
            let may_share_keys = layers.len() > 1 && rows.end.max(cols.end) > 1 << 16;
            if (rows.len() * cols.len()).saturating_mul(layers.len()) > lists.len() || may_share_keys {
                lists.values().for_each(&mut found);
                continue;
            }
            for k in layers {
                for j in cols.clone() {
                    rows.clone().filter_map(|i| lists.get(key(i, j, k))).for_each(&mut found);
                }
            }
        }
    }
}

#[test]
fn cells_along_any_axis_spread_over_a_small_map() {
    use std::hash::BuildHasher;
    for [i, j, k] in [[1, 0, 0], [0, 1, 0], [0, 0, 1]] {
        let bucket = |at: u32| rustc_hash::FxBuildHasher.hash_one(key(at * i, at * j, at * k)) % 1024;
        let buckets = std::collections::BTreeSet::from_iter((0..512).map(bucket));
        assert!(buckets.len() > 64, "{} buckets along {:?}", buckets.len(), [i, j, k]);
    }
}
