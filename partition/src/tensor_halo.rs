//! A box of a tensor to read, with the cells around it.
#![allow(unsafe_code)]

use crate::surround::{Reach, Surround, halo_argument};
use crate::sweep::{self, Place, Source};
use crate::{Element, Tensor};
use froth_core::internal::{AXES, Axes, Site, Sites};
use froth_core::mode::{Grants, Read};
use froth_core::{In, Part, Piece};
use ndarray::{ArrayBase, ArrayView, ArrayView3, ArrayViewMut, Axis, Dimension, Ix3, RawData};

/// As a [`Halo`](crate::Halo), along the last three axes of a tensor. Kernels see a [`HaloedTensor`].
pub struct TensorHalo<T = f64, D = Ix3>(Surround<Tensor<T, D>>);

impl<T, D> Copy for TensorHalo<T, D> {}

impl<T, D> Clone for TensorHalo<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Element, D: Dimension + 'static> TensorHalo<T, D> {
    /// Takes this many outer rows, columns and layers of `part`, on each side, as the borders of the rest.
    ///
    /// Only the faces are borders, so a stencil reads along one axis at a time.
    ///
    /// # Panics
    /// If a width is more than half of its axis, even one that is to be periodic, or is not 0 where the tensor has no axis.
    #[track_caller]
    pub fn star<M: Grants<Read>>(part: Part<Tensor<T, D>, M>, widths: [usize; 3]) -> Self {
        Self::new(part.input(), Reach { widths, has_corners: false })
    }

    /// As [`star`](Self::star), with the edges and the corners.
    #[track_caller]
    pub fn cube<M: Grants<Read>>(part: Part<Tensor<T, D>, M>, widths: [usize; 3]) -> Self {
        Self::new(part.input(), Reach { widths, has_corners: true })
    }

    #[track_caller]
    fn new(part: In<Tensor<T, D>>, reach @ Reach { widths, .. }: Reach) -> Self {
        let axes = part.axes().count();
        assert!(
            widths.iter().skip(axes).all(|&width| width == 0),
            "a tensor of {axes} axes cannot have borders of {widths:?}"
        );
        Self(Surround::new(part, reach, [false; AXES]))
    }

    /// The halo of the same part, if it wraps around along these axes. Along such an axis the centre is the whole part.
    #[track_caller]
    pub fn periodic(self, axes: [bool; 3]) -> Self {
        Self(self.0.periodic(axes))
    }

    /// The part without its borders.
    pub fn centre(&self) -> In<Tensor<T, D>> {
        self.0.centre()
    }

    /// The halo of a box of its centre.
    pub(crate) fn around(self, part: In<Tensor<T, D>>) -> Self {
        let narrow = |surround: Surround<_>, axis| {
            let (first, range) = (self.centre().region().range(axis).start, part.region().range(axis));
            surround.narrowed(axis, range.start - first..range.end - first)
        };
        Self((0..AXES).fold(self.0, narrow))
    }

    fn viewed<'a, V>(&self, sites: &mut Sites<'a>, view: impl Fn(Site<'a>) -> V) -> HaloedTensor<V> {
        let mut borders = Vec::new();
        let centre = self.0.view(sites, view, |side, piece| borders.push((side.offset, piece)));
        HaloedTensor { centre, borders, reach: self.0.reach }
    }
}

impl<T: Element, D: Dimension + 'static> std::fmt::Debug for TensorHalo<T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("TensorHalo").field(&self.0).finish()
    }
}

halo_argument!([T: Element, D: Dimension + 'static] TensorHalo<T, D>, Tensor<T, D>, HaloedTensor);

/// The views of a [`TensorHalo`].
#[derive(Debug)]
pub struct HaloedTensor<V> {
    /// The cells that the stencil is applied to.
    pub centre: Piece<V>,
    /// Each block's piece of each border, with where it begins, counted from the corner of the centre.
    pub borders: Vec<([isize; 3], Piece<V>)>,
    reach: Reach,
}

/// A cell of the centre of a tensor's halo, and its neighbours.
#[derive(Clone, Copy)]
pub struct TensorCell<'a, T>(Place<'a, T>);

impl<T: Copy> TensorCell<'_, T> {
    /// The value this many rows, columns and layers further. Panics if the halo does not reach that far.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, rows: isize, cols: isize, layers: isize) -> T {
        self.0.at([rows, cols, layers], false)
    }

    /// Its index in the centre, and so in the other arrays of the tile.
    #[inline(always)]
    pub fn index(&self) -> (usize, usize, usize) {
        self.0.index.into()
    }
}

