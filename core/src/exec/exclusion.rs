//! Keeps tasks that commute on a box from running at the same time.

use super::queues::Item;
use crate::graph::Node;
use crate::task::mode::Use;
use crate::task::{Access, Task};
use std::collections::VecDeque;
use std::sync::Arc;

/// Waiting tasks that commute on the same boxes. They move from holder to holder together, however many. Never empty.
type Line = VecDeque<Item>;

/// The tasks that hold their commuted boxes, each with those that wait for it. A task takes all its boxes or none.
#[derive(Default)]
pub(super) struct Exclusion(Vec<(Arc<Node>, Vec<Line>)>);

#[inline]
pub(super) fn commutes(task: &Task) -> bool {
    task.accesses.iter().any(|access| access.mode == Use::Commute)
}

fn commuted(task: &Task) -> impl Iterator<Item = &Access> {
    task.parts().filter(|part| part.mode == Use::Commute)
}

fn excludes(a: &Task, b: &Task) -> bool {
    commuted(a).any(|part| commuted(b).any(|other| other.conflicts_with(part)))
}

fn have_same_boxes(a: &Task, b: &Task) -> bool {
    let boxes = |task| commuted(task).map(|part| (part.datum.id, part.region));
    boxes(a).eq(boxes(b))
}

impl Exclusion {
    /// Gives the item back if its task holds its boxes, and otherwise keeps it until it does.
    pub fn acquire(&mut self, item: Item) -> Option<Item> {
        if self.0.iter().any(|(holder, _)| Arc::ptr_eq(holder, &item.node)) {
            return Some(item);
        }
        self.advance(Line::from([item]))
    }

    /// Returns the items that hold their boxes in place of `node`.
    pub fn release(&mut self, node: &Arc<Node>) -> Vec<Item> {
        let Some(at) = self.0.iter().position(|(holder, _)| Arc::ptr_eq(holder, node)) else { return Vec::new() };
        let (_, lines) = self.0.swap_remove(at);
        lines.into_iter().filter_map(|line| self.advance(line)).collect()
    }

    /// Gives the first of a line its boxes if they are free. The others wait for whoever holds them then.
    fn advance(&mut self, mut line: Line) -> Option<Item> {
        let task = &line[0].node.task;
        if let Some((_, lines)) = self.0.iter_mut().find(|(holder, _)| excludes(&holder.task, task)) {
            match lines.iter_mut().find(|other| have_same_boxes(&other[0].node.task, task)) {
                Some(other) => other.append(&mut line),
                None => lines.push(line),
            }
            return None;
        }
        let first = line.pop_front()?;
        self.0.push((first.node.clone(), if line.is_empty() { Vec::new() } else { vec![line] }));
        Some(first)
    }
}
