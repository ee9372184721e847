//! Saving factors, and loading them for the same matrix.

use std::path::Path;
use std::sync::Arc;

use froth_core::{Contents, Error, Runtime, Saved};
use froth_kernels::{Real, Scalar};
use serde::{Deserialize, Serialize};

use super::builder::Prepared;
use super::cursor::Mirror;
use super::layout::{Layout, Levels};
use super::matrix::Problem;
use super::scaling::Scaling;
use super::settings::Symmetry;
use super::source::Source;
use super::summary::Summary;
use super::{Builder, Factors, HMatrix, HMatrixError};
use crate::stored::{Format, refusal};

const FORMAT: Format = Format { name: "factors of an H-matrix", version: 1 };
/// The other names in a save.
const STATE: &str = "H-matrix factorization";
const HALVES: [&str; 2] = ["lower", "upper"];
/// Only LDLᵀ has this. Its leaves have a name of their own, so that no reader takes them for those of Cholesky.
const MIRROR: &str = "mirror";
const MIRRORED: &str = "lower, with a mirror";

/// Entries of the same matrix may differ by this share of the largest from one build to another.
const ROUNDINGS: f64 = 1000.0;

/// What is saved beside the leaves.
#[derive(Serialize, Deserialize)]
struct State {
    /// The block tree depends on the ranks that built it.
    levels: Levels,
    tolerance: f64,
    /// A hash of the order of the points, and of the shapes of the leaves.
    structure: u64,
    /// The real and imaginary parts of some entries of each row.
    probes: Vec<[f64; 2]>,
    /// It is not found again, since a rounding of the entries can change it by a power of two.
    scaling: Option<Arc<Scaling>>,
}

fn structure<T>(Problem { source, layout, .. }: &Problem<T>) -> u64 {
    let leaves = layout.root.leaf_blocks().flat_map(|block| [block.rows().end, block.columns().end]);
    let words = source.tree.order().iter().copied().chain(leaves);
    words.fold(0, |hash: u64, word| (hash.rotate_left(23) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// For each row, its diagonal entry and one of a neighbour, which show a change in any one point, and a distant one.
fn probes<T: Scalar>(source: &Source<T>) -> Vec<[f64; 2]> {
    let order = source.tree.order();
    let pairs = (0..order.len()).flat_map(|at| [0, 1, order.len() / 3].map(|ahead| (at, (at + ahead) % order.len())));
    let places = Vec::from_iter(pairs.map(|(row, column)| (order[row], order[column])));
    let entries = source.exact.iter().flat_map(|exact| exact.gather(&places));
    entries.map(|entry| [entry.re().to_f64(), entry.im().to_f64()]).collect()
}

impl<T: Scalar> Factors<T> {
    /// Saves the factors in a folder that all ranks see. [`Builder::load_factors`] loads them, on any number of ranks.
    ///
    /// Those of a [`product`](HMatrix::product) are refused, since no builder describes it.
    pub fn save(&self, rt: &Runtime, folder: impl AsRef<Path>) -> Result<(), HMatrixError> {
        if self.original.is_some() {
            return Err(Error::new(
                "the factors of a product of H-matrices cannot be saved: no builder could load them",
            )
            .into());
        }
        Ok(rt.save(folder, self.add_to(Contents::new()))?)
    }

    /// Adds the factors to what a save or a checkpoint holds.
    pub fn add_to(&self, contents: Contents) -> Contents {
        let HMatrix { problem, lower, upper, mirror, .. } = &self.triangles;
        let (levels, tolerance) = (problem.layout.levels, self.tolerance());
        let (probes, scaling) = (probes(&problem.source), problem.source.scaling.clone());
        let state = State { levels, tolerance, structure: structure(problem), probes, scaling };
        let contents = FORMAT.add_to(contents).value(STATE, &state);
        if *mirror != Mirror::Plain {
            return contents.value(MIRROR, mirror).data(MIRRORED, lower);
        }
        let halves = HALVES.into_iter().zip(std::iter::once(lower).chain(upper));
        halves.fold(contents, |contents, (name, leaves)| contents.data(name, leaves))
    }
}

impl<T: Scalar> Builder<T> {
    /// Loads saved factors of this matrix, in place of assembling and factoring it. Those of another are refused.
    ///
    /// They keep the tolerance and the tiles that they were made with.
    pub fn load_factors(self, rt: &Runtime, saved: &Saved) -> Result<Factors<T>, HMatrixError> {
        FORMAT.check(saved)?;
        let refuse = |what: &str| Err(refusal(saved, what).into());
        let (state, Prepared { mut problem, accuracy }) = (saved.value::<State>(STATE)?, self.prepare(rt)?);
        if !problem.source.is_square() {
            return refuse("the factors of another matrix, which is square");
        }
        let mirror = if saved.has(MIRROR) { saved.value(MIRROR)? } else { Mirror::Plain };
        let symmetry = if mirror == Mirror::Conjugate { Symmetry::ComplexSymmetric } else { Symmetry::Hermitian };
        if mirror != Mirror::Plain && problem.settings.symmetry != symmetry {
            return refuse("the factors of another matrix, with another symmetry");
        }
        let (tree, metric) = (&problem.source.tree, problem.metric.as_deref());
        if !state.levels.suit(tree) {
            return refuse("the factors of another matrix, with other points");
        }
        problem.layout = Arc::new(Layout::at(state.levels, tree, metric, problem.settings, rt.ranks()));
        if structure(&problem) != state.structure {
            return refuse("the factors of another matrix, with other points or settings");
        }
        let entries = probes(&problem.source);
        let are_alike = |(now, then): (&[[f64; 2]], &[[f64; 2]])| {
            let slack =
                ROUNDINGS * T::EPSILON * now.as_flattened().iter().fold(0.0, |most: f64, part| most.max(part.abs()));
            now.as_flattened().iter().zip(then.as_flattened()).all(|(now, then)| (now - then).abs() <= slack)
        };
        let is_same =
            entries.len() == state.probes.len() && entries.chunks(3).zip(state.probes.chunks(3)).all(are_alike);
        if rt.all_gather(&is_same)?.contains(&false) {
            return refuse("the factors of another matrix, with other entries");
        }
        problem.source.scaling = state.scaling;
        let load = |name| {
            let leaves = problem.layout.tiles.leaves(rt);
            saved.fill(rt, name, &leaves).map(|()| leaves)
        };
        let lower = load(if mirror == Mirror::Plain { HALVES[0] } else { MIRRORED })?;
        let upper = saved.has(HALVES[1]).then(|| load(HALVES[1])).transpose()?;
        rt.wait()?;
        let (problem, accuracy) = (Arc::new(problem), Arc::new(accuracy.with_tolerance(state.tolerance)));
        let triangles = HMatrix { problem, accuracy, lower, upper, mirror };
        Ok(Factors { summary: Summary::of(rt, &triangles)?, triangles, original: None })
    }
}
