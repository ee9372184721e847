//! Who last wrote, and who has since read, which boxes of a scope.

use super::Node;
use crate::data::DatumId;
use crate::region::Region;
use crate::task::mode::Use;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Reader,
    Writer,
    /// One of several last writers, which do not wait for each other.
    Commuter,
    /// The entry of a bubble that only reads the box: readers wait for it, but it holds up no later writer.
    Source,
}

impl From<Use> for Role {
    fn from(mode: Use) -> Self {
        match mode {
            Use::Read => Self::Reader,
            Use::ReadWrite | Use::Write => Self::Writer,
            Use::Commute => Self::Commuter,
        }
    }
}

impl Role {
    fn follows(self, earlier: Self) -> bool {
        match self {
            Self::Reader | Self::Source => earlier != Self::Reader,
            Self::Writer => earlier != Self::Source,
            Self::Commuter => earlier == Self::Reader || earlier == Self::Writer,
        }
    }
}

#[derive(Clone)]
pub(super) struct Row {
    pub region: Region,
    /// `None` for the scope's entry.
    pub task: Option<Arc<Node>>,
    pub role: Role,
}

impl Row {
    #[inline]
    fn is_live(&self) -> bool {
        self.task.as_ref().is_none_or(|task| !task.is_finished())
    }
}

/// Rows that are scanned together. Readers stand apart, since there may be many and other readers ignore them.
#[derive(Default)]
struct Bucket {
    writers: SmallVec<[Row; 1]>,
    readers: Vec<Row>,
}

impl Bucket {
    fn len(&self) -> usize {
        self.writers.len() + self.readers.len()
    }

    #[inline]
    fn push(&mut self, row: Row) {
        if row.role != Role::Reader {
            return self.writers.push(row);
        }
        if self.readers.len() == self.readers.capacity() && self.readers.len() >= 8 {
            self.readers.retain(Row::is_live);
            self.readers.reserve(self.readers.len());
        }
        self.readers.push(row);
    }

    #[inline]
    fn visit(&self, region: &Region, role: Role, found: &mut impl FnMut(&Row, Region)) {
        let readers = if role == Role::Reader { &[] } else { &self.readers[..] };
        for row in self.writers.iter().chain(readers) {
            if let Some(common) = row.region.intersection(region)
                && role.follows(row.role)
            {
                found(row, common);
            }
        }
    }

    /// Takes `region` out of every row. What is left of a row stays in this bucket.
    #[inline]
    fn cut(&mut self, region: &Region) {
        let mut rests = Vec::new();
        let mut is_clear = |row: &Row| {
            let overlaps = row.region.overlaps(region);
            if overlaps && !region.contains(&row.region) && row.is_live() {
                rests.extend(row.region.minus(region).into_iter().map(|region| Row { region, ..row.clone() }));
            }
            !overlaps
        };
        self.writers.retain(|row| is_clear(row));
        self.readers.retain(is_clear);
        rests.into_iter().for_each(|row| self.push(row));
    }

    fn sweep(&mut self) -> usize {
        self.writers.retain(|row| row.is_live());
        self.readers.retain(Row::is_live);
        self.len()
    }
}

/// The rows of one size class, each in the cell where it begins. Cells are as large as the rows, so a search looks at few.
struct Level {
    /// The base-2 logarithms of a cell's sides.
    shifts: [u32; 2],
    /// Whether any row reaches into the next cell, along each axis.
    overhangs: [bool; 2],
    cells: FxHashMap<[u32; 2], Bucket>,
}

impl Level {
    /// The first and last cells that may hold a row which overlaps `region`, and whether it is cheaper to look at all.
    #[inline]
    fn reach(&self, region: &Region) -> ([u32; 2], [u32; 2], bool) {
        let first =
            [0, 1].map(|axis| (region.start[axis] >> self.shifts[axis]).saturating_sub(self.overhangs[axis].into()));
        let last = [0, 1].map(|axis| (region.end[axis] - 1) >> self.shifts[axis]);
        let cells = u64::from(last[0] - first[0] + 1) * u64::from(last[1] - first[1] + 1);
        (first, last, cells > self.cells.len() as u64)
    }
}

