//! A sparse matrix, and its product with a dense one.

use std::convert::Infallible;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use froth_core::{In, IntoArgs, MAX_EXTENT, Out, Runtime, Scope};
use froth_partition::{At, Matrix, Objects, Placement};

use super::assemble::{Machine, Share, Summary, assemble};
use super::layout::owner;
use super::panel::{Panel, Terms, covering};
use super::product::{Band, Product, bands};
use super::sampled::{Rows, sample_kind};
use super::{Layout, SparseError};
use crate::Scalar;

/// A matrix in compressed sparse rows, cut into blocks of rows that stay on their ranks.
pub struct SparseMatrix<T = f64> {
    shape: (usize, usize),
    borders: Vec<usize>,
    summaries: Vec<Summary>,
    bands: Vec<Arc<Band>>,
    panels: Objects<Panel<T>>,
    diagonal: Matrix<T>,
}

impl<T: Scalar> SparseMatrix<T> {
    /// Makes a matrix from `(row, column, value)` triplets, which are the same on every rank. Duplicates add up.
    pub fn from_triplets(
        rt: &Runtime,
        shape: (usize, usize),
        layout: Layout,
        triplets: impl IntoIterator<Item = (usize, usize, T), IntoIter: Clone>,
    ) -> Result<Self, SparseError> {
        let triplets = triplets.into_iter();
        Self::from_entries(rt, shape, layout, |visit| {
            triplets.clone().for_each(|(row, column, value)| visit(row, column, value));
            Ok::<_, Infallible>(())
        })
    }

    /// Makes a matrix from a source, such as a file, that calls `visit(row, column, value)` on each entry in any order.
    ///
    /// Every rank streams all the entries twice, and keeps those of its own rows. Duplicates add up. An error on one rank
    /// is returned on all.
    pub fn from_entries<E: Display>(
        rt: &Runtime,
        shape: (usize, usize),
        layout: Layout,
        entries: impl FnMut(&mut dyn FnMut(usize, usize, T)) -> Result<(), E>,
    ) -> Result<Self, SparseError> {
        let own = assemble(shape, layout, Machine::of(rt)?, entries);
        let all = rt.all_gather(&own.as_ref().map(|(_, summaries)| summaries.clone()).map_err(String::clone))?;
        let summaries = all.into_iter().collect::<Result<Vec<_>, _>>().map_err(SparseError::Entries)?.concat();
        let (Share { borders, panels, diagonal }, _) = own.map_err(SparseError::Entries)?;

        let mut panels = panels.into_iter();
        Ok(Self::new(rt, shape, borders, summaries, |_| panels.next().unwrap_or_default(), diagonal))
    }

    /// A matrix without values, of any size, for a [modelled simulation](froth_core::Simulation::modelled).
    ///
    /// `columns` gives the ranges of columns that a range of rows uses. Where kernels do run, all its entries are zero.
    ///
    /// # Panics
    /// If the shape is past the limit, or a range is outside it.
    #[doc(hidden)]
    #[track_caller]
    pub fn outline(
        rt: &Runtime,
        shape: (usize, usize),
        layout: Layout,
        entries_per_row: usize,
        columns: impl Fn(Range<usize>) -> Vec<Range<usize>>,
    ) -> Result<Self, SparseError> {
        assert!(shape.0.max(shape.1) <= MAX_EXTENT, "a sparse matrix has at most {MAX_EXTENT} rows or columns");
        let Machine { ranks, cores, .. } = Machine::of(rt)?;
        let borders = layout.even_borders(shape.0, shape.0 * entries_per_row, ranks, cores);
        let summary = |rows: &[usize]| Summary {
            ranges: covering(columns(rows[0]..rows[1])),
            non_zeros: (rows[1] - rows[0]) * entries_per_row,
            ..Summary::default()
        };
        let summaries = Vec::from_iter(borders.windows(2).map(summary));
        let end = summaries.iter().filter_map(|summary| Some(summary.ranges.last()?.end)).max().unwrap_or(0);
        assert!(end <= shape.1, "a range of columns ends at {end}, outside a matrix of shape {shape:?}");
        let empty = |block: usize| Panel::new(vec![0; borders[block + 1] - borders[block] + 1], &[]).0;
        Ok(Self::new(rt, shape, borders.clone(), summaries, empty, Vec::new()))
    }

