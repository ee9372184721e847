//! What a task can take as arguments, and what its kernels see of them.
#![allow(unsafe_code)]

use super::mode::{Grants, Mode, Read};
use super::{Claim, Datum, Form, In, Part, Peekable, Site, Sites};
use std::ops::Range;
use std::sync::Arc;

/// A plain argument. It is cloned and never sent: each rank builds its own, equal to the others'.
pub trait Value: Clone + Send + Sync + 'static {}

macro_rules! values {
    ($($type:ty),*) => { $(impl Value for $type {})* };
}
values!((), bool, char, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, String, &'static str);
impl<T: Value> Value for num_complex::Complex<T> {}
impl<T: Value> Value for Range<T> {}
impl<T: Value, const N: usize> Value for [T; N] {}
impl<T: Send + Sync + ?Sized + 'static> Value for Arc<T> {}

/// The arguments of a kind: a [`Value`], a [`Part`], [`Pieces`], a [`Peek`], or a tuple, `Vec` or `Option` of arguments.
///
/// Only froth implements it. For a plain type of your own, implement [`Value`].
///
/// # Safety
/// `view` and `device` take one site for each part that `declare` gives, in the same order, and use it in that mode.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a task",
    note = "arguments are parts, plain values that implement `Value` (an `Arc` is one), and tuples, `Vec`s or `Option`s of them",
    note = "for data, `spawn` and `for_each` take `a.part()`, and not `&a`",
    note = "a struct of plain values needs `impl Value for It {{}}`, and one that holds parts is defined with `arguments!`",
    note = "`reduce(operator)` needs `Operator<T>` for the type that is held: `Sum` needs `T: Clone + Default + AddAssign`"
)]
pub unsafe trait Args: Clone + Send + Sync + 'static {
    /// What a CPU kernel gets.
    type View<'a>;
    /// What a CUDA kernel gets.
    type Device<'a>;

    #[doc(hidden)]
    fn declare(&self, claim: &mut impl FnMut(Claim));

    /// # Safety
    /// `sites` are those of the declared parts, and the task graph has granted them for `'a`.
    #[doc(hidden)]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a>;

    /// # Safety
    /// As for `view`.
    #[doc(hidden)]
    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a>;
}

// SAFETY: declares and views no part.
unsafe impl<T: Value> Args for T {
    type View<'a> = T;
    type Device<'a> = T;

    fn declare(&self, _: &mut impl FnMut(Claim)) {}

    #[inline]
    unsafe fn view<'a>(&self, _: &mut Sites<'a>) -> Self::View<'a> {
        self.clone()
    }

    unsafe fn device<'a>(&self, _: &mut Sites<'a>) -> Self::Device<'a> {
        self.clone()
    }
}

// SAFETY: one part, one site, in mode `M`.
unsafe impl<D: Datum, M: Mode> Args for Part<D, M> {
    type View<'a> = M::View<'a, D>;
    type Device<'a> = M::Device<'a, D>;

    #[inline]
    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        claim(self.claim(Form::Plain));
    }

    #[inline]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { M::view::<D>(sites.take()) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { M::device::<D>(sites.take()) }
    }
}

/// A part that may span blocks. A kernel gets it as one [`Piece`] per block, down the columns.
#[derive(Clone, Copy, Debug)]
pub struct Pieces<P>(pub P);

/// The share of a [`Pieces`] argument that lies in one block.
#[derive(Debug)]
#[non_exhaustive]
pub struct Piece<V> {
    /// The rows of the datum that it covers.
    pub rows: Range<usize>,
    /// The columns of the datum that it covers.
    pub cols: Range<usize>,
    /// The layers of the datum that it covers. These three are the last three axes of a tensor.
    pub layers: Range<usize>,
    /// Its elements.
    pub view: V,
}

impl<V> Piece<V> {
    #[doc(hidden)]
    pub fn new(site: Site, view: V) -> Self {
        let [rows, cols, layers] = site.region().ranges();
        Self { rows, cols, layers, view }
    }

    #[doc(hidden)]
    pub fn with_view<W>(&self, view: W) -> Piece<W> {
        Piece { rows: self.rows.clone(), cols: self.cols.clone(), layers: self.layers.clone(), view }
    }
}

// SAFETY: one part, one site, whose pieces are disjoint, in mode `M`.
unsafe impl<D: Datum, M: Mode> Args for Pieces<Part<D, M>> {
    type View<'a> = Vec<Piece<M::View<'a, D>>>;
    type Device<'a> = Vec<Piece<M::Device<'a, D>>>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        claim(self.0.claim(Form::Pieces));
    }

    #[inline]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { sites.take().pieces().map(|site| Piece::new(site, M::view::<D>(site))).collect() }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { sites.take().pieces().map(|site| Piece::new(site, M::device::<D>(site))).collect() }
    }
}

