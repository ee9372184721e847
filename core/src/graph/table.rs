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
    /// Its own box, which the later access overlaps.
    pub region: &'a Region,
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
    fn visit(&self, list: u32, region: &Region, role: Role, mut found: impl FnMut(&Row)) {
        let [mut at, mut readers] = self.heads[list as usize];
        loop {
            while let Some(row) = self.rows.get(at as usize) {
                if row.region.meets(region) && role.follows(row.role) {
                    found(row);
                }
                at = row.next;
            }
            if role == Role::Reader || readers == END {
                return;
            }
            at = std::mem::replace(&mut readers, END);
        }
    }

    /// As `visit`, and a writer also takes `region` out of every row.
    #[inline(always)]
    fn supersede(&mut self, list: u32, region: &Region, role: Role, mut found: impl FnMut(&Row)) {
        if role != Role::Writer {
            return self.visit(list, region, role, found);
        }
        for mut at in std::mem::replace(&mut self.heads[list as usize], [END; 2]) {
            while let Some(row) = self.rows.get(at as usize) {
                let (this, meets) = (std::mem::replace(&mut at, row.next), row.region.meets(region));
                if meets && role.follows(row.role) {
                    found(row);
                }
                if !region.contains(&row.region) {
                    self.keep_outside(list, this, region);
                }
            }
        }
    }

    /// Links what lies outside `region`, of a row that has been unlinked.
    fn keep_outside(&mut self, list: u32, at: u32, region: &Region) {
        let row = self.rows[at as usize];
        if row.region.meets(region) {
            row.region.minus(region).into_iter().for_each(|region| self.push(list, Row { region, ..row }));
        } else {
            let head = &mut self.heads[list as usize][usize::from(row.role == Role::Reader)];
            self.rows[at as usize].next = std::mem::replace(head, at);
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

/// The index of each datum. Parts mostly name the datum that the last one did.
#[derive(Default)]
struct Indices {
    all: Vec<(DatumId, BoxIndex)>,
    positions: FxHashMap<DatumId, usize>,
    last: usize,
}

impl Indices {
    fn get(&self, datum: DatumId) -> Option<&BoxIndex> {
        self.positions.get(&datum).map(|&at| &self.all[at].1)
    }

    #[inline]
    fn get_or_add(&mut self, datum: DatumId) -> &mut BoxIndex {
        if self.all.get(self.last).is_none_or(|(last, _)| *last != datum) {
            self.turn_to(datum);
        }
        &mut self.all[self.last].1
    }

    fn turn_to(&mut self, datum: DatumId) {
        self.last = *self.positions.entry(datum).or_insert(self.all.len());
        if self.last == self.all.len() {
            self.all.push((datum, BoxIndex::default()));
        }
    }
}

#[inline(always)]
fn ask(tasks: &mut Slots, row: &Row, is_bubble: bool, found: &mut impl FnMut(Conflict)) {
    let task = if row.ticket == Ticket::ENTRY { None } else { tasks.get_to_ask(row.ticket, is_bubble) };
    if task.is_some() || row.ticket == Ticket::ENTRY {
        found(Conflict { task, writes: row.role != Role::Reader, region: &row.region });
    }
}

/// The table of a scope. One thread builds it; a bubble's is then frozen and shared.
#[derive(Default)]
pub(crate) struct Table {
    pub(super) tasks: Slots,
    data: Indices,
    lists: Lists,
    /// The rows that the last sweep left.
    kept: usize,
}

impl Table {
    pub(super) fn for_children(count: usize) -> Self {
        let lists = Lists { rows: Vec::with_capacity(3 * count), heads: Vec::with_capacity(count) };
        Self { tasks: Slots::with_capacity(count), data: Indices::default(), lists, kept: 2 * count }
    }

    /// Makes the scope's entry the last writer of one of the bubble's arguments.
    pub(super) fn open(&mut self, argument: &Access) {
        let role = if argument.mode.writes() { Role::Writer } else { Role::Source };
        self.insert(argument.datum.id, Row { region: argument.region, ticket: Ticket::ENTRY, role, next: END });
    }

    fn insert(&mut self, datum: DatumId, row: Row) {
        let (home, _) = self.lists.home(self.data.get_or_add(datum), &row.region);
        self.lists.push(home, row);
    }

    /// Calls `found` on what an access in `role` would have to follow, were it appended.
    pub(super) fn conflicts(&self, datum: DatumId, region: &Region, role: Role, mut found: impl FnMut(Conflict)) {
        let Some(index) = self.data.get(datum) else { return };
        index.near(region, |list| {
            self.lists.visit(list, region, role, |row| {
                let task = if row.ticket == Ticket::ENTRY { Some(None) } else { self.tasks.get(row.ticket).map(Some) };
                task.into_iter()
                    .for_each(|task| found(Conflict { task, writes: row.role != Role::Reader, region: &row.region }));
            });
        });
    }

    /// Appends an access of the task last admitted, and calls `found` on what it must follow. A task's own accesses never
    /// conflict, so they can go in one by one.
    #[inline]
    pub(super) fn append(&mut self, ticket: Ticket, is_bubble: bool, access: &Access, mut found: impl FnMut(Conflict)) {
        let (Self { tasks, data, lists, .. }, region, role) = (self, &access.region, Role::from(access.mode));
        let index = data.get_or_add(access.datum.id);
        let (home, is_alone) = lists.home(index, region);
        if is_alone {
            lists.supersede(home, region, role, |row| ask(tasks, row, is_bubble, &mut found));
        } else {
            index
                .near(region, |list| lists.supersede(list, region, role, |row| ask(tasks, row, is_bubble, &mut found)));
        }
        lists.push(home, Row { region: *region, ticket, role, next: END });
    }

    /// Appends a task, and calls `found` on all that it must follow, with the index of the access that does.
    pub(super) fn append_task(&mut self, node: &Arc<Node>, mut found: impl FnMut(usize, Conflict)) {
        if self.is_cluttered() {
            self.sweep();
        }
        let ticket = self.tasks.admit(node.clone());
        for (at, access) in node.task.accesses.iter().enumerate().filter(|(_, access)| !access.region.is_empty()) {
            self.append(ticket, true, access, |conflict| found(at, conflict));
        }
    }

    /// Appends a task that has its edges already, for later ones to find.
    pub fn list(&mut self, node: &Arc<Node>) {
        self.append_task(node, |_, _| {});
    }

    /// Whether enough rows are dead to pay for a [`sweep`](Self::sweep).
    #[inline]
    pub(super) fn is_cluttered(&self) -> bool {
        self.lists.rows.len() > 8 * self.kept + 8192
    }

    /// Lets go of the finished tasks, and so of their arguments.
    pub fn drop_finished(&mut self) {
        self.tasks.drop_finished();
        self.sweep();
    }

    /// Rebuilds the table without the rows that were cut, or whose tasks have finished.
    pub(super) fn sweep(&mut self) {
        let mut live = Vec::new();
        for (datum, index) in &self.data.all {
            let rows =
                index.lists().flat_map(|list| self.lists.heads[list as usize]).flat_map(|head| self.lists.chain(head));
            let rows = rows.filter(|row| {
                row.ticket == Ticket::ENTRY || self.tasks.get(row.ticket).is_some_and(|task| !task.is_finished())
            });
            live.extend(rows.map(|&row| (*datum, row)));
        }
        self.data = Indices::default();
        self.lists.rows.clear();
        self.lists.heads.clear();
        self.kept = live.len();
        live.into_iter().for_each(|(datum, row)| self.insert(datum, row));
    }
}
