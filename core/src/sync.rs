//! The synchronization primitives of the graph and of the sleep protocol, in one place so that loom can replace them.

pub(crate) use parking_lot::{Condvar, Mutex};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence};
