//! Arguments that tell a split body, or a parallel loop, what not to cut.
#![allow(unsafe_code)]

use super::mode::{Grants, Read};
use super::{Args, Claim, Datum, Form, In, IntoArgs, Part, Piece, Pieces, Sites};
use std::fmt;

/// A part to read that is brought to the task from wherever it lies: a halo, or the vector of a product.
///
/// Whatever blocks and owners it spans, it never forces a split or chooses the task's rank. A kernel gets it as one
/// [`Piece`] per block, down the columns.
pub struct Gathered<D>(pub In<D>);

impl<D> Copy for Gathered<D> {}

impl<D> Clone for Gathered<D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D> fmt::Debug for Gathered<D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Gathered").field(&self.0).finish()
    }
}

// SAFETY: one part, one site, read as pieces.
unsafe impl<D: Datum> Args for Gathered<D> {
    type View<'a> = Vec<Piece<D::Ref<'a>>>;
    type Device<'a> = Vec<Piece<D::DeviceRef<'a>>>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        claim(self.0.claim(Form::Halo));
    }

    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { Pieces(self.0).view(sites) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { Pieces(self.0).device(sites) }
    }
}

impl<D> IntoArgs<Gathered<D>> for Gathered<D> {
    fn into_args(self) -> Self {
        self
    }
}

impl<D, M: Grants<Read>> IntoArgs<Gathered<D>> for Part<D, M> {
    fn into_args(self) -> Gathered<D> {
        Gathered(self.input())
    }
}

impl<D: Datum> IntoArgs<Gathered<D>> for &D {
    fn into_args(self) -> Gathered<D> {
        self.whole().into_args()
    }
}

/// An array of a parallel loop whose rows stay whole, so its columns must lie in one block. Kernels see the array itself.
#[derive(Clone, Copy, Debug)]
pub struct Rows<P>(pub P);

// SAFETY: declares and views what it wraps.
unsafe impl<P: Args> Args for Rows<P> {
    type View<'a> = P::View<'a>;
    type Device<'a> = P::Device<'a>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        self.0.declare(claim);
    }

    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.0.view(sites) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.0.device(sites) }
    }
}

impl<P: IntoArgs<A>, A> IntoArgs<Rows<A>> for Rows<P> {
    fn into_args(self) -> Rows<A> {
        Rows(self.0.into_args())
    }
}
