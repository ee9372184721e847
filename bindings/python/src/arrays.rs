//! NumPy's arrays, as froth's.
#![allow(unsafe_code)]

use crate::callbacks::raise;
use froth_bindings::froth::ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, RawArrayView, ShapeBuilder, Slice};
use froth_bindings::tasks::View;
use froth_bindings::{Array, Error, Result, Scalar, typed};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::{
    Element, PyArray2, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// An argument that is an array.
pub type Numpy<'py> = Bound<'py, PyUntypedArray>;

/// An array in place, which lives for as long as this does: also after Ctrl-C has ended the call that it was given to.
pub struct Buffer {
    array: Array<'static>,
    _owner: Py<PyUntypedArray>,
}

impl Buffer {
    /// For an array that is read.
    pub fn of(name: &'static str, array: &Numpy) -> PyResult<Self> {
        Self::new(name, array).map_err(|error| raise(array.py(), error))
    }

    /// For one that is written, which the package has just made.
    pub fn output(name: &'static str, array: &Numpy) -> PyResult<Self> {
        // SAFETY: it is a live array.
        let is_writable = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags } & NPY_ARRAY_WRITEABLE != 0;
        if !is_writable || !array.is_contiguous() {
            return Err(raise(array.py(), Error::invalid(format!("{name} must be contiguous and writable"))));
        }
        Self::of(name, array)
    }

    /// It fails unless the array has two axes of one of the four scalars, with strides of whole entries, forwards.
    pub fn new(name: &'static str, array: &Numpy) -> Result<Self> {
        let dtype = array.dtype();
        let scalar = match (dtype.kind(), dtype.itemsize()) {
            _ if dtype.is_native_byteorder() == Some(false) => None,
            (b'f', 4) => Some(Scalar::Float),
            (b'f', 8) => Some(Scalar::Double),
            (b'c', 8) => Some(Scalar::ComplexFloat),
            (b'c', 16) => Some(Scalar::ComplexDouble),
            _ => None,
        };
        let in_entries = |axis: usize| match array.shape()[axis] {
            0 | 1 => Some(1),
            _ => usize::try_from(array.strides()[axis])
                .ok()
                .filter(|bytes| bytes.is_multiple_of(dtype.itemsize()))
                .map(|bytes| bytes / dtype.itemsize()),
        };
        let layout =
            scalar.filter(|_| array.ndim() == 2).and_then(|scalar| Some((scalar, (in_entries(0)?, in_entries(1)?))));
        let (scalar, strides) =
            layout.ok_or_else(|| Error::invalid(format!("{name} has a dtype or a layout that froth cannot use")))?;
        // SAFETY: NumPy's own description of memory that it keeps while the array has another owner. As for NumPy's own
        // functions that release the GIL, other threads must leave the entries alone meanwhile.
        let lent = unsafe {
            Array::new(
                name,
                scalar,
                (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast(),
                (array.shape()[0], array.shape()[1]),
                strides,
            )
        }?;
        Ok(Self { array: lent, _owner: array.clone().unbind() })
    }

    pub fn get(&self) -> Array<'_> {
        self.array
    }
}

/// As [`Buffer`], for an array with any number of axes.
#[derive(Clone)]
pub struct Lent<T> {
    entries: RawArrayView<T, IxDyn>,
    _owner: Arc<Py<PyAny>>,
}

// SAFETY: only an address. As for a buffer, Python's other threads must leave the entries alone.
unsafe impl<T: Send + Sync> Send for Lent<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Lent<T> {}

impl<T: Element> Lent<T> {
    /// It fails unless `array` holds `T`s that are aligned, with strides of whole entries.
    pub fn of(array: &Bound<PyAny>) -> PyResult<Self> {
        let typed = array.cast::<PyArrayDyn<T>>()?;
        let has_whole_strides = typed.strides().iter().all(|bytes| bytes.unsigned_abs().is_multiple_of(size_of::<T>()));
        if !has_whole_strides || !typed.data().is_aligned() {
            return Err(raise(array.py(), Error::invalid("an array has a layout that froth cannot use")));
        }
        Ok(Self { entries: typed.as_raw_array(), _owner: Arc::new(array.clone().unbind()) })
    }

    pub fn view(&self) -> ArrayViewD<'_, T> {
        // SAFETY: NumPy's own description of aligned memory, which the owner keeps.
        unsafe { self.entries.clone().deref_into_view() }
    }

    /// A box of the array with its axes in this order.
    ///
    /// # Safety
    /// The array is writable and contiguous, and nothing else uses those of the box meanwhile.
    pub unsafe fn box_mut(&self, order: &[usize], ranges: &[Range<usize>]) -> ArrayViewMutD<'_, T> {
        let mut entries = self.entries.clone().permuted_axes(order);
        entries.slice_each_axis_inplace(|it| Slice::from(ranges[it.axis.index()].clone()));
        let strides = Vec::from_iter(entries.strides().iter().map(|stride| stride.unsigned_abs()));
        // SAFETY: as for `view`, and the caller's promise.
        unsafe {
            ArrayViewMutD::from_shape_ptr(entries.raw_dim().strides(IxDyn(&strides)), entries.as_ptr().cast_mut())
        }
    }
}

/// The bytes of a block that is stored by rows, as an output.
pub fn block_in(bytes: &mut [u8], scalar: Scalar, dim: (usize, usize)) -> Result<Array<'_>> {
    assert_eq!(bytes.len(), dim.0 * dim.1 * scalar.bytes());
    // SAFETY: they are as many as its entries take, and are borrowed for as long as it lives.
    unsafe { Array::new("the block", scalar, bytes.as_mut_ptr(), dim, (dim.1, 1)) }
}

/// A kernel's view. It is an output only if the kernel's mode writes it.
pub fn viewed(view: &View) -> Result<Array<'_>> {
    // SAFETY: a view is valid until its kernel returns, which the reference does not outlive.
    unsafe { Array::new("the view", view.scalar, view.data, view.dim, (1, view.ld)) }
}

/// A new column-major array of zeros.
pub fn zeros(py: Python<'_>, scalar: Scalar, dim: (usize, usize)) -> Numpy<'_> {
    typed!(scalar, T => PyArray2::<T>::zeros(py, dim, true).as_untyped().clone())
}
