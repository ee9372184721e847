//! The search for the parameters of greatest likelihood.

use std::ops::RangeInclusive;

use froth_core::Runtime;
use froth_linalg::hmat::HMatrixError;

use super::kernel::distance;
use super::process::{Covariance, Data, Process};
use super::simplex::{Minimum, minimize};
use super::{Error, Model};

/// A search starts on a sample of about this many points, where evaluations cost little.
const SAMPLE_POINTS: usize = 800;

/// A parameter that is searched for, as the logarithm of its ratio to a typical size.
struct Axis {
    name: &'static str,
    typical: f64,
    range: RangeInclusive<f64>,
    /// Ratios tried first, as a likelihood has plateaus that a local search would not leave.
    seeds: &'static [f64],
    set: fn(&mut Covariance, f64),
}

impl Axis {
    fn ratio(&self, logarithm: f64) -> f64 {
        logarithm.exp().clamp(*self.range.start(), *self.range.end())
    }
}

struct Search<'a> {
    rt: &'a Runtime,
    model: &'a Model,
    axes: Vec<Axis>,
    evaluations: usize,
}

pub(super) fn fit(rt: &Runtime, model: &Model, data: Data) -> Result<Process, Error> {
    let mut search = Search { rt, model, axes: axes(model, &data)?, evaluations: 0 };
    let Minimum { at, converged } = search.run(&data)?;
    let covariance = search.covariance(&at);
    let mut process = Process::new(rt, model, &data, covariance, search.tolerance(covariance, 1e-8))?;
    process.evaluations += search.evaluations;
    if !converged {
        process.warnings.push("the search for the parameters stopped before it converged".into());
    }
    for (axis, _) in search.axes.iter().zip(at).filter(|(axis, at)| !axis.range.contains(&at.exp())) {
        process.warnings.push(format!("the fitted {} is at the end of the range searched", axis.name));
    }
    Ok(process)
}

/// The parameters with no closed form. The mean has one, and so has the variance unless a nugget fixes the scale.
fn axes(model: &Model, data: &Data) -> Result<Vec<Axis>, Error> {
    let mean = model.mean.unwrap_or(data.values[0]);
    if model.variance.is_none() && data.values.iter().all(|&value| value == mean) {
        return Err(Error::Undetermined { name: "variance", reason: "the values do not vary" });
    }
    let mut axes = Vec::new();
    if model.length.is_none() {
        let extent = data.points.iter().map(|point| distance(point, &data.points[0])).fold(0.0, f64::max);
        if extent == 0.0 {
            return Err(Error::Undetermined { name: "length", reason: "the points all coincide" });
        }
        let set = |covariance: &mut Covariance, length| covariance.length = length;
        axes.push(Axis { name: "length", typical: extent, range: 1e-7..=1e3, seeds: &[0.002, 0.01, 0.05, 0.3], set });
    }
    if model.nugget.is_none() {
        let set = |covariance: &mut Covariance, ratio| covariance.noise_ratio = ratio;
        axes.push(Axis { name: "nugget", typical: 1.0, range: 1e-9..=1e9, seeds: &[1e-4, 0.02, 1.0], set });
    } else if model.variance.is_none() && model.nugget != Some(0.0) {
        let mean = model.mean.unwrap_or(data.values.sum() / data.values.len() as f64);
        let typical = (&data.values - mean).pow2().sum() / data.values.len() as f64;
        let set = |covariance: &mut Covariance, variance| covariance.variance = Some(variance);
        axes.push(Axis { name: "variance", typical, range: 1e-9..=1e9, seeds: &[0.1, 1.0, 10.0], set });
    }
    Ok(axes)
}

impl Search<'_> {
    fn covariance(&self, at: &[f64]) -> Covariance {
        let Model { length, variance, nugget, .. } = *self.model;
        let mut covariance = Covariance { length: length.unwrap_or(f64::NAN), noise_ratio: 0.0, variance };
        for (axis, &at) in self.axes.iter().zip(at) {
            (axis.set)(&mut covariance, axis.typical * axis.ratio(at));
        }
        if let (Some(nugget), Some(variance)) = (nugget, covariance.variance) {
            covariance.noise_ratio = nugget / variance;
        }
        covariance
    }

    /// Errors of compression act as a change of the nugget, so they must stay well below it.
    fn tolerance(&self, covariance: Covariance, loosest: f64) -> f64 {
        self.model.tolerance.unwrap_or((loosest * covariance.noise_ratio / 1e-3).clamp(loosest / 1e4, loosest))
    }

    fn run(&mut self, data: &Data) -> Result<Minimum, Error> {
        if self.axes.is_empty() {
            return Ok(Minimum { at: Vec::new(), converged: true });
        }
        let sample = sample(data);
        let mut best = (f64::INFINITY, vec![0.0; self.axes.len()]);
        for seed in self.seeds() {
            let cost = self.cost(sample.as_ref().unwrap_or(data), &seed)?;
            if cost < best.0 {
                best = (cost, seed);
            }
        }
        let mut start = best.1;
        if let Some(sample) = &sample {
            let on_sample = minimize(|at| self.cost(sample, at), &start, 1.0, 0.1)?.at;
            // A sample is blind to short distances, so where it ran off to a plateau the search starts short of it.
            let rein =
                |(axis, at): (&Axis, f64)| at.clamp(axis.seeds[0].ln(), axis.seeds[axis.seeds.len() - 1].ln() + 1.0);
            start = self.axes.iter().zip(on_sample).map(rein).collect();
            self.evaluations = 0;
        }
        let precision = 1e-4f64.max(2e-6 * data.values.len() as f64);
        minimize(|at| self.cost(data, at), &start, 0.7, precision)
    }

    /// Every combination of the axes' seeds.
    fn seeds(&self) -> Vec<Vec<f64>> {
        self.axes.iter().fold(vec![Vec::new()], |partial, axis| {
            partial
                .iter()
                .flat_map(|start| axis.seeds.iter().map(move |seed| [start, &[seed.ln()][..]].concat()))
                .collect()
        })
    }

    /// Minus the log-likelihood, or infinity where the covariance is too close to singular.
    fn cost(&mut self, data: &Data, at: &[f64]) -> Result<f64, Error> {
        self.evaluations += 1;
        let covariance = self.covariance(at);
        match Process::new(self.rt, self.model, data, covariance, self.tolerance(covariance, 1e-7)) {
            Ok(process) => Ok(-process.log_likelihood()),
            Err(Error::Overflow) => Ok(f64::INFINITY),
            // With all the data, the last evaluation reports these again, in the user's numbering.
            Err(Error::Covariance(
                HMatrixError::NotPositiveDefinite { .. }
                | HMatrixError::Inaccurate { .. }
                | HMatrixError::DuplicatePoints { .. },
            )) => Ok(f64::INFINITY),
            Err(error) => Err(error),
        }
    }
}

/// Rows spread evenly, with no period that the data's order could share; or `None` if there are few rows anyway.
fn sample(data: &Data) -> Option<Data> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let share = SAMPLE_POINTS as f64 / data.values.len() as f64;
    let rows = (0..data.values.len()).filter(|&row| (row as f64 * GOLDEN_RATIO).fract() < share);
    let (points, values): (Vec<_>, Vec<_>) = rows.map(|row| (data.points[row], data.values[row])).unzip();
    (share < 0.5).then(|| Data { points: points.into(), dimensions: data.dimensions, values: values.into() })
}
