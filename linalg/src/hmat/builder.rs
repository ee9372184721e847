//! Describing an H-matrix.

use std::sync::Arc;

use froth_core::Runtime;
use froth_kernels::Scalar;
use froth_partition::cluster::Geometry;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::accuracy::{Accuracy, Sizes, check_tolerance};
use super::echo::has_inner_echo;
use super::error::agreed;
use super::exact::{CALL_COST, Exact};
use super::matrix::{Points, Problem};
use super::metric::{Distance, Metric};
use super::outline::Watch;
use super::scaling::Scaling;
use super::settings::{Settings, Symmetry};
use super::source::{Source, check_range};
use super::{HMatrix, HMatrixError};

const LEAF_SIZE: usize = 192;
/// Complex arithmetic has four times the operations to hide a leaf's overhead behind.
const COMPLEX_LEAF_SIZE: usize = 96;

/// The points, the entries and the settings of an H-matrix that is not yet assembled. Every rank gives the same.
#[derive(Clone)]
#[must_use = "nothing is computed until `assemble`"]
pub struct Builder<T> {
    points: Points,
    exact: Exact<T>,
    distance: Option<Distance>,
    tolerance: f64,
    is_relative: bool,
    entry_size: Option<f64>,
    settings: Settings,
}

/// All of an H-matrix but its leaves.
pub(super) struct Prepared<T> {
    pub problem: Problem<T>,
    pub accuracy: Accuracy,
}

impl<T: Scalar> HMatrix<T> {
    /// The matrix whose entry `(i, j)` is `entry(i, j)`. Row and column `i` belong to row `i` of `points`, which has a
    /// column for each coordinate.
    pub fn from_entries(
        points: ArrayView2<f64>,
        entry: impl Fn(usize, usize) -> T + Send + Sync + 'static,
    ) -> Builder<T> {
        let entry = Arc::new(entry);
        let listed = entry.clone();
        let block = move |rows: &[usize], columns: &[usize], out: &mut [T]| match *columns {
            [column] => out.iter_mut().zip(rows).for_each(|(out, &row)| *out = entry(row, column)),
            _ => {
                for (out, &row) in out.chunks_exact_mut(columns.len()).zip(rows) {
                    out.iter_mut().zip(columns).for_each(|(out, &column)| *out = entry(row, column));
                }
            }
        };
        Builder::new(points, Exact { block: Arc::new(block), list: None, call_cost: CALL_COST }).lists(
            move |places, out| out.iter_mut().zip(places).for_each(|(out, &(row, column))| *out = listed(row, column)),
        )
    }

    /// The same from `block(rows, columns, out)`, which sets `out[[i, j]]` to the entry `(rows[i], columns[j])`.
    ///
    /// `out` arrives zeroed and stored by rows. It is a row, a column or a block, with over 100 entries on average.
    pub fn from_blocks(
        points: ArrayView2<f64>,
        block: impl Fn(&[usize], &[usize], ArrayViewMut2<T>) + Send + Sync + 'static,
    ) -> Builder<T> {
        let block = move |rows: &[usize], columns: &[usize], out: &mut [T]| {
            block(rows, columns, ArrayViewMut2::from_shape((rows.len(), columns.len()), out).expect("a whole block"));
        };
        Builder::new(points, Exact { block: Arc::new(block), list: None, call_cost: CALL_COST })
    }
}

impl<T: Scalar> Builder<T> {
    fn new(points: ArrayView2<f64>, exact: Exact<T>) -> Self {
        let (rows, periods) = (Arc::new(Geometry::new(points)), vec![f64::INFINITY; points.ncols()]);
        Builder {
            points: Points {
                rows,
                columns: None,
                periods,
                leaf_size: if T::IS_COMPLEX { COMPLEX_LEAF_SIZE } else { LEAF_SIZE },
            },
            exact,
            distance: None,
            tolerance: 1e-6f64.max(1000.0 * T::EPSILON),
            is_relative: false,
            entry_size: None,
            settings: Settings {
                symmetry: Symmetry::None,
                admissibility: 30.0,
                tile_size: None,
                sampled_rows: 128,
                checks_solves: true,
            },
        }
    }

    /// Gives a second function for scattered entries: `list(places, out)` sets `out[k]` to the entry at the row and the
    /// column `places[k]`.
    ///
    /// Without it, the function for blocks is asked for small blocks around them, at up to eight times their number.
    pub fn lists(self, list: impl Fn(&[(usize, usize)], &mut [T]) + Send + Sync + 'static) -> Self {
        Builder { exact: Exact { list: Some(Arc::new(list)), ..self.exact }, ..self }
    }

