//! The factorization `A = L Mᴴ` on one core. `L` and `M` are lower triangular, and are one matrix for Cholesky.
//!
//! It looks left: a block is updated once, by everything that concerns it, just before it is solved for. On the way
//! down the block tree, a product `A Bᴴ` is evaluated as soon as `A` or `B` is a leaf. It then joins a sum that the
//! children inherit. Other products are handed down, quartered.

use froth_kernels::{Diagonal, Op, Real, Scalar, Side, Triangle, gemm, getrf, lowrank, potrf, trsm};
use froth_partition::cluster::Block;
use ndarray::{Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::accuracy::Accuracy;
use super::cursor::{Cursor, CursorMut, Subtree};
use super::leaf::Leaf;
use super::sum::{Inherited, Sum};

/// The columns of a leaf's inverse that are computed together.
const PANEL: usize = 48;

/// A pivot that stops the elimination.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("a pivot of an H-matrix is {value:e}")]
pub(super) struct BadPivot {
    /// Its place in the order of the cluster tree.
    pub position: usize,
    value: f64,
}

impl BadPivot {
    pub fn repeats(&self, earlier: &BadPivot) -> bool {
        self.position == earlier.position && (self.value - earlier.value).abs() <= 0.01 * self.value.abs()
    }
}

/// Whether a product `A Bᴴ` is evaluated at its own level.
pub(super) fn is_evaluated<S: Subtree>((a, b): &(S, S)) -> bool {
    a.block().is_leaf() || b.block().is_leaf()
}

/// The terms of quarter `(i, j)` of those products that are handed down.
pub(super) fn quarter<S: Subtree>(products: &[(S, S)], i: usize, j: usize) -> Vec<(S, S)> {
    let handed_down = products.iter().filter(|product| !is_evaluated(product));
    handed_down.flat_map(|(a, b)| [0, 1].map(|k| (a.child(i, k), b.child(j, k)))).collect()
}

/// The terms of the mirror image of quarter `(0, 1)`.
pub(super) fn mirrored_quarter<S: Subtree>(products: &[(S, S)]) -> Vec<(S, S)> {
    quarter(products, 0, 1).into_iter().map(|(a, b)| (b, a)).collect()
}

/// All that a block has yet to receive: what it inherits, less the products `A Bᴴ`.
pub(super) struct Updates<'a, T> {
    pub inherited: Option<Inherited<'a, T>>,
    pub products: Vec<(Cursor<'a, T>, Cursor<'a, T>)>,
}

