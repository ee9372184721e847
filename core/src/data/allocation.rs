//! Zeroed memory for blocks. Large ones are mapped, so that they cost nothing until touched, use huge pages, and go
//! back to the system when freed.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::null_mut;

pub const ALIGNMENT: usize = 64;
const MAPPED_FROM: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).expect("the size is under MAPPED_FROM")
}

/// A multiple of every page size.
fn mapped_length(bytes: usize) -> usize {
    bytes.next_multiple_of(64 << 10)
}

/// Panics if the system has no memory to give, which fails the task that asked.
pub fn zeroed(bytes: usize) -> *mut u8 {
    // SAFETY: the layout's size is not zero.
    let memory = if bytes < MAPPED_FROM { unsafe { alloc::alloc_zeroed(layout(bytes)) } } else { map(bytes) };
    assert!(!memory.is_null(), "out of memory for a block of {bytes} bytes");
    memory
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
            libc::munmap(memory.cast(), mapped_length(bytes));
        }
    }
}
