//! H-matrices from Python functions.

use crate::arrays::{Buffer, Numpy, block_in};
use crate::callbacks::{raise, with_python};
use crate::names::Named;
use crate::runtime::{Object, Runtime};
use crate::thread::{Link, interrupted, lock};
use froth_bindings::hmatrix::{self, BlockFunction, Description, DistanceFunction, ListFunction, Points, Settings};
use froth_bindings::{Array, Op, Result, Scalar};
use numpy::{Complex64, PyArray1, PyUntypedArray};
use pyo3::prelude::*;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

/// `froth.Points`
#[derive(FromPyObject)]
struct GivenPoints<'py> {
    #[pyo3(attribute("_coordinates"))]
    coordinates: Numpy<'py>,
    #[pyo3(attribute("_extents"))]
    extents: Option<(Numpy<'py>, Numpy<'py>)>,
    #[pyo3(attribute("_groups"))]
    groups: Option<Vec<i64>>,
}

/// The arguments of `froth.HMatrix`, from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Given<'py> {
    dtype: String,
    rows: GivenPoints<'py>,
    columns: Option<GivenPoints<'py>>,
    block: Py<PyAny>,
    entries: Option<Py<PyAny>>,
    distance: Option<Py<PyAny>>,
    /// `convert(result, shape)` makes a usable array of a function's result, or raises.
    convert: Py<PyAny>,
    hermitian: bool,
    symmetric: bool,
    relative_to_blocks: bool,
    check_solves: bool,
    tolerance: Option<f64>,
    admissibility: Option<f64>,
    entry_size: Option<f64>,
    leaf_size: Option<usize>,
    tile_size: Option<usize>,
    sampled_rows: Option<usize>,
    call_cost: Option<usize>,
    periods: Option<Vec<f64>>,
}

struct HeldPoints {
    coordinates: Buffer,
    extents: Option<(Buffer, Buffer)>,
    groups: Option<Vec<i64>>,
}

impl GivenPoints<'_> {
    fn hold(self) -> PyResult<HeldPoints> {
        let extents =
            self.extents.map(|(low, high)| PyResult::Ok((Buffer::of("low", &low)?, Buffer::of("high", &high)?)));
        Ok(HeldPoints {
            coordinates: Buffer::of("the points", &self.coordinates)?,
            extents: extents.transpose()?,
            groups: self.groups,
        })
    }
}

impl HeldPoints {
    fn get(&self) -> Points<'_> {
        let extents = self.extents.as_ref().map(|(low, high)| (low.get(), high.get()));
        Points { coordinates: self.coordinates.get(), extents, groups: self.groups.as_deref() }
    }
}

/// From this many entries on, NumPy works long enough without the GIL for two calls to gain from overlapping.
const PARALLEL_ENTRIES: usize = 3000;

/// Calls a function of two arrays of indices for entries.
struct Asker {
    /// It must not keep the runtime alive, which holds the matrix that holds this.
    link: Weak<Link>,
    turn: Mutex<()>,
    convert: Py<PyAny>,
}

impl Asker {
    /// NumPy lets go of the GIL in each operation on a few hundred entries. Threads that waited for it would then wake
    /// each other several times a call, which takes far longer than the call. So they wait here, and awake if they can.
    fn await_turn(&self) -> MutexGuard<'_, ()> {
        const PATIENCE: Duration = Duration::from_micros(500);
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.turn.try_lock() {
                Ok(turn) => return turn,
                Err(_) => std::thread::yield_now(),
            }
        }
        lock(&self.turn)
    }

    fn ask(&self, function: &Py<PyAny>, [rows, columns]: [&[usize]; 2], shape: &[usize], out: Array) -> Result<()> {
        // One kernel may make many calls, so Ctrl-C does not wait for its end.
        if self.link.upgrade().is_some_and(|link| link.is_interrupted()) {
            return Err(interrupted());
        }
        let _turn = (out.dim().0 * out.dim().1 < PARALLEL_ENTRIES).then(|| self.await_turn());
        with_python(|py| {
            let indices = |indices: &[usize]| PyArray1::from_slice(py, bytemuck::cast_slice::<usize, isize>(indices));
            let result = function.bind(py).call1((indices(rows), indices(columns)))?;
            let take = |array: &Numpy| out.copy_from(Buffer::new("the result", array)?.get());
            if shape.len() == 2 && result.cast::<PyUntypedArray>().is_ok_and(|array| take(array).is_ok()) {
                return Ok(());
            }
            let converted = self.convert.bind(py).call1((result, shape.to_vec()))?;
            take(converted.cast()?).map_err(|error| raise(py, error))
        })
    }
}

