//! Scaling rows and columns, so that one tolerance suits entries in any units.
//!
//! The leaves hold `R A C`, where the diagonal matrices `R` and `C` bring the largest entry off the diagonal near 1 in
//! each row and each column. The diagonal only limits how far a line is scaled up: a large entry there may be a
//! penalty, and scaling it down would push the rest of its column below the tolerance.

use std::ops::Range;

use froth_core::{Failure, Runtime};
use froth_kernels::{Real, Scalar};
use ndarray::{Array2, ArrayView2};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::HMatrixError;
use super::error::agreed;
use super::layout::spread;
use super::sample::evenly;
use super::source::{Source, not_finite, size_of_entry, small_size};

/// Sizes within this factor of each other need no scaling.
const EVEN: f64 = 64.0;
/// A line is tried at this many random places, and known by this many of its largest entries and by twice as many others.
const KNOWN: usize = 3;
/// A line is also tried at this many of the nearest points.
const NEIGHBOURS: usize = 6;
/// Each sweep about halves the exponents that are left.
const MOST_SWEEPS: usize = 40;

/// `R` and `C` in the user's numbering. They hold powers of two, so scaling rounds nothing.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

/// Some entries of a row or a column, each as the line that crosses it there and its size.
type Known = Vec<(usize, f64)>;

impl Scaling {
    /// The scaling of a matrix with this diagonal, or `None` if its sizes are even as they are.
    pub fn of<T: Scalar>(
        rt: &Runtime,
        source: &Source<T>,
        diagonal: &[f64],
        is_symmetric: bool,
    ) -> Result<Option<Scaling>, HMatrixError> {
        if agreed(rt, is_evenly_dominant(source, diagonal, is_symmetric))? {
            return Ok(None);
        }
        let known = known_entries(rt, source, is_symmetric)?;
        let [rows, columns] = equilibrate::<T>(&known, diagonal);
        Ok((!is_even(&rows) || !is_even(&columns)).then_some(Scaling { rows, columns }))
    }

    /// `ln det R + ln det C`
    pub fn log_det(&self) -> f64 {
        self.rows.iter().chain(&self.columns).map(|scale| scale.log2()).sum::<f64>() * std::f64::consts::LN_2
    }

    /// Scales the entries at some rows and columns, given row by row.
    pub fn apply<T: Scalar>(&self, rows: &[usize], columns: &[usize], entries: &mut [T]) {
        for (entries, &row) in entries.chunks_exact_mut(columns.len().max(1)).zip(rows) {
            for (entry, &column) in entries.iter_mut().zip(columns) {
                *entry = entry.scale(T::Real::from_f64(self.rows[row] * self.columns[column]));
            }
        }
    }
}

/// `x` with each row times a factor.
pub(super) fn scale_rows<T: Scalar>(x: ArrayView2<T>, factor: impl Fn(usize) -> f64) -> Array2<T> {
    Array2::from_shape_fn(x.dim(), |(row, column)| x[[row, column]].scale(T::Real::from_f64(factor(row))))
}

fn is_even(sizes: &[f64]) -> bool {
    let (least, most) =
        sizes.iter().fold((f64::INFINITY, 0.0f64), |(least, most), &size| (least.min(size), most.max(size)));
    least > 0.0 && most <= EVEN * least
}

