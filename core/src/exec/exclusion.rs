//! Keeps tasks that commute on a box from running at the same time.

use super::queues::Item;
use crate::graph::Node;
use crate::task::Task;
use crate::task::mode::Use;
use std::sync::Arc;

/// The tasks that hold their commuted boxes, each with those that wait for it. A task takes all its boxes or none.
#[derive(Default)]
pub(super) struct Exclusion(Vec<(Arc<Node>, Vec<Item>)>);

#[inline]
pub(super) fn commutes(task: &Task) -> bool {
    task.accesses.iter().any(|access| access.mode == Use::Commute)
}

fn excludes(a: &Task, b: &Task) -> bool {
    a.parts().any(|part| part.mode == Use::Commute && b.parts().any(|other| other.conflicts_with(part)))
}

impl Exclusion {
    /// Gives the item back if its task holds its boxes, and otherwise keeps it until it does.
    pub fn acquire(&mut self, item: Item) -> Option<Item> {
        if self.0.iter().any(|(holder, _)| Arc::ptr_eq(holder, &item.node)) {
            return Some(item);
        }
        if let Some((_, waiting)) = self.0.iter_mut().find(|(holder, _)| excludes(&holder.task, &item.node.task)) {
            waiting.push(item);
            return None;
        }
        self.0.push((item.node.clone(), Vec::new()));
        Some(item)
    }

    /// Returns the items that hold their boxes in place of `node`.
    pub fn release(&mut self, node: &Arc<Node>) -> Vec<Item> {
        let Some(at) = self.0.iter().position(|(holder, _)| Arc::ptr_eq(holder, node)) else { return Vec::new() };
        let (_, waiting) = self.0.swap_remove(at);
        waiting.into_iter().filter_map(|item| self.acquire(item)).collect()
    }
}
