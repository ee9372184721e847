//! Keeps tasks that commute on a box from running at the same time.
//!
//! A task takes all its commuted boxes or none. One that cannot waits at a *spot*: an index that it needs and another
//! task holds. All who wait at a spot exclude each other, so a release looks no further than the first that can go.

use crate::box_map::BoxMap;
use crate::data::DatumId;
use crate::graph::Node;
use crate::region::Region;
use crate::schedule::Item;
use crate::task::mode::Use;
use crate::task::{Access, Task};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;

/// Waiting tasks that commute on the same boxes. They move from spot to spot together, however many. Never empty.
type Line = VecDeque<Item>;

/// A box of one index.
type Spot = (DatumId, Region);

/// The address of a task that holds its boxes.
type HolderId = usize;

struct Holder {
    /// Keeps the address from being used again.
    _node: Arc<Node>,
    /// The spots to serve when it is done.
    spots: SmallVec<[Spot; 2]>,
}

pub(super) struct Exclusion {
    held: FxHashMap<DatumId, BoxMap<HolderId>>,
    holders: FxHashMap<HolderId, Holder>,
    /// Each of these spots is with one holder, or else in `freed`.
    waiting: FxHashMap<Spot, VecDeque<Line>>,
    freed: VecDeque<Spot>,
    /// A release stops handing out boxes at this many holders. If they held most boxes, most attempts would fail.
    enough_holders: usize,
}

fn commuted(task: &Task) -> impl Iterator<Item = &Access> {
    task.parts().filter(|part| part.mode == Use::Commute)
}

fn have_same_boxes(a: &Line, b: &Line) -> bool {
    let boxes = |task| commuted(task).map(|part| (part.datum.id, part.region));
    boxes(&a[0].node.task).eq(boxes(&b[0].node.task))
}

fn id(node: &Arc<Node>) -> HolderId {
    Arc::as_ptr(node).addr()
}

/// The index of `region` whose coordinates end in the most zero bits. Boxes that overlap much tend to share it.
fn roundest(region: Region) -> Region {
    Region::of(region.ranges().map(|range| {
        let last = range.end - 1;
        let zeros = range.start.checked_sub(1).map(|before| (before ^ last).ilog2());
        let index = zeros.map_or(0, |zeros| last >> zeros << zeros);
        index..index + 1
    }))
}

impl Exclusion {
    /// For a rank that is kept busy by this many tasks.
    pub fn new(enough_holders: usize) -> Self {
        let (held, holders, waiting, freed) = Default::default();
        Self { held, holders, waiting, freed, enough_holders }
    }

    pub fn is_held_by(&self, node: &Arc<Node>) -> bool {
        self.holders.contains_key(&id(node))
    }

    /// Gives the item back if its task holds its boxes, and otherwise keeps it until it does.
    pub fn acquire(&mut self, item: Item) -> Option<Item> {
        if !self.is_held_by(&item.node) {
            if let Some((holder, spot)) = self.obstacle(&item.node.task) {
                self.wait(Line::from([item]), holder, spot);
                return None;
            }
            self.grant(&item.node);
        }
        Some(item)
    }

    /// Returns the items that hold their boxes in place of `node`. While any spot is free and waited at, some task holds
    /// its boxes, and so will call this again.
    pub fn release(&mut self, node: &Arc<Node>) -> Vec<Item> {
        let Some(holder) = self.holders.remove(&id(node)) else { return Vec::new() };
        for part in commuted(&node.task) {
            let held = self.held.get_mut(&part.datum.id).expect("a task's commuted boxes do not overlap");
            held.remove(&part.region);
            if held.is_empty() {
                self.held.remove(&part.datum.id);
            }
        }
        self.freed.extend(holder.spots);
        let mut granted = Vec::new();
        while (granted.is_empty() || self.holders.len() < self.enough_holders)
            && let Some(spot) = self.freed.pop_front()
        {
            granted.extend(self.serve(spot));
        }
        granted
    }

    /// Lets the first task go that waits at `spot` and finds its boxes free. Those before it move on to what they lack.
    fn serve(&mut self, spot: Spot) -> Option<Item> {
        let (mut lines, mut granted) = (self.waiting.remove(&spot)?, None);
        while self.overlap(spot).is_none() {
            let mut line = lines.pop_front()?;
            if let Some((holder, other)) = self.obstacle(&line[0].node.task) {
                self.wait(line, holder, other);
                continue;
            }
            self.grant(&line[0].node);
            granted = line.pop_front();
            if !line.is_empty() {
                lines.push_front(line);
            }
        }
        if let Some((holder, _)) = self.overlap(spot).filter(|_| !lines.is_empty()) {
            self.waiting.insert(spot, lines);
            self.holders.get_mut(&holder).expect("it holds a box").spots.push(spot);
        }
        granted
    }

    /// A task that holds some of a box, and a spot that it holds there.
    fn overlap(&self, (datum, region): (DatumId, Region)) -> Option<(HolderId, Spot)> {
        self.held.get(&datum)?.find(&region, &mut |piece, &holder| Some((holder, (datum, roundest(piece)))))
    }

    fn obstacle(&self, task: &Task) -> Option<(HolderId, Spot)> {
        commuted(task).find_map(|part| self.overlap((part.datum.id, part.region)))
    }

    fn grant(&mut self, node: &Arc<Node>) {
        commuted(&node.task).for_each(|part| self.held.entry(part.datum.id).or_default().set(part.region, id(node)));
        self.holders.insert(id(node), Holder { _node: node.clone(), spots: SmallVec::new() });
    }

    fn wait(&mut self, mut line: Line, holder: HolderId, spot: Spot) {
        let lines = self.waiting.entry(spot).or_insert_with(|| {
            self.holders.get_mut(&holder).expect("it holds a box").spots.push(spot);
            VecDeque::new()
        });
        match lines.back_mut().filter(|last| have_same_boxes(last, &line)) {
            None => lines.push_back(line),
            // The shorter one moves.
            Some(last) if line.len() <= last.len() => last.append(&mut line),
            Some(last) => {
                last.drain(..).rev().for_each(|item| line.push_front(item));
                *last = line;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_gets_all_its_boxes_once_the_holders_of_any_have_ended() {
        use crate::fixtures::{blocks, task_on};
        use crate::schedule::Stage;
        let (mut exclusion, datum) = (Exclusion::new(8), blocks(3));
        let nodes = [0..1, 2..3, 0..3].map(|blocks| task_on(0, &datum, blocks, Use::Commute));
        let passes = nodes.each_ref().map(|node| exclusion.acquire(Item::new(node.clone(), Stage::Ready)).is_some());
        assert_eq!(passes, [true, true, false]);
        assert_eq!(nodes.each_ref().map(|node| exclusion.release(node).len()), [0, 1, 0]);
    }

    #[test]
    fn a_spot_lies_in_its_box_and_is_the_roundest_there() {
        for (start, end) in (0..40).flat_map(|start| (start + 1..41).map(move |end| (start, end))) {
            let best = (start..end).max_by_key(|index: &usize| index.trailing_zeros()).unwrap();
            assert_eq!(roundest(Region::new(start..end, 5..6)), Region::new(best..best + 1, 5..6));
        }
    }
}
