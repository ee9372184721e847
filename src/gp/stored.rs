//! Saving a process, and loading it for the same points.

use std::path::Path;

use froth_core::{Contents, Runtime, Saved};
use froth_linalg::hmat::HMatrixError;
use froth_linalg::stored::{Format, refusal};
use ndarray::{ArrayView1, ArrayView2};

use super::data::Data;
use super::process::{Covariance, Process};
use super::{Error, Model};

const FORMAT: Format = Format { name: "Gaussian process", version: 1 };
/// The name in a save, beside those of the factors.
const COVARIANCE: &str = "covariance";

impl Process {
    /// Saves the covariance's parameters and its factors in a folder that all ranks see.
    pub fn save(&self, rt: &Runtime, folder: impl AsRef<Path>) -> Result<(), Error> {
        let covariance = Covariance { variance: Some(self.parameters().variance), ..self.covariance };
        let contents = self.factors.add_to(FORMAT.add_to(Contents::new()).value(COVARIANCE, &covariance));
        Ok(rt.save(folder, contents).map_err(HMatrixError::from)?)
    }
}

impl Model {
    /// Conditions on the data as [`fit`](Self::fit) does, with the variance, the length, the nugget and the factors of a saved
    /// process. The values may be new. Other points, another kernel or other given parameters are refused.
    ///
    /// # Panics
    /// As `fit` does.
    #[track_caller]
    pub fn load(
        &self,
        rt: &Runtime,
        saved: &Saved,
        points: ArrayView2<f64>,
        values: ArrayView1<f64>,
    ) -> Result<Process, Error> {
        self.check()?;
        FORMAT.check(saved).map_err(HMatrixError::from)?;
        let covariance: Covariance = saved.value(COVARIANCE).map_err(HMatrixError::from)?;
        let (variance, length) = (covariance.variance.unwrap_or(1.0), covariance.length);
        let parameters = [
            ("variance", self.variance, variance),
            ("length", self.length, length),
            ("nugget", self.nugget, covariance.noise_ratio * variance),
        ];
        for (name, given, stored) in parameters {
            // A summary prints ten digits.
            if let Some(given) = given.filter(|given| (given - stored).abs() > 1e-9 * stored) {
                let what = format!("the factors of another matrix, whose {name} is {stored}, not {given}");
                return Err(HMatrixError::from(refusal(saved, what)).into());
            }
        }
        Process::with_factors(rt, self, &Data::new(points, values)?, covariance, |matrix| {
            matrix.load_factors(rt, saved)
        })
    }
}
