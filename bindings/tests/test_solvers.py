"""The solvers from Python. test_processes.py runs these on several ranks too."""

import pickle
import tracemalloc

import froth
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def noise(shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dominant(n, dtype=np.float64):
    return noise((n, n), dtype) + n * np.eye(n, dtype=dtype)


def definite(n, dtype=np.float64):
    return dominant(n, dtype) + dominant(n, dtype).conj().T


def close(found, expected):
    found = np.asarray(found)
    assert found.shape == expected.shape
    assert_allclose(found, expected, atol=np.finfo(found.dtype).eps ** 0.5 * np.abs(expected).max())


@pytest.mark.parametrize("dtype", DTYPES)
def test_dense_systems(dtype):
    x = noise((70, 2), dtype, 1)
    for a, method in [(definite(70, dtype), "cholesky"), (dominant(70, dtype), "lu"), (noise((90, 70), dtype), "qr")]:
        found, report = froth.solve(a, a @ x, report=True, block=32)
        assert (found.dtype, report.method) == (dtype, method)
        close(found, x)
    assert report.rank == 70


@pytest.mark.parametrize("order", "CF")
def test_one_entry_spoils_the_symmetry(order):
    a, b = np.asarray(definite(150), order=order), noise((150,))
    assert froth.solve(a, b, report=True)[1].method == "cholesky"
    a[3, 149] += 1
    x, report = froth.solve(a, b, report=True)
    assert report.method == "lu"
    close(a @ x, b)


def test_any_layout_is_solved():
    a, b = dominant(30), noise((30,))
    unaligned = np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)
    layouts = [a.T.copy().T, np.repeat(a, 2, 1)[:, ::2], a[::-1].copy()[::-1], a.astype(">f8"), unaligned, a.tolist()]
    for layout in layouts:
        close(froth.solve(layout, b), np.linalg.solve(a, b))
    close(froth.solve(a, b * (1 + 2j)), np.linalg.solve(a, b * (1 + 2j)))
    close(froth.solve(a, np.broadcast_to(1.0, (30, 2))), np.linalg.solve(a, np.ones((30, 2))))
    close(froth.solve([[2, 0], [0, 4]], [1, 1]), np.array([0.5, 0.25]))
    close(froth.solve(a[:10], b[:10]), np.linalg.pinv(a[:10]) @ b[:10])
    assert froth.solve(a, np.ones((30, 0))).shape == (30, 0)
    assert froth.solve(np.ones((0, 0)), np.ones(0)).shape == (0,)


