//! Choosing a runtime's settings.

use super::Runtime;
use super::gpus::{GpuOptions, Processors};
use super::memory::MemoryOptions;
use crate::error::{Error, Result};
use crate::exec::{Choosers, Engine, HostMemory, Threads};
use crate::net::Network;
use crate::policy::{Policy, SplitPolicy};
use crate::schedule::{Factory, Scheduler, Scheduling};
use crate::settings::{Balance, Margin, Settings};
use crate::topology::{Binding, Cores, WorkerOptions, allowed_cpus};
use crate::trace::Outputs;
use crate::transport::{self, Connection, Fabric};
use crate::variable::{Switch, or_size_variable};
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use crate::variable::or_variable;

const MAX_MARGIN: usize = 6;
const MAX_WORKERS: usize = 4096;
const STACK_BYTES: std::ops::RangeInclusive<usize> = 100_000..=100_000_000_000;

/// One rank gains nothing from looking far ahead, and a small graph stays in cache. Several must see messages coming.
const WINDOW_PER_WORKER: usize = 1024;
const WINDOW_WITH_RANKS: usize = 16384;

/// The settings of a [`Runtime`]. What is not set here comes from the variable that each method names, or is the default.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) workers: Option<usize>,
    threads: WorkerOptions,
    mpi: Option<Switch>,
    pub(super) gpus: GpuOptions,
    pub(super) memory: MemoryOptions,
    policy: Option<Arc<dyn SplitPolicy>>,
    pub(crate) scheduling: Option<Scheduling>,
    /// It overrides `scheduling`.
    pub(crate) scheduler: Option<Factory>,
    margin: Option<usize>,
    window: Option<usize>,
    copy_budget: Option<u64>,
    fan_out: Option<usize>,
    balance: Option<Switch>,
    pub(crate) is_restless: bool,
    stops_on_error: Option<Switch>,
    pub(crate) outputs: Outputs,
}

impl Builder {
    /// CPU workers per rank (`FROTH_WORKERS`). The default is the rank's cores. The program's thread is not one.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Whether each worker starts on a core of its own, and keeps to its rank's cores (`FROTH_BIND`, on or off). It is on
    /// by default, and applies where there is one worker for each of those cores.
    pub fn bind(self, is_on: bool) -> Self {
        Self { threads: WorkerOptions { bind: Some(is_on.into()), ..self.threads }, ..self }
    }

    /// The bytes of each worker's stack (`FROTH_STACK`, from 100K to 100G). The default is the process's limit
    /// (`ulimit -s`), kept between 8 MiB and 1 GiB, or 256 MiB if there is none.
    pub fn stack(self, bytes: u64) -> Self {
        Self { threads: WorkerOptions { stack: Some(bytes), ..self.threads }, ..self }
    }

    /// Whether [`build`](Self::build) joins other ranks through MPI, or runs alone (`FROTH_MPI`, on or off). By default it
    /// joins them if a launcher started this process as a rank.
    pub fn mpi(self, is_on: bool) -> Self {
        Self { mpi: Some(is_on.into()), ..self }
    }

    /// What decides which bubbles are split (`FROTH_POLICY`). The default is [`Policy::Auto`].
    pub fn split_policy(self, policy: impl SplitPolicy) -> Self {
        Self { policy: Some(Arc::new(policy)), ..self }
    }

    /// Which built-in scheduler hands ready tasks to the processors (`FROTH_SCHEDULER`). The default is
    /// [`Scheduling::Local`].
    pub fn scheduler(self, scheduling: Scheduling) -> Self {
        Self { scheduling: Some(scheduling), scheduler: None, ..self }
    }

    /// A scheduler of one's own, which `make` gives for the cores of each rank.
    pub fn custom_scheduler<S: Scheduler>(self, make: impl Fn(&Cores) -> S + Send + Sync + 'static) -> Self {
        Self { scheduler: Some(Arc::new(move |cores| Box::new(make(cores)))), ..self }
    }

    /// How many levels a task is unrolled in a dry run, to cut its messages into pieces (`FROTH_MARGIN`, at most 6).
    /// The default is 2, and stops sooner at a task whose parts are all under 16 MiB.
    pub fn margin(self, levels: usize) -> Self {
        Self { margin: Some(levels), ..self }
    }

    /// How many tasks may be live on a rank before submitting blocks (`FROTH_WINDOW`).
    pub fn window(self, tasks: usize) -> Self {
        Self { window: Some(tasks), ..self }
    }

    /// The bytes of copies that a rank keeps from each other rank (`FROTH_COPY_BUDGET`). By default a rank's copies
    /// share a quarter of its memory, evenly among the other ranks, with at least four blocks for each.
    pub fn copy_budget(self, bytes: u64) -> Self {
        Self { copy_budget: Some(bytes), ..self }
    }

    /// The most ranks to which one sends a piece that several read together; they pass it on to the others
    /// (`FROTH_FAN_OUT`). The default is 2, or about log₂ P for pieces under 64 KiB. The number of ranks turns trees off.
    pub fn fan_out(self, ranks: usize) -> Self {
        Self { fan_out: Some(ranks), ..self }
    }