/// A view of rows, columns and layers, with one index along those that it lacks.
fn with_three_axes<S: RawData, D: Dimension>(view: ArrayBase<S, D>) -> ArrayBase<S, Ix3> {
    let padded = match view.ndim() {
        AXES => view.into_dimensionality(),
        axes => (axes..AXES).fold(view.into_dyn(), |view, axis| view.insert_axis(Axis(axis))).into_dimensionality(),
    };
    padded.expect("it has at most three axes")
}

impl<T: Element, D: Dimension> HaloedTensor<ArrayView<'_, T, D>> {
    /// The halo of one component of a field: what lies at these indices of the tensor's leading axes.
    #[track_caller]
    pub fn component(&self, leading: &[usize]) -> HaloedTensor<ArrayView3<'_, T>> {
        let extents = &self.centre.view.shape()[..Axes::cut(self.centre.view.ndim()).start];
        let is_inside = leading.len() == extents.len() && leading.iter().zip(extents).all(|(at, extent)| at < extent);
        assert!(is_inside, "{leading:?} is not inside leading axes of shape {extents:?}");
        fn pick<'a, T, D: Dimension>(piece: &'a Piece<ArrayView<T, D>>, leading: &[usize]) -> Piece<ArrayView3<'a, T>> {
            let view = leading.iter().fold(piece.view.view().into_dyn(), |view, &at| view.index_axis_move(Axis(0), at));
            piece.with_view(with_three_axes(view))
        }
        let borders = self.borders.iter().map(|(offset, piece)| (*offset, pick(piece, leading))).collect();
        HaloedTensor { centre: pick(&self.centre, leading), borders, reach: self.reach }
    }

    #[track_caller]
    fn sources(&self) -> impl Iterator<Item = Source<'_, T>> {
        assert!(self.centre.view.ndim() <= AXES, "a stencil reads one `component` of a tensor that has leading axes");
        let borders = self.borders.iter().map(|(offset, piece)| (*offset, piece));
        let pieces = [([0; AXES], &self.centre)].into_iter().chain(borders);
        pieces.map(|(offset, piece)| (offset, with_three_axes(piece.view.view())))
    }

    /// The value at an index counted from the corner of the centre. Panics if it is outside the halo.
    ///
    /// [`apply`](Self::apply) is much faster where one halo is enough. With leading axes, take a [`component`](Self::component) first.
    #[inline]
    #[track_caller]
    pub fn at(&self, row: isize, column: isize, layer: isize) -> T {
        sweep::value_at(self.sources(), [row, column, layer])
    }

    /// Sets each element of `out`, which has the shape of the centre, to `stencil` of the cell there, in any order.
    ///
    /// With constant offsets it compiles to the vector loop that one would write by hand. A [`component`](Self::component)
    /// is copied for that.
    #[track_caller]
    pub fn apply<U>(&self, out: ArrayViewMut<U, D>, mut stencil: impl FnMut(TensorCell<T>) -> U) {
        let centre = self.centre.view.shape();
        assert!(out.shape() == centre, "the output has shape {:?}, and the centre {centre:?}", out.shape());
        let (sources, out) = (Vec::from_iter(self.sources()), with_three_axes(out));
        let is_strided = sources.iter().any(|(_, view)| view.dim().0 > 1 && view.strides()[0] != 1);
        let copy = |(offset, view): &Source<T>| (*offset, view.t().as_standard_layout().into_owned().reversed_axes());
        let copies = Vec::from_iter(sources.iter().filter(|_| is_strided).map(copy));
        let copies = Vec::from_iter(copies.iter().map(|(offset, copy)| (*offset, copy.view())));
        let sources = if is_strided { &copies } else { &sources };
        sweep::apply(sources, self.reach, out, &mut |place| stencil(TensorCell(place)));
    }
}
