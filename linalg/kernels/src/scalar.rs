//! The four number types that kernels work on.

use std::fmt::{Debug, Display, LowerExp};
use std::iter::Sum;
use std::ops::Neg;

use bytemuck::Pod;
use ndarray::{LinalgScalar, ScalarOperand};
use num_complex::Complex;
use num_traits::NumAssign;
use serde::Serialize;
use serde::de::DeserializeOwned;

mod sealed {
    pub trait Sealed {}
}

/// Tells the four scalars apart, as the first letter of a BLAS routine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScalarTag {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    C32,
    /// `Complex<f64>`
    C64,
}

/// A matrix entry: `f32`, `f64`, `Complex<f32>` or `Complex<f64>`. The trait is sealed.
pub trait Scalar:
    sealed::Sealed
    + LinalgScalar
    + ScalarOperand
    + NumAssign
    + Neg<Output = Self>
    + Sum
    + Pod
    + Default
    + Debug
    + Display
    + LowerExp
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
{
    /// The type of the real and imaginary parts.
    type Real: Real;

    /// Which of the four this is.
    #[doc(hidden)]
    const TAG: ScalarTag;
    /// Whether there is an imaginary part.
    const IS_COMPLEX: bool;
    /// The distance from 1 to the next larger number.
    const EPSILON: f64;

    /// The real part.
    fn re(self) -> Self::Real;
    /// The imaginary part, which is zero for a real type.
    fn im(self) -> Self::Real;
    /// The number `re + i im`. A real type drops `im`.
    fn from_parts(re: Self::Real, im: Self::Real) -> Self;
    /// The nearest number to `value`.
    fn from_f64(value: f64) -> Self;
    /// The absolute value, without overflow on the way.
    fn abs(self) -> Self::Real;

    /// The number with this real part and no imaginary part.
    #[inline(always)]
    fn from_real(re: Self::Real) -> Self {
        Self::from_parts(re, Self::Real::default())
    }

    /// The complex conjugate.
    #[inline(always)]
    fn conj(self) -> Self {
        Self::from_parts(self.re(), -self.im())
    }

    /// The square of the absolute value.
    #[inline(always)]
    fn abs_sqr(self) -> Self::Real {
        if Self::IS_COMPLEX { self.re() * self.re() + self.im() * self.im() } else { self.re() * self.re() }
    }

    /// The product with a real number.
    #[inline(always)]
    fn scale(self, factor: Self::Real) -> Self {
        Self::from_parts(self.re() * factor, self.im() * factor)
    }

    /// The quotient, without the overflow that `/` risks on complex numbers by squaring the divisor.
    #[inline(always)]
    fn divide(self, divisor: Self) -> Self {
        if !Self::IS_COMPLEX {
            return self / divisor;
        }
        let size = divisor.abs();
        let shrink = |x: Self| Self::from_parts(x.re() / size, x.im() / size);
        shrink(self) * shrink(divisor).conj()
    }

    /// Whether neither part is infinite or NaN.
    #[inline(always)]
    fn is_finite(self) -> bool {
        self.re().to_f64().is_finite() && self.im().to_f64().is_finite()
    }
}

/// A scalar with no imaginary part: `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + PartialOrd {
    /// The least positive number that has full precision.
    const MIN_POSITIVE: Self;

    /// The same number in double precision.
    fn to_f64(self) -> f64;
    /// The square root.
    fn sqrt(self) -> Self;
}

macro_rules! scalars {
    ($real:ty, $real_tag:ident, $complex_tag:ident) => {
        impl sealed::Sealed for $real {}
        impl sealed::Sealed for Complex<$real> {}

        impl Real for $real {
            const MIN_POSITIVE: Self = <$real>::MIN_POSITIVE;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                <$real>::sqrt(self)
            }
        }

        impl Scalar for $real {
            type Real = $real;

            const TAG: ScalarTag = ScalarTag::$real_tag;
            const IS_COMPLEX: bool = false;
            const EPSILON: f64 = <$real>::EPSILON as f64;

            #[inline(always)]
            fn re(self) -> $real {
                self
            }
            #[inline(always)]
            fn im(self) -> $real {
                0.0
            }
            #[inline(always)]
            fn from_parts(re: $real, _: $real) -> Self {
                re
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $real
            }
            #[inline(always)]
            fn abs(self) -> $real {
                <$real>::abs(self)
            }
        }

        impl Scalar for Complex<$real> {
            type Real = $real;

            const TAG: ScalarTag = ScalarTag::$complex_tag;
            const IS_COMPLEX: bool = true;
            const EPSILON: f64 = <$real>::EPSILON as f64;

            #[inline(always)]
            fn re(self) -> $real {
                self.re
            }
            #[inline(always)]
            fn im(self) -> $real {
                self.im
            }
            #[inline(always)]
            fn from_parts(re: $real, im: $real) -> Self {
                Complex { re, im }
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Complex { re: value as $real, im: 0.0 }
            }
            #[inline(always)]
            fn abs(self) -> $real {
                self.re.hypot(self.im)
            }
        }
    };
}

scalars!(f32, F32, C32);
scalars!(f64, F64, C64);

/// In a function generic over `T: Scalar`, yields `$function::<T>` as a pointer to code compiled in this package.
///
/// A generic function is otherwise compiled by each package that calls it, at that package's optimization level.
/// `$function` may have stricter bounds than `Scalar`, provided that all four scalars meet them.
macro_rules! compiled_once {
    ($function:ident as $signature:ty) => {{
        use ::num_complex::Complex;
        use $crate::ScalarTag;

        struct Entry<T: $crate::Scalar>($signature);
        static F32: Entry<f32> = Entry($function::<f32>);
        static F64: Entry<f64> = Entry($function::<f64>);
        static C32: Entry<Complex<f32>> = Entry($function::<Complex<f32>>);
        static C64: Entry<Complex<f64>> = Entry($function::<Complex<f64>>);

        let entry: &dyn ::std::any::Any = match T::TAG {
            ScalarTag::F32 => &F32,
            ScalarTag::F64 => &F64,
            ScalarTag::C32 => &C32,
            ScalarTag::C64 => &C64,
        };
        entry.downcast_ref::<Entry<T>>().expect("a scalar's tag names its type").0
    }};
}
pub(crate) use compiled_once;
