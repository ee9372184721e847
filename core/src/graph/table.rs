//! Who last wrote, and who has since read, which boxes of a scope.

use super::Node;
use super::box_index::BoxIndex;
use super::crowds::{Join, Memo};
use super::lists::{CROWD, Lists, Role, Row};
use super::question::{Earlier, Need, Question, Subject};
use super::slots::{Slots, Ticket};
use super::small_map::SmallMap;
use crate::data::DatumId;
use crate::region::Region;
use crate::task::Access;
use std::sync::Arc;

/// An earlier access that a later one must follow.
pub(super) struct Conflict<'a> {
    pub earlier: &'a Earlier,
    pub writes: bool,
    /// Its own box, which the later access overlaps.
    pub region: &'a Region,
}

impl<'a> Conflict<'a> {
    #[inline(always)]
    fn with(earlier: &'a Earlier, row: &'a Row) -> Self {
        Self { earlier, writes: row.role != Role::Reader, region: &row.region }
    }

    /// What the later task, which has this `access`, asks.
    pub fn subject(&self, access: &Access) -> Subject {
        let region = self.region.intersection(&access.region).expect("they overlap");
        let need = if access.mode.writes() { Need::Free } else { Need::Written };
        Subject { question: Question { need, datum: access.datum.id, region }, writes: self.writes }
    }
}

/// How to find the rows of one datum.
#[derive(Default)]
pub(super) struct DatumRows {
    pub index: BoxIndex,
    pub memos: Vec<Memo>,
}

/// The data of a scope. Parts mostly name the datum that the last one did.
#[derive(Default)]
pub(super) struct Data {
    all: Vec<(DatumId, DatumRows)>,
    positions: SmallMap<DatumId>,
    last: usize,
}

impl Data {
    pub fn iter(&self) -> impl Iterator<Item = (DatumId, &DatumRows)> {
        self.all.iter().map(|(datum, rows)| (*datum, rows))
    }

    fn get(&self, datum: DatumId) -> Option<&DatumRows> {
        self.positions.get(datum).map(|at| &self.all[at as usize].1)
    }

    #[inline(always)]
    pub fn get_or_add(&mut self, datum: DatumId) -> &mut DatumRows {
        if self.all.get(self.last).is_none_or(|(last, _)| *last != datum) {
            self.turn_to(datum);
        }
        &mut self.all[self.last].1
    }

    fn turn_to(&mut self, datum: DatumId) {
        self.last = self.positions.get_or_insert(datum, self.all.len() as u32) as usize;
        if self.last == self.all.len() {
            self.all.push((datum, DatumRows::default()));
        }
    }
}

#[inline(always)]
fn ask(tasks: &mut Slots, row: &Row, is_bubble: bool, found: &mut impl FnMut(Conflict)) {
    if let Some(earlier) = tasks.get_to_ask(row.ticket, is_bubble) {
        found(Conflict::with(earlier, row));
    }
}

/// The table of a scope. One thread builds it; a bubble's is then frozen and shared.
#[derive(Default)]
pub(crate) struct Table {
    pub(super) tasks: Slots,
    pub(super) data: Data,
    pub(super) lists: Lists,
    /// The joins that appending has made. The caller takes them, in this order, and asks their questions.
    pub(super) joins: Vec<Join>,
    /// The rows that the last sweep left, and the steps by which searches have been too long since.
    kept: usize,
    excess_steps: usize,
}

impl Table {
    pub(super) fn for_children(count: usize) -> Self {
        Self {
            tasks: Slots::with_capacity(count),
            lists: Lists::with_capacity(count),
            kept: 2 * count,
            ..Self::default()
        }
    }

    /// Makes the scope's entry the last writer of one of the bubble's arguments.
    pub(super) fn open(&mut self, argument: &Access) {
        let role = if argument.mode.writes() { Role::Writer } else { Role::Source };
        self.insert(argument.datum.id, Row::new(argument.region, Ticket::ENTRY, role));
    }

