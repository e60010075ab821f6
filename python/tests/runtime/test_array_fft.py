"""Fourier transforms against NumPy's, with cuFFT and with our own kernels."""

import cuready.array as xp
import numpy as np
import pytest
from samples import Sample, assert_same, call, named

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL = [a + b for a in ONE_AXIS[:4] for b in "2n"]
OTHERS = ["fftshift", "ifftshift", "fftfreq", "rfftfreq"]


@pytest.fixture(params=["cufft", "own"], autouse=True)
def method(request, backend, is_double, monkeypatch):
    if request.param == "own":
        monkeypatch.setenv("CUREADY_CUFFT", "0")
    elif backend == "cpu" or is_double:
        pytest.skip("only a real GPU has cuFFT")


def compare(t, name, x, *args):
    """Errors are relative to the largest term."""
    try:
        scale = float(abs(getattr(np.fft, name)(x.host, *args)).max(initial=0))
    except (ValueError, TypeError, IndexError):
        scale = 0
    return t.compare(named(f"fft.{name}"), [x, *args], ulps=48, scale=scale, signed_zeros=False)


def signal(t, name, shape):
    types = ["float32", "float64", "int16"] + ["complex64", "complex128"] * (
        name[:2] not in ("rf", "ih")
    )
    return t.array(shape, t.pick(*types), "tame")


def norm(t):
    return t.pick(None, "backward", "ortho", "forward")


@pytest.mark.parametrize("name", ONE_AXIS)
def test_along_one_axis(t, name):
    for _ in t.rounds(2):
        x = signal(t, name, [t.pick(2, 3, 4, 5, 6) for _ in range(t.number(1, 3))])
        assert compare(t, name, x, t.pick(None, 1, 2, 3, 8, 9), t.axis(x.ndim), norm(t))


@pytest.mark.parametrize("name", SEVERAL)
def test_along_several(t, name):
    for _ in t.rounds(2):
        x = signal(t, name, [t.pick(2, 3, 4) for _ in range(t.number(2, 4))])
        axes = t.order(x.ndim)[: t.number(1, x.ndim)]
        assert compare(t, name, x, t.pick(None, [t.pick(2, 3, 4, 6) for _ in axes]), axes, norm(t))


@pytest.mark.parametrize("size", [16, 7 * 11 * 13, 17, 2 * 101, 4096, 3**7, 1 << 20, 100_003])
def test_every_radix_and_prime_lengths(t, is_double, size):
    if is_double and size > 1001:
        pytest.skip("it is too large for the double")
    for name, dtype in t.some(
        [("fft", "complex64"), ("ifft", "complex128"), ("rfft", "float64")], 1 if is_double else 3
    ):
        assert compare(t, name, Sample(t.values((2, size), dtype, "tame")))


def test_no_rows_and_a_start_at_an_odd_place(t):
    assert compare(t, "fft", t.array((0, 4), "float32"))
    assert compare(t, "rfft", Sample(t.values((9,), "float32", "tame"), lambda lib, x: x[1:]))


def test_frequencies_and_shifts(t):
    for name in OTHERS[:2]:
        x = t.array(t.shape(1, 3))
        assert t.compare(named(f"fft.{name}"), [x, t.pick(None, t.axis(x.ndim))])
    for name in OTHERS[2:]:
        for size in (1, 6, 7):
            found = getattr(xp.fft, name)(size, 0.1, device=t.device)
            assert_same(found, getattr(np.fft, name)(size, 0.1))


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("fft", call(0)),
        ("fft", call(None, 2)),
        ("fft", call(None, -1, "both")),
        ("fftn", call([2], [0, 1])),
        ("rfft", call()),
    ],
)
def test_mistakes(t, name, case):
    assert not compare(t, name, t.array((2, 3), "complex64"), *case[0])


def test_a_transform_on_a_gpu_can_be_captured(t):
    if t.is_cpu:
        pytest.skip("the host's transforms are NumPy's, which reads the values")
    captured = xp.capture(lambda x: xp.fft.irfft(xp.fft.rfft(x) * 2))
    for _ in range(2):
        x = t.values((3, 12), "float64", "tame")
        assert_same(captured(t.put(x)), 2 * x, 16, 8)