/// A small part of objects that the split body may read, through [`Split::peek`](crate::Split::peek).
///
/// The bubble splits only once its inputs are written. A kernel sees an ordinary input.
#[derive(Debug)]
pub struct Peek<D>(pub In<D>);

impl<D> Copy for Peek<D> {}

impl<D> Clone for Peek<D> {
    fn clone(&self) -> Self {
        *self
    }
}

// SAFETY: one part, one site, read.
unsafe impl<D: Peekable> Args for Peek<D> {
    type View<'a> = D::Ref<'a>;
    type Device<'a> = D::DeviceRef<'a>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        claim(self.0.claim(Form::Peek));
    }

    #[inline]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { D::view(sites.take()) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { D::device(sites.take()) }
    }
}

// SAFETY: declares and views its items in order.
unsafe impl<A: Args> Args for Vec<A> {
    type View<'a> = Vec<A::View<'a>>;
    type Device<'a> = Vec<A::Device<'a>>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        self.iter().for_each(|item| item.declare(claim));
    }

    #[inline]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.iter().map(|item| item.view(sites)).collect() }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.iter().map(|item| item.device(sites)).collect() }
    }
}

// SAFETY: declares and views its item, if any.
unsafe impl<A: Args> Args for Option<A> {
    type View<'a> = Option<A::View<'a>>;
    type Device<'a> = Option<A::Device<'a>>;

    #[inline]
    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        self.iter().for_each(|item| item.declare(claim));
    }

    #[inline]
    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.as_ref().map(|item| item.view(sites)) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.as_ref().map(|item| item.device(sites)) }
    }
}

/// What may be passed where a kind takes `A`: `A` itself, a part in a mode that grants it, or a reference to a datum.
#[diagnostic::on_unimplemented(
    message = "this kind takes `{A}`, and cannot be given `{Self}`",
    note = "pass one argument for each in the kind's signature; `In` parts cannot be passed on to be written"
)]
pub trait IntoArgs<A> {
    #[doc(hidden)]
    fn into_args(self) -> A;
}

impl<T: Value> IntoArgs<T> for T {
    fn into_args(self) -> T {
        self
    }
}

impl<D, M: Grants<N>, N: Mode> IntoArgs<Part<D, N>> for Part<D, M> {
    fn into_args(self) -> Part<D, N> {
        self.with_mode()
    }
}

impl<D: Datum, N: Mode> IntoArgs<Part<D, N>> for &D {
    fn into_args(self) -> Part<D, N> {
        self.whole().with_mode()
    }
}

impl<P: IntoArgs<A>, A> IntoArgs<Pieces<A>> for Pieces<P> {
    fn into_args(self) -> Pieces<A> {
        Pieces(self.0.into_args())
    }
}

impl<D> IntoArgs<Peek<D>> for Peek<D> {
    fn into_args(self) -> Self {
        self
    }
}

impl<D, M: Grants<Read>> IntoArgs<Peek<D>> for Part<D, M> {
    fn into_args(self) -> Peek<D> {
        Peek(self.input())
    }
}

impl<P: IntoArgs<A>, A> IntoArgs<Vec<A>> for Vec<P> {
    fn into_args(self) -> Vec<A> {
        self.into_iter().map(P::into_args).collect()
    }
}

impl<P: IntoArgs<A>, A> IntoArgs<Option<A>> for Option<P> {
    fn into_args(self) -> Option<A> {
        self.map(P::into_args)
    }
}

/// Calls a macro for each size of tuple that is an argument, with an index and two names of types for each field.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement!(0 A P);
        $implement!(0 A P, 1 B Q);
        $implement!(0 A P, 1 B Q, 2 C R);
        $implement!(0 A P, 1 B Q, 2 C R, 3 D S);
        $implement!(0 A P, 1 B Q, 2 C R, 3 D S, 4 E T);
        $implement!(0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U);
        $implement!(0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U, 6 G V);
        $implement!(0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U, 6 G V, 7 H W);
    };
}
pub(super) use for_each_tuple;

macro_rules! tuple {
    ($($index:tt $arg:ident $given:ident),*) => {
        // SAFETY: declares and views its fields in order.
        unsafe impl<$($arg: Args),*> Args for ($($arg,)*) {
            type View<'a> = ($($arg::View<'a>,)*);
            type Device<'a> = ($($arg::Device<'a>,)*);

            #[inline]
            fn declare(&self, claim: &mut impl FnMut(Claim)) {
                $(self.$index.declare(claim);)*
            }

            #[inline]
            unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
                // SAFETY: the caller's promise.
                unsafe { ($(self.$index.view(sites),)*) }
            }

            unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
                // SAFETY: the caller's promise.
                unsafe { ($(self.$index.device(sites),)*) }
            }
        }

        impl<$($arg, $given: IntoArgs<$arg>),*> IntoArgs<($($arg,)*)> for ($($given,)*) {
            #[inline]
            fn into_args(self) -> ($($arg,)*) {
                ($(self.$index.into_args(),)*)
            }
        }
    };
}
for_each_tuple!(tuple);
