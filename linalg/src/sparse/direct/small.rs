//! The factorization of a group of small fronts, on one core.

use std::fmt;

use froth_core::Failure;
use froth_kernels as kernels;
use ndarray::{ArrayViewMut2, Axis, ShapeBuilder};
use num_traits::{One, Zero};
use serde::{Deserialize, Serialize};

use super::Method;
use super::assembly::{Run, Target, Update};
use super::factor::{Problem, least_pivot};
use super::storage::{Group, Parts, Quarter, stored_len};
use super::tree::Front;
use crate::{Diagonal, Op, Scalar, Side, Triangle};

/// A pivot that Cholesky finds not positive, or that LU finds zero or not finite.
#[derive(Serialize, Deserialize)]
pub(super) struct BadPivot {
    pub position: usize,
    pub value: f64,
}

impl fmt::Display for BadPivot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "step {} of the elimination has the pivot {:e}", self.position + 1, self.value)
    }
}

#[derive(Default)]
pub(super) struct Workspace<T> {
    /// The updates that await their parents. A front reads one stack and writes the other, so that none is ever moved.
    stacks: [Vec<T>; 2],
    runs: Vec<Run>,
    swaps: Vec<usize>,
}

pub(super) fn column<T>(view: ArrayViewMut2<'_, T>) -> &mut [T] {
    view.index_axis_move(Axis(1), 0).into_slice().expect("a column is contiguous")
}

fn target<'a, T>(quarter: Quarter, front: &Front, method: Method, room: &mut &'a mut [T]) -> Target<'a, T> {
    let dim = quarter.dim(front, method);
    let entries = room.split_off_mut(..dim.0 * dim.1).expect("there is room for it");
    Target {
        corner: quarter.corner(front),
        view: ArrayViewMut2::from_shape(dim.f(), entries).expect("it is that long"),
    }
}

/// Takes the `incoming` updates of other nodes, and leaves those of its own tops in `outgoing`.
pub(super) fn factor<T: Scalar>(
    problem: &Problem<T>,
    node: usize,
    mut incoming: Vec<Update<T>>,
    swaps: ArrayViewMut2<u32>,
    outgoing: ArrayViewMut2<T>,
    Workspace { stacks, runs, swaps: rows }: &mut Workspace<T>,
) -> Result<Group<T>, Failure> {
    let (Parts { tree, method, .. }, method_is_lu) = (&*problem.parts, problem.parts.method == Method::Lu);
    let (own, fronts, method) = (tree.nodes[node].fronts.clone(), tree.fronts_of(node), *method);
    let parent_of = |front: usize| tree.fronts[front].parent.map(|parent| parent as usize);
    let mut is_odd = vec![false; own.len()];
    for front in own.clone().rev() {
        is_odd[front - own.start] = parent_of(front).is_some_and(|it| it < own.end && !is_odd[it - own.start]);
    }
    incoming.sort_by_key(|update| parent_of(update.front));

    let mut group = Group(Vec::with_capacity(fronts.iter().map(|front| stored_len(front, method)).sum()));
    let (mut swaps, mut outgoing, mut incoming) = (column(swaps), column(outgoing), &incoming[..]);
    // The fronts whose updates are on the stacks, with where each begins; and the height of each stack.
    let (mut waiting, mut heights) = (Vec::<(usize, usize)>::new(), [0, 0]);
    for (at, front) in own.clone().zip(fronts) {
        let (side, is_top) = (usize::from(is_odd[at - own.start]), parent_of(at).is_none_or(|it| it >= own.end));
        let [even, odd] = &mut *stacks;
        let (stack, stack_below) = if side == 0 { (even, &*odd) } else { (odd, &*even) };
        let first_child = waiting.len() - waiting.iter().rev().take_while(|it| parent_of(it.0) == Some(at)).count();
        let count = incoming.iter().take_while(|update| parent_of(update.front) == Some(at)).count();
        let from_outside = incoming.split_off(..count).expect("there are so many");
        let mut add_children = |target: &mut Target<T>| {
            for &(child, start) in &waiting[first_child..] {
                Update::whole(tree, child, &stack_below[start..]).add_to(tree, method, target, runs);
            }
            from_outside.iter().for_each(|update| update.add_to(tree, method, target, runs));
        };

        let start = group.0.len();
        group.0.resize(start + stored_len(front, method), T::zero());
        let mut room = &mut group.0[start..];
        let mut quarters = Quarter::STORED.map(|quarter| target(quarter, front, method, &mut room));
        for quarter in quarters.iter_mut().filter(|quarter| !quarter.view.is_empty()) {
            problem.entries.add_to(at, quarter);
            add_children(quarter);
        }
        let end = heights[side] + if is_top { 0 } else { front.boundary * front.boundary };
        stack.resize(stack.len().max(end), T::zero());
        let mut update_room = match is_top {
            true => outgoing.split_off_mut(..front.boundary * front.boundary).expect("each top has its square"),
            false => &mut stack[heights[side]..],
        };
        let mut update = target(Quarter::Update, front, method, &mut update_room);
        let [f11, f21, f12] = quarters.map(|quarter| quarter.view);
        if method_is_lu {
            rows.resize(front.pivots, 0);
            lu(front, [f11, f21, f12], rows, update.view.view_mut())?;
            let swaps = swaps.split_off_mut(..front.pivots).expect("each pivot has one");
            swaps.iter_mut().zip(rows.iter().enumerate()).for_each(|(swap, (step, row))| *swap = (row - step) as u32);
        } else {
            cholesky(front, [f11, f21], update.view.view_mut())?;
        }
        // The product has overwritten the update, which saves clearing it.
        add_children(&mut update);

        if let Some((_, start)) = waiting.drain(first_child..).next() {
            heights[1 - side] = start;
        }
        if !is_top {
            waiting.push((at, std::mem::replace(&mut heights[side], end)));
        }
    }
    Ok(group)
}

fn cholesky<T: Scalar>(
    front: &Front,
    [mut f11, mut f21]: [ArrayViewMut2<T>; 2],
    f22: ArrayViewMut2<T>,
) -> Result<(), Failure> {
    kernels::potrf(f11.view_mut(), front.first)
        .map_err(|it| Failure::typed(BadPivot { position: it.row, value: it.pivot }))?;
    kernels::trsm(Side::Right, Triangle::Lower, Op::Adjoint, Diagonal::Stored, f11.view(), f21.view_mut());
    kernels::herk(Triangle::Lower, Op::None, -T::Real::one(), f21.view(), T::Real::zero(), f22);
    Ok(())
}

fn lu<T: Scalar>(
    front: &Front,
    [mut f11, mut f21, mut f12]: [ArrayViewMut2<T>; 3],
    swaps: &mut [usize],
    f22: ArrayViewMut2<T>,
) -> Result<(), Failure> {
    kernels::getrf_perturbed(&mut [f11.view_mut()], swaps, front.first, least_pivot::<T>(front))
        .map_err(|it| Failure::typed(BadPivot { position: it.column, value: it.pivot }))?;
    if swaps.iter().enumerate().any(|(step, &row)| step != row) {
        kernels::swap_rows(f12.view_mut(), swaps);
    }
    kernels::trsm(Side::Right, Triangle::Upper, Op::None, Diagonal::Stored, f11.view(), f21.view_mut());
    kernels::trsm(Side::Left, Triangle::Lower, Op::None, Diagonal::Unit, f11.view(), f12.view_mut());
    kernels::gemm(-T::one(), Op::None, f21.view(), Op::None, f12.view(), T::zero(), f22);
    Ok(())
}
