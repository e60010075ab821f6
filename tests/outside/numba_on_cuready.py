"""A pytest plug-in under which numba-cuda's own tests and examples import `cuready.cuda` instead.

The tests' helpers are part of numba-cuda, so this has small ones in their place. Whatever else
cuready lacks can be imported, and fails the test that uses it.
"""

import contextlib
import io
import sys
import types
import unittest
from pathlib import Path

import numba
import numpy as np
from cuready import cuda
from numba.np import numpy_support


class Lacking:
    def __init__(self, name):
        self.lacked = name

    def __call__(self, *arguments, **options):
        raise NotImplementedError(f"cuready has no {self.lacked}")


class Case(unittest.TestCase):
    def assertPreciseEqual(self, first, second, prec="exact", ulps=1, abs_tol=None, **_):
        tolerance = ulps * {"exact": 0, "single": 2.0**-23, "double": 2.0**-52}[prec]
        np.testing.assert_allclose(first, second, 2 * tolerance, tolerance if abs_tol else 0)


def captured_stdout():
    return contextlib.redirect_stdout(io.StringIO())


def never_skip(reason):
    return reason if callable(reason) else lambda test: test


def stand_in(name, source=None, **members):
    def look_up(member):
        if member.startswith(("__", "pytest")):
            raise AttributeError(member)
        if member.startswith(("skip_", "xfail_")):
            return unittest.skip if member == "skip_unless_cudasim" else never_skip
        return sys.modules.get(f"{name}.{member}") or getattr(source, member, Lacking(member))

    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update({"__path__": [], "__getattr__": look_up, **members})


def pytest_configure(config):
    (tests,) = {
        str(folder) for folder in Path(config.args[0]).resolve().parents if folder.name == "tests"
    }
    settings = {"ENABLE_CUDASIM": False}
    stand_in("numba.cuda", cuda, HAS_NUMBA=True, double=cuda.float64)
    stand_in("numba.cuda.types", cuda.types)
    stand_in("numba.cuda.random", cuda.random)
    stand_in("numba.cuda.config", **settings)
    stand_in("numba.cuda.core.config", **settings)
    stand_in("numba.cuda.core.errors", TypingError=cuda.CompileError)
    stand_in(
        "numba.cuda.testing", unittest=unittest, CUDATestCase=Case, cc_X_or_above=lambda *_: True
    )
    stand_in("numba.cuda.tests", __path__=[tests])
    stand_in(
        "numba.cuda.tests.support",
        TestCase=Case,
        MemoryLeakMixin=type("Mixin", (), {}),
        captured_stdout=captured_stdout,
    )
    stand_in(
        "numba.cuda.np.numpy_support", numpy_support, as_dtype=lambda kind: np.dtype(kind.name)
    )
    stand_in("numba.cuda.misc.special", literal_unroll=lambda items: items)
    stand_in("cudapy.extensions_usecases")
    stand_in("numba.cuda.typing", signature=lambda result, *arguments: result(*arguments))
    for name in ("core", "np", "compiler", "cudadrv", "extending", "misc"):
        stand_in(f"numba.cuda.{name}")
    numba.cuda = sys.modules["numba.cuda"]
