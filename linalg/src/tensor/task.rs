//! The contraction of one or two operands as a bubble, which adds to its result.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use froth_core::internal::Axes;
use froth_core::mode::{Mode, Read, ReadWrite};
use froth_core::{In, InOut, Kind, MAX_AXES, Part, Scope, Split, Value};
use froth_partition::{Tensor, TensorPart};
use ndarray::IxDyn;

use super::expression::{Indices, distinct};
use super::leaf::{Nest, Workspace};
use super::loops::{A, B, C, Loop, Products, halves, volume};
use super::plan::LINE;
use crate::Scalar;

/// A GPU takes a contraction only if each of its products has this many multiplications, or it has few.
const LEAST_VOLUME_FOR_GPUS: f64 = 262144.0;
const FEW_PRODUCTS: f64 = 64.0;

/// A sum is halved before the result is, once it is this many times as long as the result's longer side.
const DEEP: usize = 16;

pub(super) type Array<T> = Tensor<T, IxDyn>;

/// A part whose axes have indices.
pub(super) struct Indexed<T, M> {
    pub part: Part<Array<T>, M>,
    pub window: Window,
}

/// The indices of a part's axes, and what it takes of its leading ones. Those are whole in every part.
#[derive(Clone)]
pub(super) struct Window {
    pub indices: Arc<Indices>,
    leading: [Range<usize>; MAX_AXES - 3],
}

impl Value for Window {}

impl<T, M> Clone for Indexed<T, M> {
    fn clone(&self) -> Self {
        Self { part: self.part, window: self.window.clone() }
    }
}

impl Window {
    fn leading_axes(&self) -> usize {
        Axes::cut(self.indices.len()).start
    }

    fn axes_of(&self, index: char) -> impl Iterator<Item = usize> {
        (0..self.indices.len()).filter(move |&axis| self.indices[axis] == index)
    }

    /// Where it begins in a view of its part.
    fn offset(&self, strides: &[usize]) -> usize {
        self.leading.iter().zip(strides).take(self.leading_axes()).map(|(range, stride)| range.start * stride).sum()
    }
}

impl<T, M: Mode> Indexed<T, M> {
    pub fn new(part: Part<Array<T>, M>, indices: Indices) -> Self {
        let shape = part.shape();
        let leading = std::array::from_fn(|axis| 0..shape.get(axis).copied().unwrap_or(1));
        Self { part, window: Window { indices: Arc::new(indices), leading } }
    }

    pub fn has(&self, index: char) -> bool {
        self.window.indices.contains(&index)
    }

    fn extent(&self, index: char) -> Option<usize> {
        let axis = self.window.axes_of(index).next()?;
        Some(match axis.checked_sub(self.window.leading_axes()) {
            Some(cut) => self.part.region().sides()[cut],
            None => self.window.leading[axis].len(),
        })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.window.indices.iter().filter_map(|&index| self.extent(index)).collect()
    }

    /// Whether its parts can be narrowed along `index`.
    pub fn is_cut_along(&self, index: char) -> bool {
        self.window.axes_of(index).any(|axis| axis >= self.window.leading_axes())
    }

    /// The block borders inside it along `index`, counted from its first.
    pub fn borders(&self, index: char) -> Vec<usize> {
        let mut borders = Vec::new();
        for cut in self.window.axes_of(index).filter_map(|axis| axis.checked_sub(self.window.leading_axes())) {
            let range = self.part.region().range(cut);
            borders.extend(self.part.cuts(cut).pieces(range.clone()).skip(1).map(|piece| piece.start - range.start));
        }
        borders
    }

    pub fn narrowed(mut self, index: char, range: &Range<usize>) -> Self {
        let window = self.window.clone();
        for axis in window.axes_of(index) {
            match window.leading.get(axis).filter(|_| axis < window.leading_axes()) {
                Some(all) => self.window.leading[axis] = all.start + range.start..all.start + range.end,
                None => self.part = self.part.narrow(axis, range.clone()),
            }
        }
        self
    }

    /// Its strides if it were a whole tensor.
    fn packed_strides(&self) -> Vec<usize> {
        self.part
            .shape()
            .into_iter()
            .scan(1usize, |next, extent| Some(std::mem::replace(next, next.saturating_mul(extent))))
            .collect()
    }
}

impl<T> Indexed<T, ReadWrite> {
    pub fn input(&self) -> Indexed<T, Read> {
        Indexed { part: self.part.input(), window: self.window.clone() }
    }
}

/// `result += left * right`, summed over the indices that the result lacks.
pub(super) struct Term<T> {
    pub left: Indexed<T, Read>,
    pub right: Option<Indexed<T, Read>>,
    pub result: Indexed<T, ReadWrite>,
}