/// A description that can go to the runtime's thread.
struct Held {
    scalar: Scalar,
    rows: HeldPoints,
    columns: Option<HeldPoints>,
    block: BlockFunction,
    list: Option<ListFunction>,
    distance: Option<DistanceFunction>,
    settings: Settings,
}

impl Held {
    fn new(py: Python, runtime: &Runtime, given: Given) -> PyResult<Self> {
        let scalar = Scalar::named(&given.dtype).map_err(|error| raise(py, error))?;
        let asker = Arc::new(Asker { link: Arc::downgrade(&runtime.0), turn: Mutex::new(()), convert: given.convert });
        let (for_lists, block) = (asker.clone(), given.block);
        Ok(Self {
            scalar,
            rows: given.rows.hold()?,
            columns: given.columns.map(GivenPoints::hold).transpose()?,
            block: Arc::new(move |rows, columns, out| {
                let dim = (rows.len(), columns.len());
                asker.ask(&block, [rows, columns], &[dim.0, dim.1], block_in(out, scalar, dim)?)
            }),
            list: given.entries.map(|entries| -> ListFunction {
                Arc::new(move |places, out| {
                    let (rows, columns): (Vec<_>, Vec<_>) = places.iter().copied().unzip();
                    for_lists.ask(&entries, [&rows, &columns], &[rows.len()], block_in(out, scalar, (rows.len(), 1))?)
                })
            }),
            distance: given.distance.map(|distance| -> DistanceFunction {
                Arc::new(move |i, j| with_python(|py| distance.bind(py).call1((i, j))?.extract()))
            }),
            settings: Settings {
                hermitian: given.hermitian,
                symmetric: given.symmetric,
                relative_to_blocks: given.relative_to_blocks,
                unchecked_solves: !given.check_solves,
                tolerance: given.tolerance,
                admissibility: given.admissibility,
                entry_size: given.entry_size,
                leaf_size: given.leaf_size,
                tile_size: given.tile_size,
                sampled_rows: given.sampled_rows,
                call_cost: given.call_cost,
                periods: given.periods,
            },
        })
    }

    fn get(&self) -> Description<'_> {
        Description {
            scalar: self.scalar,
            rows: self.rows.get(),
            columns: self.columns.as_ref().map(HeldPoints::get),
            block: self.block.clone(),
            list: self.list.clone(),
            distance: self.distance.clone(),
            settings: self.settings.clone(),
        }
    }
}

#[pyfunction]
pub fn assemble(py: Python, runtime: &Runtime, given: Given) -> PyResult<Object> {
    let held = Held::new(py, runtime, given)?;
    Object::made(&runtime.0, py, "HMatrix", move |call| hmatrix::assemble(call, held.get()))
}

#[pyfunction]
pub fn multiply_once(py: Python, runtime: &Runtime, given: Given, x: &Numpy, y: &Numpy) -> PyResult<()> {
    let (held, x, y) = (Held::new(py, runtime, given)?, Buffer::of("x", x)?, Buffer::output("y", y)?);
    runtime.0.call(py, "multiply_once", move |call| hmatrix::multiply_once(call, held.get(), x.get(), y.get()))
}

