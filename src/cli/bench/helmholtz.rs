//! `froth bench helmholtz`

use std::f64::consts::{FRAC_1_PI, PI, TAU};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use froth::linalg::hmat::{Builder, HMatrix};
use froth::linalg::kernels::with_wide_registers;
use froth::ndarray::{Array2, s};
use froth::num_complex::Complex64;

use super::hmat::{CHECKED_ROWS, fibonacci_sphere};
use super::median;
use crate::cli::options::{above_zero, positive, tolerance};
use crate::cli::{Error, Report, Result, Session};

/// The distance between the plates.
const GAP: f64 = 0.05;
/// The entries that are computed side by side.
const BATCH: usize = 64;

/// Factor a complex symmetric boundary-element matrix as an H-matrix, and solve for plane waves
#[derive(clap::Args)]
pub struct Helmholtz {
    /// The body that scatters the waves
    #[arg(long, value_enum, default_value_t = Shape::Sphere, ignore_case = true)]
    shape: Shape,
    /// Points, spread evenly over the body
    #[arg(long, value_name = "N", value_parser = positive)]
    size: usize,
    /// The kernel at distance r is exp(i K r) / (4 pi r)
    #[arg(long, value_name = "K", default_value_t = 12.0, value_parser = above_zero, allow_negative_numbers = true)]
    wavenumber: f64,
    /// The error of compression
    #[arg(long, value_name = "T", default_value_t = 1e-4, value_parser = tolerance, allow_negative_numbers = true)]
    tolerance: f64,
    /// Plane waves, from directions all around
    #[arg(long, value_name = "R", default_value_t = 360, value_parser = positive)]
    rhs: usize,
    /// Report the median of this many runs
    #[arg(long, value_name = "R", default_value_t = 1, value_parser = positive)]
    repeat: usize,
    /// Draw the blocks of the factor and their ranks
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shape {
    /// The unit sphere
    Sphere,
    /// Two parallel unit squares, 0.05 apart
    Plates,
}

impl Helmholtz {
    pub fn run(self, session: &Session) -> Result<Report> {
        let rt = session.runtime()?;
        session.check_hmatrix_memory(self.size)?;
        // The waves, their copies in panels and the solutions.
        let vector_bytes = 3.0 * self.size as f64 * self.rhs as f64 * size_of::<Complex64>() as f64;
        session.check_memory(format!("{} waves on {} points", self.rhs, self.size), vector_bytes)?;
        let body = Arc::new(Body::new(self.shape, self.size, self.wavenumber));
        let builder = body.matrix().tolerance(self.tolerance).sampled_rows(CHECKED_ROWS).check_solves(false);
        let builder = session.options.block.into_iter().fold(builder, Builder::tile_size);
        let waves = body.plane_waves(self.rhs);

        let (mut laps, mut last) = (Vec::new(), None);
        for _ in 0..self.repeat {
            drop(last.take());
            rt.wait()?;
            body.entries.store(0, Ordering::Relaxed);
            session.stage("assembling");
            let start = rt.elapsed();
            let matrix = builder.clone().assemble(rt)?;
            let assembled = rt.elapsed();
            session.stage("factoring");
            let factors = matrix.ldlt(rt)?;
            let factored = rt.elapsed();
            session.stage("solving");
            let x = factors.solve(rt, waves.view())?.x;
            laps.push([assembled - start, factored - assembled, rt.elapsed() - factored].map(|lap| lap.as_secs_f64()));
            last = Some((factors, x));
        }
        let (factors, x) = last.expect("there is at least one run");
        let entries: u64 = rt.all_gather(&body.entries.load(Ordering::Relaxed))?.into_iter().sum();

        session.stage("checking");
        let residual = factors.residual(rt, x.slice(s![.., ..1]), waves.slice(s![.., ..1]))?;
        if residual > (100.0 * self.tolerance).clamp(1e-10, 0.1) {
            return Err(Error::new(format!("the result is wrong: a solve leaves a residual of {residual:.1e}")));
        }
        if let Some(path) = &self.svg {
            session.write(|| froth::io::replace_file(path, |out| out.write_all(factors.svg().as_bytes())))?;
        }
        let seconds = |of: fn(&[f64; 3]) -> f64| median(laps.iter().map(of).collect());
        Ok(Report::new()
            .with("size", self.size)
            .with("seconds", seconds(|lap| lap[0] + lap[1]))
            .with("assembly_seconds", seconds(|lap| lap[0]))
            .with("factor_seconds", seconds(|lap| lap[1]))
            .with("solve_seconds", seconds(|lap| lap[2]))
            .with("entries", entries)
            .with("stored_bytes", factors.stored_bytes())
            .with("echo", body.area * waves.column(0).dot(&x.column(0)).norm())
            .with("residual", residual)
            .with("tolerance", factors.tolerance()))
    }
}

/// Points that each stand for the same area.
struct Body {
    points: Vec<[f64; 3]>,
    area: f64,
    wavenumber: f64,
    /// The integral of the kernel over a disc of that area.
    diagonal: Complex64,
    /// How many this rank has evaluated.
    entries: AtomicU64,
}

impl Body {
    fn new(shape: Shape, size: usize, wavenumber: f64) -> Body {
        let side = (size as f64 / 2.0).sqrt().ceil() as usize;
        let on_plate = |i: usize| {
            let [x, y] = [i / 2 % side, i / 2 / side].map(|cell| (cell as f64 + 0.5) / side as f64);
            [x, y, (i % 2) as f64 * GAP]
        };
        let (points, area) = match shape {
            Shape::Sphere => (fibonacci_sphere(size), 4.0 * PI / size as f64),
            Shape::Plates => ((0..size).map(on_plate).collect(), 1.0 / (side * side) as f64),
        };
        let half_phase = wavenumber * (area / PI).sqrt() / 2.0;
        let diagonal = Complex64::cis(half_phase) * (half_phase.sin() / wavenumber);
        Body { points, area, wavenumber, diagonal, entries: AtomicU64::new(0) }
    }

