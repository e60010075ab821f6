"""Captured functions, threads, waits and forks."""

from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime, UsageError


@pytest.fixture
def device(backend):
    return Runtime(backend)


def test_it_is_traced_once_for_each_signature(device):
    Pair, traced = namedtuple("Pair", "total rest"), []

    @xp.capture
    def work(x, parts, *, scale):
        traced.append(x.shape)
        return Pair((x * scale).sum(0), {"joined": xp.concatenate(parts), "same": x, "name": "it"})

    rng = np.random.default_rng(0)
    for shape, scale in [((3, 2), 2), ((3, 2), 2), ((4, 2), 2), ((3, 2), 2.0), ((0, 2), 2)]:
        x, part = rng.integers(9, size=shape), rng.integers(9, size=2)
        ours = xp.asarray(x.T, device=device).T
        result = work(ours, [part, xp.asarray(part, device=device)[::-1]], scale=scale)
        np.testing.assert_array_equal(result.total, (x * scale).sum(0), strict=True)
        assert result.rest["joined"].tolist() == [*part, *part[::-1]]
        assert (result.rest["same"].tolist(), result.rest["name"]) == (x.tolist(), "it")
    assert traced == [(3, 2), (4, 2), (3, 2), (0, 2)]


def test_a_later_call_leaves_earlier_results_alone(device):
    double = xp.capture(lambda x: 2 * x)
    results = [double(xp.full(2, it, device=device)) for it in range(3)]
    assert [it.tolist() for it in results] == [[0, 0], [2, 2], [4, 4]]


def test_changes_in_place_go_both_ways_and_happen_once_a_call(device):
    total, weight = xp.zeros(2, device=device), xp.ones(2, device=device) * 3

    @xp.capture
    def add(x):
        own = xp.asarray([1.0, 1.0], device=device)
        own += x * weight
        total[...] += own
        x[0] = -x[0]

    whole = xp.asarray([[1.0, 9.0], [2.0, 9.0]], device=device)
    before = total + whole[:, 0]
    add(whole[:, 0])
    between = total * 1
    weight *= 10
    add(whole[:, 0])
    assert [it.tolist() for it in (before, between, total)] == [[1, 2], [4, 7], [-25, 68]]
    assert whole.tolist() == [[1, 9], [2, 9]]


def test_each_call_draws_the_numbers_that_the_plain_function_would(device):
    def draw():
        return xp.random.normal(size=3, device=device) + xp.random.random(3, device=device)

    def some(function):
        xp.random.seed(7)
        return [function().tolist() for _ in range(3)]

    captured = xp.capture(draw, device=device)
    assert some(captured) == some(captured) == some(draw)
    assert len({it[0] for it in some(captured)}) == 3


def test_a_captured_function_can_call_another(device):
    inner = xp.capture(lambda x: x + 1)
    assert xp.capture(lambda x: inner(x) * inner(x))(xp.arange(3, device=device)).tolist() == [
        1,
        4,
        9,
    ]


def test_what_a_replay_could_not_repeat_is_refused(device):
    x, leaked = xp.arange(3.0, device=device), []

    def both(a, b):
        a += 1
        return b + 0

    for message, work in [
        ("cannot be read", lambda: xp.capture(lambda x: x if x.sum() > 0 else -x)(x)),
        ("use where", lambda: xp.capture(lambda x: x[x > 0])(x)),
        ("used outside it", lambda: xp.capture(lambda x: leaked.append(x + 1))(x) or leaked[0] + 1),
        ("another name", lambda: xp.capture(both)(x, x[::-1])),
        ("another name", lambda: xp.capture(lambda a: both(a, x))(x)),
        ("another name", lambda: xp.capture(lambda b: both(x, b))(x)),
        ("only one runtime", lambda: xp.capture(lambda x: xp.ones(2, device=Runtime("cpu")))(x)),
    ]:
        with pytest.raises(UsageError, match=message):
            work()
        assert x.tolist() == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        xp.capture(lambda x: 1 / 0)(x)
    with pytest.raises(TypeError, match="hashable"):
        xp.capture(lambda x, options: x)(x, {1, 2})


def test_a_change_that_would_be_lost_is_refused_before_any_is_made(device):
    calls, x = xp.zeros((), int, device=device), xp.ones(2, device=device)

    def refused(message, change, argument):
        def function(it):
            calls[...] += 1
            change(it)

        captured = xp.capture(function, device=device)
        for _ in range(2):
            with pytest.raises(UsageError, match=message):
                captured(argument)
        assert int(calls) == 0

    refused("numpy.ndarray, of which it gets only a copy", lambda w: w.fill(2), np.ones(2))
    refused("only a copy", lambda p: p["w"].fill(2), {"x": x, "w": np.ones(2)})
    refused("list or dict", lambda p: p.update(w=p["w"] + 1), {"w": x})
    refused("list or dict", lambda p: p.update(step=p["step"] + 1), {"step": 0})
    refused("list or dict", lambda p: p[0].append(1), ([],))
    refused("list or dict", lambda p: p.reverse(), [x, x + 1])
    refused("read-only", lambda w: w.fill(2), xp.broadcast_to(x, (3, 2))[0])

    @xp.capture
    def step(p):
        p["w"] += p["rate"]

    step({"w": x, "rate": np.ones(2)})
    assert x.tolist() == [2, 2]


