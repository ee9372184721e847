//! The host memory of a datum that is pinned for GPUs.

use crate::cuda::{Context, Pinned, is_pinned};
use crate::error::Failure;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Less memory than this shares its pages with other data, and gains little from being pinned.
const LEAST_BYTES: usize = 256 << 10;

/// By the address of the allocation.
#[derive(Default)]
pub(super) struct Pins(Mutex<FxHashMap<usize, Pinned>>);

impl Pins {
    /// # Safety
    /// The memory is one allocation, which is [unpinned](Self::unpin) before it is freed.
    #[allow(unsafe_code)]
    pub unsafe fn pin(&self, context: &Arc<Context>, start: *mut u8, bytes: usize) -> Result<(), Failure> {
        let _current = context.enter()?;
        if bytes >= LEAST_BYTES && !is_pinned(start) && !is_pinned(start.wrapping_add(bytes - 1)) {
            // SAFETY: the caller's promise.
            self.0.lock().insert(start.addr(), unsafe { Pinned::new(context, start, bytes) }?);
        }
        Ok(())
    }

    pub fn unpin(&self, start: *mut u8) {
        self.0.lock().remove(&start.addr());
    }
}
