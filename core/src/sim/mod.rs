//! A cluster on a virtual clock. It drives the real graph, planner, protocol and policy, one step at a time.

mod cluster;
mod gpu;
mod host;
mod replay;
mod timing;

use crate::error::{Error, Result};
use crate::policy::{Decision, Offer};
use crate::runtime::{Builder, Runtime, Stats};
use crate::trace::{Calibration, Recording};
use cluster::Cluster;
use replay::{GPU_COST_PER_NANOSECOND, Replay};
use std::sync::Arc;
use timing::Timing;

/// Runs a program on simulated ranks, deterministically.
///
/// - [`Simulation::hostile`] is a test bed: real kernels and real data, under a schedule drawn from a seed.
/// - [`Simulation::modelled`] predicts a run: no kernel runs and no block is allocated, and time follows from the tasks'
///   costs and the machine's rates. Data reads as zeros and defaults.
#[derive(Clone)]
#[must_use]
pub struct Simulation {
    settings: Builder,
    ranks: usize,
    timing: Timing,
}

/// The outcome of a [`Simulation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulated<T> {
    /// What the program returned, on each rank.
    pub results: Vec<T>,
    /// When the last rank ended, on the virtual clock.
    pub seconds: f64,
    /// No schedule of the same kernels is faster: the longest of the critical path, the cores' work over all cores,
    /// and the GPUs' work over all GPUs.
    pub bound_seconds: f64,
    /// The longest chain of kernels in which each reads what the one before it wrote.
    pub critical_path_seconds: f64,
    /// The CPU workers of each rank.
    pub workers: usize,
    /// The GPUs of each rank.
    pub gpus: usize,
    /// The time that cores spent in kernels, over all ranks.
    pub busy_seconds: f64,
    /// The longest that one rank's link spent sending.
    pub sending_seconds: f64,
    /// How often workers read or wrote the queues and counters of others, or those that all share.
    #[doc(hidden)]
    pub shared_accesses: u64,
}

impl<T, E> Simulated<Result<T, E>> {
    /// For a program that returns a `Result`: the error of the first rank that has one, or else the plain results.
    pub fn transpose(self) -> Result<Simulated<T>, E> {
        let Self {
            results,
            seconds,
            bound_seconds,
            critical_path_seconds,
            workers,
            gpus,
            busy_seconds,
            sending_seconds,
            shared_accesses,
        } = self;
        let results = results.into_iter().collect::<Result<_, E>>()?;
        Ok(Simulated {
            results,
            seconds,
            bound_seconds,
            critical_path_seconds,
            workers,
            gpus,
            busy_seconds,
            sending_seconds,
            shared_accesses,
        })
    }
}

impl Simulation {
    /// The most ranks. Each has a thread, which is parked except in its turn.
    pub const MAX_RANKS: usize = 4096;

    /// A prediction, by default for ranks of 8 cores at 50 GFLOP/s on a network of 12.5 GB/s and 2 µs.
    pub fn modelled(ranks: usize) -> Self {
        Self { settings: Builder::default(), ranks, timing: Timing::default() }
    }

    /// A test bed, by default with 2 workers a rank. The seed draws how long kernels, messages and submissions take, and
    /// which ready task runs next.
    pub fn hostile(ranks: usize, seed: u64) -> Self {
        Self { timing: Timing { seed: Some(seed), ..Timing::default() }, ..Self::modelled(ranks) }
    }

    /// The settings of each rank's runtime.
    pub fn settings(self, settings: Builder) -> Self {
        Self { settings, ..self }
    }

    /// The rate of a core, in 10⁹ units of a kind's cost per second.
    pub fn core_gflops(mut self, gflops: f64) -> Self {
        self.timing.core_gflops = gflops;
        self
    }

    /// How many cores of a rank share a cache, and how many a NUMA node. By default all do. It changes where schedulers
    /// put tasks, but not how long those take.
    #[track_caller]
    pub fn cores_sharing(mut self, cache: usize, numa_node: usize) -> Self {
        assert!(cache > 0 && numa_node > 0, "a cache and a NUMA node have at least one core");
        self.timing.cores = Some([cache, numa_node]);
        self
    }

