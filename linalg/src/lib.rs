//! Solvers written as dividable tasks.
