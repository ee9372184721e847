//! Data and its cuts.

pub mod cluster;

mod block_cyclic;
mod copy;
mod halo;
mod matrix;
#[cfg(doctest)]
mod misuse;
mod objects;
mod operators;
mod placement;
mod saving;
mod sealed;
mod stencil;
mod surround;
mod sweep;
mod symmetric;
mod tensor;
mod tensor_halo;
mod tensor_part;
mod tiles;
mod views;

pub use block_cyclic::BlockCyclic;
pub use copy::copy;
pub use halo::Halo;
pub use matrix::{Element, Matrix};
pub use objects::{At, Object, Objects};
pub use operators::{Max, Min, Sum};
pub use placement::Placement;
pub use stencil::{Cell, Haloed};
pub use tensor::Tensor;
pub use tensor_halo::{HaloedTensor, TensorCell, TensorHalo};
pub use tensor_part::TensorPart;
pub use tiles::Tiles;
pub use views::{DeviceTensor, DeviceTensorMut, DeviceView, DeviceViewMut};
