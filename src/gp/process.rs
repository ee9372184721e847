//! A process conditioned on data: its likelihood and its predictions.

use std::f64::consts::TAU;
use std::sync::Arc;

use froth_core::Runtime;
use froth_linalg::hmat::{Factors, HMatrix};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ShapeBuilder};

use super::kernel::{Point, distance};
use super::{Error, Kernel, Model};

/// Predictions are made in batches whose correlations with the data take at most this many values.
const BATCH_VALUES: usize = 1 << 22;

/// The parameters of a process, given or fitted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameters {
    /// The constant mean.
    pub mean: f64,
    /// The variance of the process, without the noise.
    pub variance: f64,
    /// The correlation length.
    pub length: f64,
    /// The variance of the noise.
    pub nugget: f64,
}

/// The distribution of the process at a location, by simple kriging.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The expected value.
    pub mean: f64,
    /// The variance about it. Add the nugget for that of a new measurement.
    pub variance: f64,
}

#[derive(Clone)]
pub(super) struct Data {
    pub points: Arc<[Point]>,
    pub dimensions: usize,
    pub values: Array1<f64>,
}

impl Data {
    #[track_caller]
    pub fn new(points: ArrayView2<f64>, values: ArrayView1<f64>) -> Result<Self, Error> {
        assert_eq!(points.nrows(), values.len(), "there must be one value for each point");
        assert!((1..=3).contains(&points.ncols()), "points have 1 to 3 coordinates, not {}", points.ncols());
        match values.iter().position(|value| !value.is_finite()) {
            _ if values.is_empty() => Err(Error::Empty),
            Some(row) => Err(Error::NotFinite { row }),
            None => Ok(Self { points: padded(points)?.into(), dimensions: points.ncols(), values: values.to_owned() }),
        }
    }
}

fn padded(points: ArrayView2<f64>) -> Result<Vec<Point>, Error> {
    let pad = |(row, point): (usize, ArrayView1<f64>)| match point.iter().all(|x| x.is_finite()) {
        true => Ok([0, 1, 2].map(|axis| point.get(axis).copied().unwrap_or(0.0))),
        false => Err(Error::NotFinite { row }),
    };
    points.outer_iter().enumerate().map(pad).collect()
}

/// A covariance matrix, `variance * (correlations + noise_ratio * I)`. A missing variance takes its best value.
#[derive(Clone, Copy)]
pub(super) struct Covariance {
    pub length: f64,
    pub noise_ratio: f64,
    pub variance: Option<f64>,
}

/// A Gaussian process conditioned on data, from [`Model::fit`].
pub struct Process {
    kernel: Kernel,
    parameters: Parameters,
    data: Data,
    /// Of the covariance over the variance.
    factors: Factors<f64>,
    /// That matrix's inverse, times the values less the mean.
    weights: Array1<f64>,
    log_det: f64,
    log_likelihood: f64,
    residual: f64,
    pub(super) evaluations: usize,
    pub(super) warnings: Vec<String>,
}

impl Process {
    /// Factors the covariance. The mean and the variance, where missing, then have closed forms.
    pub(super) fn new(
        rt: &Runtime,
        model: &Model,
        data: &Data,
        covariance: Covariance,
        tolerance: f64,
    ) -> Result<Self, Error> {
        let Covariance { length, noise_ratio, variance } = covariance;
        let (kernel, points, n) = (model.kernel, data.points.clone(), data.values.len());
        let coordinates = Array2::from_shape_fn((n, data.dimensions), |(row, axis)| points[row][axis]);
        let entry = move |i: usize, j: usize| match i == j {
            true => 1.0 + noise_ratio,
            false => kernel.correlation(distance(&points[i], &points[j]) / length),
        };
        let matrix = HMatrix::from_entries(coordinates.view(), entry).hermitian().tolerance(tolerance);
        let matrix = model.tile_size.into_iter().fold(matrix, |matrix, size| matrix.tile_size(size));
        let factors = matrix.assemble(rt)?.cholesky(rt)?;

        let mut mean = model.mean.unwrap_or_else(|| data.values.sum() / n as f64);
        let columns = if model.mean.is_some() { 1 } else { 2 };
        let right = Array2::from_shape_fn((n, columns).f(), |(row, column)| [data.values[row] - mean, 1.0][column]);
        let solution = factors.solve(rt, right.view())?;
        let mut weights = solution.x.column(0).to_owned();
        if model.mean.is_none() {
            // Generalized least squares: the shift is 1ᵀ C⁻¹ y / 1ᵀ C⁻¹ 1.
            let shift = weights.sum() / solution.x.column(1).sum();
            weights.scaled_add(-shift, &solution.x.column(1));
            mean += shift;
        }
        let quadratic_form = (&data.values - mean).dot(&weights);
        let variance = variance.unwrap_or(quadratic_form / n as f64);
        let log_det = factors.log_det() + n as f64 * variance.ln();
        let log_likelihood = -(quadratic_form / variance + log_det + n as f64 * TAU.ln()) / 2.0;
        if !log_likelihood.is_finite() {
            return Err(Error::Overflow);
        }
        Ok(Self {
            kernel,
            parameters: Parameters { mean, variance, length, nugget: model.nugget.unwrap_or(noise_ratio * variance) },
            data: data.clone(),
            factors,
            weights,
            log_det,
            log_likelihood,
            residual: solution.residual,
            evaluations: 1,
            warnings: Vec::new(),
        })
    }

    /// The parameters, given or fitted.
    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    /// The natural logarithm of the covariance matrix's determinant.
    pub fn log_det(&self) -> f64 {
        self.log_det
    }

    /// The natural logarithm of the data's density under the process.
    pub fn log_likelihood(&self) -> f64 {
        self.log_likelihood
    }

    /// The relative residual of the solve, against the exact covariance, on sampled rows.
    pub fn residual(&self) -> f64 {
        self.residual
    }

    /// The size of the covariance's factor, over all ranks.
    pub fn stored_bytes(&self) -> usize {
        self.factors.stored_bytes()
    }

    /// The tolerance of the factor. It is tighter than the model's where that was too loose to factor with.
    pub fn tolerance(&self) -> f64 {
        self.factors.tolerance()
    }

    /// How many times the likelihood of all the data was evaluated.
    pub fn evaluations(&self) -> usize {
        self.evaluations
    }

    /// Messages for the user about a doubtful fit: a parameter at the end of its range, or a search cut short.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Predicts the process at each row of `locations`. The parameters are taken as exact, the mean included.
    ///
    /// # Panics
    /// If the locations do not have as many coordinates as the data.
    #[track_caller]
    pub fn predict(&self, rt: &Runtime, locations: ArrayView2<f64>) -> Result<Vec<Prediction>, Error> {
        assert_eq!(locations.ncols(), self.data.dimensions, "locations must have as many coordinates as the data");
        let Parameters { mean, variance, length, .. } = self.parameters;
        let points = &self.data.points;
        let mut predictions = Vec::with_capacity(locations.nrows());
        for batch in padded(locations)?.chunks((BATCH_VALUES / points.len()).max(16)) {
            let correlations = Array2::from_shape_fn((points.len(), batch.len()).f(), |(row, column)| {
                self.kernel.correlation(distance(&points[row], &batch[column]) / length)
            });
            let explained = self.factors.quadratic_forms(rt, correlations.view())?;
            predictions.extend(correlations.columns().into_iter().zip(explained).map(|(c, explained)| Prediction {
                mean: mean + c.dot(&self.weights),
                variance: variance * (1.0 - explained).max(0.0),
            }));
        }
        Ok(predictions)
    }
}
