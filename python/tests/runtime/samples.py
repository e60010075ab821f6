"""Seeded random arrays, and the comparison of what cuready.array and NumPy do with them.

CUREADY_RANDOM_SEED draws other cases.
"""

import operator
import os
import zlib
from collections.abc import Callable
from typing import NamedTuple

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
DTYPES = [np.dtype(it) for it in NAMES.split()]
INTEGERS, FLOATS = DTYPES[1:9], DTYPES[9:]
HALF, COMPLEX = np.dtype("float16"), [np.dtype("complex64"), np.dtype("complex128")]
ERRORS = (ValueError, TypeError, IndexError, OverflowError)
# As an argument, it stands for the runtime under test, and for NumPy's "cpu".
DEVICE = object()


def from_parts(real, imag):
    return np.stack([real, imag], -1).view(np.result_type(real, 1j))[..., 0]


def edges(dtype):
    """The values of a type at which operations go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        parts = edges(np.finfo(dtype).dtype)
        return from_parts(*np.meshgrid(parts, parts)).ravel()
    if dtype.kind == "f":
        it = np.finfo(dtype)
        sizes = [0, it.smallest_subnormal, it.tiny, 1e-9, 0.5, 1, 1 + it.eps, 2.5, 3, 88, 1e10]
        sizes = np.array([*np.minimum(sizes, it.max), it.max, np.inf], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    it = np.iinfo(dtype)
    near = {it.min, it.min + 1, -7, -2, -1, 0, 1, 2, 3, it.bits - 1, it.bits, it.max // 2 + 1}
    return np.array(sorted(n for n in {*near, it.max - 1, it.max} if n >= it.min), dtype)


class Sample(NamedTuple):
    """An array that each library makes for itself, as a view of a copy of `base`."""

    base: np.ndarray
    view: Callable = lambda lib, base: base

    @property
    def host(self):
        return self.view(np, self.base)

    shape = property(lambda self: self.host.shape)
    ndim = property(lambda self: self.host.ndim)
    size = property(lambda self: self.host.size)
    dtype = property(lambda self: self.base.dtype)

    def __repr__(self):
        return f"Sample({self.host!r}, {self.dtype}, shape={self.shape}, {self.host.strides})"


def assert_same(ours, theirs, ulps=0, scale=0, signed_zeros=True):
    """Floats may be `ulps` apart, in units of the last place of the value or else of `scale`.

    The unit of a complex number is that of its larger part.
    """
    if isinstance(theirs, tuple | list):
        assert type(ours) is type(theirs) and len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, ulps, scale, signed_zeros)
        return
    if not isinstance(theirs, np.ndarray | np.generic):
        assert (type(ours), repr(ours)) == (type(theirs), repr(theirs))
        return
    # Where NumPy gives a scalar, we give an array without axes.
    assert type(ours) is xp.ndarray
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    ours, theirs = np.asarray(ours).ravel(), np.ravel(theirs)
    is_right = ours == theirs
    if theirs.dtype.kind == "c":
        with np.errstate(all="ignore"):
            sizes = [np.nan_to_num(abs(part), posinf=0) for part in (theirs.real, theirs.imag)]
            unit = np.spacing(np.nextafter(np.maximum(np.maximum(*sizes), scale), 0))
            is_right = np.ones(ours.shape, bool)
            for a, b in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
                is_right &= (a == b) | (abs(a - b) <= ulps * unit) | np.isnan(a) & np.isnan(b)
    if theirs.dtype.kind == "f":
        with np.errstate(all="ignore"):
            unit = np.spacing(np.nextafter(np.maximum(abs(theirs), scale), 0))
            is_right |= np.isfinite(theirs) & (abs(ours - theirs) <= ulps * unit)
        if signed_zeros:
            is_right &= np.signbit(ours) == np.signbit(theirs)
        is_right |= np.isnan(ours) & np.isnan(theirs)
    wrong = np.flatnonzero(~is_right)[:8]
    assert not wrong.size, f"at {wrong}: {ours[wrong].tolist()}, not {theirs[wrong].tolist()}"


class Trial:
    """Draws the cases of one test, and compares the libraries on them."""

    def __init__(self, request, backend):
        given = {**request.node.callspec.params, "backend": None}.values()
        name = request.node.originalname + str([it for it in given if not callable(it)])
        seed = int(os.environ.get("CUREADY_RANDOM_SEED", "0"))
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
        self.device, self.is_cpu = Runtime(backend), backend == "cpu"

    def rounds(self, count):
        """Each case can cost a GPU a new kernel, so the CPU gets many more."""
        return range(count * (20 if self.is_cpu else 2))

    def some(self, options, count):
        """All on the CPU, and so many elsewhere."""
        options = list(options)
        return options if self.is_cpu else self.shuffled(options)[:count]

    def shuffled(self, options):
        return [options[it] for it in self.rng.permutation(len(options))]

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def flag(self):
        return self.pick(False, True)

    def dtype(self):
        return self.pick(*DTYPES)

    def shape(self, least=0, most=4):
        """With so many axes. About one in eight is empty."""
        ndim = self.number(least, most)
        sizes = [0, *[1, 2, 3, 4, 5] * 3, *([33, 64] if ndim < 3 else [])]
        return tuple(self.pick(*sizes) for _ in range(ndim))

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.pick(0, self.number(0, len(shape))) :]
        return tuple(self.pick(size, size, size, 1) for size in kept)

    def axis(self, ndim):
        return self.number(-ndim, ndim - 1)

    def order(self, ndim):
        return tuple(it - self.pick(0, ndim) for it in self.shuffled(range(ndim)))

    def axes(self, ndim):
        """None, one or several."""
        several = self.order(ndim)[: self.number(0, ndim)]
        return self.pick(None, several, *several[:1])

    def values(self, shape, dtype, kind):
        """`wild` has the whole range of the type, `tame` small numbers, and `holed` those with a
        few NaNs and infinities. `whole` floats have exact sums, and a range gives its numbers."""
        rng, dtype = self.rng, np.dtype(dtype)
        if isinstance(kind, range):
            return np.array(rng.integers(kind.start, kind.stop, shape)).astype(dtype)
        if dtype.kind == "c":
            return from_parts(*(self.values(shape, np.finfo(dtype).dtype, kind) for _ in "ri"))
        if dtype.kind == "b":
            return np.array(rng.random(shape) < self.pick(0.1, 0.5, 0.5, 0.9))
        if dtype.kind == "f" and kind != "whole":
            usual = np.array(rng.standard_normal(shape), dtype)
        else:
            usual = np.array(rng.integers(0 if dtype.kind == "u" else -4, 5, shape), dtype)
        if kind == "holed" and dtype.kind == "f":
            holes = np.array([np.nan, np.inf, -np.inf, -0.0], dtype)
            is_hole = rng.random(shape) < self.pick(0, 2) / (usual.size + 4)
            return np.where(is_hole, rng.choice(holes, shape), usual)
        if kind != "wild":
            return usual
        if dtype.kind == "f":
            reach = 3 if dtype == HALF else 6
            wide = np.array(usual * 10 ** rng.uniform(-reach, reach, shape), dtype)
        else:
            wide = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        return np.choose(
            rng.integers(3, size=shape), [usual, wide, rng.choice(edges(dtype), shape)]
        )

    def array(self, shape=None, dtype=None, kind="wild", *, is_written=False):
        """It may have gaps, run backward, be transposed and, unless it is written to, repeat."""
        shape = self.shape() if shape is None else tuple(shape)
        dtype = self.dtype() if dtype is None else dtype
        if self.number(0, 3) == 0:
            return Sample(np.asarray(self.values(shape, dtype, kind)))
        own = shape if is_written or self.number(0, 4) else self.narrower(shape)
        order, sizes, key = self.shuffled(range(len(own))), [], []
        for axis in order:
            step, margin = self.pick(1, 1, 1, -1, 2, -2), self.pick(0, 0, 1)
            sizes.append(own[axis] * abs(step) + margin)
            key.append(slice(margin, None, step) if step > 0 else slice(-1 - margin, None, step))

        def view(lib, base):
            part = base[(*key, ...)].transpose(np.argsort(order).tolist())
            return part if own == shape else lib.broadcast_to(part, shape)

        return Sample(np.asarray(self.values(sizes, dtype, kind)), view)

    def _made(self, lib, value, bases):
        if isinstance(value, Sample):
            bases.append(value.base.copy() if lib is np else self.put(value.base))
            return value.view(lib, bases[-1])
        if type(value) in (tuple, list):
            return type(value)(self._made(lib, it, bases) for it in value)
        if type(value) is dict:
            return {key: self._made(lib, it, bases) for key, it in value.items()}
        if value is DEVICE:
            return "cpu" if lib is np else self.device
        return value

    def put(self, value):
        """A sample or a NumPy array, on the device."""
        if isinstance(value, Sample):
            return self._made(xp, value, [])
        return xp.asarray(value, device=self.device)

    def compare(self, function, args, options=None, reference=None, **closeness):
        """Calls `function(lib, *args, **options)` with each library, or `reference` for NumPy.

        They must raise the same class of error, or else give the same result, leave the same in
        their arguments, and agree on whether the result is a view. Says whether there was one.
        """
        their_bases, our_bases, given = [], [], (tuple(args), options or {})
        their_args, their_options = self._made(np, given, their_bases)
        our_args, our_options = self._made(xp, given, our_bases)
        try:
            try:
                with np.errstate(all="ignore"):
                    theirs = (reference or function)(np, *their_args, **their_options)
            except ERRORS as error:
                with pytest.raises(tuple(it for it in ERRORS if isinstance(error, it))):
                    function(xp, *our_args, **our_options)
                return False
            ours = function(xp, *our_args, **our_options)
            assert_same([ours, our_bases], [theirs, their_bases], **closeness)
            for it in ours if isinstance(ours, tuple | list) else [ours]:
                assert not isinstance(it, xp.ndarray) or it.device is self.device
            for base in (*their_bases, *our_bases):
                base[...] = 1
            assert_same(ours, theirs, **closeness)
        except BaseException:
            print("The arguments:", *given, sep="\n")
            raise
        return True


def named(name):
    """A library's function of that name, or after a dot an array's method or property."""

    def function(lib, *args, **options):
        if not name.startswith("."):
            return operator.attrgetter(name)(lib)(*args, **options)
        found = getattr(args[0], name[1:])
        return found(*args[1:], **options) if callable(found) else found

    return function


def call(*args, **options):
    return args, options


def table(cases):
    """Gives each of the names in a key its own entry."""
    return {name: case for names, case in cases.items() for name in names.split()}
