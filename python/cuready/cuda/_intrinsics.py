"""The names that mean something only inside a kernel. The compiler knows what each does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._report import UsageError


@dataclass(frozen=True, repr=False)
class Intrinsic:
    """One of those names, such as `cuda.threadIdx.x`."""

    _name: str

    def __getattr__(self, member: str) -> Any:
        if member.startswith("_"):
            raise AttributeError(member)
        return Intrinsic(f"{self._name}.{member}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise UsageError(f"{self._name} can be used only inside a kernel")

    def __repr__(self) -> str:
        return self._name


def _named(names: str) -> list[Any]:
    return [Intrinsic(f"cuda.{name}") for name in names.split()]


threadIdx, blockIdx, blockDim, gridDim = _named("threadIdx blockIdx blockDim gridDim")
grid, gridsize, laneid, warpsize = _named("grid gridsize laneid warpsize")
shared, local, const, atomic, cg = _named("shared local const atomic cg")
syncthreads, syncthreads_count = _named("syncthreads syncthreads_count")
syncthreads_and, syncthreads_or = _named("syncthreads_and syncthreads_or")
threadfence, threadfence_block = _named("threadfence threadfence_block")
threadfence_system, syncwarp = _named("threadfence_system syncwarp")
activemask, lanemask_lt = _named("activemask lanemask_lt")
shfl_sync, shfl_xor_sync = _named("shfl_sync shfl_xor_sync")
shfl_up_sync, shfl_down_sync = _named("shfl_up_sync shfl_down_sync")
all_sync, any_sync, eq_sync, ballot_sync = _named("all_sync any_sync eq_sync ballot_sync")
popc, clz, ffs, fma, selp = _named("popc clz ffs fma selp")
