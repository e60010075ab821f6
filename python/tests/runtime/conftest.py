"""Most tests here run three times: on the CPU, on a double of the driver, and on a real GPU.

A process has one driver, so the double stands in only where there is no GPU. Tests that start a
process of their own, with `simulate`, use the double everywhere.
"""

import ctypes
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cuready import Dataset, Module, NotReadyError, Runtime
from samples import Trial

HERE = Path(__file__).resolve().parent
DOUBLES = HERE.parents[2] / "crates/cuready-compute/tests/doubles"
# The real ones need more of a driver than the double has.
NO_LIBRARIES = dict.fromkeys(["CUREADY_CUBLAS", "CUREADY_CUFFT", "CUREADY_CUSOLVER"], "0")


@functools.cache
def has_gpu():
    """Asks NVIDIA's tool and not cuready, whose failure to find a GPU must fail a test."""
    tool = shutil.which("nvidia-smi")
    return bool(tool) and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


def need_gpu():
    if not has_gpu():
        assert os.environ.get("CUREADY_REQUIRE_GPU") != "1", "an NVIDIA GPU is required"
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["CUREADY_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def double(tmp_path_factory):
    """The folder of a libcuda that executes PTX on the CPU."""
    folder = tmp_path_factory.mktemp("double")
    flags = "-std=c++17 -O1 -ffp-contract=off -shared -fPIC -pthread -Wl,-soname,libcuda.so.1"
    sources = sorted(DOUBLES.glob("*.cpp"))
    subprocess.run(["c++", *flags.split(), *sources, "-o", folder / "libcuda.so.1"], check=True)
    # The loader stops at an empty file, so a real NVML stays out of the test.
    (folder / "libnvidia-ml.so.1").touch()
    return folder


def backend_of(request):
    if request.param == "gpu":
        need_gpu()
    elif request.param == "double":
        if has_gpu():
            pytest.skip("this process uses the real driver")
        os.environ.update(NO_LIBRARIES)
        ctypes.CDLL(str(request.getfixturevalue("double") / "libcuda.so.1"))
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", "double", "gpu"])
def backend(request):
    return backend_of(request)


@pytest.fixture(params=["double", "gpu"])
def cuda(request):
    return backend_of(request)


@pytest.fixture(params=["gpu"])
def gpu(request):
    return backend_of(request)


@pytest.fixture
def is_double(backend):
    """The double is too slow for the largest cases."""
    return backend == "cuda" and not has_gpu()


@pytest.fixture
def default(monkeypatch, backend):
    """Makes the back end that of the default runtime."""
    monkeypatch.setenv("CUREADY_BACKEND", backend)
    Runtime.shared.cache_clear()
    yield
    Runtime.shared.cache_clear()


@pytest.fixture
def dataset(backend):
    return functools.partial(Dataset, runtime=Runtime(backend))


@pytest.fixture
def t(request, backend):
    return Trial(request, backend)


@pytest.fixture(scope="session")
def source():
    return Module(HERE / "kernels.cu")


@pytest.fixture
def module(request, source):
    """The tests' kernels. On a GPU or the double they need NVRTC."""
    name = next(it for it in ("backend", "cuda", "gpu") if it in request.fixturenames)
    twice = source.kernel("twice_in_place", "x", cpu=lambda x: x)
    runtime = Runtime(request.getfixturevalue(name))
    try:
        Dataset({"x": [1]}, runtime=runtime).map(twice).collect()
    except NotReadyError as error:
        if error.finding.cause != "library-missing" or os.environ.get("CUREADY_REQUIRE_GPU") == "1":
            raise
        pytest.skip("NVRTC is not installed")
    return source


PRELUDE = f"""
import os, sys, warnings, numpy as np, pytest, cuready
from cuready import *
HERE = {str(HERE)!r}
x = np.arange(100_000, dtype=np.int32)
def failure(work):
    with pytest.raises(NotReadyError) as caught:
        work()
    assert caught.value.finding.fixes
    return caught.value.finding
def calls(name):
    return [it for it in map(str.split, open("trace")) if it[3] == name]
def scale(code=HERE + "/scale.ptx", **options):
    return Module(code).kernel("scale", "x", dict(y="int32"), args=[3], **options)
"""


def run_script(script, folder, variables):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        env={"CUREADY_CACHE_DIR": str(folder / "cache"), **variables},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def simulate(double, tmp_path):
    """Runs a script in a fresh Python, on the double as these variables set it up."""

    def run(script, **variables):
        (tmp_path / "trace").write_text("")
        usual = {"LD_LIBRARY_PATH": str(double), "CUREADY_BACKEND": "cuda", "FAKE_TRACE": "trace"}
        return run_script(script, tmp_path, {**usual, **NO_LIBRARIES, **variables})

    return run


@pytest.fixture
def on_gpu(gpu, tmp_path):
    """Runs a script in a fresh Python, on the real GPU."""

    def run(script, **variables):
        return run_script(script, tmp_path, {**os.environ, "CUREADY_BACKEND": "cuda", **variables})

    return run


@pytest.fixture(params=["simulate", "on_gpu"])
def on_either(request, tmp_path):
    if request.param == "simulate":
        return request.getfixturevalue("simulate")
    need_gpu()
    usual = {**os.environ, "CUREADY_BACKEND": "cuda"}
    return lambda script, **variables: run_script(script, tmp_path, {**usual, **variables})