def test_memory_from_another_library_is_known_by_its_address():
    host, cpu = np.zeros(4), Runtime("cpu")
    a, b, head, tail = (xp.from_dlpack(it, device=cpu) for it in (host, host, host[:2], host[2:]))

    def both(a, b):
        a += 1
        return b + 0

    for work in [
        lambda: xp.capture(both)(a, b),
        lambda: xp.capture(both)(tail, a[1:3]),
        lambda: xp.capture(lambda a: both(a, b))(a),
        lambda: xp.capture(lambda b: both(a, b))(tail),
    ]:
        with pytest.raises(UsageError, match="another name"):
            work()
    assert xp.capture(both)(head, tail).tolist() == [0, 0]
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    with pytest.raises(UsageError, match="read-only"):
        xp.capture(lambda it: (a.fill(9), it.fill(9)))(xp.from_dlpack(frozen, device=cpu))
    assert host.tolist() == [1, 1, 0, 0]


def test_a_tensor_on_the_host_is_an_array(device):
    tensor, double = (
        pytest.importorskip("torch").ones(2),
        xp.capture(lambda x: 2 * x, device=device),
    )
    assert double(tensor).tolist() == [2, 2]
    tensor += 1
    assert double(tensor).tolist() == [4, 4]
    with pytest.raises(UsageError, match="only a copy"):
        xp.capture(lambda x: x.fill(0), device=device)(tensor)


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_floats_are_told_apart_by_their_bits(device, kind):
    x, traced = xp.ones((), device=device), []
    divide = xp.capture(lambda x, by: traced.append(type(by)) or x / by)
    found = [float(divide(x, kind(it))) for it in ("0", "-0", "nan", "nan", "0")]
    np.testing.assert_array_equal(found, [np.inf, -np.inf, np.nan, np.nan, np.inf])
    assert traced == [kind] * 3


def test_dicts_keep_their_kind(device):
    x = xp.ones(1, device=device)
    found = xp.capture(lambda p: OrderedDict(b=p["b"] + 1, rest=p))(defaultdict(list, b=x))
    assert (type(found), found["b"].tolist()) == (OrderedDict, [2])
    assert (found["rest"]["b"].tolist(), found["rest"]["missing"]) == ([1], [])
    assert xp.capture(lambda p: p["a"] * 3)(OrderedDict(a=x)).tolist() == [3]


def test_the_trace_that_was_used_longest_ago_is_dropped(device):
    x, traced = xp.ones(1, device=device), []
    work = xp.capture(lambda x, number: traced.append(number))
    for number in [*(it for other in range(1, 20) for it in (0, other)), 1]:
        work(x, number)
    assert traced == [*range(20), 1]


def test_an_index_out_of_bounds_takes_the_nearer_end(device):
    x, take = xp.arange(5, device=device), xp.capture(lambda x, at: x[at])
    assert take(x, np.uint64([1, 7, 2**63, 2**64 - 2])).tolist() == [1, 4, 4, 4]
    assert take(x, np.int64([-2, 7, -(2**63)])).tolist() == [3, 4, 0]


def test_many_threads_replay_and_compute_at_once(device):
    calls, weights = xp.zeros((), int, device=device), xp.arange(4, device=device)

    @xp.capture
    def work(x):
        calls[...] += 1
        return (x * weights).sum()

    def thread(number):
        x = xp.full(4, number, device=device)
        return [(int(work(x + it)), int((x + it).max())) for it in range(20)]

    with ThreadPoolExecutor(16) as threads:
        for number, results in enumerate(threads.map(thread, range(16))):
            assert results == [(6 * (number + it), number + it) for it in range(20)]
    assert int(calls) == 16 * 20


def test_a_long_function_reuses_its_memory(cuda):
    def chain(x):
        for _ in range(30):
            x = xp.concatenate([x[1:], x[:1]])
        return x

    device = Runtime(cuda)
    x = xp.asarray(np.arange(4096), device=device)
    assert xp.capture(chain)(x).tolist() == np.roll(np.arange(4096), -30).tolist()
    assert device.usage().device_peak <= 6 * x.nbytes


STEPS = """
import cuready.array as xp
a = xp.asarray([[3, 2], [-1, 0]], "float32")
@xp.capture
def steps(x):
    for _ in range(30):
        y = a @ x
        x = y / xp.sqrt(xp.sum(y * y))
    return x
start = xp.asarray([0.3, 0.8], "float32")
steps(start)
before = len(calls("cuLaunchKernel"))
assert np.allclose(steps(start), [0.894427, -0.447214])
launches, graphs = len(calls("cuLaunchKernel")) - before, len(calls("cuGraphLaunch"))
"""


