"""The generator's distributions against SciPy's, its samples, and the global generator."""

import itertools
import math
import os

import ndrs
import numpy as np
import pytest
import torch
from ndrs.random import default_rng
from scipy import special, stats

from .support import C64, DTYPES, F32, F64, get, pick, put, run_python, same, scatter, values

COUNT = 200_000
# The seeds are fixed, so this is the chance that a right sampler fails once its stream is changed.
LEVEL = 1e-4


def assert_uniform(fractions):
    """Checks the bulk, and each tail apart from it."""
    assert stats.kstest(fractions, "uniform").pvalue > LEVEL
    edges = np.array([0, 1e-4, 1e-3, 1e-2, 0.5, 1 - 1e-2, 1 - 1e-3, 1 - 1e-4, 1])
    assert_frequencies(np.histogram(fractions, edges)[0], np.diff(edges))


def assert_frequencies(counts, chances):
    expected = np.asarray(chances) / np.sum(chances) * np.sum(counts)
    assert stats.chisquare(counts, expected).pvalue > LEVEL


def assert_binned(samples, cuts, cdf):
    """Checks the share of the samples up to each of some cuts."""
    counts = np.bincount(np.searchsorted(cuts, samples), minlength=len(cuts) + 1)
    assert_frequencies(counts, np.diff([0, *cdf(cuts), 1]))


def test_exponential():
    assert_uniform(stats.expon(scale=2.5).cdf(get(default_rng(1).exponential(2.5, COUNT))))


@pytest.mark.parametrize("shape", [0.05, 0.5, 0.999, 1, 1.5, 9, 3e4, 1e6])
def test_gamma(shape):
    assert_uniform(stats.gamma(shape, scale=3).cdf(get(default_rng(2).gamma(shape, 3, COUNT))))


@pytest.mark.parametrize("shape", [1e15, 1e20])
def test_gamma_of_a_huge_shape_is_normal(shape):
    samples = get(default_rng(3).standard_gamma(shape, COUNT))
    assert_uniform(special.ndtr((samples - shape) / math.sqrt(shape)))


def test_gamma_at_the_ends_of_its_range():
    rng = default_rng(4)
    cuts = [1e-300, 1e-100, 1e-10, 1]
    assert_binned(get(rng.gamma(1e-3, size=COUNT)), cuts, stats.gamma(1e-3).cdf)
    assert (rng.gamma([0, -0.0, 5e-324, 1e-300], size=(999, 4)) == 0).all()
    assert (rng.gamma(1e308, size=999) == 1e308).all()
    assert rng.gamma(2, [0, np.inf]).tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("a", "b"), [(0.5, 0.5), (0.05, 3), (4, 0.6), (1, 1), (2, 5), (0.7, 1e9), (1e6, 2e6)]
)
def test_beta(a, b):
    assert_uniform(stats.beta(a, b).cdf(get(default_rng(5).beta(a, b, COUNT))))


def test_beta_at_the_ends_of_its_range():
    rng = default_rng(6)
    cuts = [1e-300, 1e-50, 0.5, 1 - 1e-9]
    assert_binned(get(rng.beta(1e-3, 2e-3, COUNT)), cuts, stats.beta(1e-3, 2e-3).cdf)
    for tiny in [1e-20, 1e-310, 5e-324]:
        samples = get(rng.beta(tiny, 3 * tiny, COUNT))
        assert set(samples) == {0, 1}
        assert stats.binomtest(int(samples.sum()), COUNT, 0.25).pvalue > LEVEL
    assert (rng.beta(1.5e308, 1.5e308, 99) == 0.5).all()
    assert rng.beta([5e-324, 1e308], [1e308, 5e-324]).tolist() == [0, 1]


@pytest.mark.parametrize("lam", [1e-3, 0.7, 4, 9.999, 10, 12.5, 30, 1000.5, 1e6])
def test_poisson(lam):
    samples = get(default_rng(7).poisson(lam, 5 * COUNT))
    assert samples.dtype == np.int64
    exact = stats.poisson(lam)
    cuts = np.unique(exact.ppf(special.ndtr(np.linspace(-4, 3, 60))))
    assert_binned(samples, cuts, exact.cdf)


