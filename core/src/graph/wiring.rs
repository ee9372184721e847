//! The edges of a list of tasks that is entered over and over, found once.

use super::table::Conflict;
use super::{Node, Table};
use crate::region::Region;
use crate::task::Task;
use crate::task::mode::Use;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// An edge to an earlier task of this round or the last.
#[derive(Clone, Copy)]
pub(crate) struct Wire {
    /// How many tasks earlier.
    pub distance: usize,
    /// Absent if neither task can split, so that the question makes no difference.
    pub(super) question: Option<Subject>,
}

/// What an edge is about.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    /// The index of the later task's access.
    pub access: usize,
    /// The box of the earlier task's access, and whether it writes.
    pub region: Region,
    pub writes: bool,
}

/// The edges of each task of `round`, when it follows itself.
///
/// They leave out what comes before the loop. That is settled once one round has been through a table and has finished.
pub(crate) fn wire<'a>(round: impl ExactSizeIterator<Item = &'a Task> + Clone) -> Vec<Vec<Wire>> {
    let (count, mut table) = (round.len(), Table::default());
    let (mut numbers, mut wires) = (FxHashMap::default(), Vec::new());
    for (number, task) in round.clone().chain(round).enumerate() {
        let node = Node::top_level(task.clone(), 0);
        numbers.insert(Arc::as_ptr(&node), number);
        let mut found = Vec::new();
        let mut add = |access, distance, earlier: &Task, region, writes| {
            let question = (task.can.split || earlier.can.split).then_some(Subject { access, region, writes });
            found.push(Wire { distance, question });
        };
        table.append_task(&node, |access, Conflict { task: earlier, writes, region }| {
            let earlier = earlier.expect("only a bubble's table has an entry");
            add(access, number - numbers[&Arc::as_ptr(earlier)], &earlier.task, *region, writes);
        });
        // No writer need end a run of commuters. If each follows itself, following the last round's is following all.
        for (at, access) in task.accesses.iter().enumerate().filter(|(_, access)| access.mode == Use::Commute) {
            add(at, count, task, access.region, true);
        }
        if number >= count {
            // A commuter follows every reader since the last writer, but those of older rounds through itself.
            found.retain(|wire| wire.distance <= count);
            wires.push(found);
        }
    }
    without_shortcuts(&wires)
}

/// Drops the edges between plain tasks that two such edges imply.
fn without_shortcuts(wires: &[Vec<Wire>]) -> Vec<Vec<Wire>> {
    /// Longer lists are not searched, which bounds the work.
    const MOST_EDGES: usize = 32;
    let plain = |task: usize| wires[task].iter().filter(|wire| wire.question.is_none()).map(|wire| wire.distance);
    let kept = |task: usize| {
        let through = |first: usize| {
            plain((task + wires.len() - first) % wires.len()).take(MOST_EDGES).map(move |second| first + second)
        };
        let mut implied: FxHashSet<_> = plain(task).flat_map(through).collect();
        wires[task].iter().copied().filter(|wire| wire.question.is_some() || implied.insert(wire.distance)).collect()
    };
    (0..wires.len()).map(kept).collect()
}
