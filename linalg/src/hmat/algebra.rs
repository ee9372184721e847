//! Multiples, shifts and sums of H-matrices. They work on the leaves, and evaluate only the few entries that show the
//! sizes of the result.

use std::sync::Arc;

use froth_core::Runtime;
use froth_kernels::lowrank::norm;
use froth_kernels::{Real, Scalar};
use froth_partition::cluster::Block;
use ndarray::Array2;

use super::accuracy::{Accuracy, Sizes};
use super::builder::scale_and_measure;
use super::cursor::Mirror;
use super::exact::Exact;
use super::leaf::Leaf;
use super::matrix::Problem;
use super::sample::noise;
use super::settings::{Settings, Symmetry};
use super::source::{Along, Half, Source, check_range};
use super::sum::Sum;
use super::{HMatrix, HMatrixError};

impl<T: Scalar> HMatrix<T> {
    /// `alpha A`
    pub fn scaled(&self, rt: &Runtime, alpha: T) -> Result<HMatrix<T>, HMatrixError> {
        combination(rt, &[(alpha, self)], T::zero())
    }

    /// `A + sigma I`
    ///
    /// # Panics
    /// If the matrix is rectangular.
    #[track_caller]
    pub fn shifted(&self, rt: &Runtime, sigma: T) -> Result<HMatrix<T>, HMatrixError> {
        self.assert_square("a shift");
        combination(rt, &[(T::one(), self)], sigma)
    }

    /// `alpha A + beta B`, at the looser of their tolerances. They must have the same points and the same blocks.
    pub fn sum(rt: &Runtime, a: (T, &HMatrix<T>), b: (T, &HMatrix<T>)) -> Result<HMatrix<T>, HMatrixError> {
        let (first, second) = (&a.1.problem, &b.1.problem);
        let blocks = |problem: &Problem<T>| Vec::from_iter(problem.layout.root.leaf_blocks().map(Block::clusters));
        if first.points != second.points {
            return Err(HMatrixError::Mismatch("their points, extents, groups, periods or leaf sizes differ".into()));
        }
        if blocks(first) != blocks(second) {
            let cause = "their blocks differ, by their admissibility, distance or tiles, or by a seam in one of them";
            return Err(HMatrixError::Mismatch(cause.into()));
        }
        combination(rt, &[a, b], T::zero())
    }
}

/// The sizes of a matrix that has no exact entries, from its product with [`noise`]. A typical row's norm stands in for
/// the diagonal.
pub(super) fn probed_sizes<T: Scalar>(source: &Source<T>, product: &Array2<T>) -> Result<Sizes, HMatrixError> {
    let size = norm(product.view()) / (product.len() as f64).sqrt();
    check_range::<T>(0, size)?;
    Ok(Sizes::even(&source.tree, size, 0.0))
}

fn combination<T: Scalar>(rt: &Runtime, terms: &[(T, &HMatrix<T>)], shift: T) -> Result<HMatrix<T>, HMatrixError> {
    let coefficients = || terms.iter().map(|term| term.0).chain([shift]);
    if let Some(bad) = coefficients().find(|coefficient| !coefficient.is_finite()) {
        return Err(HMatrixError::Setting(format!("a coefficient must be finite, not {bad}")));
    }
    let (first, problems) = (&terms[0].1.problem, || terms.iter().map(|(_, matrix)| &matrix.problem));
    let symmetry = match first.settings.symmetry {
        own if problems().any(|problem| problem.settings.symmetry != own) => Symmetry::None,
        Symmetry::Hermitian if coefficients().any(|coefficient| coefficient.im().to_f64() != 0.0) => Symmetry::None,
        own => own,
    };
    let exact = terms.iter().map(|(coefficient, matrix)| Some((*coefficient, matrix.problem.source.exact.clone()?)));
    let mut source = first.source.with_entries(exact.collect::<Option<_>>().map(|all| Exact::combination(all, shift)));
    let mut is_relative = terms.iter().any(|(_, matrix)| matrix.accuracy.is_relative);
    let sizes = if source.exact.is_some() {
        scale_and_measure(rt, &mut source, symmetry)?
    } else {
        is_relative |= problems().any(|problem| problem.source.scaling.is_some());
        let x = noise((terms[0].1.dim().1, 2));
        let mut product = if source.is_square() { &x * shift } else { Array2::zeros((terms[0].1.size(), 2)) };
        for (coefficient, matrix) in terms {
            product.scaled_add(*coefficient, &matrix.multiply(rt, x.view())?);
        }
        probed_sizes(&source, &product)?
    };
    let tolerance = terms.iter().map(|(_, matrix)| matrix.tolerance()).fold(0.0, f64::max);
    let accuracy = Arc::new(Accuracy::new(tolerance, is_relative, &source.tree, &sizes));
    let problem = Arc::new(Problem { source, settings: Settings { symmetry, ..first.settings }, ..(**first).clone() });

    Ok(HMatrix::of_halves(problem.clone(), accuracy.clone(), |half| {
        let from = Vec::from_iter(terms.iter().map(|(_, matrix)| matrix.leaves(half).0));
        let term = |&(coefficient, matrix): &(T, &HMatrix<T>)| Term {
            coefficient: if half == Half::Upper { coefficient.conj() } else { coefficient },
            is_conjugated: matrix.leaves(half).1 == Mirror::Conjugate,
            source: matrix.problem.source.clone(),
        };
        let (terms, source) = (terms.iter().map(term).collect(), problem.source.clone());
        let recipe = Recipe { half, terms, shift, source, accuracy: accuracy.clone() };
        problem.new_leaves(rt, &from, move |block, leaves| Ok(recipe.leaf(block, leaves)))
    }))
}

struct Term<T> {
    coefficient: T,
    is_conjugated: bool,
    /// It has the scales of the leaves.
    source: Source<T>,
}

/// How one half of a combination is made.
struct Recipe<T> {
    half: Half,
    terms: Vec<Term<T>>,
    shift: T,
    source: Source<T>,
    accuracy: Arc<Accuracy>,
}

impl<T: Scalar> Recipe<T> {
    fn leaf(&self, block: &Block, leaves: &[&Leaf<T>]) -> Leaf<T> {
        if self.half == Half::Upper && block.is_diagonal() {
            return Leaf::Zero;
        }
        let [rows, columns] = Along::both(self.half == Half::Upper);
        let own = |along, position| self.source.scale_at(along, position);
        let mut sum = Sum::new(&self.accuracy, block);
        for (term, leaf) in self.terms.iter().zip(leaves) {
            let change = |along, position| own(along, position) / term.source.scale_at(along, position);
            let (top, left, mut leaf) =
                (block.rows().start, block.columns().start, leaf.turned(false, term.is_conjugated));
            leaf.scale(term.coefficient, |i| change(rows, top + i), |j| change(columns, left + j));
            // A multiple needs no new truncation, as long as its rows keep their units.
            if leaves.len() == 1 && !block.is_diagonal() && block.rows().all(|at| change(rows, at) == 1.0) {
                return leaf;
            }
            sum.add_leaf(leaf);
        }
        if block.is_diagonal() {
            let shifts = block.rows().map(|at| self.shift.scale(T::Real::from_f64(own(rows, at) * own(columns, at))));
            sum.add_leaf(Leaf::Dense(Array2::from_diag(&ndarray::Array1::from_iter(shifts))));
        }
        sum.into_leaf()
    }
}
