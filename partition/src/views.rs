//! The views that kernels get of matrices, tensors and objects.
#![allow(unsafe_code)]

use crate::tensor::dimension;
use crate::{Element, Matrix, Object, Objects, Placement, Tensor};
use froth_core::internal::{AtomicStore, Datum, DenseStore, Grid, Peekable, Site, Store, Strided};
use froth_core::{InOut, Pack, Runtime};
use ndarray::{Array2, ArrayView, ArrayView2, ArrayViewMut, ArrayViewMut2, Dimension, Order, ShapeBuilder};
use std::any::Any;
use std::marker::PhantomData;

/// A box of a matrix in a GPU's memory, to be read.
#[derive(Clone, Copy)]
pub struct DeviceView<'a, T>(Strided, PhantomData<&'a T>);

/// A box of a matrix in a GPU's memory, to be written.
pub struct DeviceViewMut<'a, T>(DeviceView<'a, T>, PhantomData<&'a mut T>);

impl<T> DeviceView<'_, T> {
    /// The device address of the first element.
    pub fn as_ptr(&self) -> *const T {
        self.0.ptr.cast()
    }

    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.0.dim
    }

    /// The order of the elements. It is row-major only in a matrix that adopted a row-major array.
    pub fn order(&self) -> Order {
        if self.0.strides.0 == 1 { Order::ColumnMajor } else { Order::RowMajor }
    }

    /// The leading dimension: the elements from one column to the next or, if row-major, from one row to the next.
    pub fn ld(&self) -> usize {
        if self.order() == Order::ColumnMajor { self.0.strides.1.max(self.0.dim.0).max(1) } else { self.0.strides.0 }
    }
}

impl<T> DeviceViewMut<'_, T> {
    /// The device address of the first element.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.0.ptr.cast()
    }
}

impl<'a, T> std::ops::Deref for DeviceViewMut<'a, T> {
    type Target = DeviceView<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Makes `array` the memory of a datum, copying it only if it is neither row-major nor column-major.
pub(crate) fn adopt<T: Element>(array: Array2<T>) -> DenseStore {
    let (rows, cols) = array.dim();
    let is_column_major = array.t().is_standard_layout();
    let mut array = Box::new(if is_column_major || array.is_standard_layout() {
        array
    } else {
        array.as_standard_layout().into_owned()
    });
    let strides = if is_column_major { (1, rows) } else { (cols, 1) };
    // SAFETY: the array is contiguous in that order, its elements are on the heap, and the store owns it from here on.
    unsafe { DenseStore::adopted(array.as_mut_ptr(), (rows, cols), strides, array) }
}

impl<T: Element, D: Dimension + 'static> Tensor<T, D> {
    /// One block over memory that `owner` keeps alive, for the bindings. The runtime must be able to adopt it.
    ///
    /// # Safety
    /// `first` begins a contiguous column-major array of this shape, which nothing else writes. Tasks write it only if it is
    /// writable, and nothing else reads it.
    #[doc(hidden)]
    pub unsafe fn adopted(rt: &Runtime, first: *mut T, shape: &[usize], owner: Box<dyn Any + Send>) -> Self {
        // SAFETY: the caller's promise.
        Self::in_store(rt, shape, Placement::single(), |grid| unsafe { DenseStore::adopted_tensor(first, grid, owner) })
    }
}

fn shape(Strided { dim, strides, .. }: Strided) -> ndarray::StrideShape<ndarray::Ix2> {
    // ndarray checks that an empty view's strides stay inside its memory, of which there is none.
    if dim.0 == 0 || dim.1 == 0 { dim.f().into() } else { dim.strides(strides) }
}

// SAFETY: each view is the strided box that the site gives, of the element type that it checks.
unsafe impl<T: Element> Datum for Matrix<T> {
    type Ref<'a> = ArrayView2<'a, T>;
    type Mut<'a> = ArrayViewMut2<'a, T>;
    type DeviceRef<'a> = DeviceView<'a, T>;
    type DeviceMut<'a> = DeviceViewMut<'a, T>;

    fn whole(&self) -> InOut<Self> {
        self.part()
    }

    fn blank_store(grid: &Grid) -> Store {
        Store::Dense(DenseStore::zeroed::<T>(grid))
    }

