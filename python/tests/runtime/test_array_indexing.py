"""Reading and writing with random keys does what it does in NumPy."""

import math

import numpy as np
import pytest
from samples import DTYPES, INTEGERS, Sample


def read(lib, x, key):
    return x[key]


def write(lib, x, key, value):
    x[key] = value


def on_host(key):
    if type(key) is tuple:
        return tuple(map(on_host, key))
    return key.host if isinstance(key, Sample) else key


def basic_entry(t, size):
    if size and t.number(0, 2) == 0:
        return t.pick(int, int, np.int64, np.int8)(t.number(-size, size - 1))
    start, stop = (t.pick(None, None, t.number(-size - 2, size + 2)) for _ in "ab")
    return slice(start, stop, t.pick(None, None, 1, 2, 3, -1, -2))


def in_any_form(t, sample):
    """On the device, in NumPy or as a list."""
    is_listed = sample.size and sample.ndim
    return t.pick(sample, sample, sample.host, sample.host.tolist() if is_listed else sample)


def index_array(t, size, common):
    dtype = t.pick(np.dtype(np.int64), t.pick(*INTEGERS))
    numbers = range(0 if dtype.kind == "u" else -size, size)
    return in_any_form(t, t.array(t.narrower(common), dtype, numbers))


def random_key(t, shape, kind):
    """The index arrays in it broadcast together, unless it has several masks."""
    common, parts, axis = tuple(min(it, 4) for it in t.shape(0, 2)), [], 0
    while axis < len(shape):
        width = 1
        if kind == "basic" or t.number(0, 2) == 0:
            parts.append(basic_entry(t, shape[axis]))
        elif kind == "masks" and t.number(0, 2):
            width = t.number(1, len(shape) - axis)
            parts.append(in_any_form(t, t.array(shape[axis : axis + width], bool)))
            common = (1,)
        else:
            parts.append(index_array(t, shape[axis], common) if shape[axis] else slice(None))
        axis += width
    first = t.number(0, len(parts))
    last = t.pick(first, t.number(first, len(parts)))
    parts = t.pick(parts, parts, parts[: first + 1], [*parts[:first], ..., *parts[last:]])
    extras = [None, None, True, False, t.array((), bool)] if kind == "masks" else [None]
    for _ in range(t.pick(0, 0, 1, 2)):
        parts.insert(t.number(0, len(parts)), t.pick(*extras))
    return parts[0] if len(parts) == 1 and t.flag() else tuple(parts)


KINDS = ["basic", "arrays", "masks"]


