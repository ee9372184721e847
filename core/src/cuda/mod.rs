//! Owning wrappers of the CUDA driver's objects. The driver is loaded at run time, if there is one.
#![allow(unsafe_code)]

mod memory;
mod stream;

pub(crate) use memory::{HostBuffer, Pinned, Pool, is_pinned};
pub(crate) use stream::{Event, Plane, RawStream};

use crate::error::Failure;
use cudarc::driver::sys as cu;
use std::ffi::CStr;
use std::sync::Arc;

/// Calls the driver, and turns its status into a failure that names the function.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
use call;

fn check(function: &str, status: cu::CUresult) -> Result<(), Failure> {
    match status {
        cu::CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(Failure::new(format!("{status:?} from {function}"))),
    }
}

/// The name and the bytes of each GPU that this process can see, or why it sees none.
pub(crate) fn devices() -> Result<Vec<(String, u64)>, Failure> {
    // SAFETY: every pointer is to a local of the right type and length, and the driver is only called once it is found.
    unsafe {
        if !cu::is_culib_present() {
            return Err(Failure::new("no CUDA driver was found"));
        }
        let mut count = 0;
        call!(cuInit(0))?;
        call!(cuDeviceGetCount(&mut count))?;
        let describe = |ordinal| {
            let (mut device, mut name, mut bytes) = (0, [0u8; 256], 0);
            call!(cuDeviceGet(&mut device, ordinal))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            call!(cuDeviceTotalMem_v2(&mut bytes, device))?;
            Ok((CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(), bytes as u64))
        };
        (0..count).map(describe).collect()
    }
}

/// A GPU's primary context, which cuBLAS and a program's own CUDA code use too.
pub(crate) struct Context {
    device: cu::CUdevice,
    raw: cu::CUcontext,
}

// SAFETY: any thread may use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// Keeps a context alive and current on this thread. Whatever is made under it must be dropped before it.
pub(crate) struct Current(Arc<Context>, std::marker::PhantomData<*const ()>);

impl Context {
    /// `ordinal` counts the [`devices`]. The first call for a GPU takes some tenths of a second.
    pub fn retain(ordinal: usize) -> Result<Arc<Self>, Failure> {
        let (mut device, mut raw) = (0, std::ptr::null_mut());
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDevicePrimaryCtxRetain(&mut raw, device))?;
        }
        Ok(Arc::new(Self { device, raw }))
    }

    pub fn enter(self: &Arc<Self>) -> Result<Current, Failure> {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxPushCurrent_v2(self.raw)) }?;
        Ok(Current(self.clone(), std::marker::PhantomData))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it matches the one retain.
        _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

impl Current {
    pub fn context(&self) -> &Arc<Context> {
        &self.0
    }

    pub fn free_bytes(&self) -> Result<u64, Failure> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: it matches the one push, on the same thread.
        _ = unsafe { call!(cuCtxPopCurrent_v2(&mut std::ptr::null_mut())) };
    }
}
