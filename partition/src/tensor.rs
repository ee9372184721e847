//! Dense arrays of up to six axes.

use crate::{Element, Placement, TensorPart};
use froth_core::internal::{AXES, Axes, Cuts, DenseStore, Fetch, Grid, Region, Registration, Store, positions};
use froth_core::mode::Mode;
use froth_core::{Failure, In, InOut, Kind, Out, Part, Result, Runtime, Split};
use ndarray::{Array, ArrayView, Axis, Dimension, IntoDimension, Ix3, ShapeBuilder, Slice, Zip};
use std::marker::PhantomData;
use std::sync::Arc;

/// A dense array of up to six axes that belongs to a runtime. `D` is an `ndarray` dimension, such as `Ix4` or `IxDyn`.
///
/// Blocks and parts are boxes along its last three axes, which a [`Placement`] calls rows, columns and layers. Any axes
/// before those are *leading* axes: they stay whole, and cannot be empty. Kernels see column-major `ndarray` views.
/// In all else it is like a [`Matrix`](crate::Matrix).
pub struct Tensor<T = f64, D = Ix3> {
    pub(crate) registration: Registration,
    types: PhantomData<(T, D)>,
}

/// Panics unless `D` can have as many axes.
pub(crate) fn dimension<D: Dimension>(extents: &[usize]) -> D {
    let mut dimension = D::zeros(extents.len());
    dimension.slice_mut().copy_from_slice(extents);
    dimension
}

type Fill<T, D, F> = Kind<(Arc<F>, Out<Tensor<T, D>>)>;

/// A kind for each function, so that each has its own model of its time.
fn fill<T: Element, D: Dimension + 'static, F: Fn(D::Pattern) -> T + Send + Sync + 'static>() -> &'static Fill<T, D, F>
{
    &const {
        Fill::<T, D, F>::new("fill")
            .cpu(|cx, (entry, view)| {
                let ranges = cx.args().1.ranges();
                let mut index = dimension::<D>(&Vec::from_iter(ranges.iter().map(|range| range.start)));
                view.reversed_axes().iter_mut().for_each(|element| {
                    *element = entry(index.clone().into_pattern());
                    for (at, range) in index.slice_mut().iter_mut().zip(&ranges) {
                        *at = if *at + 1 < range.end { *at + 1 } else { range.start };
                        if *at > range.start {
                            break;
                        }
                    }
                });
                Ok(())
            })
            .split(|s, args| s.divide(fill(), args))
    }
}

type CopyKind<T, D> = Kind<(In<Tensor<T, D>>, Out<Tensor<T, D>>)>;
fn copy_kind<T: Element, D: Dimension + 'static>() -> &'static CopyKind<T, D> {
    &const {
        CopyKind::<T, D>::new("copy")
            .cpu(|_, (from, mut to)| {
                to.assign(&from);
                Ok(())
            })
            .split(|s, args| s.divide(copy_kind(), args))
    }
}

