//! The host memory of atomic data: a column of values of any packable type.
#![allow(unsafe_code)]

use crate::error::Failure;
use crate::pack::{Pack, append_sized, take_sized};
use std::any::TypeId;
use std::cell::UnsafeCell;
use std::ops::Range;

/// The values of an atomic datum, with estimates of their packed sizes.
pub struct AtomicStore {
    element: TypeId,
    values: Box<dyn AnyValues>,
    /// The index of the first value. Those before it are never viewed, and take no memory.
    first: usize,
    /// The estimated bytes before each value, and after the last.
    offsets: Vec<u64>,
    value_bytes: u64,
    owns_memory: bool,
}

/// The values, and what makes one when it is freed.
struct Values<T>(Box<[UnsafeCell<T>]>, fn() -> T);

// SAFETY: the task graph keeps a writer of a value apart from all its other users, and `Pack` makes `T` Send and Sync.
unsafe impl<T: Pack> Sync for Values<T> {}

impl<T> Values<T> {
    fn slice(&self, range: Range<usize>) -> *mut [T] {
        let cells = &self.0[range];
        std::ptr::slice_from_raw_parts_mut(UnsafeCell::raw_get(cells.as_ptr()), cells.len())
    }
}

/// Each method needs what the [`AtomicStore`] method of the same name needs.
trait AnyValues: Send + Sync {
    unsafe fn pack(&self, range: Range<usize>, out: &mut Vec<u8>);
    unsafe fn unpack(&self, range: Range<usize>, bytes: &[u8]) -> Result<(), Failure>;
    unsafe fn reset(&self, range: Range<usize>);
    unsafe fn heap_bytes(&self, index: usize) -> u64;
}

impl<T: Pack + Default> AnyValues for Values<T> {
    unsafe fn pack(&self, range: Range<usize>, out: &mut Vec<u8>) {
        // SAFETY: the caller promises that nothing writes them.
        for value in unsafe { &*self.slice(range) } {
            append_sized(out, |out| value.pack(out));
        }
    }

    unsafe fn unpack(&self, range: Range<usize>, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: the caller promises that nothing else touches them.
        AtomicStore::unpack_into(unsafe { &mut *self.slice(range) }, bytes)
    }

    unsafe fn reset(&self, range: Range<usize>) {
        // SAFETY: the caller promises that nothing else touches them.
        unsafe { &mut *self.slice(range) }.fill_with(self.1);
    }

    unsafe fn heap_bytes(&self, index: usize) -> u64 {
        // SAFETY: the caller promises that nothing writes it.
        unsafe { &*self.0[index].get() }.heap_bytes() as u64
    }
}

/// The indices of `range` from `first` on, counted from there.
pub(super) fn counted_from(first: usize, range: Range<usize>) -> Range<usize> {
    range.start.saturating_sub(first)..range.end.saturating_sub(first)
}

impl AtomicStore {
    /// Holds `values`. `bytes` estimates the packed size of each, and must be the same on every rank.
    pub fn new<T: Pack + Default>(values: impl IntoIterator<Item = T>, bytes: impl Fn(usize) -> usize) -> Self {
        let values = Values(values.into_iter().map(UnsafeCell::new).collect(), T::default);
        let mut offsets = Vec::with_capacity(values.0.len() + 1);
        offsets.push(0);
        (0..values.0.len()).for_each(|index| offsets.push(offsets[index] + bytes(index) as u64));
        Self::of(values, 0, offsets)
    }

    /// Holds one value, at the last `index`. It is `blank()` at first and whenever it has been freed.
    pub fn single<T: Pack + Default>(index: usize, blank: fn() -> T) -> Self {
        let values = Values(Box::new([UnsafeCell::new(blank())]), blank);
        Self::of(values, index, vec![0, size_of::<T>() as u64])
    }

    fn of<T: Pack + Default>(values: Values<T>, first: usize, offsets: Vec<u64>) -> Self {
        let (value_bytes, owns_memory) = (size_of::<T>() as u64, std::mem::needs_drop::<T>());
        Self { element: TypeId::of::<T>(), values: Box::new(values), first, offsets, value_bytes, owns_memory }
    }

    /// Replaces `values` with those that a store packed.
    pub fn unpack_into<T: Pack>(values: &mut [T], mut bytes: &[u8]) -> Result<(), Failure> {
        for value in values {
            *value = T::unpack(take_sized(&mut bytes)?)?;
        }
        if bytes.is_empty() { Ok(()) } else { Err(Failure::new("received too many packed values")) }
    }

    pub(crate) fn element(&self) -> TypeId {
        self.element
    }

    pub(crate) fn len(&self) -> usize {
        self.stored().end
    }

    /// The indices that have a value.
    pub(super) fn stored(&self) -> Range<usize> {
        self.first..self.first + self.offsets.len() - 1
    }

    /// The memory of the values themselves, without what they own.
    pub(super) fn array_bytes(&self) -> u64 {
        self.stored().len() as u64 * self.value_bytes
    }

    pub(crate) fn owns_memory(&self) -> bool {
        self.owns_memory
    }

    /// Whether the values own memory of which the estimates say nothing.
    pub(super) fn is_unsized(&self) -> bool {
        self.owns_memory && self.weight(0..self.len()) == self.array_bytes()
    }

    /// # Safety
    /// Nothing writes the value meanwhile.
    pub(crate) unsafe fn heap_bytes(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.values.heap_bytes(index - self.first) }
    }

    pub(crate) fn weight(&self, range: Range<usize>) -> u64 {
        let range = counted_from(self.first, range);
        self.offsets[range.end] - self.offsets[range.start]
    }

    #[inline]
    pub(crate) fn slice<T: 'static>(&self, range: Range<usize>) -> *mut [T] {
        assert!(self.element == TypeId::of::<T>(), "the part names a datum of another type");
        // SAFETY: `new` made `values` of that type. Asking `Any` would cost a call for each view.
        unsafe { &*(&raw const *self.values).cast::<Values<T>>() }
            .slice(range.start - self.first..range.end - self.first)
    }

    /// # Safety
    /// Nothing writes `range` meanwhile.
    pub(super) unsafe fn pack(&self, range: Range<usize>, out: &mut Vec<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.values.pack(counted_from(self.first, range), out) }
    }

    /// # Safety
    /// Nothing else touches `range` meanwhile.
    pub(super) unsafe fn unpack(&self, range: Range<usize>, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.values.unpack(counted_from(self.first, range), bytes) }
    }

    /// # Safety
    /// Nothing else touches `range` meanwhile.
    pub(super) unsafe fn reset(&self, range: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.values.reset(counted_from(self.first, range)) }
    }
}
