"""Reads the signatures that `jit` is given: as text, of our types, or of Numba's own."""

from __future__ import annotations

from typing import Any

from ..array._dtypes import DTYPES
from . import types
from ._errors import CompileError


def number_name(kind: object) -> str | None:
    """NumPy's name for one of our types of numbers, or one of Numba's."""
    is_type = isinstance(kind, types.Type) or type(kind).__module__.startswith("numba.")
    name = getattr(kind, "name", None) if is_type else None
    return name if name in DTYPES else None


def _own_type(kind: Any) -> types.Type:
    if isinstance(kind, types.Type):
        return kind
    if kind is None or str(kind) == "none":
        return types.void
    if name := number_name(kind):
        return types.Number(name)
    if name := number_name(getattr(kind, "dtype", None)):
        if hasattr(kind, "ndim"):
            return types.Array(types.Number(name), kind.ndim)
        if type(kind).__name__ == "CPointer":
            return types.CPointer(types.Number(name))
    if hasattr(kind, "types"):
        return types.Tuple(tuple(map(_own_type, kind.types)))
    raise CompileError(f"{kind!r} is not a type that a kernel's signature can have")


def signature_of(given: Any) -> types.Signature:
    """A signature, from one with a result or from a tuple of the arguments' types."""
    if isinstance(given, str):
        try:
            given = eval(given, {"__builtins__": {}, **vars(types)})
        except (NameError, SyntaxError, TypeError) as error:
            raise CompileError(f"{given!r} is not a signature: {error}") from None
    arguments = given if isinstance(given, tuple) else getattr(given, "args", None)
    if arguments is None:
        raise CompileError(f"{given!r} is not a signature, such as 'void(float32[:], int32)'")
    result = _own_type(getattr(given, "return_type", None))
    return types.Signature(result, tuple(map(_own_type, arguments)))


def declared(kind: types.Type) -> Any:
    """A type as the compiler reads it."""
    match kind:
        case types.Array(dtype, ndim):
            return {"Array": [dtype.name, ndim]}
        case types.CPointer(dtype):
            return {"Pointer": dtype.name}
        case types.Tuple(items):
            return {"Tuple": list(map(declared, items))}
    return {"Number": name} if (name := number_name(kind)) else "Any"


def example_of(kind: types.Type) -> Any:
    """An argument of this type, for the native module. A list stands for an array."""
    match kind:
        case types.Array(dtype, ndim):
            return [dtype.name, ndim]
        case types.Tuple(items):
            return tuple(map(example_of, items))
        case types.Number() if kind != types.void:
            return kind.dtype.type(0)
    return 0 if isinstance(kind, types.CPointer) else None
