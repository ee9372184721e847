//! `froth gp`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use froth::gp::{self, Model, Process};
use froth::io::{self, Table};
use froth::linalg::hmat::HMatrixError;
use froth::ndarray::{Array2, s};

use super::{Error, Report, Result, Session, options};

/// Fit a Gaussian process to a table of points, give its likelihood, and predict
#[derive(clap::Args)]
pub struct Gp {
    /// A table with a header, such as a CSV file
    points: PathBuf,
    /// The names of one to three columns of coordinates
    #[arg(long, required = true, value_name = "A,B", value_delimiter = ',')]
    coordinates: Vec<String>,
    /// The name of the column of values
    #[arg(long, value_name = "C")]
    value: String,
    /// The correlation as a function of distance
    #[arg(long, value_enum, default_value_t = Kernel::Exponential, ignore_case = true)]
    kernel: Kernel,
    /// The constant mean [default: fitted]
    #[arg(long, value_name = "M", value_parser = options::finite, allow_hyphen_values = true)]
    mean: Option<f64>,
    /// The variance of the process, without the noise [default: fitted]
    #[arg(long, value_name = "V", value_parser = options::above_zero, allow_negative_numbers = true)]
    variance: Option<f64>,
    /// The correlation length, in the unit of the coordinates [default: fitted]
    #[arg(long, value_name = "L", value_parser = options::above_zero, allow_negative_numbers = true)]
    length: Option<f64>,
    /// The variance of the noise [default: fitted]
    #[arg(long, value_name = "N", value_parser = options::not_negative, allow_negative_numbers = true)]
    nugget: Option<f64>,
    /// The error allowed in each block of the covariance, relative to its diagonal [default: 1e-8 or less]
    #[arg(long, value_name = "T", value_parser = options::tolerance)]
    tolerance: Option<f64>,
    /// A table of locations at which to predict, with the same names of coordinates
    #[arg(long, value_name = "FILE", requires = "output")]
    predict: Option<PathBuf>,
    /// Write those locations as CSV, with `mean` and `variance`
    #[arg(long, value_name = "FILE", requires = "predict")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Kernel {
    Exponential,
    Matern32,
    Matern52,
    Gaussian,
}

impl Gp {
    pub fn run(self, session: &Session) -> Result<Report> {
        let rt = session.runtime()?;
        let coordinates: Vec<&str> = self.coordinates.iter().map(|name| name.trim()).collect();
        if coordinates.len() > 3 || coordinates.contains(&"") {
            return Err(Error::usage("--coordinates takes one to three names of columns, with commas between them"));
        }
        self.output.iter().try_for_each(|path| session.check_writable(path))?;
        session.stage("reading");
        let table = read(session, &self.points, &[&coordinates[..], &[&self.value]].concat())?;
        session.check_hmatrix_memory(table.lines().len())?;
        let locations = self.predict.as_ref().map(|path| read(session, path, &coordinates)).transpose()?;

        let given =
            [("mean", self.mean), ("variance", self.variance), ("length", self.length), ("nugget", self.nugget)];
        let fitted: Vec<_> = given.into_iter().filter_map(|(name, value)| value.is_none().then_some(name)).collect();
        session.stage(if fitted.is_empty() { "factoring" } else { "fitting" });
        let data = table.values();
        let process =
            self.model(session.options.block).fit(rt, data.slice(s![.., ..-1]), data.column(coordinates.len()));
        let process = process.map_err(|error| self.explain(error, &table))?;
        process.warnings().iter().for_each(|warning| session.warn(warning));
        if process.residual() > DOUBTFUL_RESIDUAL {
            let residual = process.residual();
            session.warn(format!("the residual is {residual:.1e}: give a smaller --tolerance or a larger --nugget"));
        }
        if let (Some(locations), Some(output)) = (&locations, &self.output) {
            predict(session, &process, locations, &coordinates, output)?;
        }

        let parameters = process.parameters();
        Ok(Report::new()
            .with("points", data.nrows())
            .with("skipped_rows", table.incomplete_lines().len())
            .with("kernel", self.kernel)
            .with("mean", parameters.mean)
            .with("variance", parameters.variance)
            .with("length", parameters.length)
            .with("nugget", parameters.nugget)
            .with_detail("fitted", &fitted)
            .with_line("fitted", if fitted.is_empty() { "nothing".into() } else { fitted.join(", ") })
            .with("log_det", process.log_det())
            .with("log_likelihood", process.log_likelihood())
            .with("residual", process.residual())
            .with("stored_bytes", process.stored_bytes())
            .with_detail("tolerance", process.tolerance())
            .with_detail("evaluations", process.evaluations())
            .with("predictions", locations.map(|locations| locations.lines().len())))
    }

    fn model(&self, block: Option<usize>) -> Model {
        let model = Model::new(match self.kernel {
            Kernel::Exponential => gp::Kernel::Exponential,
            Kernel::Matern32 => gp::Kernel::Matern32,
            Kernel::Matern52 => gp::Kernel::Matern52,
            Kernel::Gaussian => gp::Kernel::Gaussian,
        });
        let model = model.mean(self.mean).variance(self.variance).length(self.length).nugget(self.nugget);
        model.tolerance(self.tolerance).tile_size(block)
    }

    /// Words an error in terms of the file's lines and the command's options.
    fn explain(&self, error: gp::Error, table: &Table) -> Error {
        let line = |row: usize| table.lines()[row];
        let cause = match error {
            gp::Error::Covariance(HMatrixError::DuplicatePoints { first, second }) => format!(
                "lines {} and {} (data rows {} and {}) are duplicates, at the same location, which makes the \
                 covariance singular: give a larger --nugget, or remove one",
                line(first),
                line(second),
                first + 1,
                second + 1
            ),
            gp::Error::Covariance(HMatrixError::NotPositiveDefinite { row }) => format!(
                "the covariance is not positive definite to rounding, at the point of line {}: \
                 give a larger --nugget or a shorter --length",
                line(row)
            ),
            gp::Error::Undetermined { name, .. } => format!("{error} with --{name}"),
            error => error.to_string(),
        };
        Error::new(format!("{}: {cause}", self.points.display()))
    }
}

/// Above this relative residual, the likelihood and the predictions may be far off.
const DOUBTFUL_RESIDUAL: f64 = 1e-2;

fn read(session: &Session, path: &Path, columns: &[&str]) -> Result<Table> {
    let table = session.agree(Table::read(path, columns))?;
    table.warnings().iter().for_each(|warning| session.warn(warning));
    Ok(table)
}

fn predict(session: &Session, process: &Process, locations: &Table, coordinates: &[&str], output: &Path) -> Result<()> {
    session.stage("predicting");
    let (at, dimensions) = (locations.values(), coordinates.len());
    let predictions = process.predict(session.runtime()?, at)?;
    let rows =
        Array2::from_shape_fn((at.nrows(), dimensions + 2), |(row, column)| match column.checked_sub(dimensions) {
            None => at[[row, column]],
            Some(0) => predictions[row].mean,
            Some(_) => predictions[row].variance,
        });
    session.write(|| io::write_table(output, &[coordinates, &["mean", "variance"]].concat(), rows.view()))
}
