//! `C += A B` on the memory of one processor, for any layout of the three.
#![allow(unsafe_code)]

use froth_core::{Cuda, Failure};
use froth_kernels::{add_scaled, copy, gemm};
use ndarray::{ArrayView2, ArrayViewMut2, Ix2, ShapeBuilder, StrideShape};

use super::loops::{A, B, C, Loop, Products, axes_of, halves, iterate, merged};
use super::plan::{LINE, Plan};
use crate::dense::cuda::strided_gemm;
use crate::{Op, Scalar};

/// A worker keeps its copies outside the memory budget.
const MOST_COPIED_BYTES: usize = 24 << 20;

/// Three arrays, and the loops over them. Without a right operand, `B` is one element.
pub(super) struct Nest<T> {
    pub first: [*mut T; 3],
    pub loops: Vec<Loop>,
}

/// A worker's copies of the three arrays.
pub(super) struct Workspace<T> {
    copies: Vec<T>,
    /// The most elements in them.
    room: usize,
}

impl<T> Default for Workspace<T> {
    fn default() -> Self {
        Self { copies: Vec::new(), room: MOST_COPIED_BYTES / size_of::<T>() }
    }
}

impl<T: Scalar> Nest<T> {
    /// # Safety
    /// Every offset that the loops give is an element of its array, in host memory. Nothing else touches those of `C`,
    /// which differ wherever the indices of `C` do, and nothing writes the others.
    pub unsafe fn run(self, workspace: &mut Workspace<T>) {
        if self.loops.iter().any(|it| it.extent == 0) {
            return;
        }
        let plan = Plan::of(&self.loops);
        if let Some(at) = plan.loop_to_halve(&self.loops, workspace.room) {
            for half in halves(self.loops[at].extent) {
                let mut loops = self.loops.clone();
                loops[at].extent = half.len();
                let first =
                    [A, B, C].map(|array| self.first[array].wrapping_add(half.start * loops[at].strides[array]));
                // SAFETY: these are some of the caller's iterations.
                unsafe { Self { first, loops }.run(workspace) };
            }
            return;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match &plan.products {
                Some(products) => self.multiply(&plan, products, &mut workspace.copies),
                None => self.run_plain(),
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn run_plain(&self) {
        let [a, b, c] = self.first;
        // SAFETY: the caller's promise. A complex product with 1 would turn an infinity into NaN.
        unsafe {
            if self.loops.iter().any(|it| it.strides[B] != 0) || *b != T::one() {
                add_terms(&self.loops, c, |i, j| *a.add(i) * *b.add(j));
            } else if self.loops.iter().any(|it| it.strides[C] == 0) {
                add_terms(&self.loops, c, |i, _| *a.add(i));
            } else {
                transfer(&self.loops, a, c, add);
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run), and the plan is for these loops.
    unsafe fn multiply(&self, plan: &Plan, Products { sides, outer }: &Products, copies: &mut Vec<T>) {
        let lens = [A, B, C].map(|array| plan.copy_len(array));
        let len = copies.len().max(lens.iter().sum::<usize>() + LINE);
        copies.reserve_exact(len - copies.len());
        copies.resize(len, T::zero());
        let start = copies.as_mut_ptr();
        let aligned = start.wrapping_add(start.addr().wrapping_neg() / size_of::<T>() % LINE);
        let first = [A, B, C].map(|array| match plan.is_copied[array] {
            true => aligned.wrapping_add(lens[..array].iter().sum()),
            false => self.first[array],
        });
        let between = |from: &[Loop], to: &[Loop], array: usize| {
            let own = from.iter().zip(to).filter(|(from, _)| from.strides[array] != 0);
            Vec::from_iter(own.map(|(from, to)| Loop { strides: [from.strides[array], 0, to.strides[array]], ..*from }))
        };
        let overwrites = plan.is_copied[C] && outer.iter().all(|it| it.strides[C] != 0);
        let beta = if overwrites { T::zero() } else { T::one() };
        let shape = |array| shape_of(axes_of(sides, array), array);
        // SAFETY: the caller's promise, and each copy has an element for each iteration of its loops.
        unsafe {
            for array in [A, B].into_iter().filter(|&array| plan.is_copied[array]) {
                transfer(&between(&self.loops, &plan.loops, array), self.first[array], first[array], copy);
            }
            if !overwrites {
                first[C].write_bytes(0, lens[C]);
            }
            iterate(outer, |offsets| {
                let [a, b] =
                    [A, B].map(|array| ArrayView2::from_shape_ptr(shape(array), first[array].add(offsets[array])));
                let c = ArrayViewMut2::from_shape_ptr(shape(C), first[C].add(offsets[C]));
                gemm(T::one(), Op::None, a, Op::None, b, beta, c);
            });
            if plan.is_copied[C] {
                transfer(&between(&plan.loops, &self.loops, C), first[C], self.first[C], add);
            }
        }
    }

    /// Enqueues one product for each iteration that cuBLAS cannot take in, and copies nothing.
    ///
    /// # Safety
    /// As for [`run`](Self::run), in the memory of this GPU.
    pub unsafe fn enqueue<Args>(self, gpu: &Cuda<Args>) -> Result<(), Failure> {
        let Products { sides, outer } = Products::for_gpus(&self.loops);
        let strides = [A, B, C].map(|array| axes_of(&sides, array).map(|it| it.strides[array]));
        let mut outcome = Ok(());
        iterate(&outer, |offsets| {
            let matrices = [A, B, C].map(|array| (self.first[array].wrapping_add(offsets[array]), strides[array]));
            if outcome.is_ok() {
                // SAFETY: the caller's promise.
                outcome = unsafe { strided_gemm(gpu, sides.map(|it| it.extent), matrices) };
            }
        });
        outcome
    }
}

fn shape_of([down, across]: [Loop; 2], array: usize) -> StrideShape<Ix2> {
    (down.extent, across.extent).strides((down.strides[array].max(1), across.strides[array].max(1)))
}

fn add<T: Scalar>(from: ArrayView2<T>, to: ArrayViewMut2<T>) {
    add_scaled(T::one(), from, to);
}

/// Gives `kernel` matrices that cover `from`, which is `A` of the loops, and `to`, which is `C`. Their axes are those along
/// which the two are contiguous.
///
/// # Safety
/// As for [`Nest::run`], and both arrays have every loop.
unsafe fn transfer<T>(loops: &[Loop], from: *const T, to: *mut T, kernel: fn(ArrayView2<T>, ArrayViewMut2<T>)) {
    let mut outer = merged(loops);
    let mut take_nearest = |array: usize| {
        let nearest = (0..outer.len()).min_by_key(|&at| outer[at].strides[array]);
        nearest.map_or(Loop::NONE, |at| outer.remove(at))
    };
    let axes = [take_nearest(C), take_nearest(A)];
    iterate(&outer, |[i, _, k]| {
        // SAFETY: the caller's promise.
        let (from, to) = unsafe {
            (
                ArrayView2::from_shape_ptr(shape_of(axes, A), from.add(i)),
                ArrayViewMut2::from_shape_ptr(shape_of(axes, C), to.add(k)),
            )
        };
        kernel(from, to);
    });
}

/// Adds to `C` the `term` at the offsets in `A` and `B`, for every iteration. The tight loop runs along the least strides.
///
/// # Safety
/// As for [`Nest::run`].
#[inline]
unsafe fn add_terms<T: Scalar>(loops: &[Loop], c: *mut T, term: impl Fn(usize, usize) -> T) {
    let loops = merged(loops);
    let (&Loop { extent, strides }, outer) = loops.split_first().unwrap_or((&Loop::NONE, &[]));
    // SAFETY: the caller's promise.
    let add = |offset: usize, term: T| unsafe { *c.add(offset) += term };
    iterate(outer, |[i, j, k]| match strides {
        // Constant strides make a vector loop.
        [1, 0, 1] => (0..extent).for_each(|at| add(k + at, term(i + at, j))),
        [0, 1, 1] => (0..extent).for_each(|at| add(k + at, term(i, j + at))),
        [1, 1, 1] => (0..extent).for_each(|at| add(k + at, term(i + at, j + at))),
        [1, 0, 0] => add(k, sum(extent, |at| term(i + at, j))),
        [1, 1, 0] => add(k, sum(extent, |at| term(i + at, j + at))),
        [a, b, 0] => add(k, sum(extent, |at| term(i + at * a, j + at * b))),
        [a, b, c] => (0..extent).for_each(|at| add(k + at * c, term(i + at * a, j + at * b))),
    });
}

/// Several partial sums let the additions overlap.
#[inline(always)]
fn sum<T: Scalar>(count: usize, term: impl Fn(usize) -> T) -> T {
    let (mut sums, whole) = ([T::zero(); LINE], count - count % LINE);
    for first in (0..whole).step_by(LINE) {
        (0..LINE).for_each(|lane| sums[lane] += term(first + lane));
    }
    (whole..count).map(term).chain(sums).fold(T::zero(), |sum, term| sum + term)
}

#[test]
fn every_plan_adds_what_the_loops_do_within_its_room() {
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    let (mut copied, mut halved) = ([0; 3], 0);
    for seed in 0..60 {
        let random = &mut rand::rngs::SmallRng::seed_from_u64(seed);
        // Rows, columns and a depth, and then a batch or a second index for one of those.
        let absent = [A, B, C, random.random_range(0..4)];
        let mut loops = absent.map(|_| Loop { extent: random.random_range(13..22), strides: [0; 3] });
        let mut arrays = [A, B, C].map(|array| {
            let (mut order, mut len) = ([0, 1, 2, 3], 1);
            order.shuffle(random);
            for at in order.into_iter().filter(|&at| absent[at] != array) {
                (loops[at].strides[array], len) = (len, len * (loops[at].extent + random.random_range(0..2)));
            }
            Vec::from_iter((0..len).map(|_| f64::from(random.random_range(-3..4))))
        });
        let mut expected = arrays[C].clone();
        iterate(&loops, |[i, j, k]| expected[k] += arrays[A][i] * arrays[B][j]);

        let (plan, mut workspace) = (Plan::of(&loops), Workspace { copies: Vec::new(), room: 8000 });
        (0..3).for_each(|array| copied[array] += usize::from(plan.is_copied[array]));
        halved += usize::from(plan.loop_to_halve(&loops, workspace.room).is_some());
        // SAFETY: the arrays were made to fit the loops.
        unsafe { Nest { first: arrays.each_mut().map(Vec::as_mut_ptr), loops: loops.to_vec() }.run(&mut workspace) };
        assert!(arrays[C] == expected && workspace.copies.len() <= workspace.room + LINE, "{loops:?}");
    }
    assert!(halved > 0 && !copied.contains(&0), "{halved} were halved, and {copied:?} copied");
}
