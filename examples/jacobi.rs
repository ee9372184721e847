//! Jacobi's method on a dense system, replayed until a reduction says that it has converged.
//!
//!     cargo run --release --example jacobi
//!     mpirun -n 4 target/release/examples/jacobi
//!
//! The matrix stays where it is. In each round, every rank fetches the vector, and sends its share of the norm.

use froth::ndarray::{Axis, s};
use froth::prelude::*;

const SIZE: usize = 400;

fn entry(i: usize, j: usize) -> f64 {
    if i == j { 30.0 } else { 1.0 / i.abs_diff(j) as f64 }
}

type Clear = Kind<Out<Object<f64>>>;
static CLEAR: Clear = Clear::new("clear").cpu(|_, sum| {
    *sum = 0.0;
    Ok(())
});

fn main() -> froth::Result<()> {
    let rt = Runtime::new()?;
    let bands = Placement::blocks(SIZE / 8, SIZE);
    let a = Matrix::from_fn(&rt, (SIZE, SIZE), bands.clone(), entry);
    // The sums of the rows, so that the solution is all ones.
    let b = Matrix::from_fn(&rt, (SIZE, 1), bands.clone(), |i, _| (0..SIZE).map(|j| entry(i, j)).sum());
    let [x, r] = [(); 2].map(|()| Matrix::<f64>::zeros(&rt, (SIZE, 1), bands.clone()));
    let squares = Object::new(&rt, 0.0);

    let iteration = rt.record_loop(|s| {
        s.submit(&CLEAR, &squares);
        // r = b - A x
        let inputs = (b.part().input(), Rows(a.part().input()), Gathered(x.part().input()));
        s.for_each((r.part().output(), inputs, squares.part().reduce(Sum)), |_, (mut r, (b, a, x), squares)| {
            r.assign(&b);
            for piece in x {
                let columns = a.slice(s![.., piece.rows]);
                columns.axis_chunks_iter(Axis(1), 1).zip(piece.view).for_each(|(column, &x)| r.scaled_add(-x, &column));
            }
            *squares += r.pow2().sum();
            Ok(())
        });
        // x += D⁻¹ r
        s.for_each((x.part(), r.part().input()), |cx, (x, r)| {
            cx.args().0.rows().zip(x).zip(r).for_each(|((i, x), r)| *x += r / entry(i, i));
            Ok(())
        });
    });
    // With a lag of 1, the next round is already running while a norm travels.
    let rounds = iteration.lag(1).repeat_until(&squares, 1000, |squares| squares.sqrt() < 1e-10)?;
    let rounds = rounds.ok_or_else(|| froth::Error::new("Jacobi's method did not converge"))?;

    let error = x.into_array()?.fold(0.0, |most: f64, x| most.max((x - 1.0).abs()));
    if rt.rank() == 0 {
        println!("converged in {rounds} iterations on {} ranks, with a largest error of {error:e}", rt.ranks());
    }
    rt.finish()
}
