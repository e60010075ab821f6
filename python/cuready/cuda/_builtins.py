"""What a kernel gets for the functions of Python, `math`, `cmath`, `operator` and NumPy."""

from __future__ import annotations

import builtins
import cmath
import math
import operator
from types import FunctionType, ModuleType

import numpy as np

from ._library import arrays, complexes, numbers, special

# The compiler knows its own operations by NumPy's names.
_UFUNCS = [
    "negative",
    "absolute",
    "invert",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "power",
    "arctan2",
    "minimum",
    "maximum",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "left_shift",
    "right_shift",
    "copysign",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "ndim",
]
_MATH = "floor ceil trunc sqrt exp expm1 log2 log10 log1p sin cos tan sinh cosh tanh copysign"
_PYTHON = "len range slice zip reversed enumerate min max round complex type print"
# Each also has a form that works in place, whose name starts with an i.
_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "xor": "bitwise_xor",
}


def _same_names(owner: ModuleType, library: ModuleType, names: str) -> dict[object, FunctionType]:
    """The library's stand-ins for an owner's functions. Some exist only in later Pythons."""
    found = {getattr(owner, name, None): name for name in names.split()}
    suffixed = {key: vars(library).get(f"{name}_") for key, name in found.items()}
    return {key: suffixed[key] or getattr(library, name) for key, name in found.items() if key}


MEANINGS: dict[object, object] = {
    **{getattr(np, name): name for name in _UFUNCS},
    **{getattr(math, name): name for name in _MATH.split()},
    **{getattr(math, f"a{name}"): f"arc{name}" for name in ("sin", "cos", "tan", "tan2")},
    **{getattr(builtins, name): name for name in _PYTHON.split()},
    **{getattr(operator, theirs): ours for theirs, ours in _OPERATORS.items()},
    **{getattr(operator, f"i{theirs.strip('_')}"): ours for theirs, ours in _OPERATORS.items()},
    **{operator.eq: "equal", operator.lt: "less", operator.le: "less_equal"},
    **{operator.ne: "not_equal", operator.gt: "greater", operator.ge: "greater_equal"},
    **{operator.neg: "negative", operator.invert: "invert", operator.contains: "contains"},
    **{operator.pos: numbers.positive, operator.not_: numbers.logical_not, operator.is_: "is"},
    **{abs: "absolute", operator.abs: "absolute", pow: "power"},
    **{sum: arrays.sum_, divmod: numbers.divmod_},
    **_same_names(math, numbers, "isnan isinf isfinite fabs pow log fmod modf remainder gcd"),
    **_same_names(math, numbers, "degrees radians frexp ldexp nextafter"),
    **_same_names(math, special, "hypot asinh acosh atanh exp2 cbrt erf erfc gamma lgamma"),
    **_same_names(
        np, numbers, "isnan isinf isfinite fabs fmod degrees radians signbit sign square"
    ),
    **_same_names(np, numbers, "logical_and logical_or logical_xor logical_not fmin fmax positive"),
    **_same_names(np, special, "hypot exp2 cbrt"),
    **{np.arcsinh: special.asinh, np.arccosh: special.acosh, np.arctanh: special.atanh},
    **{np.deg2rad: numbers.radians, np.rad2deg: numbers.degrees},
    **{getattr(np, name): vars(arrays)[f"array_{name}"] for name in arrays.REDUCTIONS},
    **_same_names(cmath, complexes, "phase polar rect isnan isinf isfinite"),
    **{getattr(cmath, name): vars(complexes)[f"complex_{name}"] for name in complexes.OF_CMATH},
}
"""For each function, the compiler's name for it, or the function of the library that stands in."""
