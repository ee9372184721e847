//! Keeps other packages from implementing the traits that add methods to parts, so that those can grow.

pub trait Sealed {}

impl<D, M> Sealed for froth_core::Part<D, M> {}
