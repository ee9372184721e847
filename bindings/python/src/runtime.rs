//! A runtime and its objects, as Python holds them.

use crate::names::Named;
use crate::thread::Link;
use froth_bindings::{Call, Handle, Info, Result, RuntimeOptions, Session};
use pyo3::prelude::*;
use std::path::PathBuf;
use std::sync::Arc;

/// The settings of a runtime, from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    workers: Option<usize>,
    gpus: Option<usize>,
    memory: Option<u64>,
    disk: Option<PathBuf>,
    policy: Option<String>,
    scheduler: Option<String>,
    trace: Option<PathBuf>,
}

impl From<Settings> for RuntimeOptions {
    fn from(Settings { workers, gpus, memory, disk, policy, scheduler, trace }: Settings) -> Self {
        Self { workers, gpus, memory, disk, policy, decide: None, scheduler, trace }
    }
}

#[pyclass(frozen, module = "froth._native")]
pub struct Runtime(pub Arc<Link>);

#[pymethods]
impl Runtime {
    /// `communicator` is the Fortran handle of a live intra-communicator.
    #[new]
    #[allow(unsafe_code)]
    fn new(py: Python, settings: Settings, communicator: Option<i32>) -> PyResult<Self> {
        let link = Link::open(py, settings.into(), move |builder| match communicator {
            // SAFETY: the package takes the handle from a communicator of mpi4py, which it has checked.
            Some(communicator) => unsafe { froth_bindings::attach(builder, communicator) },
            None => builder.build(),
        });
        link.map(Self)
    }

    /// The rank, the number of ranks, and the workers.
    #[getter]
    fn place(&self) -> (usize, usize, usize) {
        (self.0.rank, self.0.ranks, self.0.workers)
    }

    fn wait(&self, py: Python) -> PyResult<()> {
        self.0.call(py, "wait", |call| Ok(call.begin()?.wait()?))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.0.close(py)
    }
}

/// A matrix, factors or a process. It is freed once every rank has dropped it.
#[pyclass(frozen, module = "froth._native")]
pub struct Object {
    pub link: Arc<Link>,
    pub handle: Handle,
    info: Option<Info>,
}

impl Object {
    /// On the runtime's thread.
    pub fn new(link: Arc<Link>, handle: Handle) -> Self {
        Self { link, handle, info: Session::info(handle).ok() }
    }

    fn info(&self) -> PyResult<Info> {
        self.info.ok_or_else(|| pyo3::exceptions::PyTypeError::new_err("it is neither a matrix nor factors"))
    }

    /// Makes a call that gives a new object.
    pub fn made(
        link: &Arc<Link>,
        py: Python,
        name: &'static str,
        body: impl FnOnce(&Call) -> Result<Handle> + Send + 'static,
    ) -> PyResult<Self> {
        let owner = link.clone();
        link.call(py, name, move |call| Ok(Self::new(owner, body(call)?)))
    }

    /// Makes a call on this object.
    pub fn call<T: Send + 'static>(
        &self,
        py: Python,
        name: &'static str,
        body: impl FnOnce(&Call, Handle) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let handle = self.handle;
        self.link.call(py, name, move |call| body(call, handle))
    }

    /// Makes a call on this object that gives another.
    pub fn derive(
        &self,
        py: Python,
        name: &'static str,
        body: impl FnOnce(&Call, Handle) -> Result<Handle> + Send + 'static,
    ) -> PyResult<Self> {
        let handle = self.handle;
        Self::made(&self.link, py, name, move |call| body(call, handle))
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.link.release(self.handle);
    }
}

#[pymethods]
impl Object {
    #[getter]
    fn handle(&self) -> u64 {
        self.handle.0
    }

    #[getter]
    fn dtype(&self) -> PyResult<&'static str> {
        Ok(self.info()?.scalar.name())
    }

    #[getter]
    fn shape(&self) -> PyResult<(usize, usize)> {
        Ok(self.info()?.dim)
    }

    #[getter]
    fn method(&self) -> PyResult<&'static str> {
        Ok(self.info()?.method.unwrap_or_default().name())
    }

    #[getter]
    fn stored_bytes(&self) -> PyResult<u64> {
        Ok(self.info()?.stored_bytes)
    }

    #[getter]
    fn tolerance(&self) -> PyResult<f64> {
        Ok(self.info()?.tolerance.unwrap_or(0.0))
    }

    #[getter]
    fn log_det(&self) -> PyResult<Option<f64>> {
        Ok(self.info()?.log_det)
    }
}
