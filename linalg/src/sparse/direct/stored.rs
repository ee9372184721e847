//! Factors that outlive a run.

use std::path::Path;

use froth_core::{Contents, Result, Runtime, Saved};
use serde::{Deserialize, Serialize};

use super::storage::Quarter;
use super::tree::Tree;
use super::whole::Whole;
use super::{Analysis, Factors, Method};
use crate::Scalar;
use crate::sparse::{SparseError, SparseMatrix};
use crate::stored::{Format, refusal};

const FORMAT: Format = Format { name: "sparse factors", version: 1 };
/// The other names in a save.
const HEADER: &str = "header";
const TREE: &str = "tree";
const SCALING: &str = "scaling";
const GROUPS: &str = "groups";
const SWAPS: &str = "swaps";

#[derive(Serialize, Deserialize)]
struct Header {
    method: Method,
    block: Option<usize>,
    fingerprint: u64,
}

fn name(node: usize, quarter: Quarter) -> String {
    format!("front {node} {}", quarter as usize)
}

impl Analysis {
    /// Whether a save holds sparse factors.
    #[doc(hidden)]
    pub fn is_in(saved: &Saved) -> bool {
        FORMAT.is_in(saved)
    }
}

impl<T: Scalar> Factors<T> {
    /// Saves the factors and their analysis in a folder that all ranks see, and waits for that.
    pub fn save(&self, rt: &Runtime, folder: impl AsRef<Path>) -> Result<()> {
        let header =
            Header { method: self.method(), block: self.analysis.block, fingerprint: self.matrix.fingerprint() };
        let mut contents = FORMAT.add_to(Contents::new()).value(HEADER, &header);
        contents = contents.value(TREE, &*self.analysis.tree).value(SCALING, &self.scaling);
        contents = contents.data(GROUPS, &self.storage.groups).data(SWAPS, &self.storage.swaps);
        for (node, quarter, matrix) in &self.storage.quarters {
            contents = contents.data(&name(*node, *quarter), matrix);
        }
        rt.save(folder, contents)
    }

    /// Loads the factors of `a`, on any number of ranks. Those of another matrix are an error.
    pub fn load(rt: &Runtime, saved: &Saved, a: &SparseMatrix<T>) -> Result<Self, SparseError> {
        FORMAT.check(saved)?;
        let (Header { method, block, fingerprint }, matrix) = (saved.value(HEADER)?, Whole::of(rt, a)?);
        if a.dim().0 != a.dim().1 || matrix.fingerprint() != fingerprint {
            return Err(refusal(saved, "the factors of another matrix").into());
        }
        let analysis = Analysis::of_tree(saved.value::<Tree>(TREE)?, block);
        analysis.check_memory::<T>(rt, method)?;
        let factors = Self::blank(rt, &analysis, method, matrix, saved.value(SCALING)?);
        saved.fill(rt, GROUPS, &factors.storage.groups)?;
        saved.fill(rt, SWAPS, &factors.storage.swaps)?;
        for (node, quarter, matrix) in &factors.storage.quarters {
            saved.fill(rt, &name(*node, *quarter), matrix)?;
        }
        rt.wait()?;
        Ok(factors)
    }
}
