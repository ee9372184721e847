//! Data and its cuts.

pub mod cluster;

mod matrix;
mod objects;
mod placement;
mod tiles;
mod views;

pub use matrix::{Element, Matrix};
pub use objects::{Object, Objects};
pub use placement::Placement;
pub use tiles::Tiles;
pub use views::{DeviceView, DeviceViewMut};
