"""Users' kernels with arrays, captures, datasets and other libraries."""

import operator
import pickle

import cuready.array as xp
import numpy as np
import pytest
from conftest import HERE
from cuready import Dataset, Module, UsageError, col, cuda

pytestmark = pytest.mark.usefixtures("default")


@cuda.jit
def add_into(out, a):
    i = cuda.grid(1)
    if i < len(out):
        out[i] += a[i]


def test_a_kernel_keeps_its_place_among_lazy_operations():
    a = xp.arange(5000.0)
    before, lazy = a * 2, a + 1
    add_into.forall(5000)(a, lazy)
    after = a * 2
    add_into.forall(2500)(a[::-2], lazy[:2500])
    lazy[...] = 0
    wanted = 2 * np.arange(5000.0) + 1
    np.testing.assert_array_equal(before, wanted - 1)
    np.testing.assert_array_equal(after, 2 * wanted)
    wanted[::-2] += np.arange(2500) + 1
    np.testing.assert_array_equal(a, wanted)


def test_a_view_on_the_host_is_written_in_place():
    whole, source = np.zeros((4, 3), ">i4"), np.broadcast_to(np.int8(2), 4)
    add_into[1, 4](whole[:, 1], source)
    assert whole.tolist() == [[0, 2, 0]] * 4
    same = np.arange(4)
    add_into[1, 4](same, same)
    add_into.forall(0)(same[:0], same[:0])
    assert same.tolist() == [0, 2, 4, 6]
    with pytest.raises(UsageError, match=r'argument 0 of kernel "add_into".*read-only'):
        add_into[1, 4](xp.broadcast_to(xp.ones(1), (4,)), same)


def test_a_device_array_is_numbas_and_ours():
    host = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    array = cuda.to_device(host)
    assert array.strides == cuda.device_array_like(array).strides == host.strides
    assert type(array[1, 2]) is np.float64 and list(array[0]) == [0, 1, 2]
    array[1].copy_to_device(np.full(3, 9.0))
    assert xp.sum(array * 2) == 60 and xp.stack([array, array]).shape == (2, 2, 3)
    assert array.T.copy_to_host(np.zeros((3, 2)))[2].tolist() == [2, 9]
    np.testing.assert_array_equal(np.sqrt(array)[1], [3, 3, 3])
    assert pickle.loads(pickle.dumps(array)).copy_to_host().sum() == 30
    with pytest.raises(TypeError, match="float32"):
        array.copy_to_host(np.zeros((2, 3), np.float32))


def test_kernels_are_captured():
    scale = Module(HERE / "scale.ptx").kernel(
        "scale", "x", {"y": np.int32}, args=[3], cpu=operator.mul
    )
    total = cuda.to_device(np.zeros(4, np.int32))

    @xp.capture
    def step(x):
        add_into[1, 4](total, scale(x + 1))
        return total * 2

    for count in (1, 2, 3):
        assert step(cuda.to_device(np.arange(4, dtype=np.int32))).tolist() == [
            6 * count * n for n in (1, 2, 3, 4)
        ]


def test_a_modules_kernel_takes_arrays(module):
    twice = module.kernel("twice_in_place", "x", cpu=lambda x: 2 * x)
    a = xp.arange(6, dtype=xp.int32)
    before, host = a + 0, np.arange(3, dtype=np.int32)
    twice(a)
    twice(a[::2])
    twice(host)
    assert (a.tolist(), before.tolist(), host.tolist()) == (
        [0, 2, 8, 6, 16, 10],
        [*range(6)],
        [0, 2, 4],
    )
    with pytest.raises(UsageError, match="is given 2 arrays"):
        twice(a, a)


def test_the_older_calling_convention_is_refused_by_name(module, backend):
    if backend == "cpu":
        pytest.skip("CUDA C is compiled only for a GPU")
    source = (
        'extern "C" __global__ void old(int *size, int *x) { if (threadIdx.x < *size) x[0] = 1; }'
    )
    kernel, x = Module.from_source(source).kernel("old", "x"), np.zeros(4, np.int32)
    for run in (lambda: kernel(x), Dataset({"x": x}).map(kernel).collect):
        with pytest.raises(
            UsageError, match=r"GPUEnabler's older calling convention \(`int \*size`\)"
        ):
            run()


def test_other_libraries_arrays_are_not_copied(gpu, backend):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    tensor, other = torch.arange(6.0, device="cuda"), cupy.ones(12, np.float32)
    add_into[1, 6](tensor, other[::2])
    add_into[1, 6](other[::2], tensor * 2)
    assert tensor.tolist() == [1, 2, 3, 4, 5, 6] and other[::2].tolist() == [3, 5, 7, 9, 11, 13]
    assert cuda.as_cuda_array(tensor).__cuda_array_interface__["data"][0] == tensor.data_ptr()


OFFSETS = np.array([10, 20])


@cuda.jit
def nearest(points, labels, centres, extra):
    i = cuda.grid(1)
    if i < len(points):
        sizes = cuda.local.array(len(centres), np.float64)
        for k, centre in enumerate(centres):
            sizes[k] = abs(points[i, 0] - centre[0]) + abs(points[i, 1] - centre[1])
        labels[i] = OFFSETS[int(sizes[1] < sizes[0])] + extra[1]


@cuda.jit
def total(values, result):
    for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        cuda.atomic.add(result, 0, values[i])


def test_a_kernel_is_a_step_with_no_twin():
    points = np.repeat([[0, 0], [5, 5]], [700, 300], axis=0).astype(np.float32)
    step = nearest.step("points", {"label": np.int32}, args=[np.array([[0, 1], [4, 4]]), (0.5, -1)])
    rows = Dataset({"points": points}, partitions=3).map(pickle.loads(pickle.dumps(step)))
    assert rows.collect()["label"].tolist() == [9] * 700 + [19] * 300
    summed = total.step("label", {"sum": np.float64}, launch=lambda rows, stage: (2, 64))
    assert rows.filter(col("label") > 0).reduce(summed, operator.add) == 12000


def test_a_step_in_place_leaves_its_input_alone():
    x = np.arange(5)
    rows = Dataset({"out": x, "a": x * 10})
    assert rows.map(add_into.step(["out", "a"])).collect()["out"].tolist() == [0, 11, 22, 33, 44]
    assert rows.map(add_into).collect()["out"].tolist() == [0, 11, 22, 33, 44]
    assert x.tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(UsageError, match="no column 'b'"):
        rows.map(add_into.step(["out", "b"]))
    with pytest.raises(UsageError, match="not a column"):
        rows.map(total.step("a", args=[np.zeros(1)]))
    with pytest.raises(cuda.CompileError, match="too many"):
        rows.map(nearest.step("a", {"label": np.int32}, args=[np.eye(2), (0, 0)]))


def test_a_step_can_check_its_indexes():
    @cuda.jit(boundscheck=True)
    def unguarded(x):
        x[cuda.grid(1)] = 1

    with pytest.raises(IndexError, match="with size 5"):
        Dataset({"x": np.arange(5)}).map(unguarded.step("x")).collect()


def test_compiled_code_is_cached_on_disk(simulate, backend):
    script = """
from cuready import cuda
a = np.ones(2)
cuda.jit(lambda a: a.fill(7))[1, 1](a)
assert a.tolist() == [7, 7]
print(len(calls("cuLinkComplete")))
"""
    assert [int(simulate(script, FAKE_GPUS="30", FAKE_CUDA="7050").stdout) for _ in range(2)] == [
        1,
        0,
    ]
