//! Who last wrote, and who has since read, which boxes of a scope.

use super::Node;
use super::box_index::BoxIndex;
use super::slots::{Slots, Ticket};
use crate::data::DatumId;
use crate::region::Region;
use crate::task::Access;
use crate::task::mode::Use;
use rustc_hash::FxHashMap;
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
    #[inline]
    fn from(mode: Use) -> Self {
        match mode {
            Use::Read => Self::Reader,
            Use::ReadWrite | Use::Write => Self::Writer,
            Use::Commute => Self::Commuter,
        }
    }
}

impl Role {
    #[inline]
    fn follows(self, earlier: Self) -> bool {
        match self {
            Self::Reader | Self::Source => earlier != Self::Reader,
            Self::Writer => earlier != Self::Source,
            Self::Commuter => earlier == Self::Reader || earlier == Self::Writer,
        }
    }
}

/// An earlier access that a later one must follow.
pub(super) struct Conflict<'a> {
    /// `None` for the scope's entry.
    pub task: Option<&'a Arc<Node>>,
    pub writes: bool,
    /// The box that the two share.
    pub region: Region,
}

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Row {
    region: Region,
    ticket: Ticket,
    role: Role,
    next: u32,
}

/// Linked lists of rows, in one arena. Each has a chain of writers and one of readers, which other readers ignore.
#[derive(Default)]
struct Lists {
    rows: Vec<Row>,
    heads: Vec<[u32; 2]>,
}

impl Lists {
    #[inline]
    fn push(&mut self, list: u32, row: Row) {
        let head = &mut self.heads[list as usize][usize::from(row.role == Role::Reader)];
        let next = std::mem::replace(head, self.rows.len() as u32);
        self.rows.push(Row { next, ..row });
    }

    fn chain(&self, head: u32) -> impl Iterator<Item = &Row> {
        std::iter::successors(self.rows.get(head as usize), |row| self.rows.get(row.next as usize))
    }

    #[inline]
    fn visit(&self, list: u32, region: &Region, role: Role, mut found: impl FnMut(&Row, Region)) {
        let [writers, readers] = self.heads[list as usize];
        for head in [writers, if role == Role::Reader { END } else { readers }] {
            let mut at = head;
            while let Some(row) = self.rows.get(at as usize) {
                if let Some(common) = row.region.intersection(region)
                    && role.follows(row.role)
                {
                    found(row, common);
                }
                at = row.next;
            }
        }
    }

    /// Takes `region` out of every row of a list.
    #[inline]
    fn cut(&mut self, list: u32, region: &Region) {
        for chain in 0..2 {
            let mut at = std::mem::replace(&mut self.heads[list as usize][chain], END);
            while let Some(row) = self.rows.get_mut(at as usize) {
                let next = row.next;
                if !row.region.overlaps(region) {
                    row.next = std::mem::replace(&mut self.heads[list as usize][chain], at);
                } else if !region.contains(&row.region) {
                    let row = *row;
                    row.region.minus(region).into_iter().for_each(|region| self.push(list, Row { region, ..row }));
                }
                at = next;
            }
        }
    }

    /// As [`BoxIndex::home`], making the list if need be.
    #[inline]
    fn home(&mut self, index: &mut BoxIndex, region: &Region) -> (u32, bool) {
        let home = index.home(region, self.heads.len() as u32);
        if home.0 as usize == self.heads.len() {
            self.heads.push([END; 2]);
        }
        home
    }
}

/// The table of a scope. One thread builds it; a bubble's is then frozen and shared.
#[derive(Default)]
pub(crate) struct Table {
    pub(super) tasks: Slots,
    data: FxHashMap<DatumId, BoxIndex>,
    lists: Lists,
    /// The rows that the last sweep left.
    kept: usize,
}

impl Table {
    pub(super) fn for_children(count: usize) -> Self {
        let lists = Lists { rows: Vec::with_capacity(3 * count), heads: Vec::with_capacity(count) };
        Self { tasks: Slots::with_capacity(count), data: FxHashMap::default(), lists, kept: 2 * count }
    }

    /// Makes the scope's entry the last writer of one of the bubble's arguments.
    pub(super) fn open(&mut self, argument: &Access) {
        let role = if argument.mode.writes() { Role::Writer } else { Role::Source };
        self.insert(argument.datum.id, Row { region: argument.region, ticket: Ticket::ENTRY, role, next: END });
    }

    fn insert(&mut self, datum: DatumId, row: Row) {
        let (home, _) = self.lists.home(self.data.entry(datum).or_default(), &row.region);
        self.lists.push(home, row);
    }

    /// Calls `found` on what an access in `role` would have to follow, were it appended.
    pub(super) fn conflicts(&self, datum: DatumId, region: &Region, role: Role, mut found: impl FnMut(Conflict)) {
        let Some(index) = self.data.get(&datum) else { return };
        index.near(region, |list| {
            self.lists.visit(list, region, role, |row, region| {
                let task = if row.ticket == Ticket::ENTRY { Some(None) } else { self.tasks.get(row.ticket).map(Some) };
                task.into_iter().for_each(|task| found(Conflict { task, writes: row.role != Role::Reader, region }));
            });
        });
    }

    /// Appends an access of the task last admitted, and calls `found` on what it must follow. A task's own accesses never
    /// conflict, so they can go in one by one.
    #[inline]
    pub(super) fn append(&mut self, ticket: Ticket, is_bubble: bool, access: &Access, mut found: impl FnMut(Conflict)) {
        let (Self { tasks, data, lists, .. }, region, role) = (self, &access.region, Role::from(access.mode));
        let index = data.entry(access.datum.id).or_default();
        let (home, is_alone) = lists.home(index, region);
        let mut scan = |list| {
            lists.visit(list, region, role, |row, region| {
                let task = if row.ticket == Ticket::ENTRY { Some(None) } else { tasks.get_to_ask(row.ticket, is_bubble).map(Some) };
                if let Some(task) = task {
                    found(Conflict { task, writes: row.role != Role::Reader, region });
                }
            });
            if role == Role::Writer {
                lists.cut(list, region);
            }
        };
        if is_alone {
            scan(home);
        } else {
            index.near(region, scan);
        }
        lists.push(home, Row { region: *region, ticket, role, next: END });
    }

    /// Whether enough rows are dead to pay for a [`sweep`](Self::sweep).
    #[inline]
    pub(super) fn is_cluttered(&self) -> bool {
        self.lists.rows.len() > 8 * self.kept + 4096
    }

    /// Rebuilds the table without its finished tasks, or the rows that were cut.
    pub fn sweep(&mut self) {
        self.tasks.drop_finished();
        let mut live = Vec::new();
        for (&datum, index) in &self.data {
            let rows = index.lists().flat_map(|list| self.lists.heads[list as usize]).flat_map(|head| self.lists.chain(head));
            let rows = rows.filter(|row| row.ticket == Ticket::ENTRY || self.tasks.get(row.ticket).is_some());
            live.extend(rows.map(|&row| (datum, row)));
        }
        self.data.clear();
        self.lists.rows.clear();
        self.lists.heads.clear();
        self.kept = live.len();
        live.into_iter().for_each(|(datum, row)| self.insert(datum, row));
    }
}
