"""The errors of compiling a kernel, and the exceptions that one raises."""

from __future__ import annotations

import builtins

from .._report import UsageError

EXCEPTIONS: dict[str, type[BaseException]] = {}
"""The classes that kernels raise, by the names under which the compiler knows them."""


class CompileError(UsageError, TypeError):
    """A kernel has a type error, or uses something that is not supported. It names the line."""


def raised_by_kernel(name: str, text: str) -> BaseException:
    """The exception for a failure in a kernel's thread."""
    kind = EXCEPTIONS.get(name) or getattr(builtins, name, RuntimeError)
    return kind(text)
