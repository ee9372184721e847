//! Correlation as a function of distance.

/// A correlation function of `r`, the Euclidean distance over the length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernel {
    /// exp(-r)
    Exponential,
    /// (1 + s) exp(-s), with s = √3 r
    Matern32,
    /// (1 + s + s² / 3) exp(-s), with s = √5 r
    Matern52,
    /// exp(-r² / 2), the limit of the Matérn family
    Gaussian,
}

impl Kernel {
    /// The correlation of two points that lie `r` lengths apart.
    #[inline]
    pub fn correlation(self, r: f64) -> f64 {
        let (polynomial, decay) = match self {
            Self::Exponential => (1.0, r),
            Self::Matern32 => (1.0 + 3f64.sqrt() * r, 3f64.sqrt() * r),
            Self::Matern52 => (1.0 + 5f64.sqrt() * r + 5.0 / 3.0 * r * r, 5f64.sqrt() * r),
            Self::Gaussian => (1.0, 0.5 * r * r),
        };
        // Below 1e-40 a correlation changes nothing, and its products would be subnormal, which is slow.
        if decay > 100.0 { 0.0 } else { polynomial * (-decay).exp() }
    }
}

/// A location, padded with zeros.
pub(super) type Point = [f64; 3];

#[inline]
pub(super) fn distance(a: &Point, b: &Point) -> f64 {
    let [x, y, z] = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
    (x * x + y * y + z * z).sqrt()
}
