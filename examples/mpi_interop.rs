//! Froth inside an MPI program. The odd and the even ranks each solve a system that they hold in ScaLAPACK's layout, and
//! then all compare notes through MPI.
//!
//!     mpirun -n 4 target/release/examples/mpi_interop

use froth::BlockCyclic;
use froth::prelude::*;
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::raw::AsRaw;
use mpi::topology::Color;
use mpi::traits::{Communicator, CommunicatorCollectives};
use ndarray::{Array2, ShapeBuilder};

const N: usize = 600;
const BLOCK: usize = 64;

fn main() -> froth::Result<()> {
    // The program starts and ends MPI. Froth needs this thread level, and says so if it gets less.
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).expect("MPI is started once");
    let world = universe.world();
    let team = world.split_by_color(Color::with_value(world.rank() % 2)).expect("every rank has a colour");
    let (rank, grid) = (team.rank() as usize, Placement::squarest_grid(team.size() as usize));

    // A = min(i, j) + 1, and b holds its row sums, so x is all ones.
    let (a_layout, b_layout) =
        (BlockCyclic::new((N, N), (BLOCK, BLOCK), grid), BlockCyclic::new((N, 1), (BLOCK, 1), grid));
    let local = |layout: BlockCyclic, entry: fn(usize, usize) -> usize| {
        let (rows, cols) = layout.local_indices(rank);
        Array2::from_shape_fn((rows.len(), cols.len()).f(), |(i, j)| entry(rows[i], cols[j]) as f64)
    };
    let local_a = local(a_layout, |i, j| i.min(j) + 1);
    let mut local_b = local(b_layout, |i, _| (0..N).map(|j| i.min(j) + 1).sum());

    #[allow(unsafe_code)]
    // SAFETY: `team` is a live communicator.
    let rt = unsafe { Runtime::builder().attach(mpi::ffi::RSMPI_Comm_c2f(team.as_raw())) }?;
    let a = Matrix::from_local(&rt, a_layout, local_a.view()).redistributed(&rt, Placement::block_cyclic(200));
    let b = Matrix::from_local(&rt, b_layout, local_b.view());
    linalg::cholesky(&rt, a).solve(&rt, &b);

    // The program's own calls can go on while tasks are in flight.
    world.barrier();
    b.to_local(&rt, b_layout, local_b.view_mut())?;

    let (own_error, mut error) = (local_b.iter().fold(0.0, |worst: f64, x| worst.max((x - 1.0).abs())), 0.0);
    world.all_reduce_into(&own_error, &mut error, SystemOperation::max());
    if world.rank() == 0 {
        println!("largest error: {error:e}");
    }
    // `b` and `rt` are dropped before `universe`, so the runtime ends before MPI does.
    Ok(())
}
