//! Unrolling an owned task on paper, to learn in which pieces and in which order it will use its arguments.

use crate::error::Result;
use crate::task::{Access, Task, unroll};

/// Appends the parts of the tasks that lie `levels` below `task`, in program order.
#[allow(unsafe_code)]
pub(super) fn parts_below(task: &Task, levels: usize, rank: usize, parts: &mut Vec<Access>) -> Result<()> {
    if levels > 0 && task.can.split && task.peeked().next().is_none() {
        // SAFETY: the task peeks at nothing.
        if let Some(unrolled) = unsafe { unroll(task) }.map_err(|failure| task.error(failure, rank))? {
            return unrolled.children.iter().try_for_each(|child| parts_below(child, levels - 1, rank, parts));
        }
    }
    parts.extend(task.parts().cloned());
    Ok(())
}
