"""What a Python kernel is refused for, and how it fails."""

import itertools
import re
import subprocess
import sys

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime, UsageError, cuda
from random_kernels import load

REFUSED = {
    "a[0] = [1, 2]": "a list is not supported",
    "a[0] = sum(x for x in a)": "a comprehension is not supported",
    "with open(a): pass": "`with` is not supported",
    "a[0] = np.zeros(3)[0]": "np.zeros is not supported",
    "a[0] = math.nothing(1)": "math has no attribute nothing",
    "a[0] = missing": "missing is not defined",
    "a[0] = n % 2**64": "does not fit in 64 bits",
    "a[n / 2] = 1": "an index must be an integer, not float64",
    "a[0, 1] = 1": "2 indexes are too many for a 1-D array of float64",
    "a[0] = a + 1": "add is not defined for a 1-D array of float64 and int64",
    "a[0] = a[0] << 1": "left_shift is not defined for float64 and int64",
    "a[0] = 1j": "complex128 cannot be converted to float64",
    "n[0] = 1": "int64 has no items",
    "x, y = cuda.grid(1)": "int64 cannot be unpacked into 2 variables",
    "a[0] = (1, 2)[2]": "out of range for a tuple of 2 items",
    "a[0] = (a if n else 1)[0]": "can give a 1-D array of float64 or int64",
    "cuda.shared.array(n, np.int8)": "must be a constant",
    "cuda.shared.array(10**5, np.int8)": "must take from 1 to 49152 bytes",
    "cuda.atomic.xor(a, 0, 1)": "takes an array of int32, uint32, int64, uint64, not of float64",
    "cuda.atomic.nothing(a, 0, 1)": "cuda.atomic.nothing is not supported",
    "for i in range(n): total += i": "total is read before it has a value",
    "kernel(a, n)": "kernel calls itself",
    "return 1": "a kernel cannot return a value",
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_refusal_names_the_cause_and_the_line(line, tmp_path):
    path = tmp_path / "refused.py"
    path.write_text(f"# Première ligne\r\ndef kernel(a, n):\r\n\tpass\r\n\t{line}\r\n", "utf-8-sig")
    with pytest.raises(cuda.CompileError) as caught:
        cuda.jit("void(float64[:], int64)")(load(path, cuda=cuda))
    assert REFUSED[line] in str(caught.value)
    assert str(caught.value).endswith(f'File "{path}", line 4, in kernel\n    {line}')


def test_an_error_in_a_device_function_shows_its_callers():
    def inner(x):
        return x.nothing

    def outer(a):
        a[0] = inner(a[0])

    pattern = r"(?s)has no attribute nothing.*in outer\n +a\[0\] = inner.*in inner\n +return x"
    with pytest.raises(TypeError, match=pattern):
        cuda.compile_ptx(outer, "void(int8[:])")


def test_a_missing_function_can_be_defined_after_the_error():
    @cuda.jit
    def kernel(a):
        a[0] = later()

    a = xp.zeros(1, device=Runtime("cpu"))
    with pytest.raises(cuda.CompileError, match="later is not defined"):
        kernel[1, 1](a)

    def later():
        return 7

    kernel[1, 1](a)
    assert a[0] == 7


def store(a, index):
    if cuda.grid(1) == 37:
        a[1, index] = 1


def test_indexes_are_checked_on_the_cpu_and_on_request(default, backend):
    kernel, a = cuda.jit(store, boundscheck=backend == "cuda"), cuda.to_device(np.zeros((3, 4)))
    for index in (4, -5, 2**40):
        where = "in thread [5, 0, 0] of block [1, 0, 0]"
        wanted = f"index {index} is out of bounds for axis 1 with size 4, {where}"
        with pytest.raises(IndexError, match=re.escape(wanted) + r"\n.*in store\n +a\[1, index\]"):
            kernel[2, 32](a, index)
    kernel[2, 32](a, -4)
    assert np.flatnonzero(a.copy_to_host()).tolist() == [4]


def guarded(low, high, shift):
    def kernel(out, a, i):
        if low < i and not i >= len(a) + high:
            out[0] = a[i + shift]
        for k in range(max(i, 0), len(a) + high):
            out[1] += a[k - shift]

    return kernel


def test_a_guard_lifts_only_the_checks_that_it_makes_needless():
    def outcome(run, out, *arguments):
        try:
            run(out, *arguments)
        except IndexError:
            return None
        return out.tolist()

    cpu, a = Runtime("cpu"), np.array([1, 10, 100])
    for constants in itertools.product((-9, -1, 0), (-1, 0, 1), (-1, 0, 1)):
        plain = guarded(*constants)
        launch = cuda.jit(plain)[1, 1]
        for i in range(-5, 5):
            ours = outcome(launch, xp.zeros(2, device=cpu), a, i)
            assert ours == outcome(plain, np.zeros(2), a, i), (constants, i)


def test_an_index_is_checked_at_both_ends_of_a_row_of_threads():
    @cuda.jit
    def kernel(out, a, start, step):
        i = cuda.grid(1)
        out[i] = a[np.int32(start) + np.int8(step) * i]

    out, a = xp.zeros(8, device=Runtime("cpu")), np.arange(10)
    for start, step in itertools.product(range(-12, 12), (-1, 1, 2)):
        indexes = start + step * np.arange(8)
        if indexes.min() < -10 or indexes.max() > 9:
            with pytest.raises(IndexError):
                kernel[2, 4](out, a, start, step)
        else:
            kernel[2, 4](out, a, start, step)
            assert out.tolist() == a[indexes].tolist()


class Negative(Exception):
    pass


def test_debug_enables_exceptions(default):
    def kernel(out, n):
        assert n != 1, "not one"
        if n < 0:
            raise Negative("too low")
        out[0] = 6 // n

    out = np.ones(1)
    for n, kind, text in [
        (1, AssertionError, "not one"),
        (-1, Negative, "too low"),
        (0, ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(kind, match=text):
            cuda.jit(kernel, debug=True)[1, 1](out, n)
    cuda.jit(kernel)[1, 1](out, -1)
    assert out[0] == 1
    cuda.jit(kernel)[1, 1](out, 0)
    assert out[0] == 0


def test_bad_launches_are_refused(default):
    kernel, a = cuda.jit(store), np.zeros((2, 2))
    for sizes, text in [
        ((1, 1025), "from 1 to 1024 threads"),
        ((1, 0), "from 1 to 1024 threads"),
        ((1, (65536, 65536)), "from 1 to 1024 threads"),
        (((1, 70000), 1), "cannot have a grid"),
        ((1.5, 32), "whole numbers"),
        ((-1, 32), "whole numbers"),
        (4, r"kernel\[blocks, threads\]"),
    ]:
        with pytest.raises(UsageError, match=text):
            kernel[sizes](a, 0)
    with pytest.raises(UsageError, match="is launched as"):
        kernel(a, 0)
    with pytest.raises(TypeError, match="no argument for index"):
        kernel[1, 1](a)
    with pytest.raises(TypeError, match="not list"):
        kernel[1, 1]([[1]], 0)
    with pytest.raises(TypeError, match=r"declared as none\(float32\[:, :\], int64\)"):
        cuda.jit("void(f4[:, :], i8)")(store)[1, 1](a, 0)
    a.flags.writeable = False
    with pytest.raises(UsageError, match="read-only"):
        kernel[1, 1](a, 0)


def test_a_deadlock_on_the_cpu_names_its_lines():
    @cuda.jit
    def kernel(a):
        if cuda.threadIdx.x < 16:
            cuda.syncwarp()
        else:
            cuda.syncthreads()

    with pytest.raises(RuntimeError, match=r"(?s)wait for each other.*syncwarp.*syncthreads"):
        kernel[1, 32](xp.zeros(1, device=Runtime("cpu")))


SPIN = """
from cuready import cuda
@cuda.jit
def spin(a):
    while a[0] == 0:
        a[1] += 1
"""


def test_ctrl_c_ends_a_kernel_on_the_cpu(simulate):
    script = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
a = np.zeros(2)
spin[1, 1](np.ones(2))
signal.setitimer(signal.ITIMER_REAL, 0.2)
with pytest.raises(KeyboardInterrupt):
    spin[64, 2](a)
assert a[1] > 0
"""
    simulate(SPIN + script, CUREADY_BACKEND="cpu")


def test_a_failure_to_start_is_a_finding(simulate):
    forced = """
assert not cuda.is_available()
assert failure(lambda: spin[1, 1](np.ones(2))).cause
"""
    simulate(SPIN + forced, FAKE_INIT="100")
    free = """
with pytest.warns(FindingWarning):
    spin[1, 1](np.ones(2))
assert not cuda.is_available() and cuda.get_current_device().name == "CPU"
"""
    simulate(SPIN + free, FAKE_INIT="100", CUREADY_BACKEND="")


def test_a_fault_on_a_gpu_names_the_kernel(on_either):
    on_either("""
from cuready import cuda
@cuda.jit
def wild(a):
    a[2**40] = 1
finding = failure(lambda: wild[1, 1](np.ones(2)))
assert finding.cause == "kernel-fault"
assert '"wild"' in str(finding) and "boundscheck=True" in str(finding)
""")


def test_source_is_found_for_exec_and_missed_on_standard_input():
    names, text = {}, "def kernel(a):\n    a[0] = 3\n"
    exec(text, names)
    assert "st.global" in cuda.compile_ptx(names["kernel"], "void(int8[:])")[0]
    script = SPIN + "cuda.compile_ptx(spin, 'void(int8[:])')"
    done = subprocess.run([sys.executable], input=script, capture_output=True, text=True)
    assert "define it in a file" in done.stderr


def test_a_file_that_is_edited_later_does_not_change_its_kernel(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def kernel(a):\n    a[0] = 0x1234\n")
    kernel = cuda.jit(load(path))
    path.write_text("def kernel(a):\n    a[0] = 0x98765\n")
    assert "0x1234" in cuda.compile_ptx(kernel, "void(int64[:])")[0]
