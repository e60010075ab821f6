"""Arrays that follow NumPy and the array API standard, on a GPU with nothing but its driver.

An operation checks its operands at once, and is computed when its result is needed, fused with
those around it. The results are as if each had been computed in turn.
"""

from math import e, inf, nan, pi

from numpy import (
    bool_,
    broadcast_shapes,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from . import nnet, random
from ._capture import capture
from ._core import API_VERSIONS as _API_VERSIONS
from ._core import asarray, from_dlpack, ndarray
from ._creation import (
    arange,
    array,
    ascontiguousarray,
    copyto,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from ._elementwise import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    ceil,
    clip,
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
    hypot,
    invert,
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
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    positive,
    power,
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
from ._linalg import dot, inner, matmul, outer, tensordot, vecdot
from ._reduce import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    diff,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from ._shape import (
    array_split,
    broadcast_arrays,
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    nonzero,
    ravel,
    repeat,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    take,
    take_along_axis,
    tile,
    transpose,
    unstack,
)
from ._sorting import (
    argsort,
    isin,
    searchsorted,
    sort,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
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

# fmt: off
__all__ = [
    "__array_namespace_info__", "abs", "absolute", "acos", "acosh", "add", "all", "amax", "amin",
    "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "argmax", "argmin", "argsort", "array", "array_split", "asarray", "ascontiguousarray", "asin",
    "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "bool_",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "capture", "ceil", "clip",
    "concat", "concatenate", "copysign", "copyto", "cos", "cosh", "count_nonzero", "cumsum",
    "cumulative_prod", "cumulative_sum", "diff", "divide", "dot", "e", "empty", "empty_like",
    "equal", "exp", "expand_dims", "expm1", "eye", "fabs", "finfo", "flip", "float32", "float64",
    "floor", "floor_divide", "from_dlpack", "full", "full_like", "greater", "greater_equal",
    "hypot", "iinfo", "inf", "inner", "int16", "int32", "int64", "int8", "invert", "isdtype",
    "isfinite", "isin", "isinf", "isnan", "left_shift", "less", "less_equal", "linspace", "log",
    "log10", "log1p", "log2", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "matmul", "matrix_transpose", "max", "maximum", "mean", "meshgrid", "min",
    "minimum", "mod", "moveaxis", "multiply", "nan", "ndarray", "negative", "newaxis", "nnet",
    "nonzero", "not_equal", "ones", "ones_like", "outer", "permute_dims", "pi", "positive", "pow",
    "power", "prod", "random", "ravel", "reciprocal", "remainder", "repeat", "reshape",
    "result_type", "right_shift", "rint", "roll", "round", "searchsorted", "sign", "signbit",
    "sin", "sinh", "sort", "split", "sqrt", "square", "squeeze", "stack", "start", "std",
    "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile",
    "transpose", "tril", "triu", "true_divide", "trunc", "uint16", "uint32", "uint64", "uint8",
    "unique_all", "unique_counts", "unique_inverse", "unique_values", "unstack", "var", "vecdot",
    "wait", "where", "zeros", "zeros_like",
]
# fmt: on