impl<T: Element, D: Dimension + 'static> Tensor<T, D> {
    /// A tensor of zeros. A block takes memory only once it is used.
    #[track_caller]
    pub fn zeros(rt: &Runtime, shape: impl IntoDimension<Dim = D>, placement: Placement) -> Self {
        Self::in_store(rt, shape.into_dimension().slice(), placement, DenseStore::zeroed::<T>)
    }

    #[track_caller]
    pub(crate) fn in_store(
        rt: &Runtime,
        shape: &[usize],
        placement: Placement,
        store: impl FnOnce(&Grid) -> DenseStore,
    ) -> Self {
        let (grid, owners) = placement.resolve(shape, rt.ranks());
        let store = Store::Dense(store(&grid));
        Self { registration: Registration::new(rt, grid, owners, store), types: PhantomData }
    }

    /// A tensor of `entry(index)`, computed by tasks on the blocks' owners. The index is a tuple, as in `ndarray`.
    #[track_caller]
    pub fn from_fn(
        rt: &Runtime,
        shape: impl IntoDimension<Dim = D>,
        placement: Placement,
        entry: impl Fn(D::Pattern) -> T + Send + Sync + 'static,
    ) -> Self {
        let tensor = Self::zeros(rt, shape, placement);
        rt.submit(fill(), (Arc::new(entry), &tensor));
        tensor
    }

    /// A copy of an array, which is the same on every rank. Each keeps its own blocks.
    #[track_caller]
    pub fn placed(rt: &Runtime, array: ArrayView<T, D>, placement: Placement) -> Self {
        let (tensor, leading) = (Self::zeros(rt, array.raw_dim(), placement), Axes::cut(array.ndim()).start);
        // It fails only if the job has ended, which the next call that waits reports.
        _ = rt.visit_local(tensor.part().output(), |piece| {
            let mut block = array.view();
            for (axis, range) in (leading..array.ndim()).zip([piece.rows, piece.cols, piece.layers]) {
                block.slice_axis_inplace(Axis(axis), Slice::from(range));
            }
            Zip::from(piece.view).and(block).for_each(|to, &from| *to = from);
        });
        tensor
    }

    /// A block of zeros for a split body's children, with the owner of `near`. It is freed after its last user.
    #[track_caller]
    pub fn temp<E, M: Mode>(s: &Split, shape: impl IntoDimension<Dim = D>, near: Part<E, M>) -> InOut<Self> {
        let grid = Grid::of(shape.into_dimension().slice(), [(); AXES].map(|()| Cuts::none()));
        let store = Store::Dense(DenseStore::zeroed::<T>(&grid));
        Part::whole(&s.temporary(grid, store, near))
    }

    /// The same, spread as by [`Matrix::spread_temp`](crate::Matrix::spread_temp).
    #[track_caller]
    pub fn spread_temp(s: &Split, shape: impl IntoDimension<Dim = D>, placement: Placement) -> InOut<Self> {
        let (grid, owners) = placement.resolve_in(shape.into_dimension().slice(), s);
        let store = Store::Dense(DenseStore::zeroed::<T>(&grid));
        Part::whole(&s.spread_temporary(grid, store, owners))
    }

    /// All of it, as a part. A reference to the tensor also does as an argument.
    pub fn part(&self) -> InOut<Self> {
        Part::whole(self.registration.datum())
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.part().shape()
    }

    /// The rank that owns an element now.
    #[track_caller]
    pub fn owner(&self, index: impl IntoDimension<Dim = D>) -> usize {
        let (index, shape) = (index.into_dimension(), self.shape());
        let index = index.slice();
        let is_inside = index.len() == shape.len() && index.iter().zip(&shape).all(|(at, extent)| at < extent);
        assert!(is_inside, "{index:?} is not inside a tensor of shape {shape:?}");
        let cut_axes = &index[Axes::cut(index.len())];
        let element = std::array::from_fn(|axis| cut_axes.get(axis).map_or(0..1, |&at| at..at + 1));
        self.registration.datum().first_owner(&Region::of(element))
    }

    /// A copy in another placement, made by tasks.
    #[track_caller]
    pub fn redistributed(&self, rt: &Runtime, placement: Placement) -> Self {
        let target = Self::zeros(rt, dimension::<D>(&self.shape()), placement);
        rt.submit(copy_kind(), (self, &target));
        target
    }

    /// The same tensor with another type for its axes, such as `Ix3` for `IxDyn`.
    ///
    /// # Panics
    /// If that type has another number of axes.
    #[track_caller]
    pub fn into_dimensionality<E: Dimension>(self) -> Tensor<T, E> {
        let count = self.part().axes().count();
        assert!(
            E::NDIM.is_none_or(|axes| axes == count),
            "a tensor of {count} axes cannot have {}",
            E::NDIM.unwrap_or(0)
        );
        Tensor { registration: self.registration, types: PhantomData }
    }

    /// Waits for the tensor's tasks, and gives it to every rank.
    pub fn into_array(self) -> Result<Array<T, D>> {
        self.registration.runtime().fetch(&self)
    }
}

impl<T: Element, D: Dimension + 'static> Fetch for Tensor<T, D> {
    type Owned = Array<T, D>;

    fn blank(shape: &[usize]) -> Array<T, D> {
        let zeros = bytemuck::zeroed_vec(shape.iter().product());
        Array::from_shape_vec(dimension::<D>(shape).f(), zeros).expect("the length is the shape's")
    }

    fn fill(owned: &mut Array<T, D>, at: Region, packed: &[u8]) -> Result<(), Failure> {
        let (leading, cut) = owned.shape().split_at(Axes::cut(owned.ndim()).start);
        let cell_bytes = leading.iter().product::<usize>() * size_of::<T>();
        let [rows, cols] = [0, 1].map(|axis| cut.get(axis).copied().unwrap_or(1));
        if packed.len() != at.area() * cell_bytes {
            return Err(Failure::new(format!("received {} bytes for the box {at:?}", packed.len())));
        }
        let bytes: &mut [u8] =
            bytemuck::cast_slice_mut(owned.as_slice_memory_order_mut().expect("a blank is contiguous"));
        let columns = positions([at.range(0).start..at.range(0).start + 1, at.range(1), at.range(2)]);
        for ([i, j, k], column) in columns.zip(packed.chunks_exact(at.dim().0 * cell_bytes)) {
            bytes[(i + (j + k * cols) * rows) * cell_bytes..][..column.len()].copy_from_slice(column);
        }
        Ok(())
    }
}