@pytest.mark.parametrize("lam", [1e12, 1e16, 9.2e18])
def test_poisson_of_a_huge_mean_is_normal_and_has_every_digit(lam):
    samples = get(default_rng(8).poisson(lam, COUNT))
    assert_uniform(special.ndtr((samples - int(lam)) / math.sqrt(lam)))
    assert_frequencies(np.bincount(samples % 16), np.ones(16))


@pytest.mark.parametrize("name", ["exponential", "standard_gamma", "gamma", "beta", "poisson"])
def test_a_number_depends_only_on_its_own_parameters(name, rng):
    options = [0.2, 1, 7, 40]
    arity = 2 if name in ("gamma", "beta") else 1
    parameters = [rng.choice(options, shape) for shape in [(40, 33), (33,)][:arity]]
    got = get(getattr(default_rng(9), name)(*(put(scatter(rng, one)) for one in parameters)))
    assert got.shape == (40, 33)
    for shared in itertools.product(options, repeat=arity):
        want = get(getattr(default_rng(9), name)(*shared, size=got.shape))
        matches = np.ones(got.shape, bool)
        for parameter, value in zip(parameters, shared, strict=True):
            matches &= parameter == value
        np.testing.assert_array_equal(got[matches], want[matches])


def draw_everything():
    rng = default_rng(10)
    count = 30_001
    shapes = ndrs.linspace(0.01, 25, count)
    chances = ndrs.arange(count) / (count * (count - 1) // 2)
    shuffled = ndrs.arange(count)
    rng.shuffle(shuffled)
    return [
        shuffled,
        rng.exponential(shapes),
        rng.gamma(shapes * 1),
        rng.beta(shapes, shapes[::-1]),
        rng.poisson(shapes),
        rng.choice(count, count, p=chances),
        rng.choice(count, 999, replace=False, p=chances),
        rng.choice(count, 999, replace=False),
        rng.choice(count, 9999, replace=False),
    ]


@pytest.mark.parametrize("isa", ndrs.available_isas())
def test_threads_instruction_sets_and_fusion_change_no_number(isa):
    ndrs.set_num_threads(1)
    wanted = draw_everything()
    before = ndrs.get_isa()
    ndrs.set_isa(isa)
    ndrs.set_num_threads(3)
    try:
        for draw in [draw_everything, ndrs.fuse(draw_everything)]:
            for got, want in zip(draw(), wanted, strict=True):
                same(got, want)
    finally:
        ndrs.set_isa(before)


def test_successive_calls_are_independent():
    rng = default_rng(11)
    draws = [get(draw(0.5, 0.5, 20_000)) for draw in [rng.gamma, rng.beta] * 2]
    correlations = stats.spearmanr(np.stack([*draws, np.roll(draws[0], 1)], 1)).statistic
    assert abs(correlations - np.eye(5)).max() < 0.03


def test_shapes_and_dtypes_are_numpys():
    calls = [
        lambda rng: rng.gamma(2),
        lambda rng: rng.gamma([[1], [2]], [1, 2, 3]),
        lambda rng: rng.gamma([2], size=(0, 3)),
        lambda rng: rng.standard_gamma(np.uint8([1, 2]), dtype=F32),
        lambda rng: rng.standard_exponential((2, 3), F32),
        lambda rng: rng.beta(np.ones((0, 2)), 1),
        lambda rng: rng.poisson(),
        lambda rng: rng.poisson(np.float32([0, 3]), (4, 2)),
        lambda rng: rng.choice(5),
        lambda rng: rng.choice(np.int8(5), (2, 2), replace=False, shuffle=False),
        lambda rng: rng.choice(0, 0),
        lambda rng: rng.choice([], (3, 0), replace=False),
        lambda rng: rng.choice([1.5, 2.5], p=np.float32([0.1, 0.9])),
        lambda rng: rng.choice(np.ones((2, 3, 4), F32), axis=-1),
        lambda rng: rng.choice(np.ones((2, 3, 4), C64), (5, 6), axis=1),
        lambda rng: rng.choice(range(9), 3, False),
        lambda rng: rng.choice(["a", "b"], 3),
        lambda rng: rng.choice(["a", "b"]),
        lambda rng: rng.choice([None, len], 2, replace=False),
        lambda rng: rng.permutation(np.ones((2, 3)), axis=1),
        lambda rng: rng.permutation(np.int64(4)),
    ]
    for number, call in enumerate(calls):
        got = np.asarray(call(default_rng(0)))
        want = np.asarray(call(np.random.default_rng(0)))
        assert (got.shape, got.dtype) == (want.shape, want.dtype), number


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda rng: rng.gamma(-1)),
        (ValueError, lambda rng: rng.gamma([1, np.nan])),
        (ValueError, lambda rng: rng.gamma(np.inf)),
        (ValueError, lambda rng: rng.gamma(1, -1, size=0)),
        (ValueError, lambda rng: rng.gamma([1, 2], size=3)),
        (ValueError, lambda rng: rng.gamma([[1]], size=3)),
        (ValueError, lambda rng: rng.exponential(-1e-9)),
        (ValueError, lambda rng: rng.beta(0, 1)),
        (ValueError, lambda rng: rng.beta(1, [1, np.inf])),
        (ValueError, lambda rng: rng.poisson(-1)),
        (ValueError, lambda rng: rng.poisson(np.nan)),
        (ValueError, lambda rng: rng.poisson(9.3e18)),
        (TypeError, lambda rng: rng.poisson(1j)),
        (TypeError, lambda rng: rng.standard_gamma(1, dtype="int32")),
        (MemoryError, lambda rng: rng.poisson(1, 2**55)),
        (MemoryError, lambda rng: rng.choice(2**62, 2**55, replace=False)),
        (MemoryError, lambda rng: rng.choice(2**55, 2**55, replace=False)),
        (ValueError, lambda rng: rng.choice(0)),
        (ValueError, lambda rng: rng.choice(-1)),
        (ValueError, lambda rng: rng.choice(2.5)),
        (ValueError, lambda rng: rng.choice("abc")),
        (ValueError, lambda rng: rng.choice(2**63 + 1)),
        (ValueError, lambda rng: rng.choice([])),
        (ValueError, lambda rng: rng.choice([1, 2], axis=1)),
        (ValueError, lambda rng: rng.choice(3, 4, replace=False)),
        (ValueError, lambda rng: rng.choice(3, p=[0.5, 0.5])),
        (ValueError, lambda rng: rng.choice(2, p=[0.5, 0.501])),
        (ValueError, lambda rng: rng.choice(2, p=[1.5, -0.5])),
        (ValueError, lambda rng: rng.choice(2, p=[np.nan, 1])),
        (ValueError, lambda rng: rng.choice(2, 2, replace=False, p=[0, 1])),
        (ValueError, lambda rng: rng.shuffle(ndrs.ones(3), axis=1)),
        (ValueError, lambda rng: rng.shuffle(ndrs.ones(()))),
        (ValueError, lambda rng: rng.shuffle(ndrs.broadcast_to(ndrs.ones(1), (3,)))),
        (ValueError, lambda rng: rng.shuffle([[1, 2]], axis=1)),
        (TypeError, lambda rng: rng.shuffle((1, 2))),
        (TypeError, lambda rng: rng.shuffle(3)),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call(default_rng(0))


