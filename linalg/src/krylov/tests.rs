use std::convert::Infallible;

use froth_kernels::Scalar;
use ndarray::{Array1, Array2, array};
use num_complex::Complex64;

use super::*;

fn times<T: Scalar>(a: &Array2<T>) -> impl FnMut(&Array1<T>, &mut Array1<T>) -> Result<(), Infallible> {
    |x, y| {
        y.assign(&a.dot(x));
        Ok(())
    }
}

/// Runs CG and GMRES with Jacobi's preconditioner. Returns their progress and their true residuals.
fn both<T: Scalar>(a: &Array2<T>, b: &Array1<T>, stop: Stop) -> [(Progress, f64); 2] {
    let space = Arrays::new(b.len());
    let jacobi = Array2::from_diag(&a.diag().mapv(|entry| T::one().divide(entry)));
    let results = [cg(&space, times(a), times(&jacobi), b, stop), gmres(&space, times(a), times(&jacobi), b, stop)];
    results.map(|Ok((x, progress))| (progress, space.norm(&(a.dot(&x) - b)).unwrap()))
}

fn tridiagonal(below: Complex64, above: Complex64) -> Array2<Complex64> {
    Array2::from_shape_fn((60, 60), |(i, j)| match i as isize - j as isize {
        0 => (2.2 + i as f64 / 20.0).into(),
        1 => below,
        -1 => above,
        _ => 0.0.into(),
    })
}

#[test]
fn both_solve_a_hermitian_system_and_gmres_any_other() {
    let b = Array1::from_shape_fn(60, |i| Complex64::cis(i as f64) / 60f64.sqrt());
    let off = Complex64::cis(0.7);
    for restart in [3, 50] {
        let stop = Stop::at(1e-11).restart(restart);
        let [by_cg, by_gmres] = both(&tridiagonal(off, off.conj()), &b, stop);
        for (progress, residual) in [by_cg, by_gmres, both(&tridiagonal(off, -0.5 * off), &b, stop)[1]] {
            assert!(
                progress.has_converged() && (progress.residual - residual).abs() < 1e-14,
                "{progress:?} {residual}"
            );
        }
    }
}

#[test]
fn endings_name_their_cause() {
    let endings =
        |a: Array2<f64>, b, stop| both(&a, &b, stop).map(|(progress, _)| (progress.ending, progress.iterations));
    let (stop, regular) = (Stop::at(1e-12), array![[2.0, 1.0], [1.0, 3.0]]);
    assert_eq!(endings(regular.clone(), array![0.0, 0.0], stop), [(Ending::Converged, 0); 2]);
    assert_eq!(endings(regular.clone(), array![1.0, 0.0], stop.max_iterations(1)), [(Ending::IterationLimit, 1); 2]);
    assert_eq!(endings(regular, array![f64::NAN, 0.0], stop), [(Ending::Breakdown, 0); 2]);
    let indefinite = endings(array![[1.0, 2.0], [2.0, 1.0]], array![1.0, -1.0], stop);
    assert_eq!(indefinite, [(Ending::NotPositiveDefinite, 0), (Ending::Converged, 1)]);
    assert_eq!(endings(array![[1.0, 1.0], [1.0, 1.0]], array![1.0, 0.0], stop)[1], (Ending::Breakdown, 1));
}
