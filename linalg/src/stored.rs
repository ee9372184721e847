//! What the saves of all solvers share: a version, the wording of a refusal, and the hash that tells matrices apart.
//!
//! A save names the Rust type of each entry. So the names of the saved types are part of its format, as their fields are.

use std::fmt::Display;

use froth_core::{Contents, Error, Result, Saved};

use crate::{Real, Scalar};

/// A kind of save. Its version is an entry of its own, which can be read whatever becomes of the others.
pub struct Format {
    /// The name of that entry. It also follows "holds no" in a message.
    pub name: &'static str,
    pub version: u32,
}

impl Format {
    pub fn add_to(&self, contents: Contents) -> Contents {
        contents.value(self.name, &self.version)
    }

    pub fn is_in(&self, saved: &Saved) -> bool {
        saved.has(self.name)
    }

    /// Refuses a save of another kind or version.
    pub fn check(&self, saved: &Saved) -> Result<()> {
        let Self { name, version } = *self;
        if !self.is_in(saved) {
            return Err(refusal(saved, format_args!("no {name}")));
        }
        match saved.value::<u32>(name)? {
            found if found == version => Ok(()),
            found => Err(refusal(saved, format_args!("`{name}` of version {found}, and this build reads {version}"))),
        }
    }
}

/// The error that a save holds `what`, which is not what was wanted.
pub fn refusal(saved: &Saved, what: impl Display) -> Error {
    Error::new(format!("{} holds {what}", saved.folder().display()))
}

#[inline]
fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

#[inline]
pub(crate) fn hash_of_place(row: usize, column: usize) -> u64 {
    mix(1, (row as u64) << 32 | column as u64)
}

/// The fingerprint of a matrix is the wrapping sum of these. It is saved with the factors, so it must never change.
#[inline]
pub(crate) fn hash_of_entry<T: Scalar>(row: usize, column: usize, entry: T) -> u64 {
    // Adding zero makes a negative zero positive.
    let bits = |part: T::Real| (part.to_f64() + 0.0).to_bits();
    mix(mix(hash_of_place(row, column), bits(entry.re())), bits(entry.im()))
}
