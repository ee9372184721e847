//! The host memory of dense data: blocks allocated on first use, or one adopted array.
#![allow(unsafe_code)]

use super::pins::Pins;
use super::{Grid, allocation};
use crate::cuda::Context;
use crate::error::Failure;
use crate::region::{AXES, Region, positions};
use parking_lot::Mutex;
use std::any::{Any, TypeId};
use std::ptr::{self, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Where the elements of a box lie, in any memory.
#[derive(Clone, Copy, Debug)]
pub struct Strided {
    /// The first element.
    pub ptr: *mut u8,
    /// The numbers of rows and of columns.
    pub dim: (usize, usize),
    /// The elements from one row to the next, and from one column to the next. One of the two is 1.
    pub strides: (usize, usize),
    /// The number of layers, and the elements from one to the next.
    pub layers: (usize, usize),
    /// The size of an element, or of the cell of a tensor that has leading axes.
    pub element_bytes: usize,
}

// SAFETY: only an address; whoever reads or writes through it promises that nothing races.
unsafe impl Send for Strided {}
// SAFETY: as above.
unsafe impl Sync for Strided {}

impl Strided {
    /// Column-major elements at `ptr`, whose columns are `pitch` apart.
    pub(crate) fn column_major(
        ptr: *mut u8,
        [rows, cols, layers]: [usize; AXES],
        pitch: usize,
        element_bytes: usize,
    ) -> Self {
        Self { ptr, dim: (rows, cols), strides: (1, pitch), layers: (layers, pitch * cols), element_bytes }
    }

    #[inline]
    fn at(&self, [i, j, k]: [usize; AXES]) -> *mut u8 {
        self.ptr.wrapping_add((i * self.strides.0 + j * self.strides.1 + k * self.layers.1) * self.element_bytes)
    }

    /// The box `piece` of `whole`, which is what `self` holds.
    #[inline]
    pub(crate) fn narrowed(self, whole: &Region, piece: &Region) -> Self {
        assert!(whole.contains(piece), "{piece:?} leaves its block, {whole:?}");
        let offset = |axis: usize| (piece.start[axis] - whole.start[axis]) as usize;
        let ptr = self.at([offset(0), offset(1), offset(2)]);
        Self { ptr, dim: piece.dim(), layers: (piece.sides()[2], self.layers.1), ..self }
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        self.dim.0 * self.dim.1 * self.layers.0 * self.element_bytes
    }

    /// The runs of adjacent bytes, down the columns.
    fn runs(self) -> impl Iterator<Item = (*mut u8, usize)> {
        let run = if self.strides.0 == 1 { self.dim.0.max(1) } else { 1 };
        positions([0..self.dim.0 / run, 0..self.dim.1, 0..self.layers.0])
            .map(move |at| (self.at(at), run * self.element_bytes))
    }

    /// # Safety
    /// The box is in live host memory that nothing writes meanwhile.
    pub(crate) unsafe fn append_to(self, out: &mut Vec<u8>) {
        out.reserve(self.payload_bytes());
        // SAFETY: each run is inside the box, and plain elements have no padding.
        self.runs().for_each(|(start, len)| out.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) }));
    }

    /// # Safety
    /// The box is in live host memory that nothing else touches meanwhile.
    pub(crate) unsafe fn fill_from(self, mut bytes: &[u8]) -> Result<(), Failure> {
        if bytes.len() != self.payload_bytes() {
            return Err(Failure::new(format!("received {} bytes for a box of {}", bytes.len(), self.payload_bytes())));
        }
        for (start, len) in self.runs() {
            let (run, rest) = bytes.split_at(len);
            // SAFETY: the run is inside the box, and any bytes are a plain element.
            unsafe { ptr::copy_nonoverlapping(run.as_ptr(), start, len) };
            bytes = rest;
        }
        Ok(())
    }
}

/// The host memory of a dense datum.
pub struct DenseStore {
    element: TypeId,
    element_bytes: usize,
    /// Whether long columns are padded. Those of a tensor are not, so that its axes can be taken together as one.
    is_padded: bool,
    /// Dropped before the memory is.
    pins: Pins,
    memory: Memory,
}

enum Memory {
    /// Column-major blocks, null until first used.
    Blocks { grid: Grid, blocks: Box<[AtomicPtr<u8>]> },
    /// `owner` keeps `array` alive.
    Adopted { array: Strided, owner: Mutex<Option<Box<dyn Any + Send>>> },
}

