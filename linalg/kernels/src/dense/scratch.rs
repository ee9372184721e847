//! Working memory that each thread keeps between calls, so that kernels neither allocate nor fault pages in.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use ndarray::{ArrayViewMut2, ShapeBuilder};

pub(super) const CACHE_LINE: usize = 64;
/// Larger buffers go back to the allocator.
const MOST_KEPT_BYTES: usize = 16 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// A slice that starts on a cache line. It holds whatever its last user left.
pub(super) struct Scratch<T> {
    words: Vec<u64>,
    start: usize,
    len: usize,
    entries: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let needed = (len * size_of::<T>() + CACHE_LINE).div_ceil(size_of::<u64>());
        let mut words = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if words.len() < needed {
            words = vec![0; needed];
        }
        let start = words.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Scratch { words, start, len, entries: PhantomData }
    }

    /// The first entries as a column-major matrix.
    pub fn matrix(&mut self, (rows, columns): (usize, usize)) -> ArrayViewMut2<'_, T> {
        ArrayViewMut2::from_shape((rows, columns).f(), &mut self[..rows * columns]).expect("the lengths are equal")
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytemuck::cast_slice(&bytes[self.start..][..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[self.start..][..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if size_of_val(&self.words[..]) <= MOST_KEPT_BYTES {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.words)));
        }
    }
}
