"""Arrays that follow NumPy and the array API standard, on a GPU with nothing but its driver.

An operation checks its operands at once, and is computed when its result is needed, fused with
those around it. The results are as if each had been computed in turn.
"""

from math import e, inf, nan, pi

import numpy as _np
from numpy import (
    bool_,
    broadcast_shapes,
    complex64,
    complex128,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    intp,
    uint8,
    uint16,
    uint32,
    uint64,
)

from . import fft, linalg, nnet, random
from ._capture import capture
from ._core import API_VERSIONS as _API_VERSIONS
from ._core import asarray, from_dlpack, ndarray
from ._creation import (
    arange,
    array,
    ascontiguousarray,
    copy,
    copyto,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    linspace,
    logspace,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from ._dtypes import bfloat16
from ._einsum import einsum
from ._elementwise import (
    absolute,
    add,
    allclose,
    angle,
    arccos,
    arcsin,
    arctan,
    arctan2,
    array_equal,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    ceil,
    clip,
    conjugate,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    exp,
    expm1,
    fabs,
    floor,
    floor_divide,
    greater,
    greater_equal,
    imag,
    invert,
    isclose,
    isfinite,
    isinf,
    isnan,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    nan_to_num,
    negative,
    not_equal,
    positive,
    power,
    real,
    reciprocal,
    remainder,
    right_shift,
    rint,
    round,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from ._formulas import (
    arccosh,
    arcsinh,
    arctanh,
    deg2rad,
    exp2,
    hypot,
    logaddexp,
    nextafter,
    rad2deg,
)
from ._grids import fromfunction, indices, meshgrid, mgrid, ogrid
from ._histogram import bincount, digitize, histogram, interp
from ._joining import (
    append,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    column_stack,
    diag,
    dsplit,
    dstack,
    fill_diagonal,
    fliplr,
    flipud,
    hsplit,
    hstack,
    pad,
    vsplit,
    vstack,
)
from ._missing import refuse as _refuse
from ._picking import (
    argwhere,
    flatnonzero,
    nonzero,
    put_along_axis,
    repeat,
    take,
    take_along_axis,
    unravel_index,
)
from ._products import cross, dot, inner, kron, matmul, outer, tensordot, trace, vdot, vecdot
from ._reduce import all, any, argmax, argmin, count_nonzero, max, mean, min, prod, std, sum, var
from ._scan import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from ._sets import isin, unique, unique_all, unique_counts, unique_inverse, unique_values
from ._shape import (
    array_split,
    broadcast_arrays,
    broadcast_to,
    concatenate,
    diagonal,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    ndim,
    ravel,
    reshape,
    roll,
    shape,
    split,
    squeeze,
    stack,
    swapaxes,
    tile,
    transpose,
    unstack,
)
from ._sorting import argpartition, argsort, lexsort, partition, searchsorted, sort, top_k
from ._statistics import (
    average,
    corrcoef,
    cov,
    median,
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
    percentile,
    ptp,
    quantile,
)
from ._types import __array_namespace_info__, astype, can_cast, finfo, iinfo, isdtype, result_type
from ._work import start, wait

__array_api_version__ = _API_VERSIONS[-1]
newaxis = None

# The standard's names, and NumPy's others, for the same things.
bool = bool_
abs, pow, mod, true_divide, amax, amin = absolute, power, remainder, divide, max, min
acos, acosh, asin, asinh, atan, atanh = arccos, arccosh, arcsin, arcsinh, arctan, arctanh
atan2, bitwise_invert, concat, permute_dims = arctan2, invert, concatenate, transpose
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
conj, radians, degrees = conjugate, deg2rad, rad2deg

__getattr__ = _refuse(__name__, _np)

# fmt: off
__all__ = [
    "__array_namespace_info__", "abs", "absolute", "acos", "acosh", "add", "all", "allclose",
    "amax", "amin", "angle", "any", "append", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere",
    "array", "array_equal", "array_split", "asarray", "ascontiguousarray", "asin", "asinh",
    "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "average",
    "bfloat16", "bincount", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "bool_", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "can_cast", "capture", "ceil", "clip", "column_stack", "complex128",
    "complex64", "concat", "concatenate", "conj", "conjugate", "copy", "copysign", "copyto",
    "corrcoef", "cos", "cosh", "count_nonzero", "cov", "cross", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "diag", "diagonal", "diff",
    "digitize", "divide", "dot", "dsplit", "dstack", "dtype", "e", "einsum", "empty", "empty_like",
    "equal", "exp", "exp2", "expand_dims", "expm1", "eye", "fabs", "fft", "fill_diagonal", "finfo",
    "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "floor",
    "floor_divide", "from_dlpack", "fromfunction", "full", "full_like", "greater", "greater_equal",
    "histogram", "hsplit", "hstack", "hypot", "identity", "iinfo", "imag", "indices", "inf",
    "inner", "int16", "int32", "int64", "int8", "interp", "intp", "invert", "isclose", "isdtype",
    "isfinite", "isin", "isinf", "isnan", "kron", "left_shift", "less", "less_equal", "lexsort",
    "linalg", "linspace", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "matmul", "matrix_transpose", "max",
    "maximum", "mean", "median", "meshgrid", "mgrid", "min", "minimum", "mod", "moveaxis",
    "multiply", "nan", "nan_to_num", "nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar",
    "ndarray", "ndim", "negative", "newaxis", "nextafter", "nnet", "nonzero", "not_equal", "ogrid",
    "ones", "ones_like", "outer", "pad", "partition", "percentile", "permute_dims", "pi",
    "positive", "pow", "power", "prod", "ptp", "put_along_axis", "quantile", "rad2deg", "radians",
    "random", "ravel", "real", "reciprocal", "remainder", "repeat", "reshape", "result_type",
    "right_shift", "rint", "roll", "round", "searchsorted", "shape", "sign", "signbit", "sin",
    "sinh", "sort", "split", "sqrt", "square", "squeeze", "stack", "start", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k",
    "trace", "transpose", "tril", "triu", "true_divide", "trunc", "uint16", "uint32", "uint64",
    "uint8", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
    "unravel_index", "unstack", "var", "vdot", "vecdot", "vsplit", "vstack", "wait", "where",
    "zeros", "zeros_like",
]
# fmt: on