    /// The rate of a GPU on large kernels, in the same units. The default is 50 000, about an H100's.
    ///
    /// A rank has as many GPUs as [`Builder::gpus`] says.
    pub fn gpu_gflops(mut self, gflops: f64) -> Self {
        self.timing.gpu_gflops = gflops;
        self
    }

    /// The bandwidth between the host and each GPU in each direction, in GB/s. The default is 50.
    pub fn gpu_link(mut self, gigabytes_per_second: f64) -> Self {
        self.timing.gpu_link_gbs = gigabytes_per_second;
        self
    }

    /// The bandwidth of each rank's link in each direction, in GB/s, and the latency in microseconds.
    pub fn network(mut self, gigabytes_per_second: f64, latency_microseconds: f64) -> Self {
        (self.timing.network_gbs, self.timing.latency_us) = (gigabytes_per_second, latency_microseconds);
        self
    }

    /// The bandwidth of each rank's [disk](Builder::disk), for reads and writes together, in GB/s. The default is 1.
    pub fn disk_bandwidth(mut self, gigabytes_per_second: f64) -> Self {
        self.timing.disk_gbs = gigabytes_per_second;
        self
    }

    /// Sets how many seconds a kernel takes on a core, from its kind's name and its cost; `None` leaves the default.
    pub fn kernel_seconds(mut self, model: impl Fn(&str, f64) -> Option<f64> + Send + Sync + 'static) -> Self {
        self.timing.kernels = Some(Arc::new(move |label, cost| model(label.name, cost)));
        self
    }

    /// Takes the time of a kernel on a core from those of its kind, and of a like cost, in a recording.
    pub fn calibrated(mut self, recording: &Recording) -> Self {
        let calibration = Calibration::of(recording);
        self.timing.kernels = Some(Arc::new(move |label, cost| calibration.seconds(label, cost)));
        self
    }

    /// Runs a recording on these ranks and this network, with processors `speedup` times as fast as the recorded ones.
    ///
    /// Bubbles split as they did, whatever the policy, and each kernel stays on its kind of processor. The workers and
    /// GPUs default to those recorded. On another number of ranks, blocks are dealt cyclically.
    pub fn replay(&self, recording: &Recording, speedup: f64) -> Result<Simulated<Stats>> {
        if !(1e-3..=1e3).contains(&speedup) {
            return Err(Error::new(format!("the speedup is {speedup}, and must be from 0.001 to 1000")));
        }
        let mut settings = self.settings.clone().split_policy(|_: &Offer| Decision::Split).with_environment()?;
        settings.workers.get_or_insert(recording.workers());
        let gpus = settings.simulated_gpus().unwrap_or(recording.gpus());
        let settings = settings.gpus(gpus);
        let timing = Timing {
            seed: None,
            core_gflops: speedup,
            gpu_gflops: speedup * GPU_COST_PER_NANOSECOND,
            kernels: None,
            ..self.timing.clone()
        };
        let replay = Replay::new(recording, self.ranks, gpus, speedup)?;
        let simulation = Self { settings, timing, ranks: self.ranks };
        simulation.run(|rt| replay.play(rt).and_then(|()| rt.stats()))?.transpose()
    }

    /// Runs `program` on every rank. A panic of the program is passed on, and a deadlock is an error.
    pub fn run<T: Send>(&self, program: impl Fn(&Runtime) -> T + Sync) -> Result<Simulated<T>> {
        if !(1..=Self::MAX_RANKS).contains(&self.ranks) {
            return Err(Error::new(format!(
                "a simulation has from 1 to {} ranks, not {}",
                Self::MAX_RANKS,
                self.ranks
            )));
        }
        self.timing.check()?;
        Cluster::run(self.settings.clone().with_environment()?, self.ranks, self.timing.clone(), &program)
    }
}
