//! Which pages are in memory: a state machine that plans the disk's errands, and moves no byte itself.
//!
//! Requests stand in one line, in the order in which tasks run. The first gets all its pages or none, and keeps them until it
//! is released. Nothing that holds pages waits for another rank or for a request in the line, so the line always moves. A few
//! more tasks are let through than can run, and their pages load meanwhile.
#![allow(unsafe_code)]

use super::account::Account;
use super::block::Key;
use super::disk::{Disk, Extent};
use super::errand::Errand;
use super::needs::{Need, Needs};
use crate::data::{DatumState, Presence};
use crate::error::{Failure, guarded};
use crate::graph::Order;
use crate::task::Access;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Full memory keeps this share of its oldest pages stored, so that making room seldom waits for the disk.
const STORED_AHEAD: u64 = 16;

/// It looks no further ahead than this many pages, however small they are, since it looks at every request.
const MOST_PAGES_AHEAD: usize = 64;

/// This many tasks on objects alone count as one on blocks. They are uneven in length, so more must be loading to keep the
/// workers busy.
const OBJECT_TASKS_PER_TASK: usize = 3;

/// Who asks for pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    Task,
    /// A bubble that is to be split, and needs only what it peeks at. The line stands still until [`Pager::go_on`], so that
    /// its children come before later tasks.
    Bubble,
    /// These two pass the tasks. If they only read, or are chores, they may pass the limit where a task would fail.
    Chore,
    Program,
}

pub(crate) struct Request<W> {
    /// Names it until it is released.
    pub id: usize,
    pub client: Client,
    pub order: Order,
    pub needs: Needs,
    /// Of a task's kernel.
    pub cost: u64,
    pub waiter: W,
}

struct Grant {
    client: Client,
    needs: Needs,
    /// What has been charged for objects that are expected to grow.
    growth: u64,
}

struct Page {
    datum: Arc<DatumState>,
    /// The grants that hold it. While there are none and it is in memory, it is in `by_use`.
    users: usize,
    used_at: u64,
    is_moving: bool,
    /// Whether memory holds something newer than `stored`, or than a blank page.
    is_dirty: bool,
    stored: Option<Extent>,
}

/// A `W` is kept until its request has been answered.
pub(crate) struct Pager<W> {
    account: Arc<Account>,
    disk: Arc<Disk>,
    /// All that have been asked for, and neither freed nor evicted while blank.
    pages: FxHashMap<Key, Page>,
    /// The pages that can be evicted, least recently used first.
    by_use: BTreeMap<u64, Key>,
    line: BTreeMap<(bool, Order, u64), Request<W>>,
    line_cost: u64,
    grants: FxHashMap<usize, Grant>,
    /// Grants of which some page is still moving.
    loading: Vec<(usize, W)>,
    /// Frees of pages that are still in use.
    frees: Vec<(usize, Access, W)>,
    errands: VecDeque<Errand>,
    moving: usize,
    most_tasks: usize,
    is_paused: bool,
    is_program_blocked: bool,
    /// Why nothing is stored any more.
    disk_failure: Option<Failure>,
    answers: Vec<(W, Result<(), Failure>)>,
    ticks: u64,
}

impl<W> Pager<W> {
    /// At most `most_tasks` tasks on blocks hold pages at once.
    pub fn new(account: Arc<Account>, disk: Arc<Disk>, most_tasks: usize) -> Self {
        let (pages, by_use, line, grants, loading, frees, errands, answers) = Default::default();
        Self {
            account,
            disk,
            pages,
            by_use,
            line,
            line_cost: 0,
            grants,
            loading,
            frees,
            errands,
            moving: 0,
            most_tasks,
            is_paused: false,
            is_program_blocked: false,
            disk_failure: None,
            answers,
            ticks: 0,
        }
    }

    /// The requests in the line, and their cost.
    pub fn backlog(&self) -> (usize, u64) {
        (self.line.len(), self.line_cost)
    }

    /// As what `id` holds its pages, if it does.
    pub fn holder(&self, id: usize) -> Option<Client> {
        self.grants.get(&id).map(|grant| grant.client)
    }

