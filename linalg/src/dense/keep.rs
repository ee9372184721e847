//! Factors that outlive a run: saved when they are done, or in checkpoints on the way. A save is a checkpoint with no stage left.

use std::path::Path;

use froth_core::{Checkpoints, Contents, Error, MAX_BLOCKS, Result, Runtime, Saved};
use froth_partition::{Matrix, Placement};
use serde::{Deserialize, Serialize};

use super::cut::Dimension;
use super::reduce::map_blocks;
use super::stages::{Progress, Stage, is_spread, stages};
use super::{Cholesky, Lu, Qr};
use crate::stored::{Format, hash_of_entry, hash_of_place, refusal};
use crate::{Op, Scalar};

/// A factorization offers about this many checkpoints, unless its memory suggests fewer.
const STAGES: usize = 32;

const FORMAT: Format = Format { name: "dense factors", version: 1 };
/// The other names in a save.
const STATE: &str = "dense factorization";
const FACTORS: &str = "factors";

/// One method's factors, which may be partly computed.
pub(super) trait Factorization<T: Scalar>: Sized {
    const METHOD: &str;
    /// Whether it reads the lower triangle alone.
    const IS_SYMMETRIC: bool = false;

    /// With no column factored.
    fn unfactored(rt: &Runtime, a: Matrix<T>) -> Self;

    /// For a matrix that equals `op` of itself, if the method minds which.
    fn mirrored_by(self, op: Op) -> Self {
        _ = op;
        self
    }

    /// With the rest of what [`contents`](Self::contents) has added to `factors`.
    fn loaded(rt: &Runtime, saved: &Saved, factors: Matrix<T>) -> Result<Self> {
        _ = saved;
        Ok(Self::unfactored(rt, factors))
    }

    fn matrix(&self) -> &Matrix<T>;

    fn contents(&self, of_matrix: Contents) -> Contents {
        of_matrix
    }

    /// The columns of blocks that a stage should have, if the matrix does not fit in memory.
    fn paged_width(&self, rt: &Runtime) -> Option<usize>;

    fn submit(&self, rt: &Runtime, stage: Stage);
}

/// What is saved beside the factors.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub method: String,
    /// Factors are loaded with the same, since panels follow them.
    pub borders: [Vec<u64>; 2],
    progress: Progress,
    /// The [`fingerprint`] of the matrix before it was factored, if that is known.
    pub matrix: Option<u64>,
    /// That of the system which [`solve`](super::solve) was given, of which the matrix may be a scaled copy.
    pub system: Option<u64>,
}

impl State {
    pub fn of(saved: &Saved) -> Result<Self> {
        FORMAT.check(saved)?;
        saved.value(STATE)
    }

    fn placement<T: Scalar, F: Factorization<T>>(&self) -> Option<Placement> {
        let [rows, cols] = self.borders.each_ref().map(|borders| Vec::from_iter(borders.iter().map(|&at| at as usize)));
        let are_borders = |borders: &[usize]| borders.first() == Some(&0) && borders.is_sorted_by(|a, b| a < b);
        let Progress { factored, applied } = self.progress;
        let is_sound = are_borders(&rows)
            && are_borders(&cols)
            && (rows.len() - 1).saturating_mul(cols.len() - 1) <= MAX_BLOCKS
            && applied <= factored
            && [applied, factored].iter().all(|at| cols.contains(at) || rows.contains(at));
        let deal = if F::IS_SYMMETRIC { Placement::symmetric(1) } else { Placement::block_cyclic(1) };
        is_sound.then(|| deal.row_borders(rows).column_borders(cols))
    }
}

pub(super) fn borders<T: Scalar>(a: &Matrix<T>) -> [Vec<u64>; 2] {
    let both = [Dimension::rows(a.part().input()), Dimension::cols(a.part().input())];
    both.map(|dimension| [0].into_iter().chain(dimension.blocks().iter().map(|block| block.end as u64)).collect())
}

/// A hash of the shape and the entries of `a`, or of its lower triangle. It does not depend on the blocks.
pub(super) fn fingerprint<T: Scalar>(rt: &Runtime, a: &Matrix<T>, lower: bool) -> Result<u64> {
    let blocks = super::fill::blocks_of(a, lower).into_iter().map(|block| block.input());
    let sums = map_blocks(rt, blocks, move |rows, cols, block| {
        let columns = cols.zip(block.columns()).map(|(j, column)| {
            let entries = rows.clone().zip(column).filter(|&(i, _)| !lower || i >= j);
            entries.map(|(i, &entry)| hash_of_entry(i, j, entry)).fold(0, u64::wrapping_add)
        });
        columns.fold(0, u64::wrapping_add)
    })?;
    Ok(sums.into_iter().fold(hash_of_place(a.dim().0, a.dim().1), u64::wrapping_add))
}

/// The fingerprints of a matrix and of its system.
pub(super) type Identity = (Option<u64>, Option<u64>);

fn contents<T: Scalar, F: Factorization<T>>(factors: &F, progress: Progress, (matrix, system): Identity) -> Contents {
    let state = State { method: F::METHOD.into(), borders: borders(factors.matrix()), progress, matrix, system };
    factors.contents(FORMAT.add_to(Contents::new()).value(STATE, &state).data(FACTORS, factors.matrix()))
}

pub(super) fn save<T: Scalar, F: Factorization<T>>(
    rt: &Runtime,
    factors: &F,
    folder: &Path,
    identity: Identity,
) -> Result<()> {
    let columns = factors.matrix().dim().1;
    rt.save(folder, contents(factors, Stage::whole(columns).progress(columns), identity))
}

