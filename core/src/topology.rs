//! The cores that a rank may use, and the binding of workers to them.

use serde::{Deserialize, Serialize};

/// The highest CPU number that froth knows of, plus one.
pub(crate) const MAX_CPUS: usize = 1024;

/// The machine that a rank runs on, and its share of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Topology {
    /// The host's name.
    pub host: String,
    /// The host's cores. Without the `hwloc` feature, hardware threads count as cores.
    pub cores: usize,
    /// The host's NUMA nodes; 1 without the `hwloc` feature.
    pub numa_nodes: usize,
    /// The ranks of this job on the host.
    pub ranks_on_host: usize,
    /// This rank's position among them.
    pub rank_on_host: usize,
    /// The CPUs of this rank: those that the launcher gave it, shared out if it gave the same to other ranks.
    pub cpus: Vec<usize>,
    /// Whether each worker thread is bound to one core.
    pub bound: bool,
    /// The names of this rank's GPUs.
    pub gpus: Vec<String>,
}

impl Topology {
    pub(crate) fn simulated(cores: usize) -> Self {
        let (host, cpus) = ("simulated".into(), (0..cores).collect());
        Self { host, cores, numa_nodes: 1, ranks_on_host: 1, rank_on_host: 0, cpus, bound: false, gpus: Vec::new() }
    }
}

/// A rank's cores, each as its CPUs, in the machine's own order so that neighbours are near.
#[derive(Default)]
pub(crate) struct Binding {
    cores: Vec<Vec<usize>>,
    binds: bool,
}

impl Binding {
    /// Finds this rank's cores, and its workers unless they are given. `on_host` has the CPUs of the ranks on the host.
    pub fn discover(rank: usize, on_host: &[(usize, Vec<usize>)], workers: Option<usize>) -> (Self, Topology, usize) {
        let allowed = allowed_cpus();
        let (mut cores, numa_nodes) = machine::cores_and_numa_nodes();
        let core_count = cores.len();
        cores.iter_mut().for_each(|core| core.retain(|cpu| allowed.contains(cpu)));
        cores.retain(|core| !core.is_empty());
        if cores.is_empty() {
            cores = allowed.iter().map(|&cpu| vec![cpu]).collect();
        }
        let rivals = on_host.iter().filter(|(other, cpus)| *other != rank && *cpus == allowed);
        let (turn, sharers) = (rivals.clone().filter(|(other, _)| *other < rank).count(), rivals.count() + 1);
        let is_crowded = sharers > cores.len();
        let first = turn * cores.len() / sharers;
        let cores = cores[first..((turn + 1) * cores.len() / sharers).max(first + 1)].to_vec();
        // A container may allow less CPU time than its cores could give.
        let quota = std::thread::available_parallelism().map_or(1, |threads| (threads.get() / sharers).max(1));
        let workers = workers.unwrap_or(cores.len().min(quota));
        // Fewer workers than cores are left to the system, or two programs would both crowd onto the first cores.
        let binds = cfg!(feature = "hwloc") && workers == cores.len() && workers > 1 && !is_crowded;
        let topology = Topology {
            host: gethostname::gethostname().to_string_lossy().into(),
            cores: core_count,
            numa_nodes,
            ranks_on_host: on_host.len().max(1),
            rank_on_host: on_host.iter().filter(|(other, _)| *other < rank).count(),
            cpus: cores.concat(),
            bound: binds,
            gpus: Vec::new(),
        };
        (Self { cores, binds }, topology, workers)
    }

    /// Whether the launcher's binding leaves most of the machine unused.
    pub fn wastes_cores(&self, topology: &Topology) -> bool {
        self.cores.len() == 1 && topology.cores >= 2 * topology.ranks_on_host
    }

    /// Binds the calling thread. The submitter's thread is the user's, and stays free: the system gives it the core left over.
    pub fn bind_worker(&self, lane: usize) {
        if self.binds {
            machine::bind_thread(&self.cores[lane]);
        }
    }
}

/// The CPUs that the calling thread may run on.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are an empty set, the call writes no more than its size, and every index is below `CPU_SETSIZE`.
    unsafe {
        let mut set = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set) != 0 {
            return all_cpus();
        }
        (0..MAX_CPUS).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allowed_cpus() -> Vec<usize> {
    all_cpus()
}

#[allow(unsafe_code)]
fn all_cpus() -> Vec<usize> {
    // SAFETY: `sysconf` only reads.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    (0..(online.max(1) as usize).min(MAX_CPUS)).collect()
}

fn one_core_per_cpu() -> (Vec<Vec<usize>>, usize) {
    (all_cpus().into_iter().map(|cpu| vec![cpu]).collect(), 1)
}

#[cfg(feature = "hwloc")]
mod machine {
    use hwloc2::{CpuBindFlags, CpuSet, ObjectType, Topology};
    use parking_lot::Mutex;
    use std::sync::LazyLock;

    /// Loading takes up to 25 ms, and the machine does not change.
    static MACHINE: LazyLock<Option<Mutex<Topology>>> = LazyLock::new(|| Topology::new().map(Mutex::new));

    pub fn cores_and_numa_nodes() -> (Vec<Vec<usize>>, usize) {
        let found = MACHINE.as_ref().and_then(|machine| {
            let machine = machine.lock();
            let cores = machine.objects_with_type(&ObjectType::Core).ok()?;
            let cpus =
                cores.iter().filter_map(|core| Some(core.cpuset()?.into_iter().map(|cpu| cpu as usize).collect()));
            // Listing the NUMA nodes as objects panics in hwloc2.
            Some((cpus.collect(), machine.object_at_root().nodeset()?.weight().max(1) as usize))
        });
        found.unwrap_or_else(super::one_core_per_cpu)
    }

    /// A thread that cannot be bound still works.
    pub fn bind_thread(cpus: &[usize]) {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu as u32));
        MACHINE.iter().for_each(|machine| _ = machine.lock().set_cpubind(set.clone(), CpuBindFlags::CPUBIND_THREAD));
    }
}

#[cfg(not(feature = "hwloc"))]
mod machine {
    pub fn cores_and_numa_nodes() -> (Vec<Vec<usize>>, usize) {
        super::one_core_per_cpu()
    }

    pub fn bind_thread(_: &[usize]) {}
}