def test_choice_with_replacement():
    rng = default_rng(12)
    assert_frequencies(np.bincount(get(rng.choice(7, COUNT))), np.ones(7))
    chances = np.array([0, 0.001, 0.299, 0, 0.7, 0])
    counts = np.bincount(get(rng.choice(6, COUNT, p=chances)), minlength=6)
    assert not counts[chances == 0].any()
    assert_frequencies(counts[chances > 0], chances[chances > 0])


@pytest.mark.parametrize(
    ("population", "chances"), [(4, None), (24, None), (4, [0.1, 0.2, 0.3, 0.4])]
)
def test_choice_without_replacement_is_successive_draws(population, chances):
    rng = default_rng(13)
    pairs = np.array([rng.choice(population, 2, False, chances).tolist() for _ in range(20_000)])
    counts = np.bincount(pairs @ [population, 1]).copy()
    counts.resize(population, population)
    each = np.array(chances or [1 / population] * population)
    is_distinct = ~np.eye(population, dtype=bool)
    assert not counts[~is_distinct].any()
    assert_frequencies(counts[is_distinct], np.outer(each / (1 - each), each)[is_distinct])


@pytest.mark.parametrize("population", [5000, 20_000, 50_000, 2**40, 2**63])
def test_large_samples_without_replacement(population):
    sample = get(default_rng(14).choice(population, 5000, replace=False))
    assert len(set(sample)) == 5000 and sample.min() >= 0 and sample.max() < population
    for part in np.split(sample, 2):
        assert stats.kstest(part / float(population), "uniform").pvalue > LEVEL


