//! Telling whether `mpirun` or `srun` started this process.

use super::Connection;
use crate::error::Result;

/// The variables in which Open MPI, MPICH and its kin, and `srun` give a process its rank and the number of ranks.
const VARIABLES: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

fn launch() -> Option<(usize, usize)> {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    VARIABLES.iter().find_map(|&[rank, ranks]| number(rank).zip(number(ranks)))
}

pub(crate) fn is_launched() -> bool {
    launch().is_some()
}

/// The rank that a launcher gave this process, or 0. It is known before any runtime is.
pub fn launcher_rank() -> usize {
    launch().map_or(0, |(rank, _)| rank)
}

/// Joins the other ranks, if a launcher started several.
pub(crate) fn connect() -> Result<Option<Connection>> {
    match launch() {
        None | Some((_, ..=1)) => Ok(None),
        #[cfg(feature = "mpi")]
        Some((_, ranks)) => super::mpi::connect(ranks).map(Some),
        #[cfg(not(feature = "mpi"))]
        Some((_, ranks)) => Err(crate::error::Error::new(format!(
            "a launcher started {ranks} ranks, but this program was built without froth's `mpi` feature: \
             build it with `--features mpi`, or run it alone"
        ))),
    }
}