    /// Whether work that allows it may move between ranks: the blocks of movable data, and tasks of
    /// [lendable](crate::Kind::lendable) kinds (`FROTH_BALANCE`, on or off). It is on by default.
    pub fn balance(self, is_on: bool) -> Self {
        Self { balance: Some(is_on.into()), ..self }
    }

    /// Has such work move at every chance, as it does in a hostile simulation.
    #[doc(hidden)]
    pub fn restless(self) -> Self {
        Self { is_restless: true, ..self }
    }

    /// Whether all ranks skip the tasks that follow one that fails, up to the next [`wait`](Runtime::wait)
    /// (`FROTH_STOP_ON_ERROR`, on or off). By default only those that need its results are skipped.
    pub fn stop_on_error(self, is_on: bool) -> Self {
        Self { stops_on_error: Some(is_on.into()), ..self }
    }

    /// Writes a timeline of all ranks to this file, for Perfetto (`FROTH_TRACE`).
    pub fn trace(self, file: impl Into<PathBuf>) -> Self {
        Self { outputs: Outputs { trace: Some(file.into()), ..self.outputs }, ..self }
    }

    /// Writes the task graph of all ranks to this file, as DOT (`FROTH_GRAPH`).
    pub fn graph(self, file: impl Into<PathBuf>) -> Self {
        Self { outputs: Outputs { graph: Some(file.into()), ..self.outputs }, ..self }
    }

    /// Writes the time per kind, the idle time, the critical path and the bytes moved to this file, or for `-` to
    /// standard error (`FROTH_STATS`).
    pub fn stats(self, file: impl Into<PathBuf>) -> Self {
        Self { outputs: Outputs { stats: Some(file.into()), ..self.outputs }, ..self }
    }

    /// Writes a [`Recording`](crate::Recording) of the run to this file (`FROTH_RECORD`).
    pub fn record(self, file: impl Into<PathBuf>) -> Self {
        Self { outputs: Outputs { record: Some(file.into()), ..self.outputs }, ..self }
    }

    /// The bytes that all ranks together may keep for those four files (`FROTH_TRACE_BUDGET`). The default is 512 MiB.
    pub fn trace_budget(self, bytes: u64) -> Self {
        Self { outputs: Outputs { budget: Some(bytes), ..self.outputs }, ..self }
    }

    /// Starts the runtime, on the ranks that a launcher started if there are any.
    pub fn build(self) -> Result<Runtime> {
        // It would wait for the other ranks, which do not run this task.
        if Threads::is_in_task() {
            return Err(Error::new("a task started a runtime: tasks may not submit or block, only split"));
        }
        let builder = self.with_environment()?;
        builder.start(transport::connect(builder.mpi)?)
    }

    /// Starts the runtime on the ranks of an MPI communicator, which the caller has initialized and will finalize.
    ///
    /// `communicator` is the handle that `MPI_Comm_c2f` gives. With several ranks, MPI must run at `MPI_THREAD_MULTIPLE`.
    /// The runtime talks on a duplicate, so the caller's own MPI calls can go on beside it.
    ///
    /// # Safety
    /// `communicator` names a live intra-communicator.
    #[cfg(feature = "mpi")]
    #[allow(unsafe_code)]
    pub unsafe fn attach(self, communicator: i32) -> Result<Runtime> {
        let builder = self.with_environment()?;
        // SAFETY: the caller's promise.
        builder.start(unsafe { transport::attach(communicator, transport::OwnCalls::Possible) }?.unless_alone())
    }

    /// As [`attach`](Self::attach), for a program that leaves MPI to the runtime. Then `MPI_THREAD_SERIALIZED` is enough.
    ///
    /// # Safety
    /// As for `attach`, and nothing else calls MPI until the runtime and its data have been dropped.
    #[cfg(feature = "mpi")]
    #[allow(unsafe_code)]
    pub unsafe fn attach_exclusively(self, communicator: i32) -> Result<Runtime> {
        let builder = self.with_environment()?;
        // SAFETY: the caller's promise.
        builder.start(unsafe { transport::attach(communicator, transport::OwnCalls::None) }?.unless_alone())
    }

