//! Heat spreading through a plate, from its top edge and from a hot disc, drawn as a picture.
//!
//!     cargo run --release --example heat [PICTURE.ppm [STEPS]]
//!     mpirun -n 4 target/release/examples/heat
//!
//! One pair of time steps is recorded, and replayed. Between ranks, only the borders of blocks travel.

use froth::prelude::*;

const SIDE: usize = 300;

fn initial(i: usize, j: usize) -> f64 {
    let (down, across) = (i as f64 / SIDE as f64, j as f64 / SIDE as f64);
    f64::from(i == 0 || (down - 0.6).hypot(across - 0.4) < 0.2)
}

/// An explicit step. The edges are never written, so they keep their temperature.
fn step(s: &Scope, u: &Matrix, next: &Matrix) {
    s.for_each((next.part().interior((1, 1)).output(), Halo::star(u.part(), (1, 1))), |_, (next, u)| {
        u.apply(next, |u| 0.2 * (u.at(0, 0) + u.at(-1, 0) + u.at(1, 0) + u.at(0, -1) + u.at(0, 1)));
        Ok(())
    });
}

/// From black through red and yellow to white.
fn colour(temperature: f64) -> [u8; 3] {
    [0.0, 1.0, 2.0].map(|start| (255.0 * (3.0 * temperature - start)) as u8)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("heat.ppm".into());
    let pairs = std::env::args().nth(2).map_or(Ok(1000), |steps| steps.parse::<usize>())?.div_ceil(2);
    let rt = Runtime::new()?;
    let [u, v] = [(); 2].map(|()| Matrix::from_fn(&rt, (SIDE, SIDE), Placement::blocks(SIDE, SIDE / 4), initial));

    let two_steps = rt.record_loop(|s| {
        step(s, &u, &v);
        step(s, &v, &u);
    });
    two_steps.repeat(pairs);

    let u = u.into_array()?;
    if rt.rank() == 0 {
        froth::io::replace_file(&path, |out| {
            writeln!(out, "P6 {SIDE} {SIDE} 255")?;
            u.iter().try_for_each(|&temperature| out.write_all(&colour(temperature)))
        })?;
        println!(
            "after {} steps the mean temperature is {:.6}; the picture is in {path}",
            2 * pairs,
            u.sum() / u.len() as f64
        );
    }
    Ok(())
}
