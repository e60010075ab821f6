"""A pytest plug-in that runs SciPy's array API tests on cuready.array, and counts them by module.

    SCIPY_ARRAY_API=1 PYTHONPATH=tests/outside pytest -p scipy_on_cuready --pyargs scipy.fft

SciPy's tests know a fixed list of libraries, so ours takes NumPy's place. Left out are the tests
that SciPy marks as for NumPy alone, and on a GPU those that it marks as for the CPU alone.
"""

import collections

import cuready.array as xp
import numpy as np
import pytest

SKIPS = (pytest.skip.Exception, pytest.xfail.Exception)
counts = collections.defaultdict(collections.Counter)


def is_for_us(item):
    if getattr(item, "callspec", None) is None or item.callspec.params.get("xp") is not np:
        return False
    limits = ["np_only", *(["cpu_only"] if xp.zeros(1).device.backend() != "cpu" else [])]
    marks = [*item.iter_markers("skip_xp_backends"), *item.iter_markers("xfail_xp_backends")]
    return not any(mark.kwargs.get(limit) for mark in marks for limit in limits)


def pytest_collection_modifyitems(items):
    items[:] = filter(is_for_us, items)
    for item in items:
        item.callspec.params["xp"] = xp


def pytest_runtest_call(item):
    assert item.funcargs["xp"] is xp


def pytest_runtest_makereport(item, call):
    if not call.excinfo.errisinstance(SKIPS) if call.excinfo else call.when == "call":
        module = item.path.parts[item.path.parts.index("scipy") + 1]
        counts[module]["failed" if call.excinfo else "passed"] += 1


def pytest_terminal_summary(terminalreporter):
    for name, count in [
        *sorted(counts.items()),
        ("all", sum(counts.values(), collections.Counter())),
    ]:
        if total := count.total():
            share = count["passed"] / total
            terminalreporter.write_line(f"{name:24}{count['passed']:6} of {total:6} {share:7.1%}")
