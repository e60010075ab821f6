"""Starting recorded work, and waiting for it."""

from .._runtime import Runtime
from ._core import arrays, ndarray
from ._creation import zeros


def start(*given: ndarray) -> None:
    """Starts to compute the arrays into memory, and does not wait."""
    # The last is likely to need the others, which its kernel can then store.
    for array in reversed(arrays(*given)):
        array._native.start()


def wait(*given: ndarray) -> None:
    """`start`, and a wait for that and for all that was started before on their devices."""
    found = arrays(*given) or [zeros(0, device=Runtime.shared())]
    start(*found)
    for array in {it.device: it for it in found}.values():
        array._native.wait()
