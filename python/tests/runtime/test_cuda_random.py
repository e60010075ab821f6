"""Random kernels give the same bits on a GPU, on the CPU and in plain Python.

CUREADY_RANDOM_SEED draws other kernels, and CUREADY_RANDOM_KERNELS says how many.
"""

import os
import subprocess

import numpy as np
import pytest
import random_kernels
from cuready import cuda

FIRST = 100_000 * int(os.environ.get("CUREADY_RANDOM_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("CUREADY_RANDOM_KERNELS", 24)))


def written(seed, folder):
    path = folder / f"kernel_{seed}.py"
    path.write_text(random_kernels.Writer(seed).source())
    return path


@pytest.mark.parametrize("part", range(4))
def test_random_kernels_agree_with_python(default, part, tmp_path):
    blocks, threads = 2, 24
    for seed in SEEDS[part::4]:
        path, rng, rows = written(seed, tmp_path), np.random.default_rng(seed), blocks * threads
        a = rng.integers(-(2**31), 2**31, (rows, random_kernels.COLUMNS), np.int32)
        a >>= rng.integers(0, 32, a.shape, np.int32)
        b = rng.normal(0, 10, (3, rows)).T
        got, wanted = ([np.zeros((rows, 5), np.int64), np.zeros((rows, 3))] for _ in range(2))
        random_kernels.compiled(path, cuda)[blocks, threads](a, b, *got)
        random_kernels.run_in_python(path, blocks, threads, a, b, *wanted)
        for ours, theirs in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(ours, theirs, err_msg=str(path))


def everything(a, b, integers, floats):
    """What the random kernels leave out."""
    tile, rest = cuda.shared.array(8, np.float64), cuda.shared.array(0, np.float64)
    either = tile if a[0, 0] else rest if a[0, 1] else floats[0]
    for name in (cuda.atomic.add, cuda.atomic.sub, cuda.atomic.nanmax, cuda.atomic.exch):
        name(either, 0, np.sin(b[0, 0]))
        name(integers, (0, 0), name(a, (0, 0), cuda.laneid))
    cuda.atomic.xor(integers[1], 0, cuda.syncthreads_count(len(rest)))
    cuda.syncwarp(cuda.activemask())
    cuda.cg.this_grid().sync()
    cuda.threadfence()
    half = np.float16(b[0, 1]) * np.float16(2)
    print(cuda.shfl_xor_sync(-1, half, 1), cuda.match_any_sync(-1, b[0, 0]), cuda.clz(a[0, 2]))


@pytest.mark.parametrize(
    ("variable", "target", "capability"),
    [("CUREADY_OLD_PTXAS", "sm_35", (3, 0)), ("CUREADY_PTXAS", "sm_120", (12, 0))],
)
def test_nvidias_assemblers_accept_the_ptx(variable, target, capability, tmp_path):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name an assembler")
    kernels = [random_kernels.compiled(written(seed, tmp_path), cuda) for seed in SEEDS[:4]]
    signature = "void(int32[:, :], float64[:, :], int64[:, :], float64[:, :])"
    for kernel in (*kernels, cuda.jit(everything, debug=True)):
        ptx, _ = cuda.compile_ptx(kernel, signature, cc=capability)
        assert (".target sm_30" in ptx) == (capability == (3, 0))
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [os.environ[variable], "-O0", "-arch", target, "kernel.ptx"]
        subprocess.run(command, cwd=tmp_path, check=True)