    unsafe fn view(site: Site<'_>) -> Self::Ref<'_> {
        let elements = site.dense::<T>();
        // SAFETY: the caller's promise. The view is made from a pointer, so it claims nothing between its columns.
        unsafe { ArrayView2::from_shape_ptr(shape(elements), elements.ptr.cast()) }
    }

    unsafe fn view_mut(site: Site<'_>) -> Self::Mut<'_> {
        let elements = site.dense::<T>();
        // SAFETY: as above.
        unsafe { ArrayViewMut2::from_shape_ptr(shape(elements), elements.ptr.cast()) }
    }

    unsafe fn device(site: Site<'_>) -> Self::DeviceRef<'_> {
        DeviceView(site.dense::<T>(), PhantomData)
    }

    unsafe fn device_mut(site: Site<'_>) -> Self::DeviceMut<'_> {
        DeviceViewMut(DeviceView(site.dense::<T>(), PhantomData), PhantomData)
    }
}

/// A box of a tensor in a GPU's memory, to be read.
#[derive(Clone)]
pub struct DeviceTensor<'a, T, D> {
    ptr: *mut T,
    shape: D,
    strides: D,
    borrow: PhantomData<&'a T>,
}

/// A box of a tensor in a GPU's memory, to be written.
pub struct DeviceTensorMut<'a, T, D>(DeviceTensor<'a, T, D>, PhantomData<&'a mut T>);

impl<T: 'static, D: Dimension> DeviceTensor<'_, T, D> {
    /// It serves for the host too. A matrix can be taken for a tensor of two axes, and then may be row-major.
    fn at(site: Site) -> Self {
        let (Strided { ptr, strides: (down, across), layers: (_, deep), .. }, axes) = (site.dense::<T>(), site.axes());
        let (shape, mut cell_len) = (axes.shape(&site.region()), 1);
        let mut strides = dimension::<D>(&shape);
        for axis in 0..axes.leading() {
            (strides[axis], cell_len) = (cell_len, cell_len * shape[axis]);
        }
        for (axis, stride) in (axes.leading()..shape.len()).zip([down, across, deep]) {
            strides[axis] = stride * cell_len;
        }
        Self { ptr: ptr.cast(), shape: dimension(&shape), strides, borrow: PhantomData }
    }

    /// The device address of the first element.
    pub fn as_ptr(&self) -> *const T {
        self.ptr
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The elements from one index to the next, along each axis.
    pub fn strides(&self) -> &[usize] {
        self.strides.slice()
    }

    fn layout(self) -> ndarray::StrideShape<D> {
        // As for a matrix, an empty view has no memory for its strides to stay inside.
        if self.shape.size() == 0 { self.shape.f().into() } else { self.shape.strides(self.strides) }
    }
}

impl<T, D> DeviceTensorMut<'_, T, D> {
    /// The device address of the first element.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.ptr
    }
}

impl<'a, T, D> std::ops::Deref for DeviceTensorMut<'a, T, D> {
    type Target = DeviceTensor<'a, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

// SAFETY: each view is the strided box that the site gives, with the cells that its grid has, of the element type that it checks.
unsafe impl<T: Element, D: Dimension + 'static> Datum for Tensor<T, D> {
    type Ref<'a> = ArrayView<'a, T, D>;
    type Mut<'a> = ArrayViewMut<'a, T, D>;
    type DeviceRef<'a> = DeviceTensor<'a, T, D>;
    type DeviceMut<'a> = DeviceTensorMut<'a, T, D>;

    fn whole(&self) -> InOut<Self> {
        self.part()
    }

    fn blank_store(grid: &Grid) -> Store {
        Matrix::<T>::blank_store(grid)
    }

    unsafe fn view(site: Site<'_>) -> Self::Ref<'_> {
        let elements @ DeviceTensor { ptr, .. } = DeviceTensor::<T, D>::at(site);
        // SAFETY: as for a matrix.
        unsafe { ArrayView::from_shape_ptr(elements.layout(), ptr) }
    }

    unsafe fn view_mut(site: Site<'_>) -> Self::Mut<'_> {
        let elements @ DeviceTensor { ptr, .. } = DeviceTensor::<T, D>::at(site);
        // SAFETY: as above.
        unsafe { ArrayViewMut::from_shape_ptr(elements.layout(), ptr) }
    }

    unsafe fn device(site: Site<'_>) -> Self::DeviceRef<'_> {
        DeviceTensor::at(site)
    }

    unsafe fn device_mut(site: Site<'_>) -> Self::DeviceMut<'_> {
        DeviceTensorMut(DeviceTensor::at(site), PhantomData)
    }
}

/// Objects stay on the host, where a CUDA kernel sees them while it enqueues.
macro_rules! atomic_datum {
    ($datum:ident, $is_array:literal, $view:ty, |$values:ident| $place:expr) => {
        impl<T: Pack + Default> Peekable for $datum<T> {}

        // SAFETY: each view is of the values that the site gives, of the type that it checks.
        unsafe impl<T: Pack + Default> Datum for $datum<T> {
            type Ref<'a> = &'a $view;
            type Mut<'a> = &'a mut $view;
            type DeviceRef<'a> = &'a $view;
            type DeviceMut<'a> = &'a mut $view;

            const IS_ARRAY: bool = $is_array;

            fn whole(&self) -> InOut<Self> {
                self.part()
            }

            fn blank_store(grid: &Grid) -> Store {
                Store::Atomic(AtomicStore::new(grid.whole().range(0).map(|_| T::default()), |_| size_of::<T>()))
            }

            #[inline]
            unsafe fn view(site: Site<'_>) -> Self::Ref<'_> {
                // SAFETY: the caller's promise.
                let $values = unsafe { &*site.atomic::<T>() };
                &$place
            }

            #[inline]
            unsafe fn view_mut(site: Site<'_>) -> Self::Mut<'_> {
                // SAFETY: the caller's promise.
                let $values = unsafe { &mut *site.atomic::<T>() };
                &mut $place
            }

            unsafe fn device(site: Site<'_>) -> Self::DeviceRef<'_> {
                // SAFETY: the caller's promise.
                unsafe { Self::view(site) }
            }

            unsafe fn device_mut(site: Site<'_>) -> Self::DeviceMut<'_> {
                // SAFETY: the caller's promise.
                unsafe { Self::view_mut(site) }
            }
        }
    };
}
atomic_datum!(Object, false, T, |values| values[0]);
atomic_datum!(Objects, true, [T], |values| values[..]);
