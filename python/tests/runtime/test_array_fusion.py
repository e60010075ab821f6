"""Lazy arrays behave as eager ones do, in few kernels and bounded memory."""

import os

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime

PROGRAMS = int(os.environ.get("CUREADY_RANDOM_PROGRAMS", "0"))


def random_view(rng, shape):
    """A function that takes the same view of any array of this shape."""
    kind, ndim = rng.integers(6), len(shape)
    if kind == 0:
        order = tuple(rng.permutation(ndim).tolist())
        return lambda it: it.transpose(order)
    if kind == 1 and ndim < 4:
        key = (*[slice(None)] * rng.integers(ndim + 1), None, ...)
    elif kind == 2 and ndim and shape[0]:
        key = (int(rng.integers(shape[0])), ...)
    elif kind == 3 and (size := int(np.prod(shape))):
        first = rng.choice([it for it in range(1, 13) if size % it == 0])
        # NumPy's results can lie in another order, and one of the two would then copy.
        return lambda it: it.reshape(first, -1) + 0
    else:
        steps = rng.choice([1, 1, 1, -1, 2, -2], ndim).tolist()
        key = (
            *(
                slice(int(rng.integers(2)), None) if it == 1 else slice(None, None, it)
                for it in steps
            ),
            ...,
        )
    return lambda it: it[key]


def random_step(rng, shapes):
    """A function of a library and all the arrays so far. It gives a new one, or writes to one."""
    i, j, k = (int(max(rng.integers(len(shapes), size=2))) for _ in range(3))
    shape, kind = shapes[i], rng.integers(12)
    axes = tuple(it for it in range(len(shape)) if rng.random() < 0.5)
    view, keeps = random_view(rng, shape), bool(rng.integers(2))
    name = rng.choice(["add", "subtract", "maximum", "multiply"])
    fold = rng.choice(["sum", "max", "min"])

    def store(lib, all):
        all[i][...] = all[j]

    def mirror(lib, all):
        lib.add(all[i], lib.flip(all[i]), out=all[i])

    def scatter(lib, all):
        all[i][[-1, 0]] = all[i][[0, -1]] + 1

    def centre(lib, all):
        all[i] -= getattr(lib, fold)(all[i], axis=axes, keepdims=True)

    return [
        lambda lib, all: view(all[i]),
        lambda lib, all: view(all[i] + 1),
        lambda lib, all: getattr(lib, name)(all[i], all[j]),
        lambda lib, all: lib.where(all[i] > all[j], all[k], 3),
        lambda lib, all: getattr(lib, fold)(all[i] * 2, axis=axes, keepdims=keeps) + 1,
        lambda lib, all: all[i] - getattr(lib, fold)(all[i], axis=axes, keepdims=True),
        lambda lib, all: all[i] @ all[j].T,
        lambda lib, all: getattr(lib, name)(all[i], all[j], out=all[i]) is None or None,
        store,
        mirror,
        scatter,
        centre,
    ][kind]


def run_program(seed, device, sizes):
    """Integers wrap alike everywhere, so every result must be NumPy's exactly."""
    rng = np.random.default_rng(seed)
    shape = rng.choice(sizes, rng.integers(1, 4))
    expected = [rng.integers(-9, 9, shape[rng.integers(len(shape)) :]) for _ in range(3)]
    actual = [xp.asarray(it, device=device) for it in expected]
    for _ in range(40):
        step = random_step(rng, [it.shape for it in expected])
        try:
            step(np, [np.zeros_like(it) for it in expected])
        except (ValueError, IndexError):
            continue
        result = step(np, expected)
        if result is None:
            step(xp, actual)
        elif np.size(result) < 20 * np.prod(shape):
            expected.append(np.asarray(result))
            actual.append(step(xp, actual))
        some = rng.integers(len(expected))
        if rng.random() < 0.15:
            np.testing.assert_array_equal(actual[some], expected[some], f"seed {seed}", strict=True)
        elif rng.random() < 0.3 and len(expected) > 3:
            del actual[some], expected[some]
    for some in rng.permutation(len(expected)):
        np.testing.assert_array_equal(actual[some], expected[some], f"seed {seed}", strict=True)


@pytest.mark.parametrize("part", range(4))
def test_random_programs_of_views_writes_and_folds_equal_numpy(backend, is_double, part):
    device, count = Runtime(backend), PROGRAMS or (300 if backend == "cpu" else 12)
    for seed in range(part, 4 * count, 4):
        run_program(seed, device, [1, 2, 3, 4, 8] if is_double or seed % 3 else [1, 4, 33, 64])


