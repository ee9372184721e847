//! A first dividable task: it runs whole, or is split into tiles for the cores.

use froth::prelude::*;

type Scale = Kind<(f64, InOut<Matrix>)>;
static SCALE: Scale = Scale::new("scale")
    .cpu(|_, (factor, mut a)| {
        a *= factor;
        Ok(())
    })
    .split(|s, (factor, a)| match s.tile_size() {
        Some(size) => a.tiles(size).for_each(|&tile| s.submit(&SCALE, (factor, tile))),
        None => s.decline(),
    });

fn main() -> froth::Result<()> {
    let rt = Runtime::new()?;
    let a = Matrix::placed(&rt, ndarray::Array2::ones((1000, 1000)), Placement::block_cyclic(250));
    rt.submit(&SCALE, (2.0, &a));
    let sum = a.into_array()?.sum();
    if rt.rank() == 0 {
        println!("sum: {sum}");
    }
    Ok(())
}
