//! The factorization as bubbles. Their bodies are the recursions of [`eliminate`], with tasks in place of calls.

use std::sync::Arc;

use froth_core::{Args, Failure, In, InOut, Kind, Split};
use froth_kernels::Scalar;
use froth_partition::Object;
use froth_partition::cluster::Block;

use super::super::accuracy::Accuracy;
use super::super::cursor::{CursorMut, Subtree};
use super::super::eliminate::{self, is_evaluated, mirrored_quarter, quarter};
use super::super::leaf::Leaf;
use super::super::sum::Inherited;
use super::{Input, Leaves, Target, cursor, weight};

/// The fields of an [`Inherited`].
type Inheritance<T> = Option<(Arc<Block>, In<Object<Leaf<T>>>, bool)>;
/// The fields of an [`eliminate::Updates`].
type Updates<T> = (Inheritance<T>, Vec<(Input<T>, Input<T>)>);

pub fn no_updates<T>() -> Updates<T> {
    (None, Vec::new())
}

fn is_empty<T>((inherited, products): &Updates<T>) -> bool {
    inherited.is_none() && products.is_empty()
}

fn in_hand<'a, T: Scalar>((inherited, products): &'a <Updates<T> as Args>::View<'_>) -> eliminate::Updates<'a, T> {
    eliminate::Updates {
        inherited: inherited.as_ref().map(|(parent, sum, is_mirrored)| Inherited {
            parent,
            sum,
            is_mirrored: *is_mirrored,
        }),
        products: products.iter().map(|(a, b)| (cursor(a), cursor(b))).collect(),
    }
}

fn input<T>((block, leaves): &Target<T>) -> Input<T> {
    (block.clone(), leaves.input())
}

/// Operations for each stored number of a block that is eliminated, and of an operand of its updates.
fn cost<T>((_, products): &Updates<T>, block: &Block) -> f64 {
    500.0 * weight(block) + 100.0 * products.iter().map(|(a, b)| weight(&a.0).min(weight(&b.0))).sum::<f64>()
}

type Factor<T> = Kind<(Arc<Accuracy>, Updates<T>, Target<T>, Option<InOut<Leaves<T>>>)>;

/// Updates a diagonal block and factors it, into `L` alone or into `L` and `M`.
pub fn factor<T: Scalar>() -> &'static Factor<T> {
    &const {
        Factor::<T>::new("h_factor")
            .extent(|(_, _, lower, _)| lower.0.rows().len())
            // Leaves near the diagonal cost about three times the others.
            .cost(|(_, updates, lower, upper)| cost(updates, &lower.0) * if upper.is_some() { 6.0 } else { 3.0 })
            .cpu(|_, (accuracy, updates, (block, leaves), upper)| {
                let upper = upper.map(|leaves| CursorMut { block: &block, leaves });
                eliminate::factor(&accuracy, &in_hand(&updates), CursorMut { block: &block, leaves }, upper)
                    .map_err(Failure::typed)
            })
            .split(|s, (accuracy, updates, l, upper)| {
                if l.0.is_leaf() {
                    return s.decline();
                }
                let inherited = accumulated(s, &accuracy, &updates, &l);
                let part = |i, j| (inherited(false), quarter(&updates.1, i, j));
                let m = (l.0.clone(), upper.unwrap_or(l.1));
                let diagonal = |k, updates| (accuracy.clone(), updates, l.child(k, k), upper.map(|_| m.child(k, k).1));

                // The diagonal is the critical path: the nearer a block is to it, the higher its priority.
                s.task(factor(), diagonal(0, part(0, 0))).priority(1).submit();
                s.submit(solve(), (accuracy.clone(), part(1, 0), input(&m.child(0, 0)), l.child(1, 0)));
                if upper.is_some() {
                    let mirrored = (inherited(true), mirrored_quarter(&updates.1));
                    s.submit(solve(), (accuracy.clone(), mirrored, input(&l.child(0, 0)), m.child(1, 0)));
                }
                let mut last = part(1, 1);
                last.1.push((input(&l.child(1, 0)), input(&m.child(1, 0))));
                s.task(factor(), diagonal(1, last)).priority(1).submit();
            })
    }
}

type Solve<T> = Kind<(Arc<Accuracy>, Updates<T>, Input<T>, Target<T>)>;

/// Updates a block below the diagonal, and solves for it with the diagonal block above it.
fn solve<T: Scalar>() -> &'static Solve<T> {
    &const {
        Solve::<T>::new("h_solve")
            .extent(|(.., x)| x.0.rows().len())
            .cost(|(_, updates, triangle, x)| cost(updates, &x.0) + 20.0 * weight(&triangle.0))
            .cpu(|_, (accuracy, updates, triangle, (block, leaves))| {
                eliminate::solve(&accuracy, &in_hand(&updates), cursor(&triangle), CursorMut { block: &block, leaves });
                Ok(())
            })
            .split(|s, (accuracy, updates, triangle, x)| {
                if x.0.is_leaf() {
                    return s.decline();
                }
                let inherited = accumulated(s, &accuracy, &updates, &x);
                let part = |i, j| (inherited(false), quarter(&updates.1, i, j));
                // Row by row, which is the order in which the diagonal needs them.
                for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let mut updates = part(i, j);
                    if j == 1 {
                        updates.1.push((input(&x.child(i, 0)), triangle.child(1, 0)));
                    }
                    s.submit(solve(), (accuracy.clone(), updates, triangle.child(j, j), x.child(i, j)));
                }
            })
    }
}

type Accumulate<T> = Kind<(Arc<Accuracy>, Updates<T>, Arc<Block>, InOut<Object<Leaf<T>>>)>;

fn accumulate<T: Scalar>() -> &'static Accumulate<T> {
    &const {
        Accumulate::<T>::new("h_accumulate")
            .extent(|(_, _, block, _)| block.rows().len())
            .cost(|(_, updates, block, _)| 2000.0 * (block.rows().len() * (4 + updates.1.len())) as f64)
            .cpu(|_, (accuracy, updates, block, sum)| {
                *sum = in_hand(&updates).accumulate(&accuracy, &block);
                Ok(())
            })
    }
}

/// Submits the sum that the children of `target` inherit, if it has any term. Returns a child's claim on it.
fn accumulated<T: Scalar>(
    s: &Split,
    accuracy: &Arc<Accuracy>,
    (inherited, products): &Updates<T>,
    (block, leaves): &Target<T>,
) -> impl Fn(bool) -> Inheritance<T> + use<T> {
    let terms = (inherited.clone(), products.iter().filter(|product| is_evaluated(product)).cloned().collect());
    let sum = (!is_empty(&terms)).then(|| {
        let sum = Object::temp(s, *leaves);
        s.submit(accumulate(), (accuracy.clone(), terms, block.clone(), sum));
        (block.clone(), sum.input())
    });
    move |is_mirrored| sum.clone().map(|(parent, sum)| (parent, sum, is_mirrored))
}