    pub fn request(&mut self, request: Request<W>) {
        self.ticks += 1;
        self.line_cost = self.line_cost.wrapping_add(request.cost);
        self.line.insert((matches!(request.client, Client::Task | Client::Bubble), request.order, self.ticks), request);
    }

    /// Forgets the pages of whole blocks, as soon as they are idle. `id` is released once they have been freed.
    pub fn request_free(&mut self, id: usize, blocks: Access, waiter: W) {
        self.frees.push((id, blocks, waiter));
    }

    pub fn release(&mut self, id: usize) {
        let Some(Grant { needs, growth, .. }) = self.grants.remove(&id) else { return };
        self.account.credit(growth);
        // What is written is likelier to be used again than what is read, and so counts as used last.
        for Need { key, .. } in needs.0.into_iter().rev() {
            let page = self.pages.get_mut(&key).expect("a page is kept while it is held");
            page.users -= 1;
            if page.users == 0 {
                self.ticks += 1;
                page.used_at = self.ticks;
                self.by_use.insert(self.ticks, key);
            }
        }
    }

    pub fn go_on(&mut self) {
        self.is_paused = false;
    }

    /// While the program is blocked, the pages that it holds will not come free.
    pub fn set_program_blocked(&mut self, is_blocked: bool) {
        self.is_program_blocked = is_blocked;
    }

    pub fn errands(&self) -> usize {
        self.errands.len()
    }

    pub fn take_errand(&mut self) -> Option<Errand> {
        self.errands.pop_front()
    }

    pub fn end_errand(&mut self, errand: &Errand, outcome: Result<Extent, Failure>) {
        let page = self.pages.get_mut(&Key::of(&errand.datum, errand.page)).expect("a page is kept while it moves");
        (page.is_moving, self.moving) = (false, self.moving - 1);
        match outcome {
            Ok(extent) => (page.stored, page.is_dirty) = (Some(extent), false),
            Err(failure) if !errand.is_load() => self.disk_failure = Some(failure),
            Err(_) => Self::dirty(page, &self.disk),
        }
    }

    /// Does all that the calls since the last one have made possible. Returns the requests that it has answered.
    pub fn advance(&mut self) -> Vec<(W, Result<(), Failure>)> {
        self.serve_frees();
        while self.serve_first() {}
        let is_loaded =
            |(id, _): &mut (usize, W)| self.grants[id].needs.0.iter().all(|need| !self.pages[&need.key].is_moving);
        for (id, waiter) in self.loading.extract_if(.., is_loaded).collect::<Vec<_>>() {
            for need in self.grants[&id].needs.0.iter().filter(|need| need.writes) {
                Self::dirty(self.pages.get_mut(&need.key).expect("it is held"), &self.disk);
            }
            self.answers.push((waiter, Ok(())));
        }
        std::mem::take(&mut self.answers)
    }

    fn dirty(page: &mut Page, disk: &Disk) {
        page.is_dirty = true;
        page.stored.take().into_iter().for_each(|extent| disk.free(extent));
    }

    fn serve_frees(&mut self) {
        for (id, blocks, waiter) in std::mem::take(&mut self.frees) {
            let keys = || blocks.datum.pages_of(&blocks.region).map(|page| Key::of(&blocks.datum, page));
            if keys().filter_map(|key| self.pages.get(&key)).any(|page| page.users > 0 || page.is_moving) {
                self.frees.push((id, blocks, waiter));
                continue;
            }
            for page in keys().filter_map(|key| self.pages.remove(&key)) {
                self.by_use.remove(&page.used_at);
                if let Some(extent) = page.stored {
                    self.disk.free(extent);
                    self.disk_failure = None;
                }
            }
            self.grants.insert(id, Grant { client: Client::Chore, needs: Needs::default(), growth: 0 });
            self.answers.push((waiter, Ok(())));
        }
    }

    /// Returns whether the first request has left the line.
    fn serve_first(&mut self) -> bool {
        let Some((place, first)) = self.line.pop_first() else { return false };
        let is_due = !place.0 || !self.is_paused && self.tasks_let_through() < self.most_tasks;
        let Some(room) = is_due.then(|| self.find_room(&first)).flatten() else {
            self.line.insert(place, first);
            return false;
        };
        self.line_cost = self.line_cost.wrapping_sub(first.cost);
        match room {
            Ok(growth) => self.grant(first, growth),
            Err(failure) => self.answers.push((first.waiter, Err(failure))),
        }
        true
    }

