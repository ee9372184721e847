//! The four scalars, as values and as types.

use froth::num_complex::{Complex32, Complex64};
use std::fmt;

/// The type of a matrix's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Scalar {
    Float,
    Double,
    ComplexFloat,
    ComplexDouble,
}

/// Evaluates `$body` with `$type` standing for the type that `$scalar` names.
#[macro_export]
macro_rules! typed {
    ($scalar:expr, $type:ident => $body:expr) => {
        match $scalar {
            $crate::Scalar::Float => {
                type $type = f32;
                $body
            }
            $crate::Scalar::Double => {
                type $type = f64;
                $body
            }
            $crate::Scalar::ComplexFloat => {
                type $type = $crate::froth::num_complex::Complex32;
                $body
            }
            $crate::Scalar::ComplexDouble => {
                type $type = $crate::froth::num_complex::Complex64;
                $body
            }
        }
    };
}

impl Scalar {
    /// The size of an entry.
    pub fn bytes(self) -> usize {
        typed!(self, T => size_of::<T>())
    }

    /// The alignment of an entry.
    pub(crate) fn alignment(self) -> usize {
        typed!(self, T => align_of::<T>())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Float => "float",
            Self::Double => "double",
            Self::ComplexFloat => "complex float",
            Self::ComplexDouble => "complex double",
        })
    }
}

/// A type that a [`Scalar`] names.
pub trait Number: froth::linalg::Scalar {
    /// Its name.
    const SCALAR: Scalar;

    /// A coefficient, which a real type cannot take if it has an imaginary part.
    fn coefficient(value: Complex64) -> crate::Result<Self> {
        use froth::linalg::Scalar;
        if !value.is_finite() || (value.im != 0.0 && !Self::IS_COMPLEX) {
            return Err(crate::Error::invalid(format!("{value} is no coefficient for a matrix of {}", Self::SCALAR)));
        }
        Ok(Self::from_parts(Scalar::from_f64(value.re), Scalar::from_f64(value.im)))
    }
}

impl Number for f32 {
    const SCALAR: Scalar = Scalar::Float;
}

impl Number for f64 {
    const SCALAR: Scalar = Scalar::Double;
}

impl Number for Complex32 {
    const SCALAR: Scalar = Scalar::ComplexFloat;
}

impl Number for Complex64 {
    const SCALAR: Scalar = Scalar::ComplexDouble;
}
