//! The product from outside: files, the command line, the examples, and `mpirun`.

mod bem;
mod fuzz;
mod matrix_files;
mod support;
mod tables;
