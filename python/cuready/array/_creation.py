"""New arrays. Each takes a `device`, which is a runtime; the default is `Runtime.shared()`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .. import _native
from .._report import UsageError
from .._runtime import Runtime
from ._basics import DType, Like, Shape, device_of, sizes
from ._core import PYTHON_NUMBERS, asarray, check_out, device_among, elementwise, filled, ndarray
from ._dtypes import dtype_of, host_type, promoted, type_name

Device = Runtime | None


def array(
    obj: Like, dtype: DType = None, *, copy: bool | None = True, device: Device = None
) -> ndarray:
    """`asarray`, but a copy by default."""
    return asarray(obj, dtype, device=device, copy=copy)


def copy(x: Like, /) -> ndarray:
    """A contiguous copy."""
    return asarray(x, copy=True)


def full(shape: Shape, fill_value: Like, dtype: DType = None, *, device: Device = None) -> ndarray:
    """An array with the same value everywhere."""
    if isinstance(fill_value, ndarray) and device is None:
        device = fill_value.device
    if dtype is None:
        dtype = (fill_value if isinstance(fill_value, ndarray) else np.asarray(fill_value)).dtype
    return filled(device_of(device), sizes(shape), fill_value, type_name(dtype))


def zeros(shape: Shape, dtype: DType = None, *, device: Device = None) -> ndarray:
    """Zeros, as float64 by default. They cost nothing if they are all overwritten."""
    return _native.zeros(device_of(device), sizes(shape), type_name(dtype))


def ones(shape: Shape, dtype: DType = None, *, device: Device = None) -> ndarray:
    """Ones, as float64 by default."""
    return full(shape, 1.0, dtype, device=device)


def empty(shape: Shape, dtype: DType = None, *, device: Device = None) -> ndarray:
    """An array whose values are meant to be overwritten."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: Like, /, fill_value: Like, dtype: DType = None, *, device: Device = None
) -> ndarray:
    """`full`, with the shape, type and device of another array."""
    like = x if isinstance(x, ndarray | np.ndarray) else asarray(x, device=device)
    device = device or (like.device if isinstance(like, ndarray) else None)
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype, device=device)


def zeros_like(x: Like, /, dtype: DType = None, *, device: Device = None) -> ndarray:
    """`zeros`, with the shape, type and device of another array."""
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Like, /, dtype: DType = None, *, device: Device = None) -> ndarray:
    """`ones`, with the shape, type and device of another array."""
    return full_like(x, 1, dtype, device=device)


def empty_like(x: Like, /, dtype: DType = None, *, device: Device = None) -> ndarray:
    """`empty`, with the shape, type and device of another array."""
    return zeros_like(x, dtype, device=device)


def index_array(shape: Shape, device: Device) -> ndarray:
    """An int64 array that counts up from 0, in C's order."""
    return _native.arange(device_of(device), sizes(shape))


def _python_number(number: Any) -> Any:
    return number.item() if isinstance(number, ndarray | np.ndarray | np.generic) else number


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DType = None,
    *,
    device: Device = None,
) -> ndarray:
    """The numbers from `start`, or from 0, up to but without `stop`."""
    first, end, by = map(_python_number, (0, start, step) if stop is None else (start, stop, step))
    if by == 0 or not math.isfinite((end - first) / by):
        raise UsageError(f"the range from {first} to {end} in steps of {by} has no finite length")
    is_whole = all(isinstance(number, int) for number in (first, end, by))
    count = -((first - end) // by) if is_whole else math.ceil((end - first) / by)
    result_type = dtype_of(np.int64 if dtype is None and is_whole else dtype)
    steps = index_array(max(count, 0), device)
    # As in NumPy, the step is the difference of the first two values in the result's type.
    if result_type.kind in "fc":
        ends: list[float] = np.array([first, first + by], host_type(result_type)).tolist()
        values = steps.astype(promoted(result_type, np.float32)) * (ends[1] - ends[0]) + ends[0]
        return values.astype(result_type, copy=False)
    first, by = int(first), int(first + by) - int(first)
    # These are wrapped into int64, so that values in the upper half of uint64 come out right.
    origin, stride = ((number + 2**63) % 2**64 - 2**63 for number in (first, by))
    return (steps * stride + origin).astype(result_type, copy=False)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DType = None,
    device: Device = None,
) -> ndarray:
    """`num` evenly spaced numbers."""
    counts = index_array(num, device or device_among(start, stop))
    first, last = (_python_number(end) * 1.0 for end in (start, stop))
    values: ndarray = counts * ((last - first) / max(num - endpoint, 1)) + first
    if endpoint and num > 1:
        values = elementwise("where", None, counts == num - 1, last, values)
    if dtype is None:
        return values
    if dtype_of(dtype).kind in "iu":
        values = elementwise("floor", None, values)
    return values.astype(dtype, copy=False)


def logspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    *,
    dtype: DType = None,
    device: Device = None,
) -> ndarray:
    """The base raised to each of `linspace`'s numbers."""
    powers: ndarray = base ** linspace(start, stop, num, endpoint, device=device)
    return powers if dtype is None else powers.astype(dtype, copy=False)


def _diagonals(rows: int, columns: int, device: Device) -> ndarray:
    return index_array(columns, device) - index_array((rows, 1), device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DType = None,
    *,
    device: Device = None,
) -> ndarray:
    """Ones on the `k`th diagonal above the main one, and zeros elsewhere."""
    diagonals = _diagonals(n_rows, n_rows if n_cols is None else n_cols, device)
    return (diagonals == operator.index(k)).astype(dtype)


def identity(n: int, /, dtype: DType = None, *, device: Device = None) -> ndarray:
    """A square `eye`."""
    return eye(n, dtype=dtype, device=device)


def _triangle(x: Like, relation: str, k: int) -> ndarray:
    x = asarray(x)
    if not x.ndim:
        raise TypeError("tril and triu need an array with at least one axis")
    # A vector stands for each row of a square.
    rows, columns = (x.shape * 2)[-2:]
    is_kept = elementwise(relation, None, _diagonals(rows, columns, x.device), k)
    return elementwise("where", None, is_kept, x, False)


def tril(x: Like, /, k: int = 0) -> ndarray:
    """Zeros above the `k`th diagonal of each matrix."""
    return _triangle(x, "less_equal", k)


def triu(x: Like, /, k: int = 0) -> ndarray:
    """Zeros below the `k`th diagonal of each matrix."""
    return _triangle(x, "greater_equal", k)


def ascontiguousarray(x: Like, /, dtype: DType = None) -> ndarray:
    """A view if the array is contiguous in C's order, or else a copy. It has at least one axis."""
    x = asarray(x, dtype)
    return _native.packed(x) if x.ndim else x.reshape(1)


def copyto(dst: ndarray | np.ndarray[Any, Any], src: Like) -> None:
    """Copies `src` into one of our arrays or one of NumPy's. It refuses to make floats integers."""
    if isinstance(dst, np.ndarray):
        np.copyto(dst, np.asarray(src) if isinstance(src, ndarray) else src)
        return
    device = check_out(dst).device
    dtype = promoted(dst.dtype, src) if type(src) in PYTHON_NUMBERS else None
    source = asarray(src, dtype, device=device)
    while source.ndim > dst.ndim and source.shape[0] == 1:
        source = source[0, ...]
    _native.assign_result(dst, source)