    fn insert(&mut self, datum: DatumId, row: Row) {
        self.lists.insert(&mut self.data.get_or_add(datum).index, row);
    }

    /// Calls `found` on what an access in `role` would have to follow, were it appended.
    pub(super) fn conflicts(&self, datum: DatumId, region: &Region, role: Role, mut found: impl FnMut(Conflict)) {
        let Some(DatumRows { index, .. }) = self.data.get(datum) else { return };
        index.near(region, |list| {
            self.lists.visit(list, region, role, |row| {
                if let Some(earlier) = self.tasks.get(row.ticket) {
                    found(Conflict::with(earlier, row));
                }
            });
        });
    }

    /// Takes the scope's next task, whose accesses are then appended.
    #[inline]
    pub(super) fn admit(&mut self, node: &Arc<Node>) -> Ticket {
        if self.is_cluttered() {
            self.sweep();
        }
        self.tasks.admit(Earlier::Task(node.clone()))
    }

    /// Appends an access of the task last admitted, and calls `found` on what it must follow. A task's own accesses never
    /// conflict, so they can go in one by one.
    #[inline]
    pub(super) fn append(&mut self, ticket: Ticket, is_bubble: bool, access: &Access, mut found: impl FnMut(Conflict)) {
        let (datum, region, role) = (access.datum.id, &access.region, Role::from(access.mode));
        let row = Row::new(*region, ticket, role);
        let mut rows = self.data.get_or_add(datum);
        if !rows.memos.is_empty() {
            if let Some(join) = self.recall(datum, &row, is_bubble) {
                ask(&mut self.tasks, &join, is_bubble, &mut found);
                return self.insert(datum, row);
            }
            rows = self.data.get_or_add(datum);
        }
        let (tasks, lists, index) = (&mut self.tasks, &mut self.lists, &mut rows.index);
        let ((home, is_alone), mut steps) = (lists.home(index, region), 0);
        if is_alone {
            steps = lists.supersede(home, region, role, |row| ask(tasks, row, is_bubble, &mut found));
        } else {
            index.near(region, |list| {
                steps += 1 + lists.supersede(list, region, role, |row| ask(tasks, row, is_bubble, &mut found));
            });
        }
        lists.push(home, row);
        if steps > CROWD {
            self.excess_steps += steps - CROWD;
            self.relieve(datum, &row, steps);
        }
    }

    /// Appends a task, and calls `found` on all that it must follow, with the access that does.
    pub(super) fn append_task(&mut self, node: &Arc<Node>, mut found: impl FnMut(&Access, Conflict)) {
        let ticket = self.admit(node);
        for access in node.task.parts() {
            self.append(ticket, node.task.can.split, access, |conflict| found(access, conflict));
        }
    }

    /// Whether enough rows are dead, or enough steps have been spent on empty lists, to pay for a [`sweep`](Self::sweep).
    #[inline]
    fn is_cluttered(&self) -> bool {
        let stored = self.lists.stored();
        stored > 8 * self.kept + 8192 || self.excess_steps > 32 * stored
    }

    /// Lets go of the finished tasks, and so of their arguments.
    pub fn drop_finished(&mut self) {
        self.tasks.drop_finished();
        self.sweep();
    }

    /// Rebuilds the table without the rows that were cut, or whose tasks have finished, and without unused memos.
    fn sweep(&mut self) {
        let mut live = Vec::new();
        for (datum, DatumRows { index, mut memos }) in std::mem::take(&mut self.data).all {
            let rows = index.lists().flat_map(|list| self.lists.rows(list));
            let rows = rows.filter(|row| self.tasks.get(row.ticket).is_some_and(|earlier| !earlier.is_finished()));
            live.extend(rows.map(|&row| (datum, row)));
            memos.retain_mut(|memo| std::mem::take(&mut memo.is_used));
            if !memos.is_empty() {
                self.data.get_or_add(datum).memos = memos;
            }
        }
        self.lists.clear();
        (self.kept, self.excess_steps) = (live.len(), 0);
        live.into_iter().for_each(|(datum, row)| self.insert(datum, row));
    }
}
