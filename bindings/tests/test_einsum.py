"""Contractions beside NumPy's. test_processes.py runs these on several ranks too."""

import tracemalloc

import froth
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from test_solvers import DTYPES, noise

# Several ranks cut the longer ones.
EXTENTS = {"i": 19, "j": 3, "k": 37, "l": 18, "a": 2, "b": 4, "c": 1, "I": 5, "Z": 2, "z": 0}


def operands_of(expression, dtype=np.float64):
    terms = expression.replace(" ", "").split("->")[0].split(",")
    return [noise([EXTENTS[index] for index in term], dtype, seed) for seed, term in enumerate(terms)]


def same(found, expected):
    assert (type(found), found.shape, found.dtype) == (type(expected), expected.shape, expected.dtype)
    assert_allclose(found, expected, atol=1000 * np.finfo(found.dtype).eps * np.abs(expected).max(initial=0))


def check(expression, *operands):
    found = froth.einsum(expression, *operands)
    same(found, np.einsum(expression, *operands))
    return found


@pytest.mark.parametrize(
    "expression",
    [
        *("ijk,kl->ijl", "bik,bkl->lbi", "ij,jk,kl->il", "abjcIZ,Zbl->Icjabl", "ij,ij->ij", "i,k->ki"),
        *("ij->ji", "ij->", "ii->i", "iji", "k,k", ",ij->ji", ",", ""),
        *(" k j , j i ", "aI,Zb", "iz,zl->il", "zabj,j->zab", "z->"),
    ],
)
def test_an_expression(expression):
    check(expression, *operands_of(expression))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_dtype(dtype):
    a, b = operands_of("ijk,kl", dtype)
    check("ijk,kl->ijl", a, b)
    check("kl,kl", b, b)
    for other in (np.float32, np.float64, np.complex64, np.int8, np.int64, bool):
        check("ijk,kl->ijl", a, b.real.astype(other))


def test_integers_count_as_doubles():
    same(froth.einsum("ij,j", [[1, 2], [3, 4]], [True, True], optimize="greedy"), np.array([3.0, 7.0]))
    same(froth.einsum(",i", 2, [1, 2], dtype=np.float32), np.array([2, 4], np.float32))


def test_any_layout():
    a, b = operands_of("ijk,kl")
    unaligned = np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)
    turned = a.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    for layout in (turned, np.repeat(a, 2, 2)[..., ::2], a[::-1, 1:], np.broadcast_to(a[0], a.shape), unaligned):
        check("ijk,kl->ijl", layout, b)
    same(froth.einsum("ijk,kl->ijl", a.astype(">f8"), froth.distribute(b)), a @ b)
    assert check("ijk,kl->ijl", a, b).flags.c_contiguous
    assert check("ijk,kl->ijl", np.asfortranarray(a), np.asfortranarray(b)).flags.f_contiguous
    order = "CF"[froth.current_runtime().rank % 2]
    check("ijk,kl->ijl", np.asarray(a, order=order), np.asarray(b, order=order))


@pytest.mark.parametrize("order", "CF")
def test_numpy_makes_no_copy(order):
    a = np.asarray(noise((30, 40, 50)), order=order)
    tracemalloc.start()
    froth.einsum("ijk->j", a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4


@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("z...,z...", [(3, 2, 4), (3, 4)]),
        ("i...i->i...", [(3, 2, 3)]),
        ("...i,i->...", [(3,), (3,)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ii,i->i", [(1, 1), (3,)]),
        ("i,i->i", [(1,), (0,)]),
    ],
)
def test_broadcasting(expression, shapes):
    check(expression, *(noise(shape, seed=seed) for seed, shape in enumerate(shapes)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sparse_operand(dtype):
    dense, left, right = operands_of("ik,ij,jk", dtype)
    dense[noise(dense.shape, seed=9) < 1] = 0
    sparse = scipy.sparse.coo_array(dense)
    for expression in ("ik,kl->il", "ik,lk->li", "ik,il->kl", "ik,k", "ik,i"):
        x = operands_of(expression, dtype)[1]
        same(froth.einsum(expression, sparse, x), np.einsum(expression, dense, x))
    same(froth.einsum("ji,ik", left.T, scipy.sparse.csr_matrix(dense)), left.T @ dense)

    sampled = froth.einsum("ik,ij,jk->ik", sparse, left, right)
    assert isinstance(sampled, scipy.sparse.csr_array)
    same(sampled.toarray(), dense * (left @ right))
    same(froth.einsum("ik,il->kl", froth.SparseMatrix(sparse), left), dense.T @ left)
    same(froth.einsum("ij,jk,ik->ki", left, right, sparse).toarray(), (dense * (left @ right)).T)


def test_mistakes_are_named():
    a, sparse = np.ones((2, 3)), scipy.sparse.eye_array(3)
    for arguments, error, words in [
        (
            ("ij,jk->ik", a, a),
            ValueError,
            "`ij,jk->ik`: the index `j` has the extent 3 in operand 1, and 2 in operand 2",
        ),
        (("ii", np.ones((1, 3))), ValueError, "the index `i`"),
        (("ij->ik", a), ValueError, "the index `k`, which no operand has"),
        (("ij->ii", a), ValueError, "the index `i` twice"),
        (("i1", a), ValueError, "`1` is none"),
        (("i..", a), ValueError, "`.` is none"),
        (("ijk", a), ValueError, r"operand 1 has the shape \[2, 3\]"),
        (("ij,...", a), ValueError, "2 operands, and was given 1"),
        (("ij",), ValueError, "was given 0"),
        (("...j->j", a), ValueError, "lacks the `...`"),
        (("abcdefg->", np.ones([1] * 7)), ValueError, "limit of 6 axes"),
        (("a,b,c,d,e,f,g", *[np.ones(1000)] * 7), ValueError, "limit of 6 axes"),
        (("...", np.ones([1] * 7)), ValueError, "limit of 6 axes"),
        (("ij,kj->ik", sparse, sparse), ValueError, "`ij,kj->ik`: a sparse operand"),
        (("ij,j->ij", sparse, a[0]), ValueError, "a sampled product"),
        (("ij,j", froth.SparseMatrix(sparse), 1j * a[0]), ValueError, "must hold complex128"),
        (("ij", a.astype(object)), TypeError, "object"),
        ((a, [0, 1]), TypeError, "must be an expression"),
    ]:
        with pytest.raises(error, match=words):
            froth.einsum(*arguments)
    runtime = froth.current_runtime()
    with pytest.raises(froth.InvalidArgument, match="the index `i`"):
        froth.einsum("i,i", np.ones(2), np.ones(3 if runtime.rank == runtime.ranks - 1 else 2))
    check("ij,kj", a, a)


def test_under_a_hostile_schedule():
    a, b = operands_of("ijk,kb")
    for ranks, policy in [(1, "size:16"), (3, "whole")]:
        run = froth.simulate(lambda _: froth.einsum("ijk,kl->lij", a, b), ranks=ranks, seed=1, policy=policy)
        for found in run.results:
            same(found, np.einsum("ijk,kl->lij", a, b))