    fn tasks_let_through(&self) -> usize {
        let tasks = self.grants.values().filter(|grant| grant.client == Client::Task);
        let has_blocks = |grant: &Grant| grant.needs.0.iter().any(|need| need.datum.dense().is_some());
        tasks.map(|grant| if has_blocks(grant) { OBJECT_TASKS_PER_TASK } else { 1 }).sum::<usize>()
            / OBJECT_TASKS_PER_TASK
    }

    /// The bytes that a request gets for growth, or why it gets nothing. `None` if it has to wait.
    fn find_room(&mut self, Request { needs, client, .. }: &Request<W>) -> Option<Result<u64, Failure>> {
        let absent = needs.0.iter().filter(|need| need.datum.pages.presence(need.key.1) != Presence::InMemory);
        let bytes = absent.fold(0, |sum: u64, need| sum.saturating_add(need.datum.page_bytes(need.key.1)));
        let growth = needs.0.iter().map(Need::growth).sum();
        if needs.is_empty() || self.make_room(bytes.saturating_add(growth), needs) {
            return Some(Ok(growth));
        }
        let will_end = |grant: &Grant| grant.client != Client::Program || !self.is_program_blocked;
        if self.moving > 0 || self.is_paused || self.grants.values().any(will_end) {
            return None;
        }
        let only_reads = || needs.0.iter().all(|need| !need.writes);
        if self.account.fits(bytes) || *client == Client::Chore || *client == Client::Program && only_reads() {
            return Some(Ok(0));
        }
        Some(Err(match &self.disk_failure {
            Some(failure) => {
                self.account.shortage(bytes, &format!("{failure}; make room there, or choose another --disk"))
            }
            None => self
                .account
                .shortage(bytes, "even with --disk, one task's blocks must fit; raise --memory, or use smaller ones"),
        }))
    }

    /// Evicts the oldest clean pages, and starts storing the oldest dirty ones. Returns whether `bytes` fit.
    fn make_room(&mut self, bytes: u64, spared: &Needs) -> bool {
        let (wanted, limit) = (self.account.used().saturating_add(bytes), self.account.limit());
        let (lacking, to_clean) = (wanted.saturating_sub(limit), wanted.saturating_sub(limit - limit / STORED_AHEAD));
        if to_clean == 0 {
            return true;
        }
        let spared = FxHashSet::from_iter(spared.0.iter().map(|need| need.key));
        let (mut oldest, mut covered, mut pages_ahead) = (Vec::new(), 0, 0);
        for key in self.by_use.values().filter(|key| !spared.contains(key)) {
            let page = &self.pages[key];
            if covered >= to_clean || pages_ahead == MOST_PAGES_AHEAD {
                break;
            } else if !page.is_dirty || self.disk_failure.is_none() {
                oldest.push(*key);
                pages_ahead += usize::from(covered >= lacking);
                covered += page.datum.page_bytes(key.1);
            }
        }
        for key in oldest {
            let page = self.pages.get_mut(&key).expect("it was just read");
            match (page.is_moving, page.is_dirty) {
                (false, true) => {
                    (page.is_moving, self.moving) = (true, self.moving + 1);
                    self.errands.push_back(Errand { datum: page.datum.clone(), page: key.1, source: None });
                }
                (false, false) if !self.account.fits(bytes) => self.evict(key),
                _ => {}
            }
        }
        self.account.fits(bytes)
    }

    fn evict(&mut self, key @ Key(_, at): Key) {
        let Page { datum, used_at, stored, .. } = &self.pages[&key];
        self.by_use.remove(used_at);
        if stored.is_some() || datum.dense().is_some() {
            datum.pages.set_presence(at, if stored.is_some() { Presence::OnDisk } else { Presence::Blank });
            self.account.credit(datum.page_bytes(at));
            // A value whose `drop` panics has been stored all the same.
            _ = guarded(|| {
                // SAFETY: whoever uses a page holds it, and nobody holds this one.
                unsafe { datum.clear(&datum.page(at)) };
                Ok(())
            });
        }
        if stored.is_none() {
            self.pages.remove(&key);
        }
    }

