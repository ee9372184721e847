//! The synchronization primitives of the graph and of the sleep protocol, in one place so that the `loom` test can
//! compile the same files against its own.

pub(crate) use parking_lot::{Condvar, Mutex};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence};