def test_the_least_probability_can_be_drawn():
    for seed in range(50):
        assert default_rng(seed).choice(3, 2, False, [0, 5e-324, 1]).tolist() == [2, 1]


def test_shuffle_gives_every_order_alike():
    rng = default_rng(15)
    counts = dict.fromkeys(itertools.permutations(range(4)), 0)
    for _ in range(12_000):
        x = ndrs.arange(4)
        rng.shuffle(x)
        counts[tuple(x.tolist())] += 1
    assert_frequencies(list(counts.values()), np.ones(24))


def shuffled_positions(seed, count):
    order = list(range(count))
    default_rng(seed).shuffle(order)
    assert sorted(order) == list(range(count))
    return np.array(order, int)


def test_shuffle_and_choice_move_whole_slices(rng, device):
    for seed in range(200):
        shape = tuple(
            pick(rng, [0, 1, 2, 3, 4, 7, 300][: 7 - axis]) for axis in range(seed % 3 + 1)
        )
        array = values(rng, shape, pick(rng, DTYPES))
        axis = int(rng.integers(-array.ndim, array.ndim))
        x = put(scatter(rng, array), device)
        want = array.take(shuffled_positions(seed, shape[axis]), axis)
        same(default_rng(seed).choice(x, shape[axis], replace=False, axis=axis), want)
        assert default_rng(seed).shuffle(x, axis) is None
        same(x, want)


def test_shuffle_takes_other_libraries_arrays_and_records():
    order = shuffled_positions(16, 9)
    records = np.array([(n, n / 2) for n in range(9)], [("a", "u1"), ("b", F64)])
    masked = np.ma.masked_less(np.arange(9), 3)
    for x in [ndrs.asarray(records), np.array(list("abcdefghi")), masked, torch.arange(9)]:
        before = x.tolist()
        default_rng(16).shuffle(x)
        assert x.tolist() == [before[position] for position in order]


def test_the_global_functions_are_a_generators_methods():
    calls = [
        ("rand", (2, 3), lambda rng: rng.random((2, 3))),
        ("randn", (), lambda rng: rng.standard_normal()),
        ("random_sample", (4,), lambda rng: rng.random(4)),
        ("randint", (2, 5, 30, int), lambda rng: rng.integers(2, 5, 30)),
        ("random", (4,), None),
        ("uniform", (2, 3, 4), None),
        ("normal", (2, 3, 4), None),
        ("standard_normal", (4,), None),
        ("exponential", (2, 4), None),
        ("standard_exponential", (4,), None),
        ("gamma", (2, 3, 4), None),
        ("standard_gamma", (2, 4), None),
        ("beta", (2, 3, 4), None),
        ("poisson", (20, 4), None),
        ("choice", (3, 3, False, [0.2, 0.3, 0.5]), None),
        ("permutation", (9,), None),
    ]
    ndrs.random.seed(17)
    rng = default_rng(17)
    for name, arguments, method in calls:
        want = method(rng) if method else getattr(rng, name)(*arguments)
        same(getattr(ndrs.random, name)(*arguments), want, name)
    items = list(range(20))
    ndrs.random.shuffle(items)
    assert items == rng.choice(20, 20, replace=False).tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("start", ["pass", "ndrs.random.rand()", "ndrs.random.seed(1)"])
def test_forked_children_have_numbers_of_their_own(start):
    printed = run_python(f"""
        import ndrs, os
        {start}
        for _ in range(2):
            if os.fork() == 0:
                print(ndrs.random.rand().item(), flush=True)
                os._exit(0)
            os.wait()
        print(ndrs.random.rand().item())
    """)
    assert len(set(printed.split())) == 3
