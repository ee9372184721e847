//! How a task uses a part. Programs name these through [`In`](crate::In), [`InOut`](crate::InOut),
//! [`Out`](crate::Out) and [`Commute`](crate::Commute).
#![allow(unsafe_code)]

use super::{Datum, Site};

/// A [`Mode`] as a value.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Use {
    Read,
    ReadWrite,
    Write,
    Commute,
}

impl Use {
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }

    pub(crate) fn reads(self) -> bool {
        self != Self::Write
    }

    /// [`Grants`], checked at run time too because a part can ride inside a plain value.
    pub(crate) fn grants(self, child: Self) -> bool {
        self == child || matches!(self, Self::ReadWrite | Self::Write)
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A way of using a part, which decides the type of its view.
pub trait Mode: sealed::Sealed + 'static {
    /// What a CPU kernel gets.
    type View<'a, D: Datum>;
    /// What a CUDA kernel gets.
    type Device<'a, D: Datum>;

    #[doc(hidden)]
    const USE: Use;

    /// # Safety
    /// The task graph has granted this use of `site` for `'a`.
    #[doc(hidden)]
    unsafe fn view<'a, D: Datum>(site: Site<'a>) -> Self::View<'a, D>;

    /// # Safety
    /// As for `view`.
    #[doc(hidden)]
    unsafe fn device<'a, D: Datum>(site: Site<'a>) -> Self::Device<'a, D>;
}

/// A part held in mode `Self` may be passed on in mode `N`.
#[diagnostic::on_unimplemented(
    message = "a part held in mode `{Self}` cannot be passed on in mode `{N}`",
    note = "the children of an `In` argument only read, and those of a `Commute` argument only commute"
)]
pub trait Grants<N: Mode>: Mode {}

macro_rules! mode {
    ($(#[$doc:meta])* $name:ident: $view:ident by $make_view:ident, $device:ident by $make_device:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub enum $name {}

        impl sealed::Sealed for $name {}

        impl Mode for $name {
            type View<'a, D: Datum> = D::$view<'a>;
            type Device<'a, D: Datum> = D::$device<'a>;
            const USE: Use = Use::$name;

            #[inline]
            unsafe fn view<'a, D: Datum>(site: Site<'a>) -> Self::View<'a, D> {
                // SAFETY: the caller's promise; only modes that exclude all other users ask for a mutable view.
                unsafe { D::$make_view(site) }
            }

            unsafe fn device<'a, D: Datum>(site: Site<'a>) -> Self::Device<'a, D> {
                // SAFETY: as above.
                unsafe { D::$make_device(site) }
            }
        }
    };
}

mode! {
    /// The task only reads.
    Read: Ref by view, DeviceRef by device
}
mode! {
    /// The task reads and writes.
    ReadWrite: Mut by view_mut, DeviceMut by device_mut
}
mode! {
    /// The task overwrites all of it, and may find unspecified values there.
    Write: Mut by view_mut, DeviceMut by device_mut
}
mode! {
    /// The task reads and writes, alone but in any order with its neighbours in this mode.
    Commute: Mut by view_mut, DeviceMut by device_mut
}

impl Grants<Read> for Read {}
impl Grants<Commute> for Commute {}
impl<N: Mode> Grants<N> for ReadWrite {}
impl<N: Mode> Grants<N> for Write {}