    /// Tells what a call of the function for blocks costs beside its entries, counted in entries: 64 by default, and at most 65,536.
    ///
    /// A dearer function, such as one of an interpreter, is asked for fewer and larger blocks. The matrix is the same.
    pub fn call_cost(self, entries: usize) -> Self {
        Builder { exact: Exact { call_cost: entries.min(1 << 16), ..self.exact }, ..self }
    }

    /// Gives the columns points of their own, as an array or as a [`Geometry`]. The matrix is then rectangular: it can be
    /// multiplied and added, but not factored.
    pub fn columns(self, columns: impl Into<Geometry>) -> Self {
        Builder { points: Points { columns: Some(Arc::new(columns.into())), ..self.points }, ..self }
    }

    /// Gives the element of each row a box, by its lowest and its highest corner. Blocks are approximated only where
    /// these lie apart, so a long element is not taken for a distant one.
    pub fn extents(self, low: ArrayView2<f64>, high: ArrayView2<f64>) -> Self {
        self.with_rows(|rows| rows.extents(low, high))
    }

    /// Gives each row a label. Rows with the same label stay in one cluster, where pivoting can exchange them.
    pub fn groups(self, labels: &[usize]) -> Self {
        self.with_rows(|rows| rows.groups(labels))
    }

    fn with_rows(self, change: impl FnOnce(Geometry) -> Geometry) -> Self {
        let rows = Arc::new(change(Arc::unwrap_or_clone(self.points.rows)));
        Builder { points: Points { rows, ..self.points }, ..self }
    }

    /// Declares the matrix Hermitian, or symmetric if it is real. Only half of it is stored, and Cholesky needs this.
    pub fn hermitian(self) -> Self {
        Builder { settings: Settings { symmetry: Symmetry::Hermitian, ..self.settings }, ..self }
    }

    /// Declares the matrix equal to its transpose, even if it is complex. Only half of it is stored, and
    /// [`ldlt`](HMatrix::ldlt) keeps it so.
    pub fn symmetric(self) -> Self {
        let symmetry = if T::IS_COMPLEX { Symmetry::ComplexSymmetric } else { Symmetry::Hermitian };
        Builder { settings: Settings { symmetry, ..self.settings }, ..self }
    }

    /// Declares that the kernel wraps around, with a period for each coordinate: infinite for one that does not.
    ///
    /// Assembly finds a seam by itself, but then evaluates many more entries.
    pub fn periods(self, periods: &[f64]) -> Self {
        Builder { points: Points { periods: periods.to_vec(), ..self.points }, ..self }
    }

    /// Gives the distance between the points of two rows as the kernel sees it, such as that along a globe. It must
    /// obey the triangle inequality. The coordinates still decide the clusters.
    pub fn distance(self, distance: impl Fn(usize, usize) -> f64 + Send + Sync + 'static) -> Self {
        Builder { distance: Some(Arc::new(distance)), ..self }
    }

