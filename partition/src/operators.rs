//! The common operators of reductions, and the data that can be reduced into.

use crate::{Element, Matrix, Object, Tensor};
use froth_core::internal::{AtomicStore, DenseStore, Grid, Reducible, Store};
use froth_core::{Operator, Pack};
use ndarray::{Dimension, Zip};
use std::ops::AddAssign;

/// Adds numbers, or any values whose default is zero.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

/// Keeps the greatest number. A NaN wins, so that it is seen.
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// Keeps the least number. A NaN wins, so that it is seen.
#[derive(Clone, Copy, Debug)]
pub struct Min;

impl<T: Clone + Default + AddAssign> Operator<T> for Sum {
    fn identity() -> T {
        T::default()
    }

    #[inline]
    fn combine(total: &mut T, partial: &T) {
        *total += partial.clone();
    }
}

macro_rules! extremum {
    ($operator:ident, $wins:ident, $identity:ident: $($type:ty),*) => {$(
        impl Operator<$type> for $operator {
            fn identity() -> $type {
                <$type>::$identity
            }

            #[inline]
            fn combine(total: &mut $type, partial: &$type) {
                let is_nan = partial.partial_cmp(partial).is_none();
                if is_nan || partial.$wins(&*total) {
                    *total = *partial;
                }
            }
        }
    )*};
}
extremum!(Max, gt, MIN: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
extremum!(Min, lt, MAX: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
extremum!(Max, gt, NEG_INFINITY: f32, f64);
extremum!(Min, lt, INFINITY: f32, f64);

impl<T: Pack + Default, O: Operator<T>> Reducible<O> for Object<T> {
    fn partial(grid: &Grid) -> (Store, bool) {
        // One of many objects keeps its index, at which the grid ends.
        (Store::Atomic(AtomicStore::single(grid.whole().area() - 1, O::identity)), true)
    }

    fn set_identity(partial: &mut T) {
        *partial = O::identity();
    }

    fn combine(total: &mut T, partial: &T) {
        O::combine(total, partial);
    }
}

macro_rules! element_by_element {
    ($([$($generics:tt)*] $array:ty;)*) => {$(
        /// Element by element.
        impl<T: Element, $($generics)* O: Operator<T>> Reducible<O> for $array {
            fn partial(grid: &Grid) -> (Store, bool) {
                let is_zero = bytemuck::bytes_of(&O::identity()).iter().all(|&byte| byte == 0);
                (Store::Dense(DenseStore::zeroed::<T>(grid)), is_zero)
            }

            fn set_identity(mut partial: Self::Mut<'_>) {
                partial.fill(O::identity());
            }

            fn combine(total: Self::Mut<'_>, partial: Self::Ref<'_>) {
                Zip::from(total).and(partial).for_each(O::combine);
            }
        }
    )*};
}
element_by_element! {
    [] Matrix<T>;
    [D: Dimension + 'static,] Tensor<T, D>;
}