impl<T> Clone for Term<T> {
    fn clone(&self) -> Self {
        Self { left: self.left.clone(), right: self.right.clone(), result: self.result.clone() }
    }
}

type Arguments<T> = ((In<Array<T>>, Window), Option<(In<Array<T>>, Window)>, (InOut<Array<T>>, Window));

impl<T: Scalar> Term<T> {
    fn of(((left, a), right, (result, c)): &Arguments<T>) -> Self {
        let right = right.clone().map(|(part, window)| Indexed { part, window });
        Self {
            left: Indexed { part: *left, window: a.clone() },
            right,
            result: Indexed { part: *result, window: c.clone() },
        }
    }

    /// The operands, and then the result.
    pub fn arrays(&self) -> [Option<Indexed<T, Read>>; 3] {
        [Some(self.left.clone()), self.right.clone(), Some(self.result.input())]
    }

    /// Each index, with its extent.
    pub fn extents(&self) -> Vec<(char, usize)> {
        let operands = || [&self.left].into_iter().chain(&self.right);
        let with_extent = |index| Some((index, operands().find_map(|operand| operand.extent(index))?));
        distinct(operands().map(|operand| &*operand.window.indices)).into_iter().filter_map(with_extent).collect()
    }

    pub fn flops(&self) -> f64 {
        let per_iteration = if self.right.is_none() {
            1.0
        } else if T::IS_COMPLEX {
            8.0
        } else {
            2.0
        };
        self.extents().iter().fold(per_iteration, |flops, &(_, extent)| flops * extent as f64)
    }

    /// The block borders of all three along `index`, in rising order.
    pub fn borders(&self, index: char) -> Vec<usize> {
        let mut borders = Vec::from_iter(self.arrays().iter().flatten().flat_map(|array| array.borders(index)));
        borders.sort_unstable();
        borders.dedup();
        borders
    }

    pub fn narrowed(self, index: char, range: &Range<usize>) -> Self {
        let (left, right) = (self.left.narrowed(index, range), self.right.map(|right| right.narrowed(index, range)));
        Self { left, right, result: self.result.narrowed(index, range) }
    }

    #[track_caller]
    pub fn submit(self, s: &Scope) {
        if self.flops() == 0.0 {
            return;
        }
        let suits_gpus = self.right.as_ref().is_some_and(|right| {
            let products = Products::for_gpus(&self.loops([
                &self.left.packed_strides(),
                &right.packed_strides(),
                &self.result.packed_strides(),
            ]));
            volume(&products.sides) >= LEAST_VOLUME_FOR_GPUS || volume(&products.outer) <= FEW_PRODUCTS
        });
        let (Self { left, right, result }, kind) = (self, if suits_gpus { on_cores_and_gpus() } else { on_cores() });
        s.submit(
            kind,
            ((left.part, left.window), right.map(|right| (right.part, right.window)), (result.part, result.window)),
        );
    }

    /// For views of the three parts with these strides.
    fn loops(&self, strides: [&[usize]; 3]) -> Vec<Loop> {
        let windows =
            [Some(&self.left.window), self.right.as_ref().map(|right| &right.window), Some(&self.result.window)];
        let stride = |array: usize, index| {
            windows[array].iter().flat_map(|it| it.axes_of(index)).map(|axis| strides[array][axis]).sum()
        };
        self.extents()
            .into_iter()
            .map(|(index, extent)| Loop { extent, strides: [A, B, C].map(|array| stride(array, index)) })
            .collect()
    }

    fn nest(&self, first: [*const T; 3], strides: [&[usize]; 3]) -> Nest<T> {
        let offset = |array: usize| self.arrays()[array].as_ref().map_or(0, |it| it.window.offset(strides[array]));
        Nest {
            first: [A, B, C].map(|array| first[array].wrapping_add(offset(array)).cast_mut()),
            loops: self.loops(strides),
        }
    }

    /// The earliest axis that has `index` in any of the three. Axis 0 is contiguous.
    fn first_axis(&self, index: char) -> Option<usize> {
        self.arrays().iter().flatten().flat_map(|it| it.window.axes_of(index)).min()
    }

    /// The indices of the batch, of the rows, of the columns and of the sum, each with the most contiguous first.
    fn sides(&self) -> [Vec<(char, usize)>; 4] {
        let (mut extents, mut sides) = (self.extents(), [(); 4].map(|()| Vec::new()));
        extents.sort_by_key(|&(index, _)| self.result.window.axes_of(index).next().or_else(|| self.first_axis(index)));
        for (index, extent) in extents {
            let side = match (
                self.result.has(index),
                self.left.has(index),
                self.right.as_ref().is_some_and(|it| it.has(index)),
            ) {
                (true, true, true) => 0,
                (true, true, false) => 1,
                (true, false, _) => 2,
                (false, ..) => 3,
            };
            sides[side].push((index, extent));
        }
        sides
    }

