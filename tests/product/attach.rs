//! Attaching a runtime to a program's own MPI, when that cannot be done.
#![allow(unsafe_code)]

use crate::launcher::{cannot_run, mpirun, run};
use crate::support::assert_contains;
use froth::Runtime;
use mpi::raw::AsRaw;

const IS_RANK: &str = "FROTH_TEST_IS_RANK";

#[test]
fn attaching_needs_a_running_mpi_at_the_highest_thread_level() {
    if std::env::var_os(IS_RANK).is_some() {
        // SAFETY: no handle is looked at before MPI is initialized, and the world's is live afterwards.
        let refusal = |handle| unsafe { Runtime::builder().attach(handle) }.err().unwrap();
        assert_contains(refusal(0), "MPI is not initialized");
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
        // SAFETY: the world is a live communicator.
        let world = unsafe { mpi::ffi::RSMPI_Comm_c2f(universe.world().as_raw()) };
        return assert_contains(refusal(world), "MPI_THREAD_MULTIPLE");
    }
    let Some(mut command) = mpirun(2, "none") else { return cannot_run("it needs mpirun") };
    command.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
    assert_eq!(run(command.env(IS_RANK, "1")).success().matches("1 passed").count(), 2);
}
