//! The sphere: a mesh of it, and the exact field that it scatters.

use froth::num_complex::Complex64;

use super::triangle::{Point, norm, scaled};

/// The unit sphere in 20 x 4^`refinements` triangles, from an icosahedron.
pub fn triangles(refinements: u32) -> Vec<[Point; 3]> {
    let on_sphere = |point: Point| scaled(point, 1.0 / norm(point));
    let ring = |index: usize| {
        let (sin, cos) = ((index % 10) as f64 * std::f64::consts::PI / 5.0).sin_cos();
        on_sphere([cos, sin, if index.is_multiple_of(2) { 0.5 } else { -0.5 }])
    };
    let belt = (0..10).map(|i| [ring(i), ring(i + 1), ring(i + 2)]);
    let caps = (0..10).map(|i| [ring(i), ring(i + 2), [0.0, 0.0, ring(i)[2].signum()]]);
    let middle = |a: Point, b: Point| on_sphere([a[0] + b[0], a[1] + b[1], a[2] + b[2]]);
    let quarters = |[a, b, c]: [Point; 3]| {
        let (ab, bc, ca) = (middle(a, b), middle(b, c), middle(c, a));
        [[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]
    };
    (0..refinements)
        .fold(belt.chain(caps).collect(), |coarse: Vec<_>, _| coarse.into_iter().flat_map(quarters).collect())
}

/// The far field of a plane wave scattered by a sound-soft sphere, at an angle from the wave's direction:
/// (i / k) Σ (2n + 1) jₙ(k a) / hₙ(k a) Pₙ(cos angle).
pub fn far_field(radius: f64, k: f64, angle: f64) -> Complex64 {
    let (ka, cos) = (k * radius, angle.cos());
    // Terms n - 1 and n of the recurrences for Hankel's functions, whose real parts are jₙ, and Legendre's polynomials.
    let mut hankel = (Complex64::cis(ka) / ka, -Complex64::I * Complex64::cis(ka) / ka);
    let mut legendre = (0.0, 1.0);
    let mut sum = Complex64::ZERO;
    for n in (0..ka as u32 + 16).map(f64::from) {
        sum += (2.0 * n + 1.0) * hankel.1.re / hankel.1 * legendre.1;
        hankel = (hankel.1, (2.0 * n + 1.0) / ka * hankel.1 - hankel.0);
        legendre = (legendre.1, ((2.0 * n + 1.0) * cos * legendre.1 - n * legendre.0) / (n + 1.0));
    }
    Complex64::I / k * sum
}
