"""Starting recorded work, and waiting for it."""

from .. import _native
from .._runtime import Runtime
from ._core import arrays, ndarray
from ._creation import zeros


def start(*given: ndarray) -> None:
    """Starts to compute the arrays into memory, and does not wait."""
    # The last array is likely to depend on the others, so its kernel can store them on the way.
    for array in reversed(arrays(*given)):
        _native.start(array)


def wait(*given: ndarray) -> None:
    """Computes the arrays, and waits for that and for all earlier work on their devices."""
    found = arrays(*given) or [zeros(0, device=Runtime.shared())]
    start(*found)
    for array in {array.device: array for array in found}.values():
        _native.wait(array)
