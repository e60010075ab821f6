"""`jit`, and the kernels that it makes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, overload

import numpy as np

from .. import _native
from .._kernel import Kernel, Launch, _field
from .._report import UsageError
from .._runtime import Runtime, positive
from ..array import asarray, ndarray
from ..array._dtypes import type_name
from ._arguments import Converted
from ._device import current_runtime
from ._errors import CompileError
from ._program import Decorated, Options, Program, ProgramWriter
from ._signatures import example_of, signature_of
from ._source import Source
from ._step import PythonStep, native_kernel
from .types import Signature, Type, void

_BLOCK = 256
# Numba's options that change nothing here: all code is optimised, inlined and cached.
_IGNORED = ("inline", "forceinline", "opt", "cache", "lineinfo", "lto")


class Dispatcher(Decorated):
    """A kernel or a device function. `kernel[blocks, threads](...)` launches it.

    It is compiled for the types of its arguments when it is first given them.
    """

    __name__: str

    def __init__(
        self, function: FunctionType, signatures: list[Signature], options: Options
    ) -> None:
        super().__init__(Source.of(function), signatures)
        functools.update_wrapper(self, function)
        self.py_func, self._options = function, options
        self._globals_on: dict[Runtime, tuple[Any, ...]] = {}

    def __repr__(self) -> str:
        return f"<kernel {self.__name__!r}>"

    def __getstate__(self) -> dict[str, Any]:
        """Another process may not have the source, so it is sent as the compiler reads it."""
        kept = {name: getattr(self, name) for name in ("__name__", "_program", "_signatures")}
        return {**kept, "_globals_on": {}}

    @functools.cached_property
    def _program(self) -> Program:
        try:
            return ProgramWriter(self, self._options).program
        except RecursionError:
            raise CompileError(f"the code of {self.__name__} is nested too deeply") from None

    @functools.cached_property
    def _native(self) -> _native.PythonKernel:
        return native_kernel(self._program.json)

    def __call__(self, *arguments: Any) -> Any:
        raise UsageError(
            "a kernel is launched as kernel[blocks, threads](...) or kernel.forall(count)(...), "
            "and a device function is called only from a kernel"
        )

    def __getitem__(self, sizes: tuple[Any, ...]) -> Callable[..., None]:
        return functools.partial(self._launch, sizes)

    def forall(
        self, ntasks: int, tpb: int = 0, stream: object = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """Launches at least `ntasks` threads along x, in blocks of `tpb`."""
        if ntasks < 0:
            raise UsageError(f"forall needs a number of tasks that is not negative, not {ntasks}")
        threads = tpb or _BLOCK
        return self[(ntasks + threads - 1) // threads, threads, stream, sharedmem]

    def _launch(self, sizes: tuple[Any, ...], *arguments: Any) -> None:
        try:
            if self._program.global_arrays or self._native.launch(sizes, arguments, None) is None:
                self._convert_and_launch(sizes, arguments)
        except CompileError:
            # In a notebook, the user may now define what was missing and launch it again.
            if "_source" in vars(self):
                for name in ("_program", "_native"):
                    vars(self).pop(name, None)
                self._globals_on = {}
            raise

    def _convert_and_launch(self, sizes: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        constants = self._program.global_arrays
        on_device = (array for array in constants if not isinstance(array, np.ndarray))
        default = next((a.device for a in on_device if isinstance(a, ndarray)), current_runtime())
        converted = Converted(self._program.name, arguments, default)
        everything = converted.arguments + self._global_arrays(converted.device)
        writes = self._native.launch(sizes, everything, converted.device)
        assert writes is not None
        converted.copy_back(writes[: len(writes) - len(constants)])

    def _global_arrays(self, device: Runtime) -> tuple[Any, ...]:
        if device not in self._globals_on:
            self._globals_on[device] = tuple(
                _read_only(asarray(array, device=device))
                if isinstance(array, np.ndarray)
                else array
                for array in self._program.global_arrays
            )
        return Converted(self._program.name, self._globals_on[device], device).arguments

    def _examples(self, signature: Any) -> tuple[Any, ...]:
        arrays = (
            a if isinstance(a, np.ndarray) else asarray(a) for a in self._program.global_arrays
        )
        hidden = ([type_name(array.dtype), array.ndim] for array in arrays)
        return (*map(example_of, signature_of(signature).args), *hidden)

    @property
    def overloads(self) -> dict[tuple[Type, ...], Overload]:
        """The kernel for each signature that it was declared with."""
        return {signature.args: Overload(self, signature) for signature in self._signatures}

    def step(
        self,
        inputs: str | Iterable[str],
        outputs: Mapping[str, Any] | None = None,
        *,
        args: Iterable[Any] = (),
        rows: int | None = None,
        launch: Launch | None = None,
    ) -> Kernel:
        """Makes a step for a `Dataset` or a `SparkDataset`, with the options of `Module.kernel`.

        The kernel is given an array for each input and each output, and then the `args`.
        """
        names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        fields = tuple(_field(name, kind) for name, kind in (outputs or {}).items())
        return PythonStep.of(self._program, names, fields, args, positive("rows", rows), launch)

    def _in_place(self) -> Kernel:
        """The step that `map` makes of it, on the columns that its parameters name."""
        return self.step(self._program.parameters)


def _read_only(array: ndarray) -> ndarray:
    return _native.broadcast_to(array, array.shape)


class Overload:
    """A kernel with one of its signatures."""

    def __init__(self, kernel: Dispatcher, signature: Signature) -> None:
        self._kernel, self._signature = kernel, signature

    def max_cooperative_grid_blocks(
        self, blockdim: int | tuple[int, ...], dynsmemsize: int = 0
    ) -> int:
        """The most blocks that a launch can have if its whole grid synchronises."""
        examples, threads = self._kernel._examples(self._signature), int(np.prod(blockdim))
        native = self._kernel._native
        return native.resident_blocks(current_runtime(), examples, threads, dynsmemsize)


@overload
def jit(func_or_sig: Callable[..., Any], /, **options: Any) -> Dispatcher: ...


@overload
def jit(
    func_or_sig: Any = None, /, **options: Any
) -> Callable[[Callable[..., Any]], Dispatcher]: ...


def jit(
    func_or_sig: Any = None,
    /,
    *,
    device: bool = False,
    debug: bool | None = False,
    boundscheck: bool | None = False,
    fastmath: bool = False,
    fma: bool = True,
    max_registers: int | None = None,
    **ignored: Any,
) -> Any:
    """Makes a kernel or a device function. It can be given a signature, or a list of them.

    `boundscheck` checks indexes on a GPU too. `debug` also enables `raise`, `assert` and
    `ZeroDivisionError`. `fastmath` uses a GPU's rough functions for float32, and `fma=False` keeps
    it from fusing a product with a sum. Any function can be called from a kernel, so `device`
    is not needed.
    """
    if unknown := [name for name, value in ignored.items() if name not in _IGNORED and value]:
        raise UsageError(f"jit does not support the option {unknown[0]}")
    limit = positive("max_registers", max_registers)
    options = Options(bool(debug), bool(boundscheck), bool(fastmath), bool(fma), limit)
    function = getattr(func_or_sig, "py_func", func_or_sig)
    if inspect.isfunction(function):
        return Dispatcher(function, [], options)
    given = func_or_sig if isinstance(func_or_sig, list) else [func_or_sig]
    signatures = [signature_of(signature) for signature in given if signature is not None]

    def decorate(function: Any) -> Dispatcher:
        function = getattr(function, "py_func", function)
        if not inspect.isfunction(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        kernel = Dispatcher(function, signatures, options)
        # As in Numba, a kernel whose types are declared shows its errors at once.
        for signature in signatures:
            if not device and signature.return_type == void:
                kernel._native.ptx(kernel._examples(signature), False)
        return kernel

    return decorate


def compile_ptx(
    pyfunc: Callable[..., Any], sig: Any, *, cc: tuple[int, int] = (3, 0), **options: Any
) -> tuple[str, Type]:
    """The PTX that a GPU of capability `cc` gets for a kernel, and `void`. It needs no GPU."""
    kernel = jit(pyfunc, **options) if options or not isinstance(pyfunc, Dispatcher) else pyfunc
    return kernel._native.ptx(kernel._examples(sig), cc >= (7, 0)), void
