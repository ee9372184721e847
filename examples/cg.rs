//! Conjugate gradients on a sparse matrix: the Poisson equation on a square, under a uniform load.
//!
//!     cargo run --release --example cg
//!     mpirun -n 4 target/release/examples/cg
//!
//! Each rank keeps only its rows of the matrix, and a product fetches one line of the grid from each neighbour.

use froth::linalg::krylov::Stop;
use froth::linalg::sparse::{Layout, SparseMatrix};
use froth::ndarray::Array2;
use froth::prelude::*;

/// Unknowns along a side.
const SIDE: usize = 79;

/// The entries of a row of the five-point Laplacian.
fn row(at: usize) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
    let (i, j) = (at / SIDE, at % SIDE);
    let around = [(i.wrapping_sub(1), j), (i + 1, j), (i, j.wrapping_sub(1)), (i, j + 1)];
    let inside = around.into_iter().filter(|&(i, j)| i < SIDE && j < SIDE);
    inside.map(move |(i, j)| (at, i * SIDE + j, -1.0)).chain([(at, at, 4.0)])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rt = Runtime::new()?;
    let (size, spacing) = (SIDE * SIDE, 1.0 / (SIDE + 1) as f64);
    let a = SparseMatrix::from_triplets(&rt, (size, size), Layout::by_non_zeros(), (0..size).flat_map(row))?;
    let b = Array2::from_elem((size, 1), spacing * spacing);

    let solution = a.cg(&rt, b.view(), Stop::at(1e-10).max_iterations(size))?;

    if rt.rank() == 0 {
        println!("{size} unknowns, {} iterations, residual {:.1e}", solution.iterations, solution.residual);
        println!("the value at the centre is {:.5}, and 0.07367 in the limit", solution.x[[size / 2, 0]]);
    }
    Ok(())
}
