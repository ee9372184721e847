//! Zeroed memory for blocks. Large ones are mapped, so that they cost nothing until touched, use huge pages, and go
//! back to the system when freed, but for a few that are kept for the next temporary or copy.
#![allow(unsafe_code)]

use parking_lot::Mutex;
use std::alloc::{self, Layout};
use std::ptr::null_mut;

pub const ALIGNMENT: usize = 64;
const MAPPED_FROM: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// The most bytes of freed mappings that are kept. Clearing one is several times faster than faulting its pages in.
const MOST_SPARE_BYTES: usize = 32 << 20;

/// Freed mappings, oldest first. Like the allocator's own lists, they are the process's, and couple no runtimes.
static SPARE: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

struct Mapping {
    memory: *mut u8,
    length: usize,
}

// SAFETY: nothing else refers to a spare mapping.
unsafe impl Send for Mapping {}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).expect("the size is under MAPPED_FROM")
}

/// A multiple of every page size.
fn mapped_length(bytes: usize) -> usize {
    bytes.next_multiple_of(64 << 10)
}

/// Panics if the system has no memory to give, which fails the task that asked.
pub fn zeroed(bytes: usize) -> *mut u8 {
    let memory = if bytes < MAPPED_FROM {
        // SAFETY: the layout's size is not zero.
        unsafe { alloc::alloc_zeroed(layout(bytes)) }
    } else {
        reuse(bytes).unwrap_or_else(|| map(bytes))
    };
    assert!(!memory.is_null(), "out of memory for a block of {bytes} bytes");
    memory
}

fn reuse(bytes: usize) -> Option<*mut u8> {
    let mut spare = SPARE.lock();
    let newest = spare.iter().rposition(|mapping| mapping.length == mapped_length(bytes))?;
    let memory = spare.remove(newest).memory;
    drop(spare);
    // SAFETY: the mapping is at least this long, and is no longer spare.
    unsafe { memory.write_bytes(0, bytes) };
    Some(memory)
}

/// Takes a freed mapping, and gives those that are not to be kept.
fn keep(mapping: Mapping) -> Vec<Mapping> {
    if mapping.length > MOST_SPARE_BYTES / 2 {
        return vec![mapping];
    }
    let (mut spare, mut surplus) = (SPARE.lock(), Vec::new());
    spare.push(mapping);
    while spare.iter().map(|mapping| mapping.length).sum::<usize>() > MOST_SPARE_BYTES {
        surplus.push(spare.remove(0));
    }
    surplus
}

fn map(bytes: usize) -> *mut u8 {
    let length = mapped_length(bytes);
    let (access, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping aliases nothing, and only its unused ends are unmapped.
    unsafe {
        let mapping = libc::mmap(null_mut(), length + HUGE_PAGE, access, private, -1, 0);
        if mapping == libc::MAP_FAILED {
            return null_mut();
        }
        let head = mapping.addr().next_multiple_of(HUGE_PAGE) - mapping.addr();
        let memory = mapping.byte_add(head);
        if head > 0 {
            libc::munmap(mapping, head);
        }
        libc::munmap(memory.byte_add(length), HUGE_PAGE - head);
        #[cfg(target_os = "linux")]
        libc::madvise(memory, length, libc::MADV_HUGEPAGE);
        memory.cast()
    }
}

/// # Safety
/// `memory` came from [`zeroed`] with the same `bytes`, and is never used again.
pub unsafe fn free(memory: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise; the size decides how it was allocated.
    unsafe {
        if bytes < MAPPED_FROM {
            alloc::dealloc(memory, layout(bytes));
        } else {
            for Mapping { memory, length } in keep(Mapping { memory, length: mapped_length(bytes) }) {
                libc::munmap(memory.cast(), length);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_zero_whatever_it_held_before() {
        for bytes in [MAPPED_FROM + 8, MAPPED_FROM + 4096, MAPPED_FROM + 8] {
            let memory = zeroed(bytes);
            // SAFETY: it has this many bytes, and is freed once.
            unsafe {
                assert!(std::slice::from_raw_parts(memory, bytes).iter().all(|&byte| byte == 0));
                memory.write_bytes(1, bytes);
                free(memory, bytes);
            }
        }
    }
}