@pytest.mark.parametrize("batch", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_reading(t, kind, batch):
    samples = [t.array() for _ in t.rounds(12)]
    found = [t.compare(read, [x, random_key(t, x.shape, kind)]) for x in samples]
    assert sum(found) > len(found) / 2


@pytest.mark.parametrize("batch", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_writing(t, kind, batch):
    for _ in t.rounds(12):
        x = t.array(is_written=True)
        key = random_key(t, x.shape, kind)
        try:
            places = np.arange(x.size).reshape(x.shape)[on_host(key)]
        except IndexError:
            assert not t.compare(write, [x, key, 1])
            continue
        # One value suits a key that names a place twice.
        shape = t.narrower(places.shape) if np.unique(places).size == places.size else ()
        same, other = t.array(shape, x.dtype), t.array(shape, None, range(100))
        listed = other.host.tolist() if other.size else other
        value = t.pick(same, same, same.host, other, listed, t.pick(0, True, 7, 2.5, np.int8(3)))
        assert t.compare(write, [x, key, value])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_storing_numbers(t, dtype):
    numbers = [True, -1, 255, 256, 2**31, 2**63, 2**64, -2.7, 1e10, -0.0, math.inf, math.nan]
    keys = [1, slice(1, None), [0, 2], Sample(np.array([True, False, True]))]
    for number in t.some(numbers, 3):
        for key in t.some(keys, 1):
            t.compare(write, [Sample(np.zeros(3, dtype)), key, number])


# Of a matrix x of 4 by 4, a vector v of 6, and the indexes i, which are [2, 0, 3].
def run(t, code):
    def function(lib, x, v, i):
        exec(code)

    given = [np.arange(16.0).reshape(4, 4), np.arange(6, dtype=np.int32), np.array([2, 0, 3])]
    return t.compare(function, map(Sample, given))


@pytest.mark.parametrize(
    "code",
    [
        "v[1:] = v[:-1]",
        "v[:-1] = v[1:]",
        "v[:] = v[::-1]",
        "x[...] = x.T",
        "x += x.T",
        "x -= x[0]",
        "x[1:] *= x[:-1]",
        "x[:, 0] = x[1]",
        "v[i] = v[:3]",
        "v[i] += 10",
        "v[[1, 1, 2]] += 1",
        "v[v[::-1]] = v * 2",
        "x[i, i] = x[0, :3]",
        "x[x > 6] *= -1",
        "x[x > 6] = x[0, 1]",
        "x[x[:, 0] > 6] = x[0]",
        "x[x > 99] = []",
        "x[[]] = 1",
        "x[0] = x[None, None, 1]",
        "x[i] = x[None, :3].copy()",
        "x[(0, 1), (2, 3)] = 5, 6",
        "x[range(2)] = 0",
        "x[i[0]] = v[i[1] : i[0] + 2]",
        "x[i[0] : i[2]] = 0",
        "x[0] = [v[1], v[2], 3, 4.5]",
        "x[0][1:][::2] = 0",
        "x[i][0] = 0",
        "v[0], v[1] = v[1], v[0]",
        "x[0], x[1] = x[1], x[0]",
        "v[-(2**70) : 2**70] = 1",
        "v[:: 2**70] = 9",
        "for row in x: row += 1",
    ],
)
def test_statements(t, code):
    assert run(t, code)


@pytest.mark.parametrize("statement", ["x[{}]", "x[{}] = 0"])
@pytest.mark.parametrize(
    "key",
    [
        *("4", "-5", "0, 4", "0, 0, 0", "..., ...", "i, ..., ...", "1.0", "'a'", "2**62", "::0"),
        *("1.5:", "[4]", "[-5]", "[0.5]", "i + 2", "i - 5", "i, 4", "i, i, i", "i, i[:2]", "x"),
        *("[0, 1], [0, 1, 2]", "v > 0", "[True, False]", ":, x > 0", "[None]", "[[0], [0, 1]]"),
        *("(i - 3).astype('uint64') // 2", "np.array([4], 'uint8')", "x[0, 0]", "{0}", "i * 1.0"),
    ],
)
def test_wrong_keys(t, statement, key):
    assert not run(t, statement.format(key))


@pytest.mark.parametrize(
    "code",
    [
        "x[0] = v",
        "x[0] = x",
        "x[i] = v",
        "x[x > 1] = v",
        "x[0] = 'a'",
        "v[0] = None",
        "v[:2] = [1, 2**40]",
        "x[:0][[0]]",
        "x[:0][i]",
        "del x[0]",
        "lib.broadcast_to(v, (2, 6))[:] = 0",
        "lib.broadcast_to(v, (2, 6))[[0]] = 0",
    ],
)
def test_other_mistakes(t, code):
    assert not run(t, code)


def test_unlike_numpy_a_place_named_twice_keeps_any_of_its_values(t):
    at = t.rng.integers(5, size=300)
    x = t.put(np.full(6, -1))
    x[t.put(at)] = t.put(np.arange(300))
    *kept, untouched = x.tolist()
    assert at[kept].tolist() == [0, 1, 2, 3, 4] and untouched == -1


def test_many_indexes(t, is_double):
    rows = 300 if is_double else 70_001
    x = t.array((rows, 3), np.float32, is_written=True)
    order, mask = Sample(t.rng.permutation(rows)), t.array(x.shape, bool)
    for key in (order, (order, 1), mask):
        assert t.compare(read, [x, key])
        assert t.compare(write, [x, key, t.array(x.host[on_host(key)].shape, np.float32)])
