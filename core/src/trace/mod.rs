//! Seeing a run. A [`Tracer`] keeps a [`Log`] of one rank's tasks and times; everything else is derived from the logs of
//! all ranks once the run is over, so none of it depends on what had already finished when a task was submitted.
#![allow(dead_code)]

mod box_map;
mod critical_path;
mod log;
mod tracer;

pub(crate) use log::Lane;
pub(crate) use tracer::Tracer;
