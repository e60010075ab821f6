"""Linear algebra against NumPy's, with cuSOLVER and without."""

import warnings

import cuready.array as xp
import numpy as np
import pytest
from samples import Sample, assert_same, named

TYPES = ["float32", "float64", "complex64", "complex128"]
# Small stacks have kernels of their own, and a large matrix is cut into blocks.
SQUARES = [(1, 1), (2, 3, 4, 4), (0, 3, 3), (0, 0), (32, 32), (2, 45, 45)]
LARGE_SQUARES = [(40, 70, 70), (300, 300)]
RECTANGLES = [(5, 3), (3, 5), (2, 2, 6, 4), (3, 4, 6), (0, 3, 2), (50, 36), (2, 36, 50)]


@pytest.fixture(params=["cusolver", "own"])
def t(t, request, is_double, monkeypatch):
    """With cuSOLVER only `eig` may go to the host."""
    if request.param == "own":
        monkeypatch.setenv("CUREADY_CUSOLVER", "0")
    elif t.is_cpu or is_double:
        pytest.skip("only a real GPU has cuSOLVER")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings(
            "ignore",
            ("eig" if request.param == "cusolver" else "") + ".*copies its arrays to the host",
        )
        yield t


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def close(ours, theirs, steps=1):
    """The error is relative to the largest value, and grows with the size of the matrices."""
    scale = float(abs(np.asarray(theirs)).max(initial=0))
    assert_same(
        ours, theirs, 64 * steps + 4 * max(ours.shape, default=0), scale, signed_zeros=False
    )


def cases(t, is_double, shapes):
    """Matrices whose large values are off the diagonal, so that rows must be exchanged."""
    for shape in shapes if is_double or shapes is RECTANGLES else shapes + LARGE_SQUARES:
        for dtype in t.shuffled(TYPES)[: 1 if is_double else 4]:
            x = t.values(shape, dtype, "tame")
            if shape[-1] == shape[-2]:
                x = x / (shape[-1] + 1) + t.rng.permutation(np.eye(shape[-1], dtype=dtype))
            yield x, t.put(x) if t.flag() else t.put(x.swapaxes(-1, -2).copy()).mT


def test_cholesky(t, is_double):
    for x, _ in cases(t, is_double, SQUARES):
        positive = x @ adjoint(x) + np.eye(x.shape[-1], dtype=x.dtype)
        lower = np.linalg.cholesky(positive)
        close(xp.linalg.cholesky(t.put(np.tril(positive))), lower)
        close(xp.linalg.cholesky(t.put(np.triu(positive)), upper=True), adjoint(lower))


def test_systems_inverses_and_determinants(t, is_double):
    for x, ours in cases(t, is_double, SQUARES):
        for shape in (x.shape[-1:], (*x.shape[:-1], 3)):
            right = t.values(shape, x.dtype, "tame")
            close(xp.linalg.solve(ours, t.put(right)), np.linalg.solve(x, right), 4)
        close(xp.linalg.inv(ours), np.linalg.inv(x), 4)
        close(xp.linalg.det(ours), np.linalg.det(x), 16)
        for found, expected in zip(xp.linalg.slogdet(ours), np.linalg.slogdet(x), strict=True):
            assert_same(found, expected, 1024, 1, signed_zeros=False)
        assert_same(ours, x)


def test_triangular_systems_read_only_their_triangle(t, is_double):
    for x, _ in cases(t, is_double, SQUARES):
        x, right = (
            x + 4 * np.eye(x.shape[-1], dtype=x.dtype),
            t.values((*x.shape[:-1], 2), x.dtype, "tame"),
        )
        for is_lower, part in ((True, np.tril), (False, np.triu)):
            found = xp.linalg.solve_triangular(t.put(x), t.put(right), lower=is_lower)
            close(found, np.linalg.solve(part(x), right))


def test_qr(t, is_double):
    for x, ours in cases(t, is_double, RECTANGLES):
        for mode in ("reduced", "complete"):
            q, r = xp.linalg.qr(ours, mode)
            assert [q.shape, r.shape] == [it.shape for it in np.linalg.qr(x, mode)]
            close(q @ r, x)
            close(
                adjoint(q) @ q,
                np.broadcast_to(
                    np.eye(q.shape[-1], dtype=x.dtype), (*x.shape[:-2], q.shape[-1], q.shape[-1])
                ),
            )
            assert (xp.triu(r) == r).all()
        close(abs(xp.linalg.qr(ours, "r")), abs(np.linalg.qr(x, "r")), 4)


def test_svd(t, is_double):
    for x, ours in cases(t, is_double, RECTANGLES):
        for is_full in (False, True):
            u, values, vh = found = xp.linalg.svd(ours, full_matrices=is_full)
            assert [it.shape for it in found] == [it.shape for it in np.linalg.svd(x, is_full)]
            close(
                (u[..., : values.shape[-1]] * values[..., None, :])
                @ vh[..., : values.shape[-1], :],
                x,
                4,
            )
            close(abs(adjoint(u) @ u).sum(-1), np.ones(u.mT.shape[:-1], values.dtype), 32)
        close(xp.linalg.svdvals(ours), np.linalg.svdvals(x), 4)


