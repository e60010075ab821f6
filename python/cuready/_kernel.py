"""A user's GPU code, and its kernels as steps of a dataset."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._columns import Array, of_arrays
from ._report import UsageError
from ._runtime import positive

Size: TypeAlias = "int | Sequence[int]"
Launch: TypeAlias = "Callable[[int, int], tuple[Size, Size] | tuple[Size, Size, int]]"
Constant: TypeAlias = "int | float | bytes | np.generic | Array"


class Module:
    """PTX, a cubin, a fatbin or CUDA C, from a path or from bytes.

    It is loaded on a GPU when a kernel first runs there, and stays loaded. Its code is trusted as
    a shared library's is. A file is CUDA C if its name ends in `.cu`.
    """

    def __init__(self, code: str | os.PathLike[str] | bytes, *, name: str = "the module") -> None:
        if isinstance(code, str) and "\n" in code:
            raise UsageError(
                "a str is taken as a path; pass PTX as bytes, or CUDA C to Module.from_source"
            )
        if isinstance(code, bytes):
            self._native = _native.Module(name, code, None)
        else:
            self._native = _native.Module.open(code)

    @classmethod
    def from_source(
        cls, source: str, *, name: str = "the source", options: Iterable[str] = ()
    ) -> Module:
        """Takes CUDA C, which NVRTC compiles for each GPU with these options."""
        module = cls.__new__(cls)
        module.__setstate__((name, source.encode(), list(options)))
        return module

    def __getstate__(self) -> tuple[str, bytes, list[str] | None]:
        return self._native.recipe()

    def __setstate__(self, recipe: tuple[str, bytes, list[str] | None]) -> None:
        self._native = _native.Module(*recipe)

    def __repr__(self) -> str:
        return f"<Module {self._native.recipe()[0]!r}>"

    def kernel(
        self,
        name: str,
        inputs: str | Iterable[str] = (),
        outputs: Mapping[str, Any] | None = None,
        *,
        args: Iterable[Constant] = (),
        stages: int | None = None,
        rows: int | None = None,
        launch: Launch | None = None,
        cpu: Callable[..., Any] | None = None,
    ) -> Kernel:
        """Describes a kernel, which is launched once for each partition that has rows.

        Its parameters are the number of rows, a pointer to each of `inputs`, a pointer to each of
        `outputs`, the `args`, and last, with `stages`, the stage and the number of stages.
        An output is a dtype, or `(dtype, width)` for an array in each row; with none, the kernel
        works in place. With `rows`, it writes that many for a partition, and no other column stays.
        `launch(rows, stage)` gives `(grid, block)` or `(grid, block, shared_bytes)`.
        `cpu(*inputs, *args)` stands in on the CPU back end, and gives the output or a tuple of all.
        """
        names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        fields = tuple(_field(name, kind) for name, kind in (outputs or {}).items())
        counts = positive("stages", stages), positive("rows", rows)
        return Kernel(self, name, names, fields, tuple(args), *counts, launch, cpu)


def _field(name: str, kind: Any) -> tuple[str, str, int | None]:
    dtype, width = kind if isinstance(kind, tuple) else (kind, None)
    return name, np.dtype(dtype).name, positive(f"the width of {name!r}", width)


def _constant(value: object) -> _native.Column | tuple[bytes, str | None] | int | float:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        content = value.astype(value.dtype.newbyteorder("="), copy=False).tobytes()
        return of_arrays("uint8", None, [np.frombuffer(content, np.uint8)])
    if isinstance(value, np.generic) and value.dtype.kind in "biufcV":
        # A declaration does not say whether an integer is signed. A half or a structure is bytes.
        signed = f"int{value.itemsize * 8}" if value.dtype.kind in "biu" else None
        return value.tobytes(), value.dtype.name if value.dtype.char in "fd" else signed
    if isinstance(value, bytes):
        return value, None
    if isinstance(value, int | float):
        return value
    raise TypeError(f"a kernel takes numbers, bytes and NumPy arrays, not {type(value).__name__}")


def _dimensions(size: Size) -> list[int]:
    sizes = [operator.index(side) for side in (size if isinstance(size, Sequence) else [size])]
    if not 1 <= len(sizes) <= 3 or not all(0 < side < 2**32 for side in sizes):
        raise UsageError(f"a grid or a block must have 1 to 3 positive sizes, not {size}")
    return [*sizes, 1, 1][:3]


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """A step for `Dataset.map` or `Dataset.reduce`, which can also be called on arrays.

    `Module.kernel` makes one.
    """

    _module: Module | None
    _name: str
    _inputs: tuple[str, ...]
    _outputs: tuple[tuple[str, str, int | None], ...]
    _args: tuple[Constant, ...]
    _stages: int | None
    _rows: int | None
    _launch: Launch | None
    _cpu: Callable[..., Any] | None

    def __repr__(self) -> str:
        return f"<Kernel {self._name!r} of {self._module}>"

    def _sizes(self, rows: int, stage: int) -> tuple[list[int], list[int], int]:
        assert self._launch is not None
        grid, block, *shared = self._launch(rows, stage)
        return _dimensions(grid), _dimensions(block), shared[0] if shared else 0

    def _twin(self, columns: list[_native.Column]) -> list[_native.Column]:
        assert self._cpu is not None
        inputs = [np.asarray(column) for column in columns]
        fields = self._outputs or [
            (name, column.dtype.name, column.shape[1] if column.ndim == 2 else None)
            for name, column in zip(self._inputs, inputs, strict=True)
        ]
        given = self._cpu(*inputs, *self._args)
        if given is None and not self._outputs:
            given = tuple(inputs)
        results = given if isinstance(given, tuple) else (given,)
        twin = f"the CPU twin of kernel {self._name!r}"
        if len(results) != len(fields):
            raise UsageError(f"{twin} gave {len(results)} columns, not {len(fields)}")
        made = []
        for (name, dtype, width), result in zip(fields, results, strict=True):
            array = np.asarray(result)
            if not np.can_cast(array.dtype, dtype, "same_kind"):
                raise UsageError(f"{twin} gave {array.dtype} for {name!r}, which is {dtype}")
            made.append(of_arrays(dtype, width, [array]))
        return made

    def _built(self, dataset: _native.Dataset, rows: int | None = None) -> _native.Kernel:
        """The step that runs this kernel on the dataset's columns."""
        return self._native(rows)

    def __call__(self, *inputs: Any) -> Any:
        """Runs on an array for each input, and gives the output or a tuple of all.

        With no output it works in place. An array on a GPU is not copied, so the kernel must not
        overwrite an input that is still needed.
        """
        # Datasets do not need the arrays' package, which takes a while to import.
        from .array._core import arrays

        results = self._native(None).apply(arrays(*inputs))
        if not self._outputs:
            for given, result in zip(inputs, results, strict=True):
                if isinstance(given, np.ndarray):
                    given[...] = np.asarray(result)
        return results[0] if len(results) == 1 else tuple(results)

    def _native(self, rows: int | None) -> _native.Kernel:
        assert self._module is not None
        return _native.Kernel(
            self._module._native,
            self._name,
            self._inputs,
            list(self._outputs),
            [_constant(value) for value in self._args],
            self._stages,
            rows or self._rows,
            self._sizes if self._launch else None,
            self._twin if self._cpu else None,
        )