    /// Runs `program` on several ranks that are threads of this process, with real workers and messages but no MPI.
    /// Returns each rank's result. It is meant for tests.
    pub fn run_ranks<T: Send>(self, ranks: usize, program: impl Fn(&Runtime) -> T + Sync) -> Result<Vec<T>> {
        let (builder, program) = (&self.with_environment()?, &program);
        std::thread::scope(|scope| {
            let spawn =
                |connection| scope.spawn(move || Ok(program(&builder.start((ranks > 1).then_some(connection))?)));
            let threads: Vec<_> = Fabric::connect(ranks, None, &allowed_cpus()).into_iter().map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// Fails as [`build`](Self::build) would on a bad setting, without joining the other ranks.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.clone().with_environment().map(drop)
    }

    /// Fills in what the variables say, and checks the result.
    pub(crate) fn with_environment(self) -> Result<Self> {
        let policy = match self.policy {
            Some(policy) => policy,
            None => Arc::new(or_variable::<Policy>(None, "FROTH_POLICY")?.unwrap_or_default()),
        };
        let builder = Self {
            workers: or_variable(self.workers, "FROTH_WORKERS")?,
            threads: WorkerOptions {
                bind: or_variable(self.threads.bind, "FROTH_BIND")?,
                stack: or_size_variable(self.threads.stack, "FROTH_STACK")?,
            },
            mpi: or_variable(self.mpi, "FROTH_MPI")?,
            gpus: self.gpus.with_environment()?,
            memory: self.memory.with_environment()?,
            policy: Some(policy),
            scheduling: or_variable(self.scheduling, "FROTH_SCHEDULER")?,
            scheduler: self.scheduler,
            margin: or_variable(self.margin, "FROTH_MARGIN")?,
            window: or_variable(self.window, "FROTH_WINDOW")?,
            copy_budget: or_size_variable(self.copy_budget, "FROTH_COPY_BUDGET")?,
            fan_out: or_variable(self.fan_out, "FROTH_FAN_OUT")?,
            balance: or_variable(self.balance, "FROTH_BALANCE")?,
            is_restless: self.is_restless,
            stops_on_error: or_variable(self.stops_on_error, "FROTH_STOP_ON_ERROR")?,
            outputs: Outputs {
                trace: or_variable(self.outputs.trace, "FROTH_TRACE")?,
                graph: or_variable(self.outputs.graph, "FROTH_GRAPH")?,
                stats: or_variable(self.outputs.stats, "FROTH_STATS")?,
                record: or_variable(self.outputs.record, "FROTH_RECORD")?,
                budget: or_size_variable(self.outputs.budget, "FROTH_TRACE_BUDGET")?,
            },
        };
        let limits = [
            ("workers", builder.workers, 1..=MAX_WORKERS),
            ("stack", builder.threads.stack.map(|bytes| bytes as usize), STACK_BYTES),
            ("margin", builder.margin, 0..=MAX_MARGIN),
            ("window", builder.window, 1..=1 << 30),
            ("fan-out", builder.fan_out, 1..=1 << 30),
        ];
        for (name, value, range) in limits {
            if let Some(value) = value.filter(|value| !range.contains(value)) {
                return Err(Error::new(format!(
                    "{name} is {value}, and must be from {} to {}",
                    range.start(),
                    range.end()
                )));
            }
        }
        Ok(builder)
    }

    fn start(&self, connection: Option<Connection>) -> Result<Runtime> {
        let (rank, on_host) =
            connection.as_ref().map_or((0, &[][..]), |connection| (connection.rank, &connection.on_host));
        let (binding, mut topology, workers) = Binding::discover(rank, on_host, self.workers, self.threads);
        if rank == 0
            && self.workers != Some(1)
            && let Some(warning) = binding.warning(&topology, transport::is_launched())
        {
            eprintln!("froth: warning: {warning}");
        }
        let processors = self.gpus.processors(&mut topology, on_host.iter().map(|(rank, _)| *rank).collect());
        let (disk, bad_disk) = self.memory.open_disk().map_or_else(|error| (None, Some(error)), |disk| (disk, None));
        let engine = self.engine(
            connection,
            binding.cores(workers),
            true,
            processors,
            self.memory.with(topology.memory_bytes, disk),
        );
        let threads = self.gpus.check(&topology.host).and_then(|()| Threads::start(&engine, binding));
        let threads = threads.inspect_err(|error| engine.abort(error.clone()))?;
        let runtime = Runtime::start(engine, Box::new(threads), topology, bad_disk)?;
        runtime.program.begin_tracing(&self.outputs)?;
        Ok(runtime)
    }

    pub(crate) fn engine(
        &self,
        connection: Option<Connection>,
        cores: Cores,
        has_data: bool,
        Processors { devices, models }: Processors,
        memory: HostMemory,
    ) -> Arc<Engine> {
        let (rank, ranks) = connection.as_ref().map_or((0, 1), |connection| (connection.rank, connection.ranks));
        let workers = cores.workers();
        let settings = Settings {
            rank,
            ranks,
            workers,
            margin: self.margin.map_or(Margin::DEFAULT, Margin::exactly),
            window: self.window.unwrap_or(if ranks > 1 { WINDOW_WITH_RANKS } else { WINDOW_PER_WORKER * workers }),
            copy_budget: self.copy_budget,
            fan_out: self.fan_out,
            balance: match self.balance {
                Some(Switch::Off) => Balance::Off,
                _ if self.is_restless => Balance::Restless,
                _ => Balance::On,
            },
            stops_on_error: self.stops_on_error == Some(Switch::On),
            has_data,
            has_disk: memory.disk.is_some(),
            has_real_clock: models.learns(),
        };
        let network = connection.map(|connection| Network::new(connection.transport, &settings));
        let scheduler = match &self.scheduler {
            Some(make) => Some(make(&cores)),
            None => self.scheduling.unwrap_or_default().build(&cores),
        };
        let policy = self.policy.clone().unwrap_or_else(|| Arc::new(Policy::Auto));
        Arc::new(Engine::new(settings, Choosers { policy, scheduler, cores }, network, devices, models, memory))
    }
}