/// The rows of one datum: a flat list while they are few, then indexed by size and position.
#[derive(Default)]
struct Rows {
    few: Bucket,
    levels: Vec<Level>,
}

impl Rows {
    const MOST_UNINDEXED: usize = 12;

    #[inline]
    fn visit(&self, region: &Region, role: Role, mut found: impl FnMut(&Row, Region)) {
        self.few.visit(region, role, &mut found);
        for level in &self.levels {
            let (first, last, all) = level.reach(region);
            if all {
                level.cells.values().for_each(|bucket| bucket.visit(region, role, &mut found));
                continue;
            }
            for i in first[0]..last[0] + 1 {
                for bucket in (first[1]..last[1] + 1).filter_map(|j| level.cells.get(&[i, j])) {
                    bucket.visit(region, role, &mut found);
                }
            }
        }
    }

    #[inline]
    fn cut(&mut self, region: &Region) {
        self.few.cut(region);
        for level in &mut self.levels {
            let (first, last, all) = level.reach(region);
            if all {
                level.cells.values_mut().for_each(|bucket| bucket.cut(region));
                continue;
            }
            for i in first[0]..last[0] + 1 {
                for j in first[1]..last[1] + 1 {
                    level.cells.get_mut(&[i, j]).into_iter().for_each(|bucket| bucket.cut(region));
                }
            }
        }
    }

    #[inline]
    fn push(&mut self, row: Row) {
        if self.levels.is_empty() {
            if self.few.len() < Self::MOST_UNINDEXED {
                return self.few.push(row);
            }
            let Bucket { writers, readers } = std::mem::take(&mut self.few);
            writers.into_iter().chain(readers).for_each(|row| self.index(row));
        }
        self.index(row);
    }

    #[inline]
    fn index(&mut self, row: Row) {
        let Region { start, end } = row.region;
        let shifts = [0, 1].map(|axis| (end[axis] - start[axis]).next_power_of_two().trailing_zeros());
        let at = self.levels.iter().position(|level| level.shifts == shifts).unwrap_or_else(|| {
            self.levels.push(Level { shifts, overhangs: [false; 2], cells: FxHashMap::default() });
            self.levels.len() - 1
        });
        let (level, cell) = (&mut self.levels[at], [0, 1].map(|axis| start[axis] >> shifts[axis]));
        (0..2).for_each(|axis| level.overhangs[axis] |= (end[axis] - 1) >> shifts[axis] != cell[axis]);
        level.cells.entry(cell).or_default().push(row);
    }

    fn sweep(&mut self) -> usize {
        let mut left = self.few.sweep();
        self.levels.retain_mut(|level| {
            level.cells.retain(|_, bucket| {
                left += bucket.sweep();
                bucket.len() > 0
            });
            !level.cells.is_empty()
        });
        left
    }
}

/// The table of a scope. One thread builds it; a bubble's is then frozen and shared.
#[derive(Default)]
pub(crate) struct Table {
    data: FxHashMap<DatumId, Rows>,
    /// Rows added since finished tasks were last dropped, and rows left then.
    added: usize,
    kept: usize,
}

impl Table {
    /// Calls `found` on each row that an access in `role` must follow, with the box that they share.
    #[inline]
    pub(super) fn conflicts(&self, datum: DatumId, region: &Region, role: Role, found: impl FnMut(&Row, Region)) {
        if let Some(rows) = self.data.get(&datum) {
            rows.visit(region, role, found);
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, datum: DatumId, row: Row) {
        let rows = self.data.entry(datum).or_default();
        if row.role == Role::Writer {
            rows.cut(&row.region);
        }
        rows.push(row);
        self.added += 1;
        if self.added > 4 * self.kept + 8192 {
            self.sweep();
        }
    }

    /// Drops the finished tasks.
    pub fn sweep(&mut self) {
        (self.added, self.kept) = (0, 0);
        self.data.retain(|_, rows| {
            let left = rows.sweep();
            self.kept += left;
            left > 0
        });
    }
}
