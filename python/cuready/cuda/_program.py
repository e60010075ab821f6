"""Gathers a kernel, the functions that it calls and the globals that they use, for the compiler."""

from __future__ import annotations

import enum
import inspect
import json
import sys
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..array._dtypes import DTYPES, bfloat16
from . import types
from ._arguments import NUMBER_TYPES, is_array
from ._builtins import MEANINGS
from ._intrinsics import Intrinsic
from ._library import arrays, complexes, numbers
from ._signatures import declared, number_name
from ._source import Source
from ._translate import FunctionWriter

_PYTHON_TYPES: dict[object, str] = {bool: "bool", int: "int64", float: "float64"}


@dataclass(frozen=True)
class Options:
    """The options of `jit` that change the code. Those of a kernel hold in all that it calls."""

    debug: bool = False
    boundscheck: bool = False
    fastmath: bool = False
    fma: bool = True
    max_registers: int | None = None


@dataclass(eq=False)
class Decorated:
    """A function that `jit` was applied to."""

    _source: Source
    _signatures: list[types.Signature] = field(default_factory=list)


@dataclass(frozen=True)
class Program:
    """All that is needed to compile a kernel, in any process."""

    name: str
    parameters: tuple[str, ...]
    json: str
    global_arrays: tuple[Any, ...]
    """They are passed after the kernel's own arguments."""


def _printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in line)


class ProgramWriter:
    """Writes one program. A function is written once, however often it is called."""

    def __init__(self, kernel: Decorated, options: Options) -> None:
        self._nodes: list[Any] = []
        self._functions: list[Any] = []
        self._indexes: dict[object, int] = {}
        self._library: dict[str, int] = {}
        self._arrays: dict[int, Any] = {}
        self._add_function(kernel)
        self._include(arrays, "apply")
        self._include(arrays, "array_fill")
        whole = {
            "functions": self._functions,
            "library": self._library,
            "nodes": self._nodes,
            "global_arrays": len(self._arrays),
            "options": asdict(options),
        }
        code = kernel._source.function.__code__
        # As in Numba, an array on the host is a constant, and one on a device is not.
        frozen = (a.copy() if isinstance(a, np.ndarray) else a for a in self._arrays.values())
        parameters = code.co_varnames[: code.co_argcount]
        self.program = Program(code.co_name, parameters, json.dumps(whole), tuple(frozen))

    def add(self, line: int, kind: str, *fields: Any) -> int:
        """Adds a node, and returns its index."""
        if kind in ("Builtin", "Update"):
            self._include_for_operation(fields[kind == "Update"])
        node = {kind: fields[0] if len(fields) == 1 else fields} if fields else kind
        self._nodes.append((line, node))
        return len(self._nodes) - 1

    def include_method(self, name: str) -> None:
        """Adds the library's method of this name, in case its object turns out to be an array."""
        self._include(arrays, f"array_{name}")

    def _include_for_operation(self, name: str) -> None:
        """Adds what the compiler needs from the library for some types of operands."""
        self._include(complexes, f"complex_{name}")
        self.include_method(name)
        if name == "power":
            self._include(complexes, "complex_whole_power")
        elif name == "round":
            self._include(numbers, "round_to")

    def _include(self, module: ModuleType, name: str) -> None:
        if name not in self._library and name in vars(module):
            self._library[name] = self._add_function(vars(module)[name])

    def _add_function(self, given: Decorated | FunctionType) -> int:
        if given in self._indexes:
            return self._indexes[given]
        index = self._indexes[given] = len(self._functions)
        self._functions.append(None)
        decorated = given if isinstance(given, Decorated) else Decorated(Source.of(given))
        source, writer = decorated._source, FunctionWriter(self, decorated._source)
        function, first_line = source.function, writer.definition.lineno
        is_library = str(function.__module__).startswith(__package__) and index > 0
        signatures = [
            {
                "text": repr(signature),
                "parameters": list(map(declared, signature.args)),
                "result": declared(signature.return_type),
            }
            for signature in decorated._signatures
        ]
        lines = source.lines[first_line - 1 : writer.definition.end_lineno]
        self._functions[index] = {
            "name": function.__name__,
            "file": None if is_library else _printable(function.__code__.co_filename),
            "first_line": first_line,
            "lines": [] if is_library else list(map(_printable, lines)),
            "signatures": signatures,
            **writer.write(),
        }
        return index

    def add_value(self, line: int, value: Any, name: str) -> int:
        """Adds a node for a constant or a global, which the source calls `name`."""
        if isinstance(value, enum.Enum):
            value = value.value
        if isinstance(value, Hashable) and not isinstance(value, tuple) and callable(value):
            value = MEANINGS.get(value, value)
            if isinstance(value, str):
                return self.add(line, "Builtin", value)
        if isinstance(value, tuple | list):
            items = [self.add_value(line, item, name) for item in value]
            return self.add(line, "Tuple", items, getattr(value, "_fields", ()))
        return self.add(line, *self._node_of(value, name))

    def _node_of(self, value: Any, name: str) -> tuple[Any, ...]:
        if value is None:
            return ("Nothing",)
        if value is Ellipsis or isinstance(value, Intrinsic):
            return "Builtin", "..." if value is Ellipsis else repr(value)
        if isinstance(value, str):
            return "Text", value.encode(errors="replace").decode()
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            return "Refused", f"{name} does not fit in 64 bits"
        if isinstance(value, int | float | complex) or type(value) in NUMBER_TYPES:
            number = np.array([value])
            parts = number.view(f"u{number.real.itemsize}")
            return "Number", number.dtype.name, parts.tolist()
        if dtype := _type_name(value):
            return "Type", dtype
        if is_array(value):
            self._arrays.setdefault(id(value), value)
            return "GlobalArray", list(self._arrays).index(id(value))
        # A function of `numba.jit` has its original as `py_func`.
        function = value if isinstance(value, Decorated) else getattr(value, "py_func", value)
        if isinstance(function, Decorated) or _is_users_function(function):
            return "Function", self._add_function(function)
        what = name if callable(value) else f"{name}, of type {type(value).__name__},"
        return "Refused", f"{what} is not supported in a kernel"


def _type_name(value: object) -> str | None:
    if isinstance(value, type):
        return _PYTHON_TYPES.get(value) or NUMBER_TYPES.get(value)
    if isinstance(value, np.dtype) or value is bfloat16:
        return value.name if value.name in DTYPES else None
    return number_name(value)


def _is_users_function(value: object) -> bool:
    """Python's and NumPy's own functions were not written for kernels."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return inspect.isfunction(value) and package not in (*sys.stdlib_module_names, "numpy")