/// Loads factors as far as they have come: in `placement`, or else in blocks like those that were saved.
pub(super) fn load<T: Scalar, F: Factorization<T>>(
    rt: &Runtime,
    saved: &Saved,
    placement: Option<Placement>,
) -> Result<(F, Progress)> {
    let state = State::of(saved)?;
    if state.method != F::METHOD {
        return Err(refusal(saved, format_args!("the factors of {}, not of {}", state.method, F::METHOD)));
    }
    let as_saved = state.placement::<T, F>().ok_or_else(|| refusal(saved, "impossible blocks"))?;
    let factors = Matrix::load(rt, saved, FACTORS, placement.unwrap_or(as_saved))?;
    if borders(&factors) != state.borders || factors.dim().0 < factors.dim().1 {
        return Err(refusal(saved, "factors in other blocks than this run has: give the same block size"));
    }
    let factors = F::loaded(rt, saved, factors)?;
    rt.wait().map(|()| (factors, state.progress))
}

/// Loads factors that are done.
pub(super) fn load_whole<T: Scalar, F: Factorization<T>>(rt: &Runtime, folder: &Path) -> Result<F> {
    let saved = Saved::open(rt, folder)?;
    let State { matrix, system, .. } = State::of(&saved)?;
    // These factors alone would solve another system than the user's.
    if system.is_some() && system != matrix {
        let way_out = "load them with `froth solve --load` or a `Keeper`";
        return Err(refusal(
            &saved,
            format_args!("the factors of a solve, which may have scaled its matrix: {way_out}"),
        ));
    }
    match load::<T, F>(rt, &saved, None)? {
        (factors, progress) if progress.factored == factors.matrix().dim().1 => Ok(factors),
        _ => Err(refusal(&saved, "a checkpoint of a factorization that has not ended")),
    }
}

/// Submits the stages that are left, and offers a checkpoint after each but the last. With `checkpoints` it waits for most.
pub(super) fn finish<T: Scalar, F: Factorization<T>>(
    rt: &Runtime,
    (factors, progress): (F, Progress),
    checkpoints: Option<&mut Checkpoints>,
    identity: Identity,
) -> Result<F> {
    let (a, columns) = (factors.matrix().part(), factors.matrix().dim().1);
    if progress.factored == columns {
        return Ok(factors);
    }
    let Some(checkpoints) = checkpoints else {
        factors.submit(rt, Stage { from: progress, ..Stage::whole(columns) });
        return Ok(factors);
    };
    let (blocks, paged_width) = (Dimension::diagonal(a.input()).blocks(), factors.paged_width(rt));
    // Ranks that put updates off would have to keep copies for them. Panels with pivots are a chain that updates must hide.
    let is_eager = paged_width.is_none() && (is_spread(rt, a, &blocks) || !F::IS_SYMMETRIC);
    for stage in stages(&blocks, progress, paged_width.unwrap_or(blocks.len().div_ceil(STAGES)), is_eager) {
        factors.submit(rt, stage);
        if stage.end < columns {
            // The stage before has ended, or nearly, and this one keeps the workers busy.
            if let Some(last) = stage.from.factored.checked_sub(1) {
                rt.fetch(a.submatrix(last..=last, last..=last))?;
            }
            checkpoints.offer(|| contents(&factors, stage.progress(columns), identity))?;
        }
    }
    Ok(factors)
}

/// Factors `a` with checkpoints, from the latest if there is one. That must be of the same matrix and method.
pub(super) fn resume<T: Scalar, F: Factorization<T>>(
    rt: &Runtime,
    a: Matrix<T>,
    checkpoints: &mut Checkpoints,
) -> Result<F> {
    let matrix = Some(fingerprint(rt, &a, F::IS_SYMMETRIC)?);
    let start = match checkpoints.latest() {
        None => (F::unfactored(rt, a), Progress::default()),
        Some(saved) if State::of(saved)?.matrix != matrix => return Err(of_another_matrix(saved)),
        Some(saved) => {
            drop(a);
            load(rt, saved, None)?
        }
    };
    finish(rt, start, Some(checkpoints), (matrix, None))
}

pub(super) fn of_another_matrix(saved: &Saved) -> Error {
    refusal(saved, "the factors of another matrix")
}

/// Gives the type of some factors its public methods.
macro_rules! keepable {
    ($factors:ident) => {
        impl<T: Scalar> $factors<T> {
            /// Waits for all tasks, and saves the factors in a folder that all ranks see.
            pub fn save(&self, rt: &Runtime, folder: impl AsRef<Path>) -> Result<()> {
                save(rt, self, folder.as_ref(), (None, None))
            }

            /// Loads factors that any number of ranks have saved, in blocks of the same size, and waits for them.
            pub fn load(rt: &Runtime, folder: impl AsRef<Path>) -> Result<Self> {
                load_whole(rt, folder.as_ref())
            }

            /// Factors `a` in stages, and [offers](Checkpoints::offer) a checkpoint after each. It waits for all but the last.
            ///
            /// If there is a checkpoint of the same matrix it goes on from that, in its blocks and with the same bits. One of
            /// another matrix is an error.
            ///
            /// # Panics
            /// If the shape of `a` does not suit the method.
            #[track_caller]
            pub fn with_checkpoints(rt: &Runtime, a: Matrix<T>, checkpoints: &mut Checkpoints) -> Result<Self> {
                let (rows, columns) = a.dim();
                let suits = rows == columns || rows > columns && Self::METHOD == "qr";
                assert!(suits, "{} cannot factor a matrix of shape {:?}", Self::METHOD, a.dim());
                resume(rt, a, checkpoints)
            }
        }
    };
}

keepable!(Cholesky);
keepable!(Lu);
keepable!(Qr);