def test_a_call_is_one_graph_between_two_copies(simulate):
    simulate(STEPS + "assert (launches, graphs) == (2, 2)")


def test_a_driver_without_graphs_gets_the_kernels_one_by_one(simulate):
    simulate(STEPS + "assert launches > 30 and not graphs", FAKE_GPUS="30", FAKE_CUDA="7050")


INTERRUPTED = """
import signal, threading, time, cuready.array as xp
# A shell starts its background jobs with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupted(work):
    ticks = []
    def other():
        for _ in range(5):
            time.sleep(0.02)
            ticks.append(1)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=other).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        work()
    return time.monotonic() - start
"""


def test_a_wait_lets_other_threads_run_and_ends_on_ctrl_c(simulate):
    simulate(
        INTERRUPTED
        + """
small, large = xp.asarray(x[:9]) + 1, xp.asarray(x) + 1
open("stall", "w").close()
for work in (small.tolist, large.tolist, lambda: xp.wait(small + 1)):
    interrupted(work)
os.remove("stall")
assert small.tolist() == list(range(1, 10)) and (np.asarray(large) == x + 1).all()
""",
        FAKE_STALL="stall",
    )


def test_ctrl_c_ends_long_work_on_the_cpu(simulate):
    simulate(
        INTERRUPTED
        + """
interrupted(lambda: float(xp.sin(xp.arange(1e11)).sum()))
interrupted(xp.ones(2**50).sum().item)
interrupted(xp.ones((2**50, 2)).sum(0).tolist)
assert xp.arange(3).sum() == 3
""",
        CUREADY_BACKEND="cpu",
    )


def test_ctrl_c_ends_a_wait_for_a_real_gpu(on_gpu):
    on_gpu(
        INTERRUPTED
        + """
total = lambda count: xp.sin(xp.arange(count) * 1e-9).sum()
float(total(100))
slow = total(1 << 38)
assert interrupted(slow.item) < 0.3
assert slow.item() == pytest.approx((1 - np.cos(2**38 * 1e-9)) * 1e9)
"""
    )


@pytest.mark.parametrize(
    "work",
    [
        "float(xp.ones(3).sum())",
        "float(xp.ones(2**50).sum())",
        "xp.capture(lambda: time.sleep(0.001))()",
        "Dataset({'x': x}).map(y=col('x') + 1).collect()",
    ],
)
@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_python_can_exit_while_daemon_threads_work(simulate, name, work):
    done = simulate(
        f"""
import atexit, threading, time
def last():
    # This runs after any hook of ours, and needs another thread to compute.
    asked.set()
    helper.join()
atexit.register(last)
import cuready.array as xp
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
asked, started, slow = threading.Event(), threading.Semaphore(0), Slow()
def help():
    asked.wait()
    print(int(xp.arange(4, device=Runtime("cpu")).sum()))
def loop():
    started.release()
    while True:
        {work.replace("2**50", "2**50" if name == "cpu" else "2**12")}
helper = threading.Thread(target=help, daemon=True)
helper.start()
for _ in range(3):
    threading.Thread(target=loop, daemon=True).start()
    started.acquire()
time.sleep(0.1)
""",
        CUREADY_BACKEND=name,
    )
    assert (done.stdout, done.stderr) == ("6\n", "")


def test_a_forked_child_is_told_why_it_has_no_gpu(on_either):
    on_either(
        """
import cuready.array as xp
a = xp.asarray(x)
if (child := os.fork()) == 0:
    cause = failure(lambda: a + 1).cause
    del a
    os._exit(cause != "forked-context" or xp.arange(3, device=Runtime("cpu")).sum().item() != 3)
assert os.waitpid(child, 0)[1] == 0 and int(a[5]) == 5
"""
    )


def test_without_a_gpu_arrays_are_on_the_cpu_after_one_warning(simulate):
    simulate(
        """
import cuready.array as xp
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    assert [xp.arange(4).sum().item() for _ in range(2)] == [6, 6]
assert [(it.category, it.filename) for it in caught] == [(FindingWarning, "<string>")]
""",
        CUREADY_BACKEND="",
        FAKE_INIT="100",
    )


def test_arrays_of_two_runtimes_do_not_mix_until_one_is_copied(simulate):
    simulate(
        """
import cuready.array as xp
a, b = (xp.asarray(x[:3], device=Runtime(gpus=[it])) for it in (0, 1))
assert b.__dlpack_device__() == (2, 1)
with pytest.raises(UsageError, match="different runtimes"):
    a + b
assert (a.to_device(b.device) + b).tolist() == [0, 2, 4]
assert [it[2] for it in calls("cuLaunchKernel")] == ["1"]
""",
        FAKE_GPUS="90,61",
    )