impl DenseStore {
    /// Blocks of zeros.
    pub fn zeroed<T: bytemuck::Pod>(grid: &Grid) -> Self {
        const { assert!(align_of::<T>() <= allocation::ALIGNMENT && size_of::<T>() > 0) };
        let mut store = Self::untyped(grid, size_of::<T>().saturating_mul(grid.axes().cell_len()));
        store.element = TypeId::of::<T>();
        store
    }

    /// Blocks of zeros that no kernel can view.
    pub(crate) fn untyped(grid: &Grid, element_bytes: usize) -> Self {
        let blocks = (0..grid.block_count()).map(|_| AtomicPtr::new(null_mut())).collect();
        Self {
            element: TypeId::of::<()>(),
            element_bytes,
            is_padded: grid.axes().count() < AXES,
            pins: Pins::default(),
            memory: Memory::Blocks { grid: grid.clone(), blocks },
        }
    }

    /// Blocks that are views into an array.
    ///
    /// # Safety
    /// `ptr`, `dim` and `strides` describe distinct, initialized elements that live as long as `owner`, wherever it is
    /// moved, and that nothing else touches.
    pub unsafe fn adopted<T: bytemuck::Pod>(
        ptr: *mut T,
        dim: (usize, usize),
        strides: (usize, usize),
        owner: Box<dyn Any + Send>,
    ) -> Self {
        assert!(strides.0 == 1 || strides.1 == 1, "an adopted array is row-major or column-major");
        let array = Strided { ptr: ptr.cast(), dim, strides, layers: (1, 0), element_bytes: size_of::<T>() };
        Self::over::<T>(array, owner)
    }

    /// The same for the column-major elements of a tensor, of which none is left out.
    ///
    /// # Safety
    /// As for [`adopted`](Self::adopted), with the shape of `grid`.
    pub unsafe fn adopted_tensor<T: bytemuck::Pod>(ptr: *mut T, grid: &Grid, owner: Box<dyn Any + Send>) -> Self {
        let (sides, cell_bytes) = (grid.whole().sides(), size_of::<T>() * grid.axes().cell_len());
        Self::over::<T>(Strided::column_major(ptr.cast(), sides, sides[0], cell_bytes), owner)
    }

