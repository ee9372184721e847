//! `froth solve`.

mod blocks;

use std::path::PathBuf;
use std::sync::Arc;

use blocks::OwnBlocks;
use froth::io::{self, MatrixFile};
use froth::linalg::dense::{self, SolveOptions};
use froth::linalg::{NotPositiveDefinite, Real, Scalar, Singular};
use froth::ndarray::Array2;
use froth::num_complex::Complex64;

use super::{Error, Report, Result, Session, options};

/// Solve A x = b, in the sense of least squares if A is not square
#[derive(clap::Args)]
pub struct Solve {
    /// A, as Matrix Market, .npy or CSV, plain or gzipped
    matrix: PathBuf,
    /// b, in any of those formats, with a column for each right-hand side [default: all ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Write x, as .npy, .csv, .tsv or else Matrix Market
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to solve
    #[arg(long, value_enum, default_value_t = Method::Auto, ignore_case = true)]
    method: Method,
    /// The relative residual at which CG stops
    #[arg(long, value_name = "T", default_value = "1e-8", value_parser = options::tolerance)]
    tolerance: f64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// Choose from the matrix
    Auto,
    /// For symmetric or Hermitian positive definite matrices
    Cholesky,
    /// With partial pivoting, for square matrices
    Lu,
    /// For matrices of any shape
    Qr,
}

/// The files of a system, whose shapes agree.
struct System {
    matrix: MatrixFile,
    rhs: Option<MatrixFile>,
}

impl Solve {
    pub fn run(self, session: &Session) -> Result<Report> {
        self.output.iter().try_for_each(|path| session.check_writable(path))?;
        session.runtime()?;
        session.stage("reading");
        let system = session.agree(self.open())?;
        let files = || system.rhs.iter().chain([&system.matrix]);
        files().flat_map(MatrixFile::warnings).for_each(|warning| session.warn(warning));
        let is_complex = files().any(MatrixFile::is_complex);
        if is_complex { self.solve::<Complex64>(session, system) } else { self.solve::<f64>(session, system) }
    }

    fn open(&self) -> std::result::Result<System, io::Error> {
        let (matrix, rhs) = (MatrixFile::open(&self.matrix)?, self.rhs.as_ref().map(MatrixFile::open).transpose()?);
        let rows = matrix.rows();
        match rhs {
            Some(rhs) if rhs.rows() != rows && (rhs.rows(), rhs.columns()) != (1, rows) => {
                let shape = format!("{} x {}", rhs.rows(), rhs.columns());
                Err(rhs.size_error(format!("the right-hand side is {shape}, but the matrix has {rows} rows")))
            }
            rhs => Ok(System { matrix, rhs }),
        }
    }

    fn solve<T: Scalar>(&self, session: &Session, mut system: System) -> Result<Report> {
        let (x, details) = self.direct::<T>(session, &mut system)?;
        self.output.iter().try_for_each(|path| session.write(|| io::write_matrix(path, x.view())))?;
        Ok(details)
    }

    fn direct<T: Scalar>(&self, session: &Session, system: &mut System) -> Result<(Array2<T>, Report)> {
        let (rt, dim) = (session.runtime()?, (system.matrix.rows(), system.matrix.columns()));
        let factor_bytes = dim.0 as f64 * dim.1 as f64 * size_of::<T>() as f64;
        system.check_memory::<T>(session, factor_bytes + OwnBlocks::<T>::bytes(&system.matrix))?;
        let options = SolveOptions::new().method(match self.method {
            Method::Auto => dense::Method::Auto,
            Method::Cholesky => dense::Method::Cholesky,
            Method::Lu => dense::Method::Lu,
            Method::Qr => dense::Method::Qr,
        });
        let options = session.options.block.into_iter().fold(options, SolveOptions::block);
        let (side, owns) = options.ownership(rt, dim);
        let a = session.agree(OwnBlocks::<T>::read(&mut system.matrix, side, owns))?;
        let b = session.agree(system.right_hand_side())?;

        session.stage("solving");
        let solution = dense::solve(rt, Arc::new(a), b.view(), options).map_err(|error| {
            let is_about_the_matrix =
                error.downcast::<NotPositiveDefinite>().is_some() || error.downcast::<Singular>().is_some();
            if is_about_the_matrix {
                Error::new(format!("{}: {}", self.matrix.display(), error.message()))
            } else {
                error.into()
            }
        })?;
        if solution.is_numerically_singular() {
            session.warn(format!(
                "the matrix is numerically singular: its condition number is about {:.1e}, so the solution may have no correct digit",
                solution.condition
            ));
        }
        let report = system
            .report(&solution.method.to_string(), &solution.x, solution.backward_error)
            .with("residual_norm", (dim.0 != dim.1).then_some(solution.residual_norm))
            .with("log_abs_det", solution.log_abs_det)
            .with("condition", solution.condition)
            .with("fallback", solution.fell_back.map(|pivot| format!("Cholesky gave way, as {pivot}")));
        Ok((solution.x, report))
    }
}

impl System {
    /// Refuses a system whose matrix takes `bytes` over all ranks, if that does not fit beside the vectors of each.
    fn check_memory<T>(&self, session: &Session, bytes: f64) -> Result<()> {
        const VECTORS_PER_COLUMN: f64 = 4.0;
        let (rows, columns) = (self.matrix.rows(), self.matrix.columns());
        let sides = self.rhs.as_ref().filter(|rhs| rhs.rows() == rows).map_or(1, MatrixFile::columns);
        let vectors = VECTORS_PER_COLUMN * rows.max(columns) as f64 * sides as f64 * size_of::<T>() as f64;
        let what = match sides {
            1 => format!("a {rows} x {columns} matrix"),
            _ => format!("a {rows} x {columns} system with {sides} right-hand sides"),
        };
        session.check_memory(what, bytes + vectors * session.runtime()?.ranks() as f64).map_err(|error| {
            let few = self.matrix.sparse_entries().filter(|&entries| entries < rows.min(columns));
            let remark = few.map(|entries| format!("; with at most {entries} entries it is also singular"));
            self.matrix.size_error(error.message + &remark.unwrap_or_default()).into()
        })
    }

    fn right_hand_side<T: Scalar>(&mut self) -> std::result::Result<Array2<T>, io::Error> {
        let rows = self.matrix.rows();
        let b = self.rhs.as_mut().map_or_else(|| Ok(Array2::ones((rows, 1))), MatrixFile::to_array)?;
        Ok(if b.nrows() == rows { b } else { b.reversed_axes() })
    }

    /// The keys of every method.
    fn report<T: Scalar>(&self, method: &str, x: &Array2<T>, backward_error: f64) -> Report {
        Report::new()
            .with("rows", self.matrix.rows())
            .with("columns", self.matrix.columns())
            .with("method", method)
            .with("solution_norm", x.fold(0.0, |norm: f64, entry| norm.hypot(entry.abs().to_f64())))
            .with("backward_error", backward_error)
    }
}