/// The cheap test that most matrices pass: an even diagonal, and nothing much larger in a few rows and columns.
fn is_evenly_dominant<T: Scalar>(
    source: &Source<T>,
    diagonal: &[f64],
    is_symmetric: bool,
) -> Result<bool, HMatrixError> {
    if !is_even(diagonal) {
        return Ok(false);
    }
    let all = source.tree.order();
    for row in evenly(all.len(), 2 * source.unknowns_per_point()) {
        let dominates = |line: Array2<T>| line.iter().all(|entry| size_of_entry(entry) <= EVEN.sqrt() * diagonal[row]);
        if !dominates(source.entries(&[row], all)?) || !(is_symmetric || dominates(source.entries(all, &[row])?)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What is known of each of the user's rows, and of the column with its number. A task looks at each leaf.
fn known_entries<T: Scalar>(
    rt: &Runtime,
    source: &Source<T>,
    is_symmetric: bool,
) -> Result<Vec<[Known; 2]>, HMatrixError> {
    let tree = &source.tree;
    let by_leaf = spread::<Vec<(usize, [Known; 2])>>(rt, 1 << tree.depth());
    for (index, leaf) in tree.level(tree.depth()).enumerate() {
        let source = source.clone();
        rt.spawn(by_leaf.part().slice(index..=index), move |_, known| {
            known[0] = known_in(&source, source.tree.range(leaf), is_symmetric).map_err(Failure::typed)?;
            Ok(())
        });
    }
    let mut known = vec![<[Known; 2]>::default(); tree.order().len()];
    for (line, sides) in by_leaf.into_vec()?.into_iter().flatten() {
        for (side, entries) in sides.into_iter().enumerate() {
            // Both lines through an entry must know of it, or their scales would drift apart without end.
            for (other, size) in entries {
                known[line][side].push((other, size));
                known[other][1 - side].push((line, size));
            }
        }
    }
    Ok(known)
}

/// The rows at some positions, each with what is known of it and of its column.
fn known_in<T: Scalar>(
    source: &Source<T>,
    positions: Range<usize>,
    is_symmetric: bool,
) -> Result<Vec<(usize, [Known; 2])>, HMatrixError> {
    let order = source.tree.order();
    let tried = |position: usize| {
        let mut random = SmallRng::seed_from_u64(position as u64);
        let mut others = source.tree.neighbours(position, NEIGHBOURS * source.unknowns_per_point());
        others.extend((0..KNOWN).map(|_| random.random_range(0..order.len())));
        (order[position], Vec::from_iter(others.into_iter().filter(|&other| other != position).map(|at| order[at])))
    };
    let lines = Vec::from_iter(positions.map(tried));
    let known = |is_column: bool| {
        let place = move |line, other| if is_column { (other, line) } else { (line, other) };
        let places = lines.iter().flat_map(|(line, others)| others.iter().map(move |&other| place(*line, other)));
        let entries = source.gather(&Vec::from_iter(places)).map_err(not_finite)?;
        let mut sizes = entries.iter().map(size_of_entry);
        let known = lines.iter().map(|(_, others)| chosen(others.iter().copied().zip(sizes.by_ref()).collect()));
        Ok::<_, HMatrixError>(Vec::from_iter(known))
    };
    let along = known(false)?;
    let across = if is_symmetric { along.clone() } else { known(true)? };
    Ok(lines.iter().zip(along).zip(across).map(|(((line, _), along), across)| (*line, [along, across])).collect())
}

/// The entries of a line that are worth keeping.
fn chosen(mut known: Known) -> Known {
    known.retain(|&(_, size)| size > 0.0);
    // Those that are largest now may not be so once the lines that cross them are scaled.
    known.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rest = known.split_off(KNOWN.min(known.len()));
    known.extend(evenly(rest.len(), 2 * KNOWN).map(|index| rest[index]));
    known
}

/// How far each scaled diagonal entry may exceed 1: as far as it exceeds the small ones now.
///
/// A penalty so keeps its size, but a point with no neighbour in reach is not scaled up for that.
fn headroom(diagonal: &[f64]) -> Vec<f64> {
    let small = small_size(diagonal).max(f64::MIN_POSITIVE);
    diagonal.iter().map(|size| (size / small).max(1.0)).collect()
}

/// Ruiz's iteration, which divides each line by the root of its largest entry. Equal lines get equal scales, so a
/// Hermitian matrix stays so.
fn equilibrate<T: Scalar>(known: &[[Known; 2]], diagonal: &[f64]) -> [Vec<f64>; 2] {
    // The product of two scales is a normal number.
    let limit = T::Real::MIN_POSITIVE.to_f64().sqrt().recip();
    let (headroom, most_headroom) = (headroom(diagonal), (limit * T::EPSILON).sqrt());
    let mut scales = [vec![1.0; known.len()], vec![1.0; known.len()]];
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        scales = [0, 1].map(|side| {
            let (own, other) = (&scales[side], &scales[1 - side]);
            let rescaled = |line: usize| {
                let on_diagonal = diagonal[line] * other[line];
                let largest = match known[line][side].iter().map(|&(at, size)| size * other[at]).reduce(f64::max) {
                    Some(largest) => own[line] * largest.max(on_diagonal / headroom[line].min(most_headroom)),
                    None => own[line] * on_diagonal,
                };
                if largest == 0.0 {
                    return own[line];
                }
                is_settled &= (0.8..1.25).contains(&largest);
                (own[line] / largest.sqrt()).clamp(limit.recip(), limit)
            };
            (0..known.len()).map(rescaled).collect()
        });
        if is_settled {
            break;
        }
    }
    scales.map(|scales| scales.into_iter().map(|scale: f64| scale.log2().round().exp2()).collect())
}
