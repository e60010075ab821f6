"""Sharing memory with NumPy, PyTorch, CuPy and JAX, and multiplying with cuBLAS."""

import gc
import os
import subprocess
import weakref

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime, UsageError

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()  # noqa: SIM905
CPU = Runtime("cpu")


class Interface:
    """An array that is seen only through the CUDA array interface."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, **changes}


class Dlpack:
    """The same for DLPack, of today or from before 1.0."""

    def __init__(self, array, is_old=False):
        self.array, self.is_old = array, is_old

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        if self.is_old and "max_version" in options:
            raise TypeError("max_version")
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("dtype", TYPES)
def test_numpy_shares_every_type_and_view_both_ways(dtype):
    for key in [..., (0, 1, ...), (slice(None, None, -1), None, slice(1, None, 2)), slice(0)]:
        host = (np.arange(12).reshape(3, 4) % 3).astype(dtype)
        ours = xp.from_dlpack(host[key], device=CPU)
        back = np.from_dlpack(ours)
        np.testing.assert_array_equal(back, host[key], strict=True)
        assert np.shares_memory(back, host) or not back.size
        ours[...] = 1
        assert (host[key] == 1).all()


def test_shared_memory_is_read_at_once():
    host = np.ones((2, 3))
    ours = xp.from_dlpack(host, device=CPU)
    pending = xp.zeros((2, 3), device=CPU)
    pending += ours
    results = [ours * 2, ours.sum(1), xp.nnet.softplus(ours), ours @ ours[0], ours[[0]], pending]
    host[:] = 0
    expected = [2, 3, np.log1p(np.e), 3, 1, 1]
    assert [float(it.max()) for it in results] == pytest.approx(expected)


def test_an_export_first_runs_what_is_pending_on_the_memory():
    ours = xp.arange(3.0, device=CPU) + 1
    earlier = ours * 2
    host = np.from_dlpack(ours)
    later = ours * 3
    host[:] = 0
    assert [it.tolist() for it in (earlier, later, ours)] == [[2, 4, 6], [3, 6, 9], [0, 0, 0]]


def test_two_imports_of_the_same_memory_can_overlap():
    host = np.arange(3000.0)
    xp.from_dlpack(host[1:], device=CPU)[...] = xp.from_dlpack(host[:-1], device=CPU)
    assert host.tolist() == [0, *range(2999)]


def test_memory_lasts_as_long_as_either_side_needs_it():
    host = np.arange(3.0)
    is_alive, ours = weakref.ref(host), xp.from_dlpack(host, device=CPU)[1:]
    del host
    unused = ours.__dlpack__()
    del ours
    assert is_alive() is not None
    del unused
    assert is_alive() is None


def test_read_only_memory_stays_so():
    host = np.ones(3)
    host.flags.writeable = False
    ours = xp.asarray(host, device=CPU, copy=False)
    with pytest.raises(UsageError, match="read-only"):
        ours += 1
    assert not np.from_dlpack(ours).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        ours.__dlpack__()


def test_a_type_that_arrays_lack_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="with 8 bits"):
        xp.from_dlpack(torch.ones(3).to(torch.float8_e4m3fn), device=CPU)


@pytest.mark.parametrize("lend", [Dlpack, lambda it: Dlpack(it, True), Interface])
def test_device_memory_goes_through_each_protocol_without_a_copy(cuda, lend):
    device = Runtime(cuda)
    whole = xp.arange(12.0, device=device).reshape(3, 4) * 2
    other = xp.asarray(lend(whole[::-1, 1::2]), device=device)
    before = other + 0
    whole += 1
    other[0] = -1
    assert before.tolist() == [[18, 22], [10, 14], [2, 6]]
    assert whole.tolist() == [[1, 3, 5, 7], [9, 11, 13, 15], [17, -1, 21, -1]]
    del whole
    gc.collect()
    xp.wait(xp.zeros(12, device=device) + 5)
    assert other.tolist() == [[-1, -1], [11, 15], [3, 7]]


def test_a_gpu_array_reaches_numpy_only_as_a_copy(cuda):
    ours = xp.arange(3, device=Runtime(cuda))
    assert np.from_dlpack(ours, device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(ours, device="cpu", copy=False)
    assert xp.from_dlpack(np.arange(3), device=ours.device).device is ours.device


@pytest.mark.parametrize(
    "changes",
    [
        {"data": (64, False)},
        {"strides": (3,)},
        {"strides": (8, 8)},
        {"mask": 1},
        {"typestr": ">i8"},
    ],
)
def test_an_interface_that_makes_no_sense_is_refused(cuda, changes):
    ours = xp.arange(3, device=Runtime(cuda))
    with pytest.raises(UsageError):
        xp.asarray(Interface(ours, **changes), device=ours.device)


def peer(name):
    if os.environ.get("CUREADY_REQUIRE_GPU") == "1":
        return __import__(name)
    return pytest.importorskip(name)


def slow_ones(device):
    """An array that is still being computed for some milliseconds."""
    total = (xp.sin(xp.arange(1 << 31, device=device) * 1e-9) * 0).sum()
    return (xp.ones(1 << 20, device=device) + total).astype("float32")


@pytest.mark.parametrize("protocol", [lambda it: it, Interface])
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_pytorch_and_we_wait_for_one_another(gpu, protocol, has_own_stream):
    torch, device = peer("torch"), Runtime(gpu)
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        for round in range(1, 4):
            lent = protocol(ours := slow_ones(device) * round)
            tensor = (
                torch.from_dlpack(lent) if lent is ours else torch.as_tensor(lent, device="cuda")
            )
            assert tensor.sum().item() == round << 20
            assert tensor.data_ptr() == ours.__cuda_array_interface__["data"][0]

            tensor = torch.zeros(8, 4, device="cuda")
            torch.cuda._sleep(50_000_000)
            ours = xp.asarray(tensor.add_(round).T, device=device)
            assert ours.sum().item() == 32 * round
            assert tensor.data_ptr() == ours.__cuda_array_interface__["data"][0]


def test_work_on_the_default_stream_keeps_its_order_after_the_exchange(gpu):
    torch, device = peer("torch"), Runtime(gpu)
    tensor = torch.zeros(1 << 20, device="cuda")
    ours = xp.from_dlpack(tensor, device=device)
    for round in range(3):
        ours += slow_ones(device)
        tensor *= 2
        torch.cuda._sleep(50_000_000)
        tensor += 1
        assert ours.max().item() == [3, 9, 21][round]


@pytest.mark.parametrize("protocol", [lambda it: it, Interface])
def test_cupy_and_we_wait_for_one_another(gpu, protocol):
    cupy, device = peer("cupy"), Runtime(gpu)
    with cupy.cuda.Stream(non_blocking=True):
        for round in range(1, 4):
            lent = protocol(ours := (slow_ones(device) * round)[::-1])
            theirs = cupy.from_dlpack(lent) if lent is ours else cupy.asarray(lent)
            assert theirs.sum().item() == round << 20
            assert theirs.data.ptr == ours.__cuda_array_interface__["data"][0]

            square = cupy.full((6000, 6000), float(round))
            theirs = (square @ square)[:2]
            ours = xp.asarray(protocol(theirs), device=device)
            assert ours.min().item() == 6000 * round**2
            assert theirs.data.ptr == ours.__cuda_array_interface__["data"][0]


def test_jax_and_we_wait_for_one_another(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp, device = peer("jax").numpy, Runtime(gpu)
    for round in range(1, 4):
        theirs = jnp.from_dlpack(ours := slow_ones(device) * round)
        assert theirs.sum().item() == round << 20
        assert theirs.unsafe_buffer_pointer() == ours.__cuda_array_interface__["data"][0]

        square = jnp.full((8192, 8192), float(round))
        ours = xp.asarray(theirs := square @ square, device=device)
        assert ours.min().item() == 8192 * round**2
        assert theirs.unsafe_buffer_pointer() == ours.__cuda_array_interface__["data"][0]


PRODUCTS = """
import cuready.array as xp
rng = np.random.default_rng(0)
def check(dtype, left, right, view=lambda it: it, call=xp.matmul):
    a, b = (rng.integers(-3, 4, it).astype(dtype) for it in (left, right))
    assert (np.asarray(call(view(xp.asarray(a)), xp.asarray(b))) == view(a) @ b).all()