FORMULAS = [
    lambda step, x, w: xp.sum(step(xp.tanh(step(step(2 * x) + w))) * x),
    lambda step, x, w: xp.sum(step(x * w), axis=0),
    lambda step, x, w: (
        (e := step(xp.exp(step(x - step(x.max(1, keepdims=True)))))) / step(e.sum(1, keepdims=True))
    ),
    lambda step, x, w: xp.sqrt(step(step(step(x - step(x.mean(1, keepdims=True))) ** 2).mean(1))),
    lambda step, x, w: step(step(x.T * 3).T @ w) + 1,
    lambda step, x, w: step(step(x / 3).astype("float64")).T.sum(1) - w,
]


@pytest.mark.parametrize("shape", [(5, 7), (3, 1000), (300, 12), (2, 9000), (9000, 3)])
def test_fusing_changes_no_bit(backend, shape):
    def computed(array):
        xp.wait(array)
        return array

    device, rng = Runtime(backend), np.random.default_rng(0)
    x, w = (xp.asarray(rng.normal(size=it), "float32", device=device) for it in (shape, shape[1]))
    for formula in FORMULAS:
        fused, eager = (np.asarray(formula(step, x, w)) for step in (lambda it: it, computed))
        assert fused.tobytes() == eager.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_by_a_number_or_by_a_value_of_the_row_is_exact(backend, is_double, dtype):
    rng, shape = np.random.default_rng(0), (20 if is_double else 4000, 1000)
    x = rng.integers(256, size=(*shape, np.dtype(dtype).itemsize), dtype="uint8").view(dtype)[
        ..., 0
    ]
    x[::2] = rng.normal(size=shape)[::2]
    x[1::4] = np.nan_to_num(x[1::4], nan=0.0)
    ours = xp.asarray(x, device=Runtime(backend))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            ours / ours.min(1, keepdims=True), x / x.min(1, keepdims=True)
        )
        for number in (3.0, 1e-30, 0.0, np.inf, float(np.nextafter(np.array(2, dtype), 0))):
            np.testing.assert_array_equal(ours / number, x / number)


def test_a_result_lies_in_memory_as_its_operands_do(backend):
    host = np.zeros((2, 3, 4))
    ours = xp.asarray(host, device=Runtime(backend))
    for work in [
        lambda x: x.T * 2,
        lambda x: x.transpose(1, 2, 0)[::-1] > x[:, 0, 0],
        lambda x: x.T.astype("int8"),
        lambda x: x.T + x.T.copy(),
    ]:
        assert work(ours).strides == work(host).strides


def test_the_host_array_can_change_afterwards(backend):
    for size in (10, 100_000):
        host = np.ones(size)
        doubled = 2 * xp.asarray(host, device=Runtime(backend))
        host[:] = 5
        assert (np.asarray(doubled) == 2).all()


def test_a_single_value_is_a_copy_as_in_numpy(backend):
    x = xp.arange(3, device=Runtime(backend))
    x[0], x[2] = x[2], x[0]
    view = x[1, ...]
    x[1] = 7
    assert (x.tolist(), view.item()) == ([2, 7, 0], 7)


ARRAYS = """
import cuready.array as xp
def count(name, work):
    before = len(calls(name))
    result = work()
    xp.wait(result)
    return len(calls(name)) - before
def normal(*shape):
    return xp.asarray(np.random.default_rng(0).normal(size=shape), "float32")
"""


def test_what_a_compiler_would_fuse_is_one_kernel(simulate):
    simulate(
        ARRAYS
        + """
a, w = normal(300, 40), normal(40)
def softmax():
    e = xp.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
def update():
    w.__isub__(0.1 * xp.sum(a * a, axis=0))
    return w
def built_up():
    y = xp.zeros(40)
    for k in range(5):
        y += a[k] * k
    return y
for work in [
    lambda: xp.sum(xp.tanh(2 * a + 1) * a, axis=0),
    lambda: xp.sum(xp.tanh(2 * a + w) * a),
    lambda: (a + w).T[::-1, None, 3:].astype("float64") * 2,
    lambda: (a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True),
    lambda: xp.nnet.relu(a @ w + 1),
    lambda: xp.argmax(a, axis=1),
    lambda: xp.random.normal(size=9) + xp.arange(9),
    softmax, update, built_up,
]:
    assert count("cuLaunchKernel", work) == 1, work.__code__.co_firstlineno
"""
    )


