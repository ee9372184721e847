//! cuBLAS and cuSOLVER, loaded at first use, with one handle of each per stream.

use std::fmt::Debug;
use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::cublas::sys as blas;
use cudarc::cusolver::sys as solver;
use froth_core::{Cuda, Failure};

/// Calls the one of four routines that takes the scalar `T`, and checks its status.
macro_rules! by_scalar {
    ($scalar:ty: $library:ident::[$single:ident, $double:ident, $complex:ident, $double_complex:ident] $arguments:tt) => {
        match <$scalar>::TAG {
            ScalarTag::F32 => check(stringify!($single), $library::$single $arguments),
            ScalarTag::F64 => check(stringify!($double), $library::$double $arguments),
            ScalarTag::C32 => check(stringify!($complex), $library::$complex $arguments),
            ScalarTag::C64 => check(stringify!($double_complex), $library::$double_complex $arguments),
            other => Err(Failure::new(format!("CUDA has no routines for {other:?}"))),
        }
    };
}
pub(super) use by_scalar;

pub(super) trait Status: Debug + PartialEq {
    const SUCCESS: Self;
}

impl Status for blas::cublasStatus_t {
    const SUCCESS: Self = Self::CUBLAS_STATUS_SUCCESS;
}

impl Status for solver::cusolverStatus_t {
    const SUCCESS: Self = Self::CUSOLVER_STATUS_SUCCESS;
}

pub(super) fn check<S: Status>(routine: &str, status: S) -> Result<(), Failure> {
    if status == S::SUCCESS { Ok(()) } else { Err(Failure::new(format!("{status:?} from {routine}"))) }
}

macro_rules! handle {
    ($function:ident, $name:literal, $owner:ident, $library:ident::{$raw:ident, $create:ident, $set_stream:ident, $destroy:ident}) => {
        #[derive(Default)]
        struct $owner(Option<$library::$raw>);

        // SAFETY: a handle belongs to a context, not to a thread.
        unsafe impl Send for $owner {}

        impl Drop for $owner {
            fn drop(&mut self) {
                // SAFETY: the handle is ours, and its stream is idle.
                self.0.into_iter().for_each(|handle| _ = unsafe { $library::$destroy(handle) });
            }
        }

        /// The handle that enqueues on this task's stream.
        pub(super) fn $function<A>(gpu: &Cuda<A>) -> Result<$library::$raw, Failure> {
            // SAFETY: it only loads NVIDIA's library.
            static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { $library::is_culib_present() });
            let mut owner = gpu.local::<$owner>();
            if let Some(handle) = owner.0 {
                return Ok(handle);
            }
            if !*IS_PRESENT {
                return Err(gpu.unavailable(concat!($name, " was not found: install it, or add it to LD_LIBRARY_PATH")));
            }
            let mut handle = null_mut();
            // SAFETY: the library is present, and the stream's context is current.
            unsafe {
                check(stringify!($create), $library::$create(&mut handle))
                    .map_err(|failure| gpu.unavailable(failure))?;
                let created = $owner(Some(handle));
                check(stringify!($set_stream), $library::$set_stream(handle, gpu.stream().cast()))?;
                *owner = created;
            }
            Ok(handle)
        }
    };
}
handle!(cublas, "cuBLAS", Cublas, blas::{cublasHandle_t, cublasCreate_v2, cublasSetStream_v2, cublasDestroy_v2});
handle!(cusolver, "cuSOLVER", Cusolver, solver::{cusolverDnHandle_t, cusolverDnCreate, cusolverDnSetStream, cusolverDnDestroy});
