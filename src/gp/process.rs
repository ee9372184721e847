//! A process conditioned on data: its likelihood and its predictions.

use std::f64::consts::TAU;

use froth_core::Runtime;
use froth_linalg::hmat::{self, Factors, HMatrix, HMatrixError};
use ndarray::{Array1, Array2, ArrayView2, ShapeBuilder};

use super::data::{Data, Extent, padded, spread};
use super::kernel::distance;
use super::sites::sites;
use super::{Error, Kernel, Model};

/// Vectors over the data are solved for in batches of at most this many values.
const BATCH_VALUES: usize = 1 << 22;
/// Cross-validation holds out as many sites as fit in one batch, but at least this many.
const HELD_OUT_SITES: usize = 256;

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

/// A covariance matrix, `variance * (correlations + noise_ratio * I)`. A missing variance takes its best value.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Covariance {
    pub length: f64,
    pub noise_ratio: f64,
    pub variance: Option<f64>,
}

/// A Gaussian process conditioned on data, from [`Model::fit`].
pub struct Process {
    pub(super) kernel: Kernel,
    parameters: Parameters,
    pub(super) covariance: Covariance,
    pub(super) data: Data,
    /// Of the covariance over the variance.
    pub(super) factors: Factors<f64>,
    /// That matrix's inverse, times the values less the mean.
    pub(super) weights: Array1<f64>,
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
        Self::with_factors(rt, model, data, covariance, |matrix| matrix.tolerance(tolerance).assemble(rt)?.cholesky(rt))
    }

    pub(super) fn with_factors(
        rt: &Runtime,
        model: &Model,
        data: &Data,
        covariance: Covariance,
        factor: impl FnOnce(hmat::Builder<f64>) -> Result<Factors<f64>, HMatrixError>,
    ) -> Result<Self, Error> {
        let Covariance { length, noise_ratio, variance } = covariance;
        let (kernel, points, n) = (model.kernel, data.points.clone(), data.values.len());
        let entry = move |i: usize, j: usize| match i == j {
            true => 1.0 + noise_ratio,
            false => kernel.correlation(distance(&points[i], &points[j]) / length),
        };
        let matrix = HMatrix::from_entries(data.coordinates().view(), entry).hermitian();
        let matrix = model.tile_size.into_iter().fold(matrix, |matrix, size| matrix.tile_size(size));
        let factors = factor(matrix)?;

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
            covariance,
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

    /// Messages for the user about a doubtful fit: a parameter at the end of its range, a search cut short, or repeated
    /// rows that were set aside.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The share of the variance between sites that the process predicts, when each site is held out in turn.
    ///
    /// It is 1 for perfect predictions, and 0 or less for ones no better than the mean. A site is a row, or several at
    /// nearly the same place. Beyond 2,048 rows, a sample of the sites is held out. There is no value for fewer than
    /// three sites, or for sites that all have the same value.
    pub fn cross_validation_r2(&self, rt: &Runtime) -> Result<Option<f64>, Error> {
        let (sites, Data { values, .. }) = (sites(&self.data.points), &self.data);
        let sum = |of: &Array1<f64>, rows: &[usize]| rows.iter().map(|&row| of[row]).sum::<f64>();
        // Relative to one of the values, equal levels are exactly equal.
        let shifted = values - values[0];
        let levels: Array1<f64> = sites.iter().map(|rows| sum(&shifted, rows) / rows.len() as f64).collect();
        let mean_level = levels.sum() / levels.len() as f64;
        let (mut unexplained, mut total) = (0.0, 0.0);
        for batch in spread(sites.len(), self.batch_size().max(HELD_OUT_SITES)).chunks(self.batch_size()) {
            let mut indicators = Array2::zeros((values.len(), batch.len()).f());
            for (column, &site) in batch.iter().enumerate() {
                sites[site].iter().for_each(|&row| indicators[[row, column]] = 1.0);
            }
            // With u the indicator of a site, the other sites miss its level by uᵀ C⁻¹ y / uᵀ C⁻¹ u.
            for (&site, form) in batch.iter().zip(self.factors.quadratic_forms(rt, indicators.view())?) {
                unexplained += (sum(&self.weights, &sites[site]) / form).powi(2);
                total += (levels[site] - mean_level).powi(2);
            }
        }
        Ok(Some(1.0 - unexplained / total).filter(|r2| sites.len() >= 3 && r2.is_finite()))
    }

    /// The rows of `locations` that lie far outside the box around the data, where a prediction is mere extrapolation.
    ///
    /// Far is three lengths, but at least a tenth of the box's diagonal and at most half of it.
    ///
    /// # Panics
    /// If the locations do not have as many coordinates as the data.
    #[doc(hidden)]
    #[track_caller]
    pub fn far_outside(&self, locations: ArrayView2<f64>) -> Result<Vec<usize>, Error> {
        assert_eq!(locations.ncols(), self.data.dimensions, "locations must have as many coordinates as the data");
        let (extent, locations) = (Extent::of(&self.data.points), padded(locations)?);
        let (reach, diagonal) = (3.0 * self.parameters.length, extent.diagonal());
        let far = if diagonal > 0.0 { reach.clamp(diagonal / 10.0, diagonal / 2.0) } else { reach };
        Ok((0..locations.len()).filter(|&row| extent.distance_to(&locations[row]) > far).collect())
    }

    pub(super) fn batch_size(&self) -> usize {
        (BATCH_VALUES / self.data.len()).max(16)
    }
}