impl<'a, T: Scalar> Updates<'a, T> {
    fn sum(&self, accuracy: &Accuracy, block: &'a Block) -> Sum<'a, T> {
        let mut sum = Sum::new(accuracy, block);
        if let Some(inherited) = self.inherited {
            sum.add_inherited(inherited);
        }
        for &(a, b) in self.products.iter().filter(|product| block.is_leaf() || is_evaluated(product)) {
            sum.subtract_product(a, b);
        }
        sum
    }

    /// The sum that the children of `block` inherit.
    pub fn accumulate(&self, accuracy: &Accuracy, block: &'a Block) -> Leaf<T> {
        self.sum(accuracy, block).truncated()
    }

    /// Updates a leaf.
    fn apply(&self, accuracy: &Accuracy, block: &'a Block, leaf: &mut Leaf<T>) {
        let mut sum = self.sum(accuracy, block);
        sum.add_leaf(std::mem::take(leaf));
        *leaf = if block.is_diagonal() { Leaf::Dense(sum.into_dense()) } else { sum.truncated() };
    }
}

/// Updates a diagonal block and factors it. `upper` is `M`, unless that is `L`.
pub(super) fn factor<T: Scalar>(
    accuracy: &Accuracy,
    updates: &Updates<T>,
    lower: CursorMut<T>,
    upper: Option<CursorMut<T>>,
) -> Result<(), BadPivot> {
    let block = lower.block;
    if block.is_leaf() {
        updates.apply(accuracy, block, &mut lower.leaves[0]);
        return factor_leaf(block, &mut lower.leaves[0], upper.map(|upper| &mut upper.leaves[0]));
    }
    let sum = updates.accumulate(accuracy, block);
    let inherited = |is_mirrored| Some(Inherited { parent: block, sum: &sum, is_mirrored });
    let part = |i, j| Updates { inherited: inherited(false), products: quarter(&updates.products, i, j) };
    let [mut l00, mut l10, l11] = lower.children();
    let [mut m00, mut m10, m11] = upper.map_or([None, None, None], |upper| upper.children().map(Some));

    factor(accuracy, &part(0, 0), l00.reborrow(), m00.as_mut().map(CursorMut::reborrow))?;
    solve(accuracy, &part(1, 0), m00.as_ref().unwrap_or(&l00).view(), l10.reborrow()); // L10 = A10 M00⁻ᴴ
    if let Some(m10) = &mut m10 {
        let mirrored = Updates { inherited: inherited(true), products: mirrored_quarter(&updates.products) };
        solve(accuracy, &mirrored, l00.view(), m10.reborrow()); // M10 = A01ᴴ L00⁻ᴴ
    }
    let mut last = part(1, 1);
    last.products.push((l10.view(), m10.as_ref().unwrap_or(&l10).view())); // A11 -= L10 M10ᴴ
    factor(accuracy, &last, l11, m11)
}

/// Updates a block `X` below the diagonal, and overwrites it with `X T⁻ᴴ` for the factored diagonal block `T` above it.
pub(super) fn solve<T: Scalar>(accuracy: &Accuracy, updates: &Updates<T>, triangle: Cursor<T>, x: CursorMut<T>) {
    let block = x.block;
    if block.is_leaf() {
        updates.apply(accuracy, block, &mut x.leaves[0]);
        return solve_leaf(triangle, &mut x.leaves[0]);
    }
    let sum = updates.accumulate(accuracy, block);
    let inherited = Some(Inherited { parent: block, sum: &sum, is_mirrored: false });
    let part = |i, j| Updates { inherited, products: quarter(&updates.products, i, j) };
    let [x00, x01, x10, x11] = x.children();
    for (i, (mut left, right)) in [(x00, x01), (x10, x11)].into_iter().enumerate() {
        solve(accuracy, &part(i, 0), triangle.child(0, 0), left.reborrow());
        let mut updates = part(i, 1);
        updates.products.push((left.view(), triangle.child(1, 0))); // Xi1 -= Xi0 T10ᴴ
        solve(accuracy, &updates, triangle.child(1, 1), right);
    }
}

/// `X = X T⁻ᴴ`
fn solve_leaf<T: Scalar>(triangle: Cursor<T>, x: &mut Leaf<T>) {
    match (x, triangle.leaf()) {
        (Leaf::Zero, _) => {}
        (Leaf::LowRank(factors), _) => triangle.solve(Op::None, factors.v.view_mut()),
        (Leaf::Dense(x), Some(triangle)) => {
            gemm(T::one(), Op::None, x.clone().view(), Op::Adjoint, triangle.inverse(), T::zero(), x.view_mut());
        }
        (Leaf::Dense(x), None) => {
            let mut adjoint = lowrank::adjoint(x.view());
            triangle.solve(Op::None, adjoint.view_mut());
            *x = lowrank::adjoint(adjoint.view());
        }
        (Leaf::Inverted { .. }, _) => unreachable!("only diagonal blocks are inverted"),
    }
}

/// Factors an updated diagonal leaf, exchanging rows within it for LU.
fn factor_leaf<T: Scalar>(block: &Block, lower: &mut Leaf<T>, upper: Option<&mut Leaf<T>>) -> Result<(), BadPivot> {
    let Leaf::Dense(mut a) = std::mem::take(lower) else { unreachable!("a diagonal leaf is dense once updated") };
    let (first, mut inverse) = (block.rows().start, Array2::eye(a.nrows()));
    let log_abs_det = |a: ArrayView2<T>| a.diag().iter().map(|pivot| pivot.abs().to_f64().ln()).sum::<f64>();
    let Some(upper) = upper else {
        potrf(a.view_mut(), first).map_err(|error| BadPivot { position: error.row, value: error.pivot })?;
        // The inverse is triangular too, so each panel of it needs only the rest of the factor.
        for start in (0..a.nrows()).step_by(PANEL) {
            let panel = inverse.slice_mut(s![start.., start..a.nrows().min(start + PANEL)]);
            trsm(Side::Left, Triangle::Lower, Op::None, Diagonal::Stored, a.slice(s![start.., start..]), panel);
        }
        *lower = Leaf::Inverted { inverse, log_abs_det: 2.0 * log_abs_det(a.view()) };
        return Ok(());
    };
    let mut pivots = vec![0; a.nrows()];
    getrf(a.view_mut(), &mut pivots, first).map_err(|error| BadPivot { position: error.column, value: error.pivot })?;
    let mut order: Vec<_> = (0..a.nrows()).collect();
    pivots.iter().enumerate().for_each(|(row, &pivot)| order.swap(row, pivot));
    let mut exchanged = inverse.select(Axis(0), &order).as_standard_layout().into_owned();
    trsm(Side::Left, Triangle::Lower, Op::None, Diagonal::Unit, a.view(), exchanged.view_mut()); // L⁻¹ P
    trsm(Side::Left, Triangle::Upper, Op::Adjoint, Diagonal::Stored, a.view(), inverse.view_mut()); // U⁻ᴴ
    *lower = Leaf::Inverted { inverse: exchanged, log_abs_det: log_abs_det(a.view()) };
    *upper = Leaf::Inverted { inverse, log_abs_det: 0.0 };
    Ok(())
}
