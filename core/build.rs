//! Puts the folder of the chosen MPI first in the linker's search path.
//!
//! Otherwise hwloc's folder, the system's own, comes earlier. If it holds another `libmpi`, that one is linked against
//! the chosen one's headers, and the program crashes when it starts.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The `mpi` crate reports a missing MPI.
    #[cfg(feature = "mpi")]
    for folder in build_probe_mpi::probe().map(|library| library.lib_paths).unwrap_or_default() {
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
}