def test_new_shapes_strides_and_scalars_compile_nothing(simulate):
    simulate(
        ARRAYS
        + """
def work(rows, columns, k):
    a, b = normal(rows, columns), normal(columns, 2 * rows)[:, ::2]
    xp.wait(xp.sum(xp.tanh(k * a + k) * a), xp.sum(a * k, axis=0), a[1:] ** (k + 2) - k)
    xp.wait(xp.nnet.softmax(a * k), a @ b)
    return a
assert count("cuModuleLoadData", lambda: work(5, 7, 0.5)) == 5
for sizes in [(3, 2, 1.0), (64, 64, 3), (3, 1023, 0.25), (200, 3, 7)]:
    assert count("cuModuleLoadData", lambda: work(*sizes)) == 0
"""
    )


def test_a_loop_that_reads_each_step_does_not_recompute_the_earlier_ones(simulate):
    simulate(
        ARRAYS
        + """
a = normal(100)
for step in range(60):
    a = xp.tanh(a) + 0.5
    float(a.sum())
assert len(calls("cuModuleLoadData")) <= 3
"""
    )


def test_long_loops_stay_bounded(on_either):
    on_either(
        """
import resource, cuready.array as xp
resident = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
w = xp.asarray([1.0, 2.0])
def loop(y, steps):
    for _ in range(steps):
        y = y + w
        w * 2
    return y
y = loop(xp.zeros(2), 20_000)
before = resident()
assert loop(y, 200_000).tolist() == [220_000, 440_000]
assert resident() - before < 20_000
for _ in range(20_000):
    w = xp.broadcast_to(w.max(), 2)
assert w.tolist() == [2, 2]
"""
    )


def test_a_value_that_is_stored_after_its_array_is_gone_is_freed_too(simulate):
    simulate(
        """
import resource, cuready.array as xp
resident = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
def step(x):
    e = xp.exp(x * 0)
    return e + e[::-1], e.mean()
x, means, before = xp.asarray(np.ones(1 << 20)), [], resident()
for _ in range(200):
    x, mean = step(x)
    means.append(mean)
assert resident() - before < 800_000
assert [float(it) for it in means] == [1] * 200
""",
        CUREADY_BACKEND="cpu",
    )


def test_results_that_are_never_read_do_not_hold_their_inputs(cuda):
    device = Runtime(cuda, memory_budget=24 << 20)
    batch, total, firsts = np.ones(1 << 20, "float32"), xp.zeros(2, device=device), []
    for step in range(20):
        firsts.append(xp.asarray(batch * step, device=device)[:4].sum())
        total += xp.asarray(batch, device=device)[:2]
    assert [float(it) for it in firsts] == list(range(0, 80, 4))
    assert total.tolist() == [20, 20]


def test_a_fused_sum_needs_no_memory_beside_its_inputs(cuda):
    device = Runtime(cuda)
    x, y = (xp.asarray(np.ones(1 << 18, "float32"), device=device) for _ in range(2))
    assert float(xp.sum(xp.tanh(2 * x + y) * x)) == pytest.approx(np.tanh(3) * x.size)
    assert device.usage().device_peak <= 1.01 * (x.nbytes + y.nbytes)


def test_freed_memory_is_reused_and_can_be_given_back(simulate):
    simulate(
        ARRAYS
        + """
a = normal(1000)
xp.wait(a + 1)
assert sum(count("cuMemAlloc_v2", lambda: a + k) for k in range(20)) == 0
del a
Runtime.shared().trim()
assert Runtime.shared().usage().device == 0
"""
    )


def test_an_array_that_does_not_fit_says_so_and_the_rest_go_on(on_either):
    on_either(
        """
import cuready.array as xp
small = xp.arange(4)
finding = failure(lambda: xp.wait(xp.ones(1 << 40)))
assert finding.cause == "out-of-memory" and "an array of 8388608 MiB" in finding.summary
assert "partitions" not in str(finding)
assert small.sum().item() == 6
"""
    )


def test_more_values_than_32_bits_can_count(gpu):
    count, device = (1 << 32) + 5, Runtime(gpu)
    x = (xp.arange(count, device=device) % 251).astype("uint8")
    x[-2] = 255
    assert (x.argmax().item(), x[-1].item()) == (count - 2, (count - 1) % 251)
    rows = x[: count // 251 * 251].reshape(-1, 251)
    assert (rows.sum(0) == xp.arange(251, device=device) * len(rows)).all()
    assert (rows[::-1].sum(1) == 250 * 251 // 2).all()