    fn matrix(self: &Arc<Self>) -> Builder<Complex64> {
        let (for_blocks, for_lists) = (self.clone(), self.clone());
        let builder = HMatrix::from_blocks(Array2::from(self.points.clone()).view(), move |rows, columns, out| {
            // The matrix is symmetric, so a column is computed as a row.
            let (rows, columns) = if columns.len() == 1 { (columns, rows) } else { (rows, columns) };
            let out = out.into_slice().expect("a block is stored by rows");
            for (&row, out) in rows.iter().zip(out.chunks_mut(columns.len())) {
                for_blocks.fill(|at| (row, columns[at]), out);
            }
            for_blocks.entries.fetch_add(out.len() as u64, Ordering::Relaxed);
        });
        builder.symmetric().lists(move |places, out| {
            for_lists.fill(|at| places[at], out);
            for_lists.entries.fetch_add(out.len() as u64, Ordering::Relaxed);
        })
    }

    /// Sets each `out[at]` to the entry at `place(at)`.
    fn fill(&self, place: impl Fn(usize) -> (usize, usize), out: &mut [Complex64]) {
        let (weight, mut squares, mut parts) = (self.area / (4.0 * PI), [0.0; BATCH], [[0.0; BATCH]; 2]);
        for (batch, out) in out.chunks_mut(BATCH).enumerate() {
            for (at, square) in squares[..out.len()].iter_mut().enumerate() {
                let (row, column) = place(batch * BATCH + at);
                let ([x, y, z], [u, v, w]) = (self.points[row], self.points[column]);
                *square = (x - u) * (x - u) + (y - v) * (y - v) + (z - w) * (z - w);
            }
            let squares = &squares[..out.len()];
            with_wide_registers(
                #[inline(always)]
                || waves(self.wavenumber, weight, squares, &mut parts),
            );
            for (at, (out, &square)) in out.iter_mut().zip(squares).enumerate() {
                *out = if square == 0.0 { self.diagonal } else { Complex64::new(parts[0][at], parts[1][at]) };
            }
        }
    }

    /// Wave `j` comes from the direction `(0.8 cos t, 0.8 sin t, 0.6)`, with `t = 2 π j / count`.
    fn plane_waves(&self, count: usize) -> Array2<Complex64> {
        let directions = Vec::from_iter((0..count).map(|wave| Complex64::cis(TAU * wave as f64 / count as f64) * 0.8));
        Array2::from_shape_fn((self.points.len(), count), |(row, wave)| {
            let ([x, y, z], direction) = (self.points[row], directions[wave]);
            cis(self.wavenumber * (direction.re * x + direction.im * y + 0.6 * z))
        })
    }
}

/// The real and the imaginary parts of `weight exp(i k r) / r`, given the squares of `r`.
#[inline(always)]
fn waves(k: f64, weight: f64, squares: &[f64], [re, im]: &mut [[f64; BATCH]; 2]) {
    for at in 0..squares.len().min(BATCH) {
        let distance = squares[at].sqrt();
        let (phase, size) = (cis(k * distance), weight / distance);
        (re[at], im[at]) = (size * phase.re, size * phase.im);
    }
}

/// `exp(i angle)`, to a few roundings of the angle. Unlike the library's it has no branch, so a loop over it vectorizes.
#[inline(always)]
fn cis(angle: f64) -> Complex64 {
    // Adding this rounds to a whole number, whose parity is then the last bit.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    const RECIPROCAL_FACTORIALS: [f64; 22] = {
        let (mut terms, mut k) = ([1.0; 22], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    let rounded = angle * FRAC_1_PI + ROUNDER;
    // The angle is this, at most π / 2 in size, plus so many half turns, each of which changes the sign.
    let rest = angle - (rounded - ROUNDER) * PI;
    let sign = f64::from_bits(1f64.to_bits() | rounded.to_bits() << 63);
    let (mut cosine, mut sine) = (0.0, 0.0);
    for &[even, odd] in RECIPROCAL_FACTORIALS.as_chunks().0.iter().rev() {
        (cosine, sine) = (even - cosine * (rest * rest), odd - sine * (rest * rest));
    }
    Complex64::new(sign * cosine, sign * sine * rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_is_that_of_the_library() {
        for angle in (-3000..3000).map(|step| f64::from(step) * 0.0371) {
            assert!(
                (cis(angle) - Complex64::cis(angle)).norm() < 4.0 * f64::EPSILON * (1.0 + angle.abs()),
                "at {angle}"
            );
        }
    }
}
