//! Where [`solve_keeping`](super::solve_keeping) takes its factors from, and where it puts them.
//!
//! A solve may factor several matrices in turn, such as a scaled copy after the system's own. Stored factors stand in for the
//! one that they were made from.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use froth_core::{Checkpoints, Result, Runtime, Saved};
use froth_partition::{Matrix, Placement};

use super::keep::{self, Factorization, State, fingerprint};
use super::stages::Progress;
use super::{Method, SolveOptions};
use crate::stored::refusal;
use crate::{Op, Scalar};

/// Stored factors for a solve to begin with, and folders for those that it makes.
#[derive(Default)]
#[must_use]
pub struct Keeper {
    loaded: Option<Saved>,
    save_to: Option<PathBuf>,
    checkpoints: Option<RefCell<Checkpoints>>,
    system: Cell<Option<u64>>,
    has_resumed: Cell<bool>,
}

impl Keeper {
    /// It keeps nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the factors from a save, in place of factoring. Those of another matrix are an error.
    pub fn load(self, saved: Saved) -> Self {
        Self { loaded: Some(saved), ..self }
    }

    /// Saves the factors in this folder.
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self { save_to: Some(folder.into()), ..self }
    }

    /// Offers checkpoints while factoring, and goes on from the latest. One of another matrix is an error.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints: Some(checkpoints.into()), ..self }
    }

    /// Whether a solve has used stored factors, whole or in part.
    pub fn has_resumed(&self) -> bool {
        self.has_resumed.get()
    }

    /// `options` with the block of the stored factors, if there are any. Use these to ask for the ownership of blocks.
    pub fn adjust(&self, options: SolveOptions) -> Result<SolveOptions> {
        let Some(saved) = self.stored() else { return Ok(options) };
        let side = State::of(&saved)?.borders.iter().filter_map(|borders| borders.get(1)).max().copied();
        Ok(options.block(side.unwrap_or(1).clamp(1, froth_core::MAX_EXTENT as u64) as usize))
    }

    fn stored(&self) -> Option<Saved> {
        self.loaded.clone().or_else(|| self.checkpoints.as_ref()?.borrow().latest().cloned())
    }

    fn is_idle(&self) -> bool {
        self.loaded.is_none() && self.save_to.is_none() && self.checkpoints.is_none()
    }

    /// Notes which system is solved, given its matrix as the first method stores it, and checks what is stored against it.
    /// Returns the method of that.
    pub(super) fn identify<T: Scalar>(
        &self,
        rt: &Runtime,
        matrix: impl FnOnce() -> Matrix<T>,
        is_lower: impl FnOnce() -> bool,
    ) -> Result<Option<Method>> {
        if self.is_idle() {
            return Ok(None);
        }
        self.system.set(Some(fingerprint(rt, &matrix(), is_lower())?));
        let Some(saved) = self.stored() else { return Ok(None) };
        let state = State::of(&saved)?;
        if state.system.is_none() {
            return Err(refusal(&saved, "factors that no solve has saved, so their system is not known"));
        } else if state.system != self.system.get() {
            return Err(keep::of_another_matrix(&saved));
        }
        Ok([Method::Cholesky, Method::Ldlt, Method::Lu, Method::Qr]
            .into_iter()
            .find(|method| method.to_string() == state.method))
    }

    pub(super) fn factor<T: Scalar, F: Factorization<T>>(
        &self,
        rt: &Runtime,
        a: Matrix<T>,
        placement: &Placement,
        mirror: Op,
    ) -> Result<F> {
        let matrix = (!self.is_idle()).then(|| fingerprint(rt, &a, F::IS_SYMMETRIC)).transpose()?;
        let is_its_own =
            |saved: &Saved| State::of(saved).is_ok_and(|state| state.method == F::METHOD && state.matrix == matrix);
        // What this keeper writes may have removed the files that it has loaded once.
        let may_be_gone = self.has_resumed() && (self.save_to.is_some() || self.checkpoints.is_some());
        let start = match self.stored().filter(is_its_own) {
            Some(saved) if !may_be_gone => {
                self.has_resumed.set(true);
                drop(a);
                keep::load(rt, &saved, Some(placement.clone()))?
            }
            _ => (F::unfactored(rt, a).mirrored_by(mirror), Progress::default()),
        };
        let (identity, mut checkpoints) =
            ((matrix, self.system.get()), self.checkpoints.as_ref().map(RefCell::borrow_mut));
        let factors = keep::finish(rt, start, checkpoints.as_deref_mut(), identity)?;
        if let Some(folder) = &self.save_to {
            keep::save(rt, &factors, folder, identity)?;
        }
        Ok(factors)
    }
}
