//! Device memory, and host memory that a GPU can reach.

use super::{Context, Current, RawStream, call};
use crate::error::Failure;
use cudarc::driver::sys as cu;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

/// Device memory that is kept for reuse when freed. Giving it back to the system would wait for every running kernel.
pub(crate) struct Pool(cu::CUmemoryPool);

impl Pool {
    pub fn new(current: &Current) -> Result<Self, Failure> {
        let (mut pool, mut kept) = (null_mut(), u64::MAX);
        // SAFETY: zeros are the default properties, and the pointers are to locals.
        unsafe {
            let mut properties: cu::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = cu::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = cu::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = current.0.device;
            call!(cuMemPoolCreate(&mut pool, &properties))?;
            let (pool, threshold) = (Self(pool), cu::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
            call!(cuMemPoolSetAttribute(pool.0, threshold, (&raw mut kept).cast()))?;
            Ok(pool)
        }
    }

    /// Memory that can be used once `stream` has got this far.
    pub fn allocate(&self, bytes: usize, stream: &RawStream) -> Result<*mut u8, Failure> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemAllocFromPoolAsync(&mut address, bytes.max(1), self.0, stream.0)) }?;
        Ok(with_exposed_provenance_mut(address as usize))
    }

    /// # Safety
    /// The memory came from this pool, and nothing uses it after what `stream` holds.
    pub unsafe fn free(&self, address: *mut u8, stream: &RawStream) {
        // SAFETY: the caller's promise. It fails only on a GPU that is lost, which the next query reports.
        _ = unsafe { call!(cuMemFreeAsync(address.addr() as u64, stream.0)) };
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the driver waits with this until all of the pool's memory has been freed.
        _ = unsafe { call!(cuMemPoolDestroy(self.0)) };
    }
}

/// Pinned memory of our own.
pub(crate) struct HostBuffer {
    pub ptr: *mut u8,
    pub len: usize,
}

impl HostBuffer {
    pub fn new(len: usize) -> Result<Self, Failure> {
        let mut ptr = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemHostAlloc(&mut ptr, len, 0)) }?;
        Ok(Self { ptr: ptr.cast(), len })
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: it matches the allocation, and waits for copies that still use the memory.
        _ = unsafe { call!(cuMemFreeHost(self.ptr.cast())) };
    }
}

/// Keeps someone else's host memory pinned, for all GPUs.
pub(crate) struct Pinned {
    context: Arc<Context>,
    address: usize,
}

impl Pinned {
    /// # Safety
    /// The memory stays allocated for as long as the result lives.
    pub unsafe fn new(context: &Arc<Context>, start: *mut u8, bytes: usize) -> Result<Self, Failure> {
        let _current = context.enter()?;
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemHostRegister_v2(start.cast(), bytes, cu::CU_MEMHOSTREGISTER_PORTABLE)) }?;
        Ok(Self { context: context.clone(), address: start.expose_provenance() })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _current = self.context.enter();
        // SAFETY: it matches the registration.
        _ = unsafe { call!(cuMemHostUnregister(with_exposed_provenance_mut(self.address))) };
    }
}

/// Whether a byte of host memory is pinned, by us or by the program.
pub(crate) fn is_pinned(address: *const u8) -> bool {
    let (mut kind, attribute) = (0u32, cu::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    // SAFETY: the attribute is an integer, and the address is only looked up.
    let status = unsafe { cu::cuPointerGetAttribute((&raw mut kind).cast(), attribute, address.addr() as u64) };
    status == cu::CUresult::CUDA_SUCCESS && kind == cu::CUmemorytype::CU_MEMORYTYPE_HOST as u32
}
