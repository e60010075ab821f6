"""The error for one of NumPy's names that this package lacks."""

from collections.abc import Callable
from types import ModuleType
from typing import NoReturn


def refuse(module: str, theirs: ModuleType) -> Callable[[str], NoReturn]:
    """Makes a module's `__getattr__`, given NumPy's module of the same purpose."""

    def missing(name: str) -> NoReturn:
        if name.startswith("_") or name not in vars(theirs):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        raise AttributeError(
            f"{module} does not support {name}; {theirs.__name__}.{name} can work on the host, "
            "with a copy from numpy.asarray"
        )

    return missing
