//! `froth bench hmat`

use std::f64::consts::PI;
use std::path::PathBuf;

use froth::linalg::hmat::HMatrix;
use froth::ndarray::Array2;

use super::dense::mix;
use super::median;
use crate::cli::options::{above_zero, not_negative, positive, tolerance};
use crate::cli::{Error, Report, Result, Session};

/// The rows on which the residual is measured.
pub(super) const CHECKED_ROWS: usize = 2000;

/// Assemble and factor an exponential covariance over points of a sphere, as an H-matrix
#[derive(clap::Args)]
pub struct Hmat {
    /// Points, spread evenly over the unit sphere
    #[arg(long, value_name = "N", value_parser = positive)]
    size: usize,
    /// The covariance at distance r is exp(-r / L)
    #[arg(long, value_name = "L", default_value_t = 0.1, value_parser = above_zero, allow_negative_numbers = true)]
    length: f64,
    /// Added to the diagonal
    #[arg(long, value_name = "V", default_value_t = 0.01, value_parser = not_negative, allow_negative_numbers = true)]
    nugget: f64,
    /// The error of compression
    #[arg(long, value_name = "T", default_value_t = 1e-4, value_parser = tolerance, allow_negative_numbers = true)]
    tolerance: f64,
    /// Report the median of this many runs
    #[arg(long, value_name = "R", default_value_t = 1, value_parser = positive)]
    repeat: usize,
    /// Draw the blocks of the factor and their ranks
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Hmat {
    pub fn run(self, session: &Session) -> Result<Report> {
        let (rt, Hmat { size, length, nugget, .. }) = (session.runtime()?, &self);
        session.check_hmatrix_memory(*size)?;
        let (points, rate, nugget) = (fibonacci_sphere(*size), (-1.0 / length).max(f64::MIN), *nugget);
        let coordinates = Array2::from(points.clone());
        let covariance = move |i: usize, j: usize| {
            let ([x, y, z], [u, v, w]) = (points[i], points[j]);
            let distance = ((x - u) * (x - u) + (y - v) * (y - v) + (z - w) * (z - w)).sqrt();
            (rate * distance).exp() + if i == j { nugget } else { 0.0 }
        };
        let mut builder = HMatrix::from_entries(coordinates.view(), covariance).hermitian();
        builder = builder.tolerance(self.tolerance).sampled_rows(CHECKED_ROWS);
        if let Some(block) = session.options.block {
            builder = builder.tile_size(block);
        }

        let (mut assembly, mut factoring, mut last) = (Vec::new(), Vec::new(), None);
        for _ in 0..self.repeat {
            drop(last.take());
            rt.wait()?;
            session.stage("assembling");
            let start = rt.elapsed();
            let matrix = builder.clone().assemble(rt)?;
            let assembled = rt.elapsed();
            session.stage("factoring");
            last = Some(matrix.cholesky(rt)?);
            assembly.push((assembled - start).as_secs_f64());
            factoring.push((rt.elapsed() - assembled).as_secs_f64());
        }
        let factors = last.expect("there is at least one run");

        session.stage("checking");
        let residual = factors.solve(rt, Array2::from_shape_fn((*size, 1), |(row, _)| noise(row)).view())?.residual;
        if residual > 4.0 * self.tolerance.sqrt().max(1e-2) {
            return Err(Error::new(format!("the result is wrong: a solve leaves a residual of {residual:.1e}")));
        }
        if let Some(path) = &self.svg {
            session.write(|| froth::io::replace_file(path, |out| out.write_all(factors.svg().as_bytes())))?;
        }
        Ok(Report::new()
            .with_detail("size", self.size)
            .with("seconds", median(assembly.iter().zip(&factoring).map(|(first, second)| first + second).collect()))
            .with("assembly_seconds", median(assembly))
            .with("factor_seconds", median(factoring))
            .with("stored_bytes", factors.stored_bytes())
            .with("log_det", factors.log_det())
            .with("residual", residual)
            .with("tolerance", factors.tolerance()))
    }
}

pub(super) fn fibonacci_sphere(size: usize) -> Vec<[f64; 3]> {
    let point = |i: usize| {
        let (z, angle) = (1.0 - (2 * i + 1) as f64 / size as f64, i as f64 * PI * (3.0 - 5f64.sqrt()));
        let radius = (1.0 - z * z).sqrt();
        [radius * angle.cos(), radius * angle.sin(), z]
    };
    (0..size).map(point).collect()
}

/// An entry of the right-hand side, uniform in `-0.5..0.5`.
fn noise(row: usize) -> f64 {
    (mix((row as u64 + 1) << 32) >> 11) as f64 / (1u64 << 53) as f64 - 0.5
}
