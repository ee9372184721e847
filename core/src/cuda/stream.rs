//! Streams, events and copies.

use super::{call, check};
use crate::error::Failure;
use cudarc::driver::sys::{self as cu, CUmemorytype};
use std::ffi::c_void;
use std::ptr::null_mut;

/// The two ends of a copy, as runs of adjacent bytes.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub host: *mut u8,
    pub device: *mut u8,
    /// The bytes from one run to the next.
    pub host_pitch: usize,
    pub device_pitch: usize,
    pub run_bytes: usize,
    pub runs: usize,
}

// SAFETY: only addresses; whoever copies through them promises that nothing races.
unsafe impl Send for Plane {}

impl Plane {
    /// The same bytes as one run, if nothing lies between the runs.
    pub fn merged(self) -> Self {
        if self.runs > 1 && (self.host_pitch, self.device_pitch) != (self.run_bytes, self.run_bytes) {
            return self;
        }
        let run_bytes = self.run_bytes * self.runs;
        Self { host_pitch: run_bytes, device_pitch: run_bytes, run_bytes, runs: 1, ..self }
    }
}

/// `None` while the work is under way.
fn progress(function: &str, status: cu::CUresult) -> Option<Result<(), Failure>> {
    (status != cu::CUresult::CUDA_ERROR_NOT_READY).then(|| check(function, status))
}

/// A stream of the current context. Dropping it waits for its work.
pub(crate) struct RawStream(pub(super) cu::CUstream);

impl RawStream {
    /// An urgent stream's kernels take the GPU's processors as they become free, ahead of other streams'.
    pub fn new(is_urgent: bool) -> Result<Self, Failure> {
        let (mut stream, mut lowest, mut highest) = (null_mut(), 0, 0);
        let flags = cu::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            call!(cuStreamCreateWithPriority(&mut stream, flags, if is_urgent { highest } else { lowest }))?;
        }
        Ok(Self(stream))
    }

    pub fn as_ptr(&self) -> *mut c_void {
        self.0.cast()
    }

    pub fn poll(&self) -> Option<Result<(), Failure>> {
        // SAFETY: the stream is alive.
        progress("a kernel", unsafe { cu::cuStreamQuery(self.0) })
    }

    pub fn wait(&self) -> Result<(), Failure> {
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.0)) }
    }

    /// # Safety
    /// Until the stream has got past the copy, both ends stay allocated, nothing writes the source, and nothing touches
    /// the target.
    pub unsafe fn copy(&self, plane: Plane, to_device: bool) -> Result<(), Failure> {
        let Plane { host, device, host_pitch, device_pitch, run_bytes, runs } = plane.merged();
        let (host, device) = (host.cast::<c_void>(), device.addr() as u64);
        let ends = [(CUmemorytype::CU_MEMORYTYPE_HOST, host_pitch), (CUmemorytype::CU_MEMORYTYPE_DEVICE, device_pitch)];
        let (from, to) = if to_device { (ends[0], ends[1]) } else { (ends[1], ends[0]) };
        #[rustfmt::skip]
        let copy = cu::CUDA_MEMCPY2D {
            srcMemoryType: from.0, srcPitch: from.1, srcHost: host, srcDevice: device,
            dstMemoryType: to.0, dstPitch: to.1, dstHost: host, dstDevice: device,
            srcXInBytes: 0, srcY: 0, srcArray: null_mut(), dstXInBytes: 0, dstY: 0, dstArray: null_mut(),
            WidthInBytes: run_bytes, Height: runs,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match (runs, to_device) {
                (1, true) => call!(cuMemcpyHtoDAsync_v2(device, host, run_bytes, self.0)),
                (1, false) => call!(cuMemcpyDtoHAsync_v2(host, device, run_bytes, self.0)),
                _ => call!(cuMemcpy2DAsync_v2(&copy, self.0)),
            }
        }
    }

    /// Marks how far the stream has been filled.
    pub fn mark(&self) -> Result<Event, Failure> {
        let mut event = Event(null_mut());
        // SAFETY: the pointer is to a local, and the stream is alive.
        unsafe {
            call!(cuEventCreate(&mut event.0, cu::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            call!(cuEventRecord(event.0, self.0))?;
        }
        Ok(event)
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        _ = self.wait();
        // SAFETY: it is never used again.
        _ = unsafe { call!(cuStreamDestroy_v2(self.0)) };
    }
}

pub(crate) struct Event(cu::CUevent);

impl Event {
    pub fn poll(&self) -> Option<Result<(), Failure>> {
        // SAFETY: the event is alive.
        progress("a copy", unsafe { cu::cuEventQuery(self.0) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: it is never used again; the driver refuses a null event.
        _ = unsafe { call!(cuEventDestroy_v2(self.0)) };
    }
}
