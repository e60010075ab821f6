"""Python kernels whose threads work together: positions, barriers, atomics and warps."""

import numpy as np
import pytest
from cuready import Module, UsageError, cuda

pytestmark = pytest.mark.usefixtures("default")
FULL = 0xFFFFFFFF


@pytest.fixture
def not_on_double(is_double):
    if is_double:
        pytest.skip("the double lacks these instructions")


def test_each_thread_knows_its_place():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        out[z, y, x] = cuda.threadIdx.y, cuda.blockIdx.z, cuda.gridsize(2)[1], cuda.laneid

    out = np.full((6, 6, 10, 4), -1)
    kernel[(2, 2, 2), (5, 3, 3)](out)
    z, y, x = np.indices(out.shape[:3])
    lane = (x % 5 + y % 3 * 5 + z % 3 * 15) % 32
    np.testing.assert_array_equal(out, np.stack([y % 3, z // 3, 6 + 0 * x, lane], -1))


def test_every_thread_runs_once_whichever_axis_is_the_fastest():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        out[x, z, y] += 1 + cuda.blockIdx.y

    out = np.zeros((6, 4, 600), int)
    kernel[(2, 300, 2), (3, 2, 2)](out)
    assert (out == 1 + np.arange(600) // 2).all()


def test_a_tiled_product():
    @cuda.jit
    def product(a, b, out):
        left, right = (
            cuda.shared.array((8, 8), cuda.float32),
            cuda.shared.array(shape=(8, 8), dtype="float32"),
        )
        (x, y), tx, ty, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, 0
        for start in range(0, a.shape[1], 8):
            left[ty, tx] = a[y, start + tx] if y < len(a) and start + tx < a.shape[1] else 0
            right[ty, tx] = b[start + ty, x] if start + ty < len(b) and x < b.shape[1] else 0
            cuda.syncthreads()
            for k in range(8):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        if y < len(out) and x < out.shape[1]:
            out[y, x] = total

    a, b, out = np.arange(220).reshape(11, 20), np.arange(260).reshape(13, 20).T, np.zeros((11, 13))
    product[(2, 2), (8, 8)](a, b, out)
    np.testing.assert_array_equal(out, a @ b)


def test_a_thread_keeps_its_own_values_across_a_barrier():
    @cuda.jit
    def rotated(values):
        shared = cuda.shared.array(40, np.int64)
        shared[cuda.threadIdx.x] = values[0]
        cuda.syncthreads()
        value = shared[cuda.threadIdx.x - 1]
        cuda.syncthreads()
        return value

    @cuda.jit
    def kernel(out):
        own, i = cuda.local.array(2, np.int64), cuda.grid(1)
        own[:], is_odd, small = (i, -i), i % 2 == 1, np.float32(i)
        for _ in range(3):
            own[0] = rotated(own)
        out[i] = own[0], own[1], is_odd, small

    out, i = np.zeros((80, 4), int), np.arange(80)
    kernel[2, 40](out)
    np.testing.assert_array_equal(out.T, [i // 40 * 40 + (i - 3) % 40, -i, i % 2, i])


def test_dynamic_shared_memory_and_counting_barriers(not_on_double):
    @cuda.jit
    def kernel(out):
        fixed, rest, i = (
            cuda.shared.array(3, np.int8),
            cuda.shared.array(0, np.int32),
            cuda.threadIdx.x,
        )
        fixed[i % 3], rest[i] = 7, i * 1000
        votes = (
            cuda.syncthreads_count(i < 5),
            cuda.syncthreads_and(i < 40),
            cuda.syncthreads_or(i > 40),
        )
        out[i] = (len(rest), rest[39 - i] + fixed[2], *votes)

    out = np.zeros((40, 5), int)
    kernel[1, 40, 0, 200](out)
    assert out.tolist() == [[50, (39 - i) * 1000 + 7, 5, 1, 0] for i in range(40)]


ATOMICS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
BITWISE = {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize(
    "dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]
)
def test_atomics_lose_no_update(dtype, is_double):
    count = 256 if is_double else 1 << 17
    rng = np.random.default_rng(0)
    values, places = rng.integers(-50, 50, count).astype(dtype), rng.integers(0, 3, count)
    for name, ufunc in (ATOMICS | BITWISE if values.dtype.kind != "f" else ATOMICS).items():
        atomic = getattr(cuda.atomic, name)

        @cuda.jit
        def kernel(out, places, values):
            i = cuda.grid(1)
            atomic(out, (1, places[i]), values[i])  # noqa: B023

        out, wanted = np.full((2, 2, 3), 9, dtype)
        kernel.forall(count)(out, places, values)
        ufunc.at(wanted[1], places, values)
        np.testing.assert_array_equal(out, wanted, name)


def test_atomics_give_the_value_from_before():
    @cuda.jit
    def kernel(out, a, floats):
        shared = cuda.shared.array(1, np.uint32)
        shared[0] = 2
        for step in range(4):
            out[0, step], out[1, step] = cuda.atomic.inc(shared, 0, 3), cuda.atomic.dec(a, 0, 5)
        out[2] = (
            cuda.atomic.cas(a, 1, 0, 8),
            cuda.atomic.cas(a, 1, 1, 9),
            cuda.atomic.exch(a, 1, 4),
            a[1],
        )
        cuda.atomic.max(floats, 0, 1.0)
        cuda.atomic.nanmax(floats, 1, 1.0)
        cuda.atomic.min(floats, 2, np.nan)

    out, floats = np.zeros((3, 4), int), np.array([np.nan, np.nan, 3])
    kernel[1, 1](out, np.ones(2, np.uint32), floats)
    assert out.tolist() == [[2, 3, 0, 1], [1, 0, 5, 4], [1, 1, 9, 4]]
    np.testing.assert_array_equal(floats, [np.nan, 1, 3])


def test_a_thread_reads_its_own_addition_through_another_argument():
    @cuda.jit
    def kernel(out, counts, same):
        for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
            cuda.atomic.add(counts, i, 1)
            out[i] = same[i]

    out, counts = np.zeros((2, 256), int)
    kernel[8, 8](out, counts, counts)
    assert out.all()


def test_tickets_from_an_atomic_are_all_different(is_double):
    @cuda.jit
    def kernel(tickets, counter):
        tickets[cuda.grid(1)] = cuda.atomic.add(counter, 0, 1)

    tickets = np.zeros(256 if is_double else 1 << 18, int)
    kernel.forall(len(tickets))(tickets, np.zeros(1, int))
    np.testing.assert_array_equal(np.sort(tickets), np.arange(len(tickets)))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, np.complex128])
def test_shuffles(dtype):
    @cuda.jit
    def kernel(out, values):
        i = cuda.grid(1)
        out[0, i] = cuda.shfl_sync(FULL, values[i], 35)
        out[1, i] = cuda.shfl_up_sync(FULL, values[i], 2)
        out[2, i] = cuda.shfl_down_sync(FULL, values[i], 5)
        out[3, i] = cuda.shfl_xor_sync(-1, values[i], 9)

    i, out = np.arange(64), np.zeros((4, 64), dtype)
    values, lane = (-3 * i).astype(dtype), i % 32
    kernel[1, 64](out, values)
    sources = [i - lane + 3, i - 2 * (lane >= 2), i + 5 * (lane < 27), i ^ 9]
    np.testing.assert_array_equal(out, values[np.array(sources)])


def test_votes():
    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        votes = (
            cuda.all_sync(FULL, i < 40),
            cuda.any_sync(FULL, i == 33),
            cuda.eq_sync(FULL, i > 40),
        )
        matches = cuda.match_any_sync(FULL, i % 2), cuda.match_all_sync(FULL, min(i, 32))[1]
        out[i] = (*votes, *matches, cuda.ballot_sync(FULL, i % 8 == 0), cuda.lanemask_lt())

    out = np.zeros((64, 7), int)
    kernel[1, 64](out)
    assert out[3].tolist() == [1, 0, 1, 0xAAAAAAAA, 0, 0x01010101, 7]
    assert out[34].tolist() == [0, 1, 0, 0x55555555, 1, 0x01010101, 3]


def test_parts_of_a_warp_work_apart(not_on_double):
    @cuda.jit
    def kernel(out):
        i, shared = cuda.threadIdx.x, cuda.shared.array(40, np.int32)
        if i >= 36:
            return
        shared[i] = i
        cuda.syncwarp(FULL if i < 32 else 0xF)
        neighbour = shared[i ^ 1]
        if i < 8:
            out[i] = cuda.shfl_xor_sync(0xFF, neighbour, 7), cuda.activemask()
        else:
            out[i] = neighbour, cuda.ballot_sync(0xFFFFFF00 if i < 32 else 0xF, i % 2)
        cuda.syncthreads()

    out = np.zeros((36, 2), int)
    kernel[1, 40](out)
    assert out[[0, 8, 35]].tolist() == [[6, 0xFF], [9, 0xAAAAAA00], [34, 0xA]]


def test_a_whole_grid_synchronises(not_on_double):
    @cuda.jit("void(int32[:, :])")
    def kernel(rows):
        i, grid = cuda.grid(1), cuda.cg.this_grid()
        if i >= rows.shape[1]:
            return
        for row in range(1, len(rows)):
            rows[row, i] = rows[row - 1, -1 - i] + i
            grid.sync()

    rows = np.zeros((41, 300), np.int32)
    for _ in range(2):
        kernel[5, 64](rows)
        assert (rows[-1] == 20 * 299).all()
    (overload,) = kernel.overloads.values()
    with pytest.raises(UsageError, match="synchronises its grid"):
        kernel[overload.max_cooperative_grid_blocks(64) + 1, 64](rows)


@pytest.mark.parametrize("count", [0, 1, 255, 257, 5000])
def test_reduce(count):
    values = np.arange(count) * 7 % 1009
    assert cuda.reduce(lambda a, b: a + b)(values, init=3) == values.sum() + 3
    result = cuda.to_device([0, 0])
    cuda.reduce(lambda a, b: max(a, b))(cuda.to_device(values), size=count // 2, res=result)
    assert result.copy_to_host().tolist() == [values[: count // 2].max(initial=0), 0]


def test_a_kernel_of_many_registers_still_gets_a_full_block(gpu, backend):
    @cuda.jit
    def kernel(out, values):
        own = cuda.local.array(60, np.float64)
        for k in range(60):
            own[k] = values[k] + cuda.threadIdx.x
        for step in range(len(values)):
            for k in range(60):
                own[k] = own[k - 1] % 7 + values[step]
        out[cuda.threadIdx.x] = own.sum()

    few, many = np.zeros((2, 1024))
    kernel[1, 32](few, np.arange(60.0))
    kernel[1, 1024](many, np.arange(60.0))
    np.testing.assert_array_equal(many[:32], few[:32])
    assert many.all()


def test_the_forms_for_kepler_give_the_same_results(backend):
    if backend == "cpu":
        pytest.skip("only a GPU runs PTX")

    @cuda.jit("void(int64, CPointer(int64), CPointer(float64))")
    def kepler(rows, x, out):
        i = cuda.grid(1)
        own = float(x[i])
        for distance in (16, 8, 4, 2, 1):
            own += cuda.shfl_down_sync(FULL, own, distance)
        cuda.syncwarp()
        odd = cuda.popc(cuda.ballot_sync(cuda.activemask(), x[i] % 2))
        if cuda.laneid == 0:
            cuda.atomic.add(out, 0, own)
            cuda.atomic.add(out, 1, odd)
        cuda.atomic.max(out[2:3].view(np.int64), 0, x[i] << 40)

    ptx, _ = cuda.compile_ptx(kepler, *kepler.overloads)
    assert ".target sm_30" in ptx and ".sync." not in ptx
    out = Module(ptx.encode()).kernel("python_kepler", "x", {"out": float}, rows=3)(np.arange(512))
    assert out[:2].tolist() == [130816, 256] and out[2:].view(np.int64).item() == 511 << 40
