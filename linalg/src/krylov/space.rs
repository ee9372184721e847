//! What a Krylov method needs of its vectors.

use std::convert::Infallible;
use std::marker::PhantomData;

use froth_kernels::{Real, Scalar};
use ndarray::{Array1, Zip};

/// Vectors of one length, which may be arrays in hand or data spread over ranks.
pub trait Space {
    /// The type of their entries.
    type Scalar: Scalar;
    /// A vector.
    type Vector;
    /// What can go wrong in a product with an operator, or in waiting for a number.
    type Error;

    /// A new vector of zeros.
    fn zeros(&self) -> Self::Vector;

    /// `y = alpha x + beta y`
    fn combine(&self, alpha: Self::Scalar, x: &Self::Vector, beta: Self::Scalar, y: &mut Self::Vector);

    /// `xᴴ y`
    fn dot(&self, x: &Self::Vector, y: &Self::Vector) -> Result<Self::Scalar, Self::Error>;

    /// The Euclidean norm.
    fn norm(&self, x: &Self::Vector) -> Result<f64, Self::Error> {
        Ok(self.dot(x, x)?.re().to_f64().sqrt())
    }
}

/// The space of `Array1<T>` of a given length, for operators that fail with `E`.
#[derive(Debug)]
pub struct Arrays<T, E = Infallible> {
    length: usize,
    types: PhantomData<fn() -> (T, E)>,
}

impl<T, E> Arrays<T, E> {
    /// The arrays of this length.
    pub fn new(length: usize) -> Self {
        Arrays { length, types: PhantomData }
    }
}

impl<T: Scalar, E> Space for Arrays<T, E> {
    type Scalar = T;
    type Vector = Array1<T>;
    type Error = E;

    fn zeros(&self) -> Array1<T> {
        Array1::zeros(self.length)
    }

    fn combine(&self, alpha: T, x: &Array1<T>, beta: T, y: &mut Array1<T>) {
        y.zip_mut_with(x, |y, &x| *y = alpha * x + beta * *y);
    }

    fn dot(&self, x: &Array1<T>, y: &Array1<T>) -> Result<T, E> {
        Ok(Zip::from(x).and(y).fold(T::zero(), |sum, x, &y| sum + x.conj() * y))
    }
}
