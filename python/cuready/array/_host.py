"""Runs NumPy's LAPACK and its FFT on our arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._runtime import warn
from ._core import asarray, ndarray


def run_on_host(
    function: Callable[..., Any], *given: ndarray, reason: str = "", **options: Any
) -> Any:
    """Calls a function of NumPy's, and puts its results where the arrays are.

    Arrays on the host are lent to it. Those on a GPU are copied, with a warning that says why.
    """
    device = given[0].device
    if _native.is_on_gpu(given[0]):
        if all(array.size for array in given):
            warn(
                RuntimeWarning(
                    f"{function.__name__} copies its arrays to the host, because {reason}"
                )
            )
        hosts = [np.asarray(array) for array in given]
    else:
        hosts = [np.from_dlpack(array) for array in given]
    results = function(*hosts, **options)
    if isinstance(results, tuple):
        return [asarray(result, device=device) for result in results]
    return asarray(results, device=device)