    fn grant(&mut self, Request { id, client, needs, waiter, .. }: Request<W>, growth: u64) {
        self.is_paused |= client == Client::Bubble;
        if client == Client::Bubble && needs.is_empty() {
            return self.answers.push((waiter, Ok(())));
        }
        for Need { key, datum, .. } in &needs.0 {
            let new =
                || Page { datum: datum.clone(), users: 0, used_at: 0, is_moving: false, is_dirty: false, stored: None };
            let page = self.pages.entry(*key).or_insert_with(new);
            page.users += 1;
            self.by_use.remove(&std::mem::take(&mut page.used_at));
            let is_on_disk = datum.pages.presence(key.1) == Presence::OnDisk;
            self.account.bring(datum, key.1);
            if is_on_disk {
                (page.is_moving, self.moving) = (true, self.moving + 1);
                self.errands.push_back(Errand { datum: datum.clone(), page: key.1, source: page.stored });
            }
        }
        self.account.charge(growth);
        self.grants.insert(id, Grant { client, needs, growth });
        self.loading.push((id, waiter));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{BLOCK_BYTES, blocks, settings, task_on};
    use crate::memory::Staging;
    use crate::task::mode::Use;

    struct Rank {
        pager: Pager<usize>,
        data: Arc<DatumState>,
    }

    impl Rank {
        fn with_room_for(count: u64) -> Self {
            let account = Arc::new(Account::new(&settings(), count * BLOCK_BYTES, false));
            Self { pager: Pager::new(account, Arc::new(Disk::simulated()), 3), data: blocks(8) }
        }

        fn ask(&mut self, id: usize, blocks: std::ops::Range<usize>, mode: Use) {
            let node = task_on(id, &self.data, blocks, mode);
            let (order, needs) = (node.order, Needs::of(node.task.parts()));
            self.pager.request(Request { id, client: Client::Task, order, needs, cost: 0, waiter: id });
        }

        /// Runs all errands, and returns who has been answered, and whether with its pages.
        fn settle(&mut self) -> Vec<(usize, bool)> {
            let mut answers = self.pager.advance();
            while let Some(errand) = self.pager.take_errand() {
                self.pager.end_errand(&errand, errand.run(&self.pager.disk, &mut Staging::default()));
                answers.extend(self.pager.advance());
            }
            answers.into_iter().map(|(id, answer)| (id, answer.is_ok())).collect()
        }

        fn presence(&self) -> [Presence; 4] {
            [0, 1, 2, 3].map(|page| self.data.pages.presence(page))
        }
    }

    #[test]
    fn the_first_in_order_gets_all_its_pages_and_none_passes_it() {
        let mut rank = Rank::with_room_for(3);
        [(3, 4..5), (2, 2..4), (1, 0..2)].into_iter().for_each(|(id, blocks)| rank.ask(id, blocks, Use::Write));
        assert_eq!(rank.settle(), [(1, true)]);
        rank.pager.release(1);
        assert_eq!(rank.settle(), [(2, true), (3, true)]);
        assert_eq!(rank.pager.account.used(), 3 * BLOCK_BYTES);
    }

    #[test]
    fn only_what_was_written_goes_to_the_disk() {
        use Presence::{Blank, InMemory, OnDisk};
        let mut rank = Rank::with_room_for(2);
        for (id, (blocks, mode)) in [(0..1, Use::Write), (1..2, Use::Read), (2..4, Use::Read)].into_iter().enumerate() {
            rank.ask(id, blocks, mode);
            assert_eq!(rank.settle(), [(id, true)]);
            rank.pager.release(id);
        }
        assert_eq!(rank.presence(), [OnDisk, Blank, InMemory, InMemory]);
    }

    #[test]
    fn what_can_never_fit_is_refused_and_the_line_goes_on() {
        let mut rank = Rank::with_room_for(2);
        [(1, 0..3), (2, 0..2)].into_iter().for_each(|(id, blocks)| rank.ask(id, blocks, Use::Write));
        assert_eq!(rank.settle(), [(1, false), (2, true)]);
    }
}
