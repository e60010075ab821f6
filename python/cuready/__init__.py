"""Will this CUDA program run on this GPU? If not: the cause, the evidence and the fix.

`check`, `require`, `scan`, `explain`, `devices` and `which` each run the command in a fresh
process. Their caller never loads the driver or starts a thread, so it can fork afterwards, and a
driver that hangs or crashes cannot take it down. `Dataset` and `cuready.array` compute in this
process. `install_hook`, or `%load_ext cuready` in IPython, has uncaught exceptions explained.
"""

# Names are imported on first use, so that diagnosing works where NumPy is broken.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import array as array
    from . import cuda as cuda
    from . import spark as spark
    from ._api import check, devices, require, scan, which
    from ._dataset import Dataset
    from ._explain import explain
    from ._expr import Aggregate, Expr, col, lit, where
    from ._hook import install_hook, remove_hook
    from ._kernel import Kernel, Module
    from ._report import (
        Device,
        Error,
        Finding,
        FindingWarning,
        Fix,
        Library,
        NotReadyError,
        Report,
        UsageError,
    )
    from ._runtime import Runtime, Usage

    __version__: str
else:
    _HOMES = {
        "_api": "check devices require scan which",
        "_dataset": "Dataset",
        "_explain": "explain",
        "_expr": "Aggregate Expr col lit where",
        "_hook": "install_hook remove_hook",
        "_kernel": "Kernel Module",
        "_runtime": "Runtime Usage",
    }

    _OF_RUNTIME = " ".join(_HOMES[home] for home in ("_dataset", "_expr", "_kernel")).split()
    _OF_RUNTIME += ["array", "cuda", "spark"]

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name in _OF_RUNTIME:
            # On Windows this says that there is no runtime, before NumPy is missed.
            import_module("._native", __name__)
        if name in ("array", "cuda", "spark"):
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names.split()), "_report")
        globals()[name] = getattr(import_module(f".{home}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext cuready`."""
    from ._hook import install_hook

    install_hook()


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for `%unload_ext cuready`."""
    from ._hook import remove_hook

    remove_hook()


__all__ = [
    "Aggregate",
    "Dataset",
    "Device",
    "Error",
    "Expr",
    "Finding",
    "FindingWarning",
    "Fix",
    "Kernel",
    "Library",
    "Module",
    "NotReadyError",
    "Report",
    "Runtime",
    "Usage",
    "UsageError",
    "check",
    "col",
    "devices",
    "explain",
    "install_hook",
    "lit",
    "remove_hook",
    "require",
    "scan",
    "where",
    "which",
]