@pytest.mark.parametrize("order", "CF")
def test_the_matrix_is_not_copied(order):
    a = np.asarray(dominant(300), order=order)
    tracemalloc.start()
    froth.solve(a, np.ones(300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4


def test_mistakes_are_named():
    a = dominant(4)
    for arguments, options, error, words in [
        ((a, np.ones(5)), {}, ValueError, "b is 5 x 1 of double, and must be 4 x 1"),
        ((a[0], np.ones(4)), {}, ValueError, "must be a matrix"),
        ((a, a), {"method": "svd"}, ValueError, "must be one of auto"),
        ((a, a), {"block": 0}, ValueError, "at least 1"),
        ((a, a), {"tolerance": 0.1}, ValueError, "does not apply"),
        ((a, a), {"blocks": 2}, TypeError, "blocks"),
        ((a.astype(object), a), {}, TypeError, "object"),
        ((np.ma.masked_less(a, 0), a), {}, ValueError, "masked"),
        ((a * np.nan, a), {}, froth.Error, "NaN in row 1"),
        ((0 * a, a), {}, np.linalg.LinAlgError, "singular"),
        ((-definite(4), a), {"method": "cholesky"}, froth.NotPositiveDefinite, "positive definite"),
        ((scipy.sparse.linalg.aslinearoperator(a), a), {}, TypeError, "no entries"),
    ]:
        with pytest.raises(error, match=words):
            froth.solve(*arguments, **options)
    with pytest.warns(scipy.linalg.LinAlgWarning):
        froth.solve(scipy.linalg.hilbert(14), np.ones(14))


@pytest.mark.parametrize("dtype", DTYPES)
def test_sparse_systems(dtype, folder):
    pattern = scipy.sparse.diags_array([1.0] * 3, offsets=[-5, 0, 5], shape=(60, 60)).toarray().astype(bool)
    a, x = definite(60, dtype) * pattern, noise((60,), dtype, 1)
    close(froth.solve(scipy.sparse.coo_array(a), a @ x), x)
    found, report = froth.solve(scipy.sparse.csc_matrix(a), a @ x, method="cg", tolerance=1e-4, report=True)
    assert_allclose(found, x, atol=1e-3)
    assert report.iterations > 0

    matrix = froth.SparseMatrix(scipy.sparse.csr_array(a))
    close(matrix @ x, a @ x)
    close(matrix @ froth.distribute(x, block=16), a @ x)
    matrix.factor().save(folder)
    factors = matrix.load_factors(folder)
    assert (factors.method, factors.log_det) == ("cholesky", pytest.approx(np.linalg.slogdet(a)[1], rel=1e-5))
    close(froth.SparseMatrix(2 * a).factor(like=factors).solve(a @ x), x / 2)
    close(froth.SparseMatrix(a[:20]) @ x, a[:20] @ x)
    with pytest.raises(froth.NotConverged):
        matrix.iterate(x, max_iterations=1, tolerance=1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
def test_block_arrays(dtype, folder):
    a, b, v = definite(50, dtype), noise((50, 20), dtype, 1), noise((50,), dtype, 2)
    of_a, of_b, of_v = (froth.distribute(each, block=16) for each in (a, b, v))
    close(of_b.H @ of_a @ of_b, b.conj().T @ a @ b)
    close(b.T @ of_a, b.T @ a)
    close(of_v @ of_b, v @ b)
    close(of_b.T.copy(block=7), b.T)
    close(of_a[10:40, 5:][:3].to_numpy(), a[10:13, 5:])
    close(of_a.solve(of_a @ of_b), b)
    close(froth.solve(of_b, of_v), np.linalg.lstsq(b, v)[0])

    of_a.cholesky().save(folder)
    factors = froth.DenseFactors.load(folder, "cholesky", dtype)
    close(np.tril(factors.packed()), np.linalg.cholesky(a))
    close(factors.solve(of_a @ of_v), v)
    close(factors.inverse @ a, np.eye(50))
    assert factors.log_det == pytest.approx(np.linalg.slogdet(a)[1], rel=1e-5)
    lu = froth.distribute(a[::-1], block=16).factor()
    assert lu.permutation().tolist() == list(range(49, -1, -1))
    close(
        froth.from_function(lambda i, j: i - 2 * j, (40, 30), dtype, block=16),
        np.fromfunction(lambda i, j: i - 2 * j, (40, 30)),
    )


def test_pickles_name_no_private_module():
    for thing in (froth.solve([[1]], [1], report=True)[1], froth.Singular("a"), froth.Error("a")):
        assert b"froth._" not in pickle.dumps(thing)
        assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)


def test_a_failure_comes_out_of_what_waits_for_it():
    good = froth.distribute(definite(20), block=8)
    x = froth.cholesky(-definite(20)).solve(good)
    with pytest.raises(froth.NotPositiveDefinite):
        x.to_numpy()
    close(froth.solve(good.to_numpy(), np.ones(20)), np.linalg.solve(definite(20), np.ones(20)))
    with pytest.raises(ValueError, match=r"shapes \(20, 20\) and \(3,\)"):
        good @ np.ones(3)
    with pytest.raises(ValueError, match="of float, and must be 20 x 20 of double"):
        good @ froth.zeros((20, 20), np.float32)
    with pytest.raises(MemoryError):
        froth.zeros((10**8, 10**8), block=10**5).to_numpy()
    with pytest.raises(TypeError):
        pickle.dumps(good)


PLACES = np.random.default_rng(3).random((150, 2))
SMALL = {"leaf_size": 16, "tile_size": 50}


def covariance(dtype=np.float64, rows=PLACES):
    distances = np.linalg.norm(rows[:, None] - PLACES, axis=2)
    phases = np.exp(1j * (rows[:, :1] - PLACES[:, 0])) if np.dtype(dtype).kind == "c" else 1
    return (np.exp(-4 * distances) * phases + (distances == 0)).astype(dtype)


def blocks_of(a):
    return lambda rows, columns: a[np.ix_(rows, columns)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_hmatrices(dtype, folder):
    a, x = covariance(dtype), noise((150, 2), dtype)
    options = SMALL | {"hermitian": True, "tolerance": 1e-5 if np.finfo(dtype).bits == 32 else 1e-11}
    h = froth.HMatrix(PLACES, blocks_of(a), entries=lambda rows, columns: a[rows, columns], **options)
    assert (h.dtype, h.shape, h.tolerance) == (dtype, a.shape, options["tolerance"])
    close(h @ x, a @ x)
    close(h.T @ x[:, 0], a.T @ x[:, 0])
    h.factor().save(folder)
    factors = froth.HMatrix.load_factors(folder, PLACES, blocks_of(a), **options)
    assert (factors.method, factors.log_det) == ("cholesky", pytest.approx(np.linalg.slogdet(a)[1], rel=1e-4))
    close(factors.solve(a @ x), x)
    close(factors.solve(h @ froth.distribute(x)), x)


def test_hmatrix_operations():
    a, x, places = covariance(), noise((150,)), PLACES[:40] + 0.01
    h = froth.HMatrix(PLACES, blocks_of(a), symmetric=True, tolerance=1e-12, **SMALL)
    made = (2 * h - h / 2).shifted(1) @ h + h.product(h, "adjoint")
    assert isinstance(made, froth.HMatrix)
    close(made @ x, ((1.5 * a + np.eye(150)) @ a + a @ a) @ x)
    close((1j * h) @ x, 1j * a @ x)
    with pytest.raises(TypeError):
        h / x
    close(h.diagonal(), np.diag(a))
    assert (h.coarsened(1e-2).tolerance, h.stored_bytes < a.nbytes) == (1e-2, True)
    assert h.svg().startswith("<svg")

    factors = h.factor()
    close(factors.multiply_lower(factors.multiply_lower(x, "adjoint")), a @ x)
    close(factors.solve_lower(factors.multiply_lower(x)), x)
    assert 2 * np.log(factors.lower_diagonal()).sum() == pytest.approx(factors.log_det)
    assert factors.residual(x, a @ x) < 1e-12
    assert (h.shifted(-2).factor().signs() < 0).sum() == (np.linalg.eigvalsh(a) < 2).sum()

    wide, options = covariance(rows=places), {"columns": froth.Points(PLACES), "tolerance": 1e-12, **SMALL}
    forms = np.diag(wide @ np.linalg.solve(a, wide.T))
    close(factors.quadratic_forms(wide.T), forms)
    close(factors.quadratic_forms_of_rows(froth.HMatrix(places, blocks_of(wide), **options)), forms)
    close(froth.HMatrix.multiply_once(places, blocks_of(wide), x, **options), wide @ x)

    rough = h.factor(tolerance=1e-2)
    close(h.iterate(a @ x, rough, tolerance=1e-11)[0], x)
    assert isinstance(h, scipy.sparse.linalg.LinearOperator)
    close(scipy.sparse.linalg.gmres(h, a @ x, M=rough.inverse, rtol=1e-11)[0], x)
    close(h.factor(consume=True).solve(a @ x), x)
    with pytest.raises(ValueError, match="stale"):
        h @ x


def test_the_geometry_of_an_hmatrix():
    a, x = covariance(), noise((150,))
    points = froth.Points(PLACES, extents=(PLACES - 0.01, PLACES + 0.01), groups=np.arange(150) // 2)
    options = {"periods": [np.inf, np.inf], "distance": lambda i, j: np.linalg.norm(PLACES[i] - PLACES[j])}
    close(froth.solve(froth.HMatrix(points, blocks_of(a), tolerance=1e-11, **options, **SMALL), a @ x), x)
    with pytest.raises(ValueError, match=r"shape \(\d+,\), and was asked for"):
        froth.HMatrix(PLACES, lambda rows, columns: np.ones(len(rows)))
    with pytest.raises(TypeError, match="complex"):
        froth.HMatrix(PLACES, blocks_of(1j * a), dtype=float)


@pytest.mark.parametrize("calls", [0, 1, 20, 60])
def test_the_exception_of_a_block_function_comes_back(calls):
    runtime, a, error, counter = froth.current_runtime(), covariance(), KeyError("mine"), iter(range(calls))
    is_failing = runtime.rank == runtime.ranks - 1

    def block(rows, columns):
        if is_failing and next(counter, None) is None:
            raise error
        return a[np.ix_(rows, columns)]

    with pytest.raises(KeyError, match="mine") as raised:
        froth.HMatrix(PLACES, block, **SMALL).factor()
    assert (raised.value is error) == is_failing


def test_gaussian_processes(folder):
    values, places = np.sin(5 * PLACES[:, 0]) + PLACES[:, 1], PLACES[:9] + 0.02
    known = {"mean": 0.5, "variance": 1.0, "length": 0.25, "nugget": 1.0}
    froth.GaussianProcess(PLACES, values, "exponential", **known).save(folder)
    process = froth.GaussianProcess(PLACES, values, "exponential", mean=0.5, load=folder)
    weights = np.linalg.solve(covariance(), covariance(rows=places).T)
    means, variances = process.predict(places)
    assert_allclose(means, 0.5 + weights.T @ (values - 0.5), atol=1e-5)
    assert_allclose(variances, 1 - np.diag(covariance(rows=places) @ weights), atol=1e-5)
    assert_allclose(process.predict_means(places), means, atol=1e-5)
    assert (process.length, process.log_det) == pytest.approx((0.25, np.linalg.slogdet(covariance())[1]))
    assert (
        froth.GaussianProcess(PLACES[:60], values[:60], "matern32", nugget=1e-4, length=1).cross_validation_r2() > 0.9
    )
    with pytest.raises(ValueError, match="coordinates"):
        process.predict(np.ones((2, 3)))
