//! The product from outside: files, the command line, the examples, and `mpirun`.

#[cfg(feature = "mpi")]
mod attach;
mod bem;
mod command_line;
mod csv_matrices;
#[path = "../cuda_double/mod.rs"]
mod cuda_double;
mod dense;
mod examples;
mod fuzz;
mod gp;
mod gpu;
mod hmat;
mod iterative;
mod launcher;
mod matrix_files;
mod old_saves;
mod out_of_core;
mod predictions;
mod release;
mod run_files;
mod saved_runs;
mod scaled_systems;
mod simulator;
mod solve;
mod sparse_files;
mod sparse_solve;
mod support;
mod tables;
mod tasks;
mod tracing;