    fn over<T: 'static>(array: Strided, owner: Box<dyn Any + Send>) -> Self {
        let memory = Memory::Adopted { array, owner: Mutex::new(Some(owner)) };
        Self {
            element: TypeId::of::<T>(),
            element_bytes: array.element_bytes,
            is_padded: false,
            pins: Pins::default(),
            memory,
        }
    }

    pub(super) fn fits(&self, datum: &Grid) -> bool {
        match &self.memory {
            Memory::Blocks { grid, .. } => grid == datum,
            Memory::Adopted { array, .. } => datum.whole().sides() == [array.dim.0, array.dim.1, array.layers.0],
        }
    }

    pub(crate) fn element_bytes(&self) -> usize {
        self.element_bytes
    }

    pub(crate) fn holds<T: 'static>(&self) -> bool {
        self.element == TypeId::of::<T>()
    }

    pub(crate) fn is_adopted(&self) -> bool {
        matches!(self.memory, Memory::Adopted { .. })
    }

    pub(crate) fn is_row_major(&self) -> bool {
        matches!(self.memory, Memory::Adopted { array, .. } if array.strides.0 != 1)
    }

    /// The elements from one column of a block to the next: an odd number of cache lines when columns are long, so that
    /// they do not compete for the same cache sets.
    fn leading_dimension(&self, [rows, cols, _]: [usize; AXES]) -> usize {
        let (line, bytes) = (allocation::ALIGNMENT, rows.saturating_mul(self.element_bytes));
        if !self.is_padded || cols == 1 || bytes < 16 * line || !line.is_multiple_of(self.element_bytes) {
            return rows;
        }
        (bytes.div_ceil(line) | 1) * line / self.element_bytes
    }

    /// It stops at a size that no address space has.
    fn block_bytes(&self, sides: [usize; AXES]) -> usize {
        (self.leading_dimension(sides) * sides[1] * sides[2]).saturating_mul(self.element_bytes).min(1 << 62)
    }

    /// The memory that a block of this shape takes.
    pub(super) fn block_extent(&self, sides: [usize; AXES]) -> usize {
        allocation::extent(self.block_bytes(sides))
    }

    /// All the memory of a block, which is not of an adopted array. Allocates it if need be.
    pub(crate) fn block_memory(&self, grid: &Grid, block: usize) -> *mut [u8] {
        assert!(!self.is_adopted(), "an adopted array has no blocks of its own");
        let whole = grid.block(block);
        ptr::slice_from_raw_parts_mut(self.locate(grid, &whole).ptr, self.block_extent(whole.sides()))
    }

    /// Where `piece`, which lies in one block, is on the host. Allocates the block if need be.
    pub(crate) fn locate(&self, grid: &Grid, piece: &Region) -> Strided {
        let element_bytes = self.element_bytes;
        if piece.is_empty() {
            return Strided::column_major(ptr::without_provenance_mut(4096), piece.sides(), 0, element_bytes);
        }
        match &self.memory {
            Memory::Adopted { array, .. } => array.narrowed(&grid.whole(), piece),
            Memory::Blocks { blocks, .. } => {
                let block = grid.block_at(piece);
                let whole = grid.block(block);
                let ptr = self.allocated(&blocks[block], whole.sides());
                Strided::column_major(ptr, whole.sides(), self.leading_dimension(whole.sides()), element_bytes)
                    .narrowed(&whole, piece)
            }
        }
    }

    /// The bytes from the first element of `piece` to its last, if only padding lies between its columns. Every rank
    /// gets the same answer, so such a piece travels from block to block without being packed.
    pub(crate) fn contiguous_bytes(&self, grid: &Grid, piece: &Region) -> Option<usize> {
        let (whole, [rows, cols, layers]) = (grid.block(grid.block_at(piece)).sides(), piece.sides());
        let is_contiguous = (cols * layers == 1 || rows == whole[0]) && (layers == 1 || cols == whole[1]);
        (!self.is_adopted() && is_contiguous)
            .then(|| ((cols * layers - 1) * self.leading_dimension(whole) + rows) * self.element_bytes)
    }

    fn allocated(&self, slot: &AtomicPtr<u8>, sides: [usize; AXES]) -> *mut u8 {
        let memory = slot.load(Ordering::Acquire);
        if !memory.is_null() {
            return memory;
        }
        let bytes = self.block_bytes(sides);
        let fresh = allocation::zeroed(bytes);
        allocation::populate(fresh, bytes);
        match slot.compare_exchange(null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => fresh,
            Err(winner) => {
                // SAFETY: `fresh` was never shared.
                unsafe { allocation::free(fresh, bytes) };
                winner
            }
        }
    }

    /// Pins the block in which `piece` lies, or all of an adopted array, until it is freed.
    ///
    /// # Safety
    /// Nothing frees the block meanwhile.
    pub(crate) unsafe fn pin(&self, grid: &Grid, piece: &Region, context: &Arc<Context>) -> Result<(), Failure> {
        let whole = grid.block(grid.block_at(piece));
        let (start, bytes) = match &self.memory {
            Memory::Adopted { array, .. } => (array.ptr, array.payload_bytes()),
            Memory::Blocks { .. } => (self.locate(grid, &whole).ptr, self.block_bytes(whole.sides())),
        };
        // SAFETY: `disown`, `free` and the order of the fields unpin it first.
        unsafe { self.pins.pin(context, start, bytes) }
    }

    /// Gives up the adopted array, if there is one.
    ///
    /// # Safety
    /// No box of the datum is touched again.
    pub(crate) unsafe fn disown(&self) -> Option<Box<dyn Any + Send>> {
        match &self.memory {
            Memory::Adopted { array, owner } => {
                self.pins.unpin(array.ptr);
                owner.lock().take()
            }
            Memory::Blocks { .. } => None,
        }
    }

    /// # Safety
    /// Nothing touches the blocks of `region` meanwhile. An adopted array is never touched again.
    pub(super) unsafe fn free(&self, grid: &Grid, region: &Region) {
        let Memory::Blocks { blocks, .. } = &self.memory else {
            // SAFETY: the caller's promise.
            return drop(unsafe { self.disown() });
        };
        for (block, _) in grid.pieces(*region) {
            let memory = blocks[block].swap(null_mut(), Ordering::AcqRel);
            if !memory.is_null() {
                self.pins.unpin(memory);
                // SAFETY: `allocated` made it with this size, and the slot no longer gives it out.
                unsafe { allocation::free(memory, self.block_bytes(grid.block(block).sides())) };
            }
        }
    }
}

impl Drop for DenseStore {
    fn drop(&mut self) {
        if let Memory::Blocks { grid, .. } = &self.memory {
            // SAFETY: every user of a block holds the datum, and so this store.
            unsafe { self.free(grid, &grid.whole()) };
        }
    }
}
