"""`reduce`, which folds an array with a function of two values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._report import UsageError
from ..array import empty
from . import _intrinsics as cuda
from ._jit import Dispatcher, jit
from ._memory import to_device

_THREADS = 256
_MAX_BLOCKS = 1024


def _kernel_for(combine: Callable[[Any, Any], Any]) -> Dispatcher:
    def reduction(values: Any, totals: Any, start: Any) -> None:
        """Each block folds its share into one total. Each must have at least one value."""
        partial = cuda.shared.array(_THREADS, values.dtype)
        thread, first = cuda.threadIdx.x, cuda.grid(1)
        count = min(_THREADS, len(values) - (first - thread))
        if thread < count:
            total = values[first]
            for index in range(first + cuda.gridsize(1), len(values), cuda.gridsize(1)):
                total = values.dtype.type(combine(total, values[index]))
            partial[thread] = total
        half = _THREADS // 2
        while half:
            cuda.syncthreads()
            if thread < half and thread + half < count:
                partial[thread] = combine(partial[thread], partial[thread + half])
            half //= 2
        if thread == 0:
            totals[cuda.blockIdx.x] = partial[0] if start is None else combine(partial[0], start)

    kernel: Dispatcher = jit(reduction)
    return kernel


class Reduce:
    """Folds 1-D arrays with a function, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._kernel = _kernel_for(jit(functor))

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: object = 0
    ) -> Any:
        """Folds `init` and the first `size` values. With `res`, that is stored in `res[0]`."""
        if arr.ndim != 1:
            raise UsageError(f"reduce takes an array with one axis, not {arr.ndim}")
        values = to_device(arr)[:size]
        start, device = values.dtype.type(init), values.device
        if len(values) > _THREADS:
            totals = empty(min(len(values) // _THREADS, _MAX_BLOCKS), values.dtype, device=device)
            self._kernel[len(totals), _THREADS](values, totals, None)
            values = totals
        result = to_device(empty(1, values.dtype, device=device)) if res is None else res
        if len(values):
            self._kernel[1, _THREADS](values, result, start)
        else:
            result[0] = start
        return result[0] if res is None else None
