//! Choosing a rank's GPUs, and its performance models.

use super::builder::{Builder, or_variable};
use crate::device::Gpu;
use crate::error::{Error, Result};
use crate::exec::{Appetite, Devices};
use crate::model::{Cache, Models, Rates};
use crate::topology::Topology;
use std::path::PathBuf;

const MAX_GPUS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct GpuOptions {
    count: Option<usize>,
    emulated: Option<usize>,
    budget: Option<u64>,
    model_cache: Option<PathBuf>,
}

/// What a rank runs tasks on besides its cores, and what it knows of their speed.
pub(crate) struct Processors {
    pub(super) devices: Option<Devices>,
    pub(super) models: Models,
}

impl Builder {
    /// GPUs per rank (`FROTH_GPUS`). The default is the rank's share of those found; more than were found is an error.
    /// A simulation has none by default, and as many as this says.
    pub fn gpus(mut self, gpus: usize) -> Self {
        self.gpus.count = Some(gpus);
        self
    }

    /// Gives each rank emulated GPUs in place of real ones (`FROTH_EMULATED_GPUS`), for tests.
    ///
    /// Each has memory of its own, and runs the CPU kernels of the kinds that have a CUDA kernel.
    pub fn emulated_gpus(mut self, gpus: usize) -> Self {
        self.gpus.emulated = Some(gpus);
        self
    }

    /// The most bytes of blocks that a rank keeps on each GPU (`FROTH_GPU_BUDGET`). The default is most of what is free.
    pub fn gpu_budget(mut self, bytes: u64) -> Self {
        self.gpus.budget = Some(bytes);
        self
    }

    /// The file that keeps measured times between runs (`FROTH_MODEL_CACHE`), or `off` for none. The default is in
    /// `~/.cache/froth`.
    pub fn model_cache(mut self, file: impl Into<PathBuf>) -> Self {
        self.gpus.model_cache = Some(file.into());
        self
    }

    pub(crate) fn simulated_gpus(&self) -> Option<usize> {
        self.gpus.count.or(self.gpus.emulated)
    }

    pub(crate) fn simulated_processors(&self, rates: Rates, is_hostile: bool) -> Processors {
        let (gpus, budget) = (Gpu::emulated(self.simulated_gpus().unwrap_or(0)), self.gpus.budget);
        let appetite = if is_hostile { Appetite::Everything } else { Appetite::WhatIsFaster };
        Processors { devices: Devices::new(gpus, budget, appetite), models: Models::fixed(rates) }
    }
}

impl GpuOptions {
    pub fn with_environment(self) -> Result<Self> {
        let options = Self {
            count: or_variable(self.count, "FROTH_GPUS")?,
            emulated: or_variable(self.emulated, "FROTH_EMULATED_GPUS")?.filter(|&count| count > 0),
            budget: or_variable(self.budget, "FROTH_GPU_BUDGET")?,
            model_cache: or_variable(self.model_cache, "FROTH_MODEL_CACHE")?,
        };
        match options.count.max(options.emulated) {
            Some(gpus) if gpus > MAX_GPUS => {
                Err(Error::new(format!("gpus is {gpus}, and must be from 0 to {MAX_GPUS}")))
            }
            _ => Ok(options),
        }
    }

    /// The GPUs of this rank, or why it cannot have those that were asked for.
    pub fn find(&self, topology: &Topology) -> Result<Vec<Gpu>> {
        let found = match (self.count, self.emulated) {
            (Some(0), _) => Ok(Vec::new()),
            (count, Some(emulated)) => Ok(Gpu::emulated(emulated.min(count.unwrap_or(emulated)))),
            (count, None) => Gpu::find(topology, count),
        };
        let refuse = |count, has: String| Err(Error::new(format!("gpus is {count}, but {} has {has}", topology.host)));
        match (self.count, found) {
            (Some(count), Ok(found)) if found.len() < count => refuse(count, found.len().to_string()),
            (Some(count), Err(reason)) => refuse(count, format!("none: {reason}")),
            (_, found) => Ok(found.unwrap_or_default()),
        }
    }

    pub fn processors(&self, gpus: Vec<Gpu>, topology: &Topology) -> Processors {
        let cache = match &self.model_cache {
            Some(file) if file.as_os_str() == "off" => None,
            Some(file) => std::path::absolute(file).ok().map(Cache::at),
            None => Cache::of_host(&topology.host),
        };
        let models = Models::learning(cache, gpus.first().map_or("", |gpu| &gpu.name));
        let appetite = match (self.emulated, self.count) {
            (Some(_), _) => Appetite::Everything,
            (None, Some(_)) => Appetite::WhatIsFaster,
            (None, None) => Appetite::LargePrograms,
        };
        Processors { devices: Devices::new(gpus, self.budget, appetite), models }
    }
}