def test_eigenvalues(t, is_double):
    for x, ours in cases(t, True, SQUARES):
        hermitian, part = x + adjoint(x), t.pick("L", "U")
        triangle = t.put((np.tril if part == "L" else np.triu)(hermitian))
        values, vectors = xp.linalg.eigh(triangle, part)
        close((vectors * values[..., None, :]) @ adjoint(vectors), hermitian, 4)
        for found in (values, xp.linalg.eigvalsh(triangle, part)):
            close(found, np.linalg.eigvalsh(hermitian), 4)
        values, vectors = xp.linalg.eig(ours)
        close(ours @ vectors, np.asarray(vectors * values[..., None, :]), 4)
        close(xp.linalg.eigvals(ours).sum(-1) + 4, np.asarray(values).sum(-1) + 4, 16)


def test_what_follows_from_singular_values(t):
    for dtype in t.some(TYPES, 1):
        x = t.values((7, 2), dtype, "whole") @ t.values((2, 4), dtype, "whole")
        full, right = t.values((9, 3), dtype, "tame"), t.values((9, 2), dtype, "tame")
        close(xp.linalg.pinv(t.put(x), rtol=1e-4), np.linalg.pinv(x, rtol=1e-4), 8)
        assert_same(xp.linalg.matrix_rank(t.put(x), rtol=1e-4), np.linalg.matrix_rank(x, rtol=1e-4))
        found, expected = xp.linalg.lstsq(t.put(full), t.put(right)), np.linalg.lstsq(full, right)
        assert int(found[2]) == expected[2]
        for field in (0, 1, 3):
            close(found[field], expected[field], 8)


def test_norms(t):
    for _ in t.rounds(3):
        x = t.array((2, 3, 4), t.pick(*TYPES, "int32"), "tame")
        for_vectors, for_matrices = (
            t.pick(0, 1, 2, 3, np.inf, -np.inf),
            t.pick("fro", "nuc", 1, -1, 2, np.inf, -np.inf),
        )
        for name, options in [
            ("vector_norm", {"ord": for_vectors, "axis": t.pick(None, 1, (0, 2))}),
            ("matrix_norm", {"ord": for_matrices}),
            (
                "norm",
                t.pick({}, {"ord": for_vectors, "axis": 1}, {"ord": for_matrices, "axis": (2, 0)}),
            ),
        ]:
            assert t.compare(
                named(f"linalg.{name}"), [x], {**options, "keepdims": t.flag()}, ulps=64
            )


def test_the_other_names(t):
    x, vector = t.array((2, 3, 3), "int64", "whole"), t.array((3,), "int64", "whole")
    for name, args in {
        "cross": [x, vector], "matmul": [x, x],
        "tensordot": [x, t.array((3, 3), "int8")], "vecdot": [x, vector],
        "outer": [vector, vector], "trace": [x], "diagonal": [x], "matrix_transpose": [x],
    }.items():  # fmt: skip
        assert t.compare(named(f"linalg.{name}"), args)
    for power in (0, 2, 5):
        assert t.compare(named("linalg.matrix_power"), [x, power])
    assert t.compare(
        named("linalg.matrix_power"),
        [Sample(np.array([[2.0, 1], [0, 4]])), -2],
        ulps=4,
        signed_zeros=False,
    )


@pytest.mark.parametrize("size", [3, 40])
def test_a_singular_matrix_is_refused(t, size):
    x = np.eye(size)
    x[-1, -1] = 0
    for work in (xp.linalg.inv, xp.linalg.cholesky, lambda x: xp.linalg.solve_triangular(x, x)):
        with pytest.raises(xp.linalg.LinAlgError):
            work(t.put(x))
    assert xp.linalg.det(t.put(x)).item() == 0
    assert [it.item() for it in xp.linalg.slogdet(t.put(x))] == [0, -np.inf]


def test_mistakes(t):
    for name in ("cholesky", "inv", "det", "eigh", "eig"):
        assert not t.compare(named(f"linalg.{name}"), [t.array((2, 3), "float64")])
    assert not t.compare(
        named("linalg.solve"), [t.array((3, 3), "float64"), t.array((2,), "float64")]
    )
    assert not t.compare(named("linalg.svd"), [t.array((3, 3), "float16")])
    assert not t.compare(named("linalg.norm"), [t.array((3,), "float64"), "fro"])


def test_going_to_the_host_is_announced_and_our_own_kernels_do_not(simulate):
    simulate(
        """
import cuready.array as xp
x = xp.eye(40) * 2
with pytest.warns(RuntimeWarning, match="svd copies its arrays to the host, because no cuSOLVER"):
    xp.linalg.svd(x)
warnings.simplefilter("error")
xp.wait(xp.linalg.cholesky(x), xp.linalg.inv(x), xp.linalg.det(x), xp.fft.fft2(x))
"""
    )


@pytest.mark.parametrize(("name", "work"), [("cuFFT", "fft.fft"), ("cuSOLVER", "linalg.cholesky")])
def test_a_library_from_too_new_a_cuda_is_named_and_not_used(simulate, tmp_path, name, work):
    library = tmp_path / f"lib{name.lower()}.so.12"
    library.touch()
    simulate(
        f"""
import cuready.array as xp
with pytest.warns(FindingWarning, match="without {name}") as caught:
    assert xp.{work}(xp.eye(40) * 4)[0, 0].item() in (2, 4)
assert "is from CUDA 13.0, and the driver runs 12.4" in str(caught[0].message.finding)
""",
        FAKE_CUDA="12040",
        **{f"CUREADY_{name.upper()}": str(library)},
    )
