//! The shape of a part of a tensor, and its smaller parts.

use crate::sealed::Sealed;
use crate::{Element, Tensor, TensorHalo};
use froth_core::internal::{AXES, Axes, positions};
use froth_core::mode::Mode;
use froth_core::{IntoArgs, Part, Reduce};
use ndarray::Dimension;
use std::ops::{Range, RangeBounds};

/// The shape of a part of a tensor, and its smaller parts. Axes are counted as in the tensor's views.
///
/// A [`Reduce`] into a tensor has these methods too, and so has a [`TensorHalo`], for its centre. Only froth implements it.
pub trait TensorPart: Sealed + Sized {
    /// The indices of the tensor that it covers along each axis.
    fn ranges(&self) -> Vec<Range<usize>>;

    /// The extent of each axis.
    fn shape(&self) -> Vec<usize> {
        self.ranges().iter().map(Range::len).collect()
    }

    /// Some of its indices along one of the last three axes, counted from its first.
    #[track_caller]
    fn narrow(self, axis: usize, range: impl RangeBounds<usize>) -> Self;

    /// What is left without this many indices at each end of each of the last three axes.
    #[track_caller]
    fn inner(mut self, width: usize) -> Self {
        let shape = self.shape();
        for (axis, extent) in shape.iter().enumerate().skip(Axes::cut(shape.len()).start) {
            self = self.narrow(axis, width..extent.saturating_sub(width));
        }
        self
    }

    /// Cuts it at each block border. The boxes go down the columns, and then layer by layer.
    #[track_caller]
    fn boxes(self) -> Vec<Self>;
}

impl<T, D, M: Mode> TensorPart for Part<Tensor<T, D>, M> {
    fn ranges(&self) -> Vec<Range<usize>> {
        let (axes, region) = (self.axes(), self.region());
        let leading = axes.shape(&region).into_iter().take(axes.leading()).map(|extent| 0..extent);
        leading.chain(region.ranges()).take(axes.count()).collect()
    }

    fn narrow(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let (leading, count) = (self.axes().leading(), self.axes().count());
        assert!(
            (leading..count).contains(&axis),
            "a tensor of {count} axes is cut along axes {:?}, not {axis}",
            leading..count
        );
        self.narrowed_along(axis - leading, range)
    }

    fn boxes(self) -> Vec<Self> {
        let (whole, cuts) = (self.region().ranges(), [self.cuts(0), self.cuts(1), self.cuts(2)]);
        let pieces: [_; AXES] = std::array::from_fn(|axis| {
            let first = whole[axis].start;
            Vec::from_iter(cuts[axis].pieces(whole[axis].clone()).map(|piece| piece.start - first..piece.end - first))
        });
        let one = |at: [usize; AXES]| {
            (0..AXES).fold(self, |part, axis| part.narrowed_along(axis, pieces[axis][at[axis]].clone()))
        };
        positions(pieces.each_ref().map(|pieces| 0..pieces.len())).map(one).collect()
    }
}

impl<T, D, O> Sealed for Reduce<Tensor<T, D>, O> {}

impl<T, D, O> TensorPart for Reduce<Tensor<T, D>, O> {
    fn ranges(&self) -> Vec<Range<usize>> {
        self.total().ranges()
    }

    fn narrow(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.total().narrow(axis, range).into_args()
    }

    fn boxes(self) -> Vec<Self> {
        self.total().boxes().into_iter().map(IntoArgs::into_args).collect()
    }
}

impl<T, D> Sealed for TensorHalo<T, D> {}

impl<T: Element, D: Dimension + 'static> TensorPart for TensorHalo<T, D> {
    fn ranges(&self) -> Vec<Range<usize>> {
        self.centre().ranges()
    }

    fn narrow(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.around(self.centre().narrow(axis, range))
    }

    fn boxes(self) -> Vec<Self> {
        self.centre().boxes().into_iter().map(|centre| self.around(centre)).collect()
    }
}
