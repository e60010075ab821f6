"""Random arrays have NumPy's shapes, types and distributions, and the same bits everywhere."""

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime
from samples import FLOATS, INTEGERS, assert_same, call

SHARED = {"random": "random", "uniform": "uniform", "normal": "normal", "randint": "integers"}
CASES = [
    ("random", call()),
    ("random", call(dtype=np.float32)),
    ("standard_normal", call()),
    ("standard_normal", call(dtype=np.float32)),
    ("uniform", call()),
    ("uniform", call(-3, 5.5)),
    ("normal", call()),
    ("normal", call(10, 0.25)),
    ("normal", call(np.float32(-1), np.int8(3))),
    ("integers", call(7)),
    ("integers", call(2, dtype=bool)),
    ("integers", call(np.int8(-100), np.int8(100))),
    ("integers", call(-(2**40), 2**41)),
    ("integers", call(3 * 2**61)),
    ("integers", call(-(2**62), 2**63)),
    ("integers", call(2**63 + 5, 2**63 + 9, dtype=np.uint64)),
    *(("integers", call(np.iinfo(it).min, np.iinfo(it).max + 1, dtype=it.name)) for it in INTEGERS),
]
every_case = pytest.mark.parametrize(("name", "case"), CASES, ids=str)


@pytest.fixture
def count(is_double):
    return 4000 if is_double else 200_000


def draw(generator, name, case, size, **device):
    return getattr(generator, name)(*case[0], size=size, **case[1], **device)


def distance(a, b):
    """Kolmogorov and Smirnov's. For one distribution it passes 3 once in 30 million times."""
    a, b = np.sort(a), np.sort(b)
    both = np.concatenate([a, b])
    gaps = np.searchsorted(a, both, "right") - np.searchsorted(b, both, "right")
    return abs(gaps).max() / np.sqrt(2 * len(a))


@every_case
def test_the_distribution_is_numpys(t, count, name, case):
    ours = np.asarray(
        draw(xp.random.default_rng(t.number(0, 999)), name, case, count, device=t.device)
    )
    theirs = draw(t.rng, name, case, count)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert distance(ours, theirs) < 3
    if name == "integers":
        low, high = map(int, (0, *case[0])[-2:])
        assert low <= int(ours.min()) and int(ours.max()) < high
        assert distance(ours.astype(np.uint8), theirs.astype(np.uint8)) < 3
    if name == "random":
        assert ours.min() >= 0 and ours.max() < 1


@every_case
def test_a_seed_gives_the_same_bits_on_every_back_end(t, name, case):
    seed = t.pick(0, 2**64 - 1, t.number(1, 2**62))
    here, there = xp.random.Generator(seed), xp.random.default_rng(seed)
    for size in (None, 0, 301, t.shape(2)):
        expected = np.asarray(draw(there, name, case, size, device=Runtime("cpu")))
        found = draw(here, name, case, size, device=t.device)
        assert found.device is t.device and found.shape == np.shape(draw(t.rng, name, case, size))
        assert_same(found, expected)


@pytest.mark.parametrize("name", ["random", "standard_normal"])
def test_draws_are_independent(t, count, name):
    first, second = (getattr(xp.random.default_rng(it), name) for it in (1, 2))
    rows = [np.asarray(it(count, device=t.device)) for it in (first, first, second)]
    rows.append(np.roll(rows[0], 1))
    assert abs(np.corrcoef(rows) - np.eye(4)).max() < 5 / np.sqrt(count)
    assert np.unique(rows[:3]).size == 3 * count


def test_a_draw_is_the_same_whenever_and_however_it_is_read(t):
    eager, lazy = xp.random.default_rng(5), xp.random.default_rng(5)
    expected = [np.asarray(eager.normal(size=(4, 5), device=t.device)) for _ in range(2)]
    a, b = (lazy.normal(size=(4, 5), device=t.device) for _ in range(2))
    assert_same([b.T[::-2], a - a, a], [expected[1].T[::-2], np.zeros((4, 5)), expected[0]])


@pytest.mark.parametrize("name", SHARED)
def test_the_shared_generator_follows_its_seed(t, name):
    case = call(100) if name == "randint" else call()
    expected = np.asarray(draw(xp.random.default_rng(9), SHARED[name], case, 20, device=t.device))
    for _ in range(2):
        xp.random.seed(9)
        assert_same(draw(xp.random, name, case, 20, device=t.device), expected)
    xp.random.seed()
    assert (np.asarray(draw(xp.random, name, case, 20, device=t.device)) != expected).any()


