//! The entries that a file leaves out because a symmetry implies them.

use std::collections::HashMap;

use num_complex::Complex64;

use super::error::Fault;
use super::header::Visit;

/// Takes the line, row, column and value of an entry as the file lists it, or says why it cannot.
pub(super) type VisitListed<'a> = &'a mut dyn FnMut(u64, usize, usize, Complex64) -> Result<(), String>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    /// The most entries that `listed` ones stand for.
    pub fn most_entries(self, listed: usize) -> usize {
        listed.saturating_mul(if self == Self::General { 1 } else { 2 })
    }

    /// Visits the entries that `list` reads, and their mirror images. `declare_general` says how a file disowns the symmetry.
    pub fn entries(
        self,
        list: impl Fn(VisitListed) -> Result<(), Fault>,
        declare_general: &str,
        visit: Visit,
    ) -> Result<(), Fault> {
        let (mut below, mut above) = (false, false);
        list(&mut |_, row, column, value| {
            visit(row, column, value)?;
            let mirrored = match self {
                Self::General => return Ok(()),
                Self::Symmetric => value,
                Self::Skew => -value,
                Self::Hermitian => value.conj(),
            };
            if row == column {
                return self.check_diagonal(value);
            }
            below |= row > column;
            above |= row < column;
            visit(column, row, mirrored)
        })?;
        if !(below && above) {
            return Ok(());
        }
        // A file that lists both (i, j) and (j, i) may mean their sum, or each once.
        let mut lines_of = HashMap::new();
        list(&mut |line, row, column, _| match lines_of.get(&(column, row)) {
            Some(other) if row != column => Err(format!(
                "entry ({}, {}) mirrors that of line {other}: list one triangle, or {declare_general}",
                row + 1,
                column + 1
            )),
            _ => {
                lines_of.insert((row, column), line);
                Ok(())
            }
        })
    }

    fn check_diagonal(self, value: Complex64) -> Result<(), String> {
        match self {
            Self::Skew if value != Complex64::ZERO => Err("a skew-symmetric matrix has zeros on its diagonal".into()),
            Self::Hermitian if value.im.abs() > 16.0 * f64::EPSILON * value.re.abs() => {
                Err("a Hermitian matrix has a real diagonal".into())
            }
            _ => Ok(()),
        }
    }
}