#[pyfunction]
pub fn load_hmatrix_factors(py: Python, runtime: &Runtime, given: Given, folder: PathBuf) -> PyResult<Object> {
    let held = Held::new(py, runtime, given)?;
    Object::made(&runtime.0, py, "load_factors", move |call| hmatrix::load_factors(call, held.get(), &folder))
}

#[pyfunction]
pub fn scaled(py: Python, a: &Object, alpha: Complex64) -> PyResult<Object> {
    a.derive(py, "scaled", move |call, a| hmatrix::scaled(call, a, alpha))
}

#[pyfunction]
pub fn shifted(py: Python, a: &Object, sigma: Complex64) -> PyResult<Object> {
    a.derive(py, "shifted", move |call, a| hmatrix::shifted(call, a, sigma))
}

#[pyfunction]
pub fn coarsened(py: Python, a: &Object, tolerance: f64) -> PyResult<Object> {
    a.derive(py, "coarsened", move |call, a| hmatrix::coarsened(call, a, tolerance))
}

#[pyfunction]
pub fn hmatrix_sum(py: Python, alpha: Complex64, a: &Object, beta: Complex64, b: &Object) -> PyResult<Object> {
    let b = b.handle;
    a.derive(py, "sum", move |call, a| hmatrix::sum(call, (alpha, a), (beta, b)))
}

#[pyfunction]
pub fn hmatrix_product(py: Python, op_a: String, a: &Object, op_b: String, b: &Object) -> PyResult<Object> {
    let b = b.handle;
    a.derive(py, "product", move |call, a| hmatrix::product(call, (Op::named(&op_a)?, a), (Op::named(&op_b)?, b)))
}

#[pyfunction]
pub fn diagonal(a: &Object, to: &Numpy) -> PyResult<()> {
    let (py, to) = (to.py(), Buffer::output("the diagonal", to)?);
    a.call(py, "diagonal", move |call, a| hmatrix::diagonal(call, a, to.get()))
}

#[pyfunction]
pub fn svg(py: Python, object: &Object) -> PyResult<String> {
    object.call(py, "svg", hmatrix::svg)
}

#[pyfunction]
pub fn apply_lower(factors: &Object, op: String, is_inverted: bool, x: &Numpy, y: &Numpy) -> PyResult<()> {
    let (py, x, y) = (x.py(), Buffer::of("x", x)?, Buffer::output("y", y)?);
    factors.call(py, "lower", move |call, factors| {
        hmatrix::apply_lower(call, factors, Op::named(&op)?, is_inverted, x.get(), y.get())
    })
}

#[pyfunction]
pub fn factor_diagonal(factors: &Object, of_signs: bool, to: &Numpy) -> PyResult<()> {
    let (py, to) = (to.py(), Buffer::output("the diagonal", to)?);
    factors.call(py, "diagonal of factors", move |call, factors| {
        hmatrix::factor_diagonal(call, factors, of_signs, to.get())
    })
}

#[pyfunction]
pub fn quadratic_forms(factors: &Object, b: &Numpy, to: &Numpy) -> PyResult<()> {
    let (py, b, to) = (b.py(), Buffer::of("b", b)?, Buffer::output("the forms", to)?);
    factors.call(py, "quadratic_forms", move |call, factors| hmatrix::quadratic_forms(call, factors, b.get(), to.get()))
}

#[pyfunction]
pub fn quadratic_forms_of_rows(factors: &Object, b: &Object, to: &Numpy) -> PyResult<()> {
    let (py, b, to) = (to.py(), b.handle, Buffer::output("the forms", to)?);
    factors.call(py, "quadratic_forms_of_rows", move |call, factors| {
        hmatrix::quadratic_forms_of_rows(call, factors, b, to.get())
    })
}

#[pyfunction]
pub fn residual(factors: &Object, x: &Numpy, b: &Numpy) -> PyResult<f64> {
    let (py, x, b) = (x.py(), Buffer::of("x", x)?, Buffer::of("b", b)?);
    factors.call(py, "residual", move |call, factors| hmatrix::residual(call, factors, x.get(), b.get()))
}