def test_generators_without_a_seed_differ(t):
    a, b = (xp.random.default_rng().random(device=t.device).item() for _ in range(2))
    assert a != b


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_parameters_are_broadcast(t, dtype):
    first, second = np.array([[-5], [1]]), np.array([2.0, 3.0, 4.0])
    for size in (None, (4, 2, 3)):
        ours, plain = xp.random.default_rng(3), xp.random.default_rng(3)
        a, b, shape = first.astype(dtype), second.astype(dtype), size or (2, 3)
        units = np.asarray(plain.random(shape, dtype, device=t.device))
        assert_same(ours.uniform(t.put(first), second, size, dtype), units * (b - a) + a)
        units = np.asarray(plain.standard_normal(shape, dtype, device=t.device))
        assert_same(ours.normal(first.tolist(), t.put(second), size, dtype), units * b + a)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("random", call(-1)),
        ("random", call(2.5)),
        ("random", call(2, np.int32)),
        ("standard_normal", call(2, np.int32)),
        ("normal", call(0, -1)),
        ("normal", call(0, np.float32(-1))),
        ("normal", call(0, [1, -1])),
        ("normal", call([0, 0], 1, 3)),
        ("normal", call([[0], [0]], 1, 3)),
        ("uniform", call([0, 0], [1, 1, 1])),
        ("uniform", call(1, 0)),
        ("uniform", call(0, np.inf)),
        ("integers", call(0)),
        ("integers", call(5, 5)),
        ("integers", call(2**63 + 1)),
        ("integers", call(0, 257, dtype=np.uint8)),
        ("integers", call(-1, 5, dtype=np.uint8)),
        ("integers", call(3, dtype=bool)),
        ("integers", call(5, dtype=np.float32)),
    ],
    ids=str,
)
def test_mistakes(t, name, case):
    def function(lib):
        device = {"device": t.device} if lib is xp else {}
        return getattr(lib.random.default_rng(0), name)(*case[0], **case[1], **device)

    assert not t.compare(function, [])


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), (2**64, ValueError), (1.5, TypeError)]
)
def test_wrong_seeds(seed, error):
    for function in (xp.random.default_rng, xp.random.seed):
        with pytest.raises(error):
            function(seed)


def test_rand_and_randn_take_sizes_as_arguments(t):
    for short, long in ((xp.random.rand, "random"), (xp.random.randn, "standard_normal")):
        xp.random.seed(4)
        expected = getattr(xp.random.default_rng(4), long)((2, 3), device=t.device)
        assert_same(short(2, 3, device=t.device), np.asarray(expected))


def test_a_permutation_keeps_every_entry_and_favours_no_place(t, is_double):
    rng, x = xp.random.default_rng(0), np.arange(24).reshape(4, 6)
    shuffled = t.put(x)
    rng.shuffle(shuffled, 1)
    for found in (shuffled, rng.permutation(t.put(x), -1)):
        assert_same(found, x[:, np.asarray(found[0])])
        assert sorted(found[0].tolist()) == list(range(6)) != found[0].tolist()
    order = np.asarray(rng.permutation(size := 300 if is_double else 100_000, device=t.device))
    assert sorted(order) == list(range(size))
    assert abs(np.corrcoef(order, np.arange(size))[0, 1]) < 5 / np.sqrt(size)


def test_choice_follows_the_probabilities(t, count):
    rng, p = xp.random.default_rng(0), np.array([0, 0.1, 0.6, 0, 0.3, 0])
    for given, expected in ((p, p), (None, np.full(6, 1 / 6))):
        drawn = np.asarray(rng.choice(t.put(np.arange(6) * 10), count, p=given))
        assert abs(np.bincount(drawn // 10, minlength=6) / count - expected).max() < 2.5 / np.sqrt(
            count
        )
    assert sorted(rng.choice(6, 3, False, p, device=t.device).tolist()) == [1, 2, 4]
    assert sorted(rng.choice(9, (3, 3), replace=False, device=t.device).ravel().tolist()) == list(
        range(9)
    )
    assert rng.choice(t.put(np.zeros((2, 5, 3))), (4, 1), axis=1).shape == (2, 4, 1, 3)
    assert xp.random.choice(5, device=t.device).shape == ()
    for case in (
        call(0),
        call(3, 4, False),
        call(6, 4, False, p),
        call(2, p=[0.5, 0.6]),
        call(2, p=[1]),
    ):
        with pytest.raises(ValueError):
            rng.choice(*case[0], **case[1], device=t.device)


def test_a_sample_without_replacement_starts_with_the_likelier_entries():
    rng, device = xp.random.default_rng(0), Runtime("cpu")
    firsts = [int(rng.choice(3, 2, False, [0.1, 0.2, 0.7], device=device)[0]) for _ in range(1000)]
    assert abs(np.bincount(firsts) - [100, 200, 700]).max() < 70


def test_a_seed_keeps_its_numbers_from_release_to_release(t):
    rng = xp.random.default_rng(7)
    found = [
        rng.random(2, "float32", device=t.device),
        rng.standard_normal(2, "float32", device=t.device),
    ]
    found.append(rng.standard_normal(2, device=t.device))
    assert [it.tolist() for it in found] == [
        [0.3768642544746399, 0.18186348676681519],
        [0.2249416708946228, -0.8371038436889648],
        [-0.02763816347785591, 0.7816165968867309],
    ]


def test_every_name_is_compared():
    sampling = {"choice", "permutation", "shuffle"}
    others = {"Generator", "default_rng", "seed", "rand", "randn", "standard_normal"}
    assert set(xp.random.__all__) == {*SHARED, *sampling, *others}
    methods = {it for it in vars(xp.random.Generator) if it[0] != "_"}
    assert methods == {name for name, _ in CASES} | sampling