    fn split(self, s: &Split) {
        let extents = self.extents();
        let with_borders = extents.iter().map(|&(index, extent)| (self.borders(index), index, extent));
        let most_blocks = with_borders.max_by_key(|(borders, index, _)| (borders.len(), self.result.has(*index)));
        if let Some((borders, index, extent)) = most_blocks.filter(|(borders, ..)| !borders.is_empty()) {
            let middle = borders[borders.len() / 2];
            return [0..middle, middle..extent].iter().for_each(|half| self.clone().narrowed(index, half).submit(s));
        }
        // A side is halved at its last index, which leaves the others contiguous. Halves of a batch share nothing.
        // A contiguous index keeps a cache line, or the halves would each move all of its lines.
        let [batch, rows, cols, sum] = self.sides();
        let shortest = |index| if self.first_axis(index) == Some(0) { LINE } else { 1 };
        let last = |side: &[(char, usize)], is_cut: &dyn Fn(char) -> bool| {
            side.iter()
                .rfind(|&&(index, extent)| extent > shortest(index) && is_cut(index))
                .map(|&last| (len(side), last))
        };
        let in_result = |side| last(side, &|index| self.result.is_cut_along(index));
        let of_result = in_result(&batch)
            .map(|(len, last)| (len * len_of_longer(&rows, &cols), last))
            .or(in_result(&rows).max(in_result(&cols)));
        match (of_result, last(&sum, &|_| true)) {
            (longest, Some((depth, (index, extent)))) if longest.is_none_or(|(len, _)| depth > DEEP * len) => {
                let [first, second] = halves(extent).map(|half| self.clone().narrowed(index, &half));
                let partial = Array::<T>::temp(s, self.result.shape(), self.result.part);
                let partial = Indexed::new(partial, self.result.window.indices.to_vec());
                first.submit(s);
                Self { result: partial.clone(), ..second }.submit(s);
                Self { left: partial.input(), right: None, result: self.result }.submit(s);
            }
            (Some((_, (index, extent))), _) => {
                halves(extent).iter().for_each(|half| self.clone().narrowed(index, half).submit(s))
            }
            (None, _) => s.decline(),
        }
    }
}

fn len(side: &[(char, usize)]) -> usize {
    side.iter().map(|&(_, extent)| extent).product()
}

fn len_of_longer(rows: &[(char, usize)], cols: &[(char, usize)]) -> usize {
    len(rows).max(len(cols))
}

const fn kind<T: Scalar>() -> Kind<Arguments<T>> {
    Kind::<Arguments<T>>::new("contract")
        .cost(|args| Term::of(args).flops())
        .extent(|args| Term::of(args).sides().iter().map(|side| len(side)).max().unwrap_or(0))
        .split(|s, args| Term::of(&args).split(s))
        .cpu(|cx, ((a, _), b, (mut c, _))| {
            let (one, b) = (T::one(), b.map(|(b, _)| b));
            let strides = [a.strides(), b.as_ref().map_or(&[], |b| b.strides()), c.strides()]
                .map(|it| Vec::from_iter(it.iter().map(|&stride| stride as usize)));
            let first = [a.as_ptr(), b.as_ref().map_or(&raw const one, |b| b.as_ptr()), c.as_mut_ptr().cast_const()];
            let nest = Term::of(cx.args()).nest(first, strides.each_ref().map(Vec::as_slice));
            // SAFETY: each index has one extent in all three, which was checked when the contraction was made and which
            // narrowing keeps. So the loops stay inside the views. No index of the result is repeated.
            unsafe { nest.run(&mut cx.local::<Workspace<T>>()) };
            Ok(())
        })
}

fn on_cores<T: Scalar>() -> &'static Kind<Arguments<T>> {
    &const { kind::<T>() }
}

fn on_cores_and_gpus<T: Scalar>() -> &'static Kind<Arguments<T>> {
    &const {
        kind::<T>().cuda(|gpu, ((a, _), b, (mut c, _))| {
            let (b, _) = b.expect("only a product is given to a GPU");
            let first = [a.as_ptr(), b.as_ptr(), c.as_mut_ptr().cast_const()];
            // SAFETY: as on a core.
            unsafe { Term::of(gpu.args()).nest(first, [a.strides(), b.strides(), c.strides()]).enqueue(gpu) }
        })
    }
}