has_cublas = lambda: "libcublas" in open("/proc/self/maps").read()
"""


@pytest.mark.parametrize("wanted", ["", "0"])
def test_large_products_go_to_an_installed_cublas_unless_it_is_turned_off(on_gpu, wanted):
    done = on_gpu(
        PRODUCTS
        + """
check("float32", (20, 30), (30, 40))
assert not has_cublas()
for dtype in ("float32", "float64"):
    for call in (xp.matmul, xp.capture(xp.matmul), lambda a, b: (b.mT @ a.mT).mT):
        check(dtype, (1001, 203), (203, 1105), call=call)
        check(dtype, (203, 301), (203, 405), lambda it: it.T[3:], call)
        check(dtype, (301, 406), (203, 405), lambda it: it[::-1, ::2], call)
        check(dtype, (3, 1, 130, 203), (4, 203, 90), call=call)
        check(dtype, (130, 203), (9, 203, 90), call=call)
assert has_cublas() == (os.environ["CUREADY_CUBLAS"] != "0")
""",
        CUREADY_CUBLAS=wanted,
    )
    assert "cuBLAS" not in done.stderr


CUBLAS = """
unsigned long cublasGetCudartVersion(void) { return VERSION; }
int cublasCreate_v2(void** handle) { return CREATED; }
int cublasSetMathMode(void* handle, int mode) { return 0; }
int cublasSetStream_v2(void* handle, void* stream) { return 0; }
int cublasSgemmStridedBatched() { return 13; }
"""


@pytest.mark.parametrize(
    ("version", "created", "reason"),
    [
        (0, 0, "none.so does not load"),
        (13000, 0, "is from CUDA 13.0, and the driver runs 12.4"),
        (11020, 0, "is from CUDA 11.2, which lacks sm_90"),
        (12080, 3, "does not start: cublasCreate_v2 returned 3"),
        (12080, 0, "cublasSgemmStridedBatched returned 13"),
    ],
)
def test_a_cublas_that_does_not_fit_is_named_and_not_used(
    simulate, tmp_path, version, created, reason
):
    flags = f"-x c - -shared -fPIC -DVERSION={version} -DCREATED={created} -o blas.so"
    subprocess.run(["c++", *flags.split()], input=CUBLAS, text=True, cwd=tmp_path, check=True)
    script = """
with pytest.warns(FindingWarning) as caught:
    check("float32", (128, 256), (256, 128))
assert len(caught) == 1 and os.environ["REASON"] in str(caught[0].message), caught[0].message
"""
    library = str(tmp_path / ("blas.so" if version else "none.so"))
    simulate(PRODUCTS + script, FAKE_CUDA="12040", REASON=reason, CUREADY_CUBLAS=library)