    /// Each rank is asked for its own panels, in order, and has the diagonal entries of its rows.
    fn new(
        rt: &Runtime,
        shape: (usize, usize),
        borders: Vec<usize>,
        summaries: Vec<Summary>,
        panel: impl FnMut(usize) -> Panel<T>,
        diagonal: Vec<T>,
    ) -> Self {
        let (mut diagonal, blocks) = (diagonal.into_iter(), borders.len() - 1);
        let bytes = |block: usize| summaries.get(block).map_or(0, |summary| summary.non_zeros) * (4 + size_of::<T>());
        let one_each = Placement::block_cyclic(1).owners(move |block, _, ranks| owner(block, blocks, ranks));
        let panels = Objects::from_fn(rt, blocks, one_each, bytes, panel);
        let diagonal = Matrix::from_blocks(rt, (shape.0, 1), placement(&borders), |_, _, block| {
            block.into_iter().zip(&mut diagonal).for_each(|(to, value)| *to = value);
        });
        Self { shape, bands: bands(&borders, &summaries, rt.ranks()), borders, summaries, panels, diagonal }
    }

    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.shape
    }

    /// The number of entries that are not zero.
    pub fn non_zeros(&self) -> usize {
        self.summaries.iter().map(|summary| summary.non_zeros).sum()
    }

    /// The first row of each block, and the number of rows.
    pub fn row_borders(&self) -> &[usize] {
        &self.borders
    }

    /// The placement that keeps the rows of a vector, or of a dense matrix, with those of this matrix.
    pub fn placement(&self) -> Placement {
        placement(&self.borders)
    }

    /// The diagonal entry of each row, as a vector to read.
    pub fn diagonal(&self) -> In<Matrix<T>> {
        self.diagonal.part().input()
    }

    /// The greatest sum of a row's absolute values.
    pub fn infinity_norm(&self) -> f64 {
        self.summaries.iter().map(|summary| summary.norm).fold(0.0, f64::max)
    }

    /// Whether it equals its conjugate transpose exactly, by a 64-bit hash of the entries.
    pub fn is_hermitian(&self) -> bool {
        let asymmetry = self.summaries.iter().map(|summary| summary.asymmetry).fold(0, u64::wrapping_add);
        self.shape.0 == self.shape.1 && asymmetry == 0
    }

    /// Whether the real part of every diagonal entry is positive, as in a positive definite matrix.
    pub fn has_positive_diagonal(&self) -> bool {
        self.bad_diagonal().is_none()
    }

    pub(super) fn bad_diagonal(&self) -> Option<usize> {
        self.summaries.iter().find_map(|summary| summary.bad_diagonal)
    }

    /// Calls `visit` with the columns and the values of each row in turn, on every rank.
    pub(super) fn for_each_row(&self, rt: &Runtime, mut visit: impl FnMut(&[u32], &[T])) -> froth_core::Result<()> {
        let mut visit = |block: usize, panel: &Panel<T>| panel.for_each_row(&self.summaries[block].ranges, &mut visit);
        if rt.ranks() == 1 {
            let panels = self.panels.part().input();
            return rt.visit_local(panels, |piece| piece.rows.zip(piece.view).for_each(|(at, it)| visit(at, it)));
        }
        rt.fetch(&self.panels)?.iter().enumerate().for_each(|(block, panel)| visit(block, panel));
        Ok(())
    }

    /// Submits `y = A x`, for vectors or dense matrices with any placement; [`placement`](Self::placement) is the best.
    ///
    /// Each block is one task, which waits for and fetches only the rows of `x` that its entries use.
    #[track_caller]
    pub fn multiply(&self, s: &Scope, x: impl IntoArgs<In<Matrix<T>>>, y: impl IntoArgs<Out<Matrix<T>>>) {
        self.add_up(s, Terms::Signed, x.into_args(), y.into_args());
    }

    /// Gives every rank all the entries, as `(row, column, value)`, row by row.
    pub fn to_triplets(&self, rt: &Runtime) -> froth_core::Result<Vec<(usize, usize, T)>> {
        let (mut triplets, mut row) = (Vec::with_capacity(self.non_zeros()), 0);
        self.for_each_row(rt, |columns, values| {
            triplets.extend(columns.iter().zip(values).map(|(&column, &value)| (row, column as usize, value)));
            row += 1;
        })?;
        Ok(triplets)
    }

    pub(crate) fn transposed(&self, rt: &Runtime) -> froth_core::Result<Self> {
        let triplets = self.to_triplets(rt)?.into_iter().map(|(row, column, value)| (column, row, value));
        Self::from_triplets(rt, (self.shape.1, self.shape.0), Layout::by_non_zeros(), triplets)
            .map_err(froth_core::Error::new)
    }

    /// This matrix times `left rightᵀ`, entry by entry. Each block is computed by its owner, and then all ranks get all.
    pub(crate) fn sampled(&self, rt: &Runtime, left: In<Matrix<T>>, right: In<Matrix<T>>) -> froth_core::Result<Self> {
        let blocks = self.borders.len() - 1;
        let one_each = Placement::block_cyclic(1).owners(move |block, _, ranks| owner(block, blocks, ranks));
        let results = Objects::placed(rt, vec![Rows::<T>::new(); blocks], one_each);
        for (block, (rows, Summary { ranges, .. })) in self.borders.windows(2).zip(&self.summaries).enumerate() {
            let needed = Vec::from_iter(ranges.iter().map(|range| right.slice(range.clone())));
            let (panel, result) = (self.panels.part().at(block), results.part().at(block));
            rt.submit(sample_kind(), (panel, Arc::new(ranges.clone()), left.slice(rows[0]..rows[1]), needed, result));
        }
        let rows = results.into_vec()?.concat();
        let triplets =
            rows.iter().enumerate().flat_map(|(i, row)| row.iter().map(move |&(j, value)| (i, j as usize, value)));
        Self::from_triplets(rt, self.shape, Layout::by_non_zeros(), triplets).map_err(froth_core::Error::new)
    }

    #[track_caller]
    pub(super) fn add_up(&self, s: &Scope, terms: Terms, x: In<Matrix<T>>, y: Out<Matrix<T>>) {
        assert!(
            (y.nrows(), x.nrows()) == self.shape && x.ncols() == y.ncols(),
            "a sparse matrix of shape {:?} cannot take {:?} to {:?}",
            self.shape,
            x.dim(),
            y.dim()
        );
        Product { panels: self.panels.part().input(), x, y, terms }.submit(s, &self.bands);
    }
}

fn placement(borders: &[usize]) -> Placement {
    let blocks = borders.len() - 1;
    Placement::single().row_borders(borders).owners(move |block, _, ranks| owner(block, blocks, ranks))
}