    /// Sets the error of compression, relative to the diagonal entries: between 0 and 1. The default is 1e-6, or about
    /// 1e-4 in single precision.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Builder { tolerance, ..self }
    }

    /// Gives a rectangular matrix the size of entry that its tolerance is relative to, such as a kernel's value at distance 0.
    /// By default it is the largest entry of a typical row.
    pub fn entry_size(self, size: f64) -> Self {
        Builder { entry_size: Some(size), ..self }
    }

    /// Also holds each block to the tolerance relative to its own norm, so that a weak coupling keeps its digits.
    pub fn relative_to_blocks(self) -> Self {
        Builder { is_relative: true, ..self }
    }

    /// Sets the most points in a cluster that is not divided: at least 2, and by default 192, or 96 for complex
    /// entries.
    pub fn leaf_size(self, leaf_size: usize) -> Self {
        Builder { points: Points { leaf_size, ..self.points }, ..self }
    }

    /// Approximates the block of two clusters from a few of its entries when the smaller one's diameter is at most `eta`
    /// times their distance. The default is 30. With 0, every entry between clusters of distinct points is evaluated.
    pub fn admissibility(self, eta: f64) -> Self {
        Builder { settings: Settings { admissibility: eta, ..self.settings }, ..self }
    }

    /// Sets the most points on a side of a tile, the unit that ranks own. For the same tiles, results have the same bits
    /// on any number of ranks. By default one rank has one tile, and several share about `∛n` rows of them.
    pub fn tile_size(self, tile_size: usize) -> Self {
        Builder { settings: Settings { tile_size: Some(tile_size), ..self.settings }, ..self }
    }

    /// Sets the number of rows on which solves measure their residual: at least 1, and 128 by default. Points with
    /// many unknowns raise it to three rows for each.
    pub fn sampled_rows(self, sampled_rows: usize) -> Self {
        Builder { settings: Settings { sampled_rows, ..self.settings }, ..self }
    }

    /// Sets whether solves measure their residual by the exact entries, as they do by default. If not, they never call
    /// the function, and their residual is NaN. A factorization checks itself all the same.
    pub fn check_solves(self, checks_solves: bool) -> Self {
        Builder { settings: Settings { checks_solves, ..self.settings }, ..self }
    }

    /// Computes the leaves, each on its owner, and waits for them.
    pub fn assemble(self, rt: &Runtime) -> Result<HMatrix<T>, HMatrixError> {
        let Prepared { problem, accuracy } = self.prepare(rt)?;
        HMatrix::assemble(rt, Arc::new(problem), Arc::new(accuracy))
    }

    pub(super) fn prepare(self, rt: &Runtime) -> Result<Prepared<T>, HMatrixError> {
        self.check()?;
        let (tree, symmetry) = (self.points.tree()?, self.settings.symmetry);
        let metric = self.distance.map(|distance| agreed(rt, Metric::new(distance, &tree))).transpose()?;
        let mut source = Source::new(Some(self.exact), tree);
        let sizes = match self.entry_size {
            Some(size) => agreed(rt, source.sizes_of_rows(Some(size)))?,
            None => scale_and_measure(rt, &mut source, symmetry)?,
        };
        if symmetry != Symmetry::None {
            agreed(rt, source.check_symmetry(symmetry, self.tolerance, &sizes.diagonal))?;
        }
        let accuracy = Accuracy::new(self.tolerance, self.is_relative, &source.tree, &sizes);
        let has_echo = metric.is_none() && agreed(rt, has_inner_echo(&source))?;
        let watch = if has_echo { Watch::Everything } else { Watch::Outline };
        let problem = Problem::new(rt, self.points, source, metric.map(Arc::new), self.settings, watch);
        Ok(Prepared { problem, accuracy })
    }

    fn check(&self) -> Result<(), HMatrixError> {
        check_tolerance(self.tolerance)?;
        let Settings { admissibility, tile_size, sampled_rows, symmetry, .. } = self.settings;
        let (leaf_size, is_rectangular) = (self.points.leaf_size, self.points.columns.is_some());
        let refusal = match self {
            _ if leaf_size < 2 => format!("the leaf size must be at least 2, not {leaf_size}"),
            _ if !(0.0..f64::INFINITY).contains(&admissibility) => {
                format!("the admissibility must be finite and not negative, not {admissibility}")
            }
            _ if tile_size == Some(0) => "the tile size must be at least 1".to_owned(),
            _ if sampled_rows == 0 => "at least one row must be sampled".to_owned(),
            _ if is_rectangular && symmetry != Symmetry::None => {
                "a matrix whose columns have points of their own cannot be symmetric or Hermitian".to_owned()
            }
            _ if is_rectangular && self.distance.is_some() => {
                "a distance between rows does not suit columns with points of their own: give periods".to_owned()
            }
            _ if self
                .entry_size
                .is_some_and(|size| !(is_rectangular && size > 0.0 && check_range::<T>(0, size).is_ok())) =>
            {
                "the size of entry is for a rectangular matrix, and must be positive and neither huge nor tiny"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(HMatrixError::Setting(refusal))
    }
}

/// Scales a square matrix if its rows or its columns need it, and finds the sizes of its entries then.
pub(super) fn scale_and_measure<T: Scalar>(
    rt: &Runtime,
    source: &mut Source<T>,
    symmetry: Symmetry,
) -> Result<Sizes, HMatrixError> {
    if !source.is_square() {
        return agreed(rt, source.sizes_of_rows(None));
    }
    let mut diagonal = agreed(rt, source.diagonal())?;
    if let Some(scaling) = Scaling::of(rt, source, &diagonal, symmetry != Symmetry::None)? {
        source.scaling = Some(Arc::new(scaling));
        diagonal = agreed(rt, source.diagonal())?;
    }
    Ok(Sizes { oscillate: symmetry == Symmetry::ComplexSymmetric, ..agreed(rt, source.sizes(diagonal))? })
}
