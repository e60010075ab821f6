"""Numba's names for types. Each converts a number, and can be part of a signature.

float32(x)                      # a conversion
float32[:, ::1]                 # an array with two axes
void(float32[:], int32)         # a signature
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np


class Type:
    """The type of an argument or a result."""

    def __call__(self, *arguments: Any) -> Any:
        return Signature(self, arguments)


@dataclass(frozen=True, repr=False)
class Number(Type):
    """A type of numbers, or `void`."""

    name: str

    @property
    def dtype(self) -> np.dtype[Any]:
        """This lets NumPy take it for a type."""
        return np.dtype(self.name)

    @property
    def underlying_float(self) -> Number:
        """The type of a complex number's parts."""
        return Number(np.finfo(self.name).dtype.name)

    def __call__(self, *arguments: Any) -> Any:
        if all(isinstance(argument, Type) for argument in arguments):
            return Signature(self, arguments)
        return self.dtype.type(*arguments)

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> Array:
        return Array(self, len(axes) if isinstance(axes, tuple) else 1)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Array(Type):
    """An array. Its layout is taken from each argument, whatever the signature says."""

    dtype: Number
    ndim: int
    layout: str = field(default="A", compare=False)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(':' * self.ndim)}]"


@dataclass(frozen=True)
class CPointer(Type):
    """An address, which is passed as an integer and indexed without any check."""

    dtype: Number


@dataclass(frozen=True)
class Tuple(Type):
    """A tuple of these types."""

    types: tuple[Type, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "types", tuple(self.types))


def UniTuple(dtype: Type, count: int) -> Tuple:
    """A tuple whose items have one type."""
    return Tuple((dtype,) * count)


@dataclass(frozen=True, repr=False)
class Signature:
    """The types of a function's result and arguments."""

    return_type: Type
    args: tuple[Type, ...]

    def __repr__(self) -> str:
        return f"{self.return_type}({', '.join(map(repr, self.args))})"


void = none = Number("none")
boolean = bool_ = b1 = Number("bool")
int8 = i1 = Number("int8")
int16 = i2 = Number("int16")
int32 = i4 = intc = Number("int32")
int64 = i8 = intp = int_ = Number("int64")
uint8 = u1 = byte = Number("uint8")
uint16 = u2 = Number("uint16")
uint32 = u4 = uintc = Number("uint32")
uint64 = u8 = uintp = uint = Number("uint64")
float16 = f2 = Number("float16")
float32 = f4 = Number("float32")
float64 = f8 = double = Number("float64")
complex64 = c8 = Number("complex64")
complex128 = c16 = Number("complex128")
