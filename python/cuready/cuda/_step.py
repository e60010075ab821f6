"""A kernel in Python as a step of a dataset."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._columns import of_arrays
from .._kernel import Kernel, Launch
from .._report import UsageError
from ..array import asarray
from ..array._dtypes import type_name
from ._arguments import NUMBER_TYPES, is_array
from ._program import Program


@functools.lru_cache(maxsize=64)
def native_kernel(json: str) -> _native.PythonKernel:
    """Each of Spark's tasks unpickles its kernel, and this keeps it from compiling that again."""
    return _native.PythonKernel(json, NUMBER_TYPES)


def _constant(value: Any) -> Any:
    """The native module takes an array as a list of its bytes, its type and its shape."""
    if not isinstance(value, np.ndarray):
        return value
    name = type_name(value.dtype)
    content = np.ascontiguousarray(value, name).reshape(-1).view(np.uint8)
    return [of_arrays("uint8", None, [content]), name, value.shape]


def _on_host(value: Any) -> Any:
    if not is_array(value):
        return value
    return value if isinstance(value, np.ndarray) else np.asarray(asarray(value))


@dataclass(frozen=True, eq=False, repr=False)
class PythonStep(Kernel):
    """It is compiled for the types of the columns that it is applied to."""

    _json: str

    @classmethod
    def of(
        cls,
        program: Program,
        inputs: tuple[str, ...],
        outputs: tuple[tuple[str, str, int | None], ...],
        args: Iterable[Any],
        rows: int | None,
        launch: Launch | None,
    ) -> PythonStep:
        if not inputs:
            raise UsageError(f"a step of kernel {program.name!r} needs at least one input")
        constants = tuple(map(_on_host, (*args, *program.global_arrays)))
        return cls(
            None, program.name, inputs, outputs, constants, None, rows, launch, None, program.json
        )

    def __repr__(self) -> str:
        return f"<Kernel {self._name!r} in Python>"

    def __call__(self, *inputs: Any) -> Any:
        raise UsageError(f"this is a step; launch {self._name}[blocks, threads] on arrays")

    def _described(self, name: str, fields: dict[str, str]) -> tuple[str, str, int | None]:
        """An input's name, its type, and the length of its arrays."""
        if name not in fields:
            raise UsageError(f"there is no column {name!r}; there are {list(fields)}")
        dtype, _, width = fields[name].removesuffix("]").partition("[")
        if dtype not in _native.column_types():
            raise UsageError(f"kernel {self._name!r} reads numbers, but column {name!r} is {dtype}")
        return name, dtype, int(width) if width else None

    def _built(self, dataset: _native.Dataset, rows: int | None = None) -> _native.Kernel:
        fields = dict(dataset.fields())
        return native_kernel(self._json).step(
            [self._described(name, fields) for name in self._inputs],
            list(self._outputs),
            tuple(map(_constant, self._args)),
            rows or self._rows,
            self._sizes if self._launch else None,
        )
