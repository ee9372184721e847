//! `froth solve`.

mod asymmetry;
mod blocks;
mod choice;
mod direct;
mod iterative;
mod sparse;
mod system;

use std::path::PathBuf;

use choice::Choice;
use froth::linalg::sparse::Analysis;
use froth::linalg::{Scalar, dense};
use froth::num_complex::Complex64;
use froth::{Saved, io};
use iterative::Krylov;
use system::{Outcome, Solved, System};

use super::checkpoints::{TimedCheckpointing, with_resumed};
use super::{Error, Report, Result, Session, options};

/// Solve A x = b, in the sense of least squares if A is not square
#[derive(clap::Args)]
pub struct Solve {
    /// A, as Matrix Market, Harwell-Boeing, .npy, .npz or CSV, plain or gzipped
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
    /// The relative residual at which CG or GMRES stops
    #[arg(long, value_name = "T", default_value = "1e-8", value_parser = options::tolerance)]
    tolerance: f64,
    /// The iterations after which CG or GMRES gives up [default: ten times the rows]
    #[arg(long, value_name = "N", value_parser = options::positive)]
    max_iterations: Option<usize>,
    /// Save the factors in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Take the factors from this folder, in place of factoring
    #[arg(long, value_name = "DIR", conflicts_with = "checkpoint")]
    load: Option<PathBuf>,
    #[command(flatten)]
    checkpointing: TimedCheckpointing,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// Choose by the estimated cost
    Auto,
    /// For symmetric or Hermitian positive definite matrices
    Cholesky,
    /// For symmetric or Hermitian matrices that need not be definite
    Ldlt,
    /// With partial pivoting, for square matrices
    Lu,
    /// For matrices of any shape
    Qr,
    /// Conjugate gradients, for large sparse positive definite matrices
    Cg,
    /// Restarted GMRES, for large sparse matrices with a strong diagonal
    Gmres,
    /// A sparse Cholesky or LU factorization, for square matrices
    Sparse,
}

impl Solve {
    pub fn run(self, session: &Session) -> Result<Report> {
        if matches!(self.method, Method::Cg | Method::Gmres) && self.keeps_factors() {
            return Err(Error::usage("--save, --load and --checkpoint are for factors, and an iteration has none"));
        }
        if self.method == Method::Sparse && self.checkpointing.is_on() {
            return Err(Error::usage("--method sparse takes no checkpoints: --save keeps its factors"));
        }
        // Whatever follows a bad pivot is of no use, and skipping it task by task would take as long as factoring.
        session.runtime_with(|builder| builder.stop_on_error(true))?;
        session.check_folder(self.save.as_deref())?;
        session.stage("reading");
        let system = System::open(session, &self.matrix, self.rhs.as_deref())?;
        if system.is_complex() { self.solve::<Complex64>(session, system) } else { self.solve::<f64>(session, system) }
    }

    fn keeps_factors(&self) -> bool {
        self.save.is_some() || self.load.is_some() || self.checkpointing.is_on()
    }

    fn keeper(&self, session: &Session, loaded: Option<&Saved>) -> Result<dense::Keeper> {
        let mut keeper = dense::Keeper::new();
        if let Some(folder) = &self.save {
            keeper = keeper.save(folder);
        }
        if let Some(saved) = loaded {
            keeper = keeper.load(saved.clone());
        }
        if let Some(checkpoints) = self.checkpointing.open(session)? {
            keeper = keeper.checkpoints(checkpoints);
        }
        Ok(keeper)
    }

    fn solve<T: Scalar>(&self, session: &Session, mut system: System) -> Result<Report> {
        let rt = session.runtime()?;
        let loaded = self.load.as_ref().map(|folder| Saved::open(rt, folder)).transpose()?;
        let (system, keeper) = (&mut system, self.keeper(session, loaded.as_ref())?);
        let has_sparse_factors = loaded.as_ref().is_some_and(Analysis::is_in);
        let direct = |system: &mut System, method| direct::solve::<T>(session, system, method, &keeper);
        let Solved { x, report } = match self.method {
            Method::Cholesky => direct(system, dense::Method::Cholesky)?,
            Method::Ldlt => direct(system, dense::Method::Ldlt)?,
            Method::Lu => direct(system, dense::Method::Lu)?,
            Method::Qr => direct(system, dense::Method::Qr)?,
            Method::Auto if has_sparse_factors => self.solve_sparse(session, system, loaded.as_ref())?,
            Method::Auto if loaded.is_some() => direct(system, dense::Method::Auto)?,
            Method::Auto => {
                let (solved, why) = match choice::choose(session, system, self)? {
                    Choice::Solved(solved, why) => (solved, why),
                    Choice::Dense(why) => {
                        let solved = direct(system, dense::Method::Auto);
                        (
                            solved.map_err(|error| sparse::explain::<T>(session, system, error))?,
                            format!("dense, as {why}"),
                        )
                    }
                };
                Solved { x: solved.x, report: solved.report.with("choice", why) }
            }
            Method::Cg | Method::Gmres | Method::Sparse => self.solve_sparse(session, system, loaded.as_ref())?,
        };
        self.output.iter().try_for_each(|path| session.write(|| io::write_matrix(path, x.view())))?;
        Ok(with_resumed(report, self.keeps_factors(), keeper.has_resumed() || has_sparse_factors))
    }

    /// By the one method on a sparse matrix that the options call for.
    fn solve_sparse<T: Scalar>(
        &self,
        session: &Session,
        system: &mut System,
        loaded: Option<&Saved>,
    ) -> Result<Solved<T>> {
        let input = &system.read_sparse::<T>(session)?;
        let outcome = match (self.method, loaded) {
            (Method::Cg, _) => iterative::solve(session, system, input, Krylov::Cg, self, usize::MAX),
            (Method::Gmres, _) => iterative::solve(session, system, input, Krylov::Gmres, self, usize::MAX),
            (_, Some(saved)) => sparse::solve_with_saved(session, system, input, saved, self),
            (_, None) => sparse::solve(session, system, input, &sparse::analyse(session, system, input)?, self),
        };
        match outcome? {
            Outcome::Solved(solved) => Ok(solved),
            Outcome::Unsuited(reason) | Outcome::Unfinished(reason) => Err(system.error(reason)),
        }
    }
}
