"""`bincount`, `histogram` and `interp` against NumPy, on data that takes each of their methods."""

import warnings

import ndrs
import numpy as np
import pytest

from .support import (
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    INTS,
    get,
    pick,
    put,
    same,
    scatter,
    values,
)

# Around a group of searches and a block, and enough for several tables and threads.
LENGTHS = [0, 1, 2, 5, 127, 129, 255, 256, 257, 3000, 3000, 140_001]
REALS = [*INTS, F16, F32, F32, F32, F64, F64, F64]


def random_weights(rng, shape, dtypes):
    """Whole numbers, whose sums are exact in any order. Half of the time there are none."""
    if rng.random() < 0.5:
        return None
    dtype = pick(rng, dtypes)
    weights = rng.integers(-3, 4, shape)
    if dtype.kind == "c":
        weights = weights + 1j * rng.integers(-3, 4, shape)
    return np.asarray(weights).astype(dtype)


def scattered(rng, array):
    return None if array is None else put(scatter(rng, array))


def random_edges(rng):
    """Ascending float64 that are even, random, crowded or repeated, and may end at infinity."""
    count = pick(rng, [1, 2, 3, 11, 100, 1000])
    edges = pick(
        rng,
        [
            np.linspace(-7, 9, count),
            np.sort(rng.uniform(-9, 9, count)),
            np.geomspace(1e-30, 9, count),
            np.sort(rng.integers(-9, 9, count)).astype(F64),
            np.sort(np.append(rng.uniform(-9, 9, count), 1 + rng.random(count // 8) / 1e6)),
        ],
    )
    if rng.random() < 0.15:
        edges[0] = pick(rng, [-np.inf, -1.7e308])
    if rng.random() < 0.15:
        edges[-1] = pick(rng, [np.inf, np.finfo(F64).max])
    return edges


def around(rng, edges, length, dtype):
    """Values of which a third lie on an edge, or next to one. Sometimes they are nearly sorted."""
    array = values(rng, length, dtype)
    near = rng.choice(edges, length).astype(dtype)
    if dtype.kind == "f":
        near = np.nextafter(near, near + rng.integers(-1, 2, length).astype(dtype))
    array = np.where(rng.random(length) < 0.3, near, array)
    if length and rng.random() < 0.3:
        array.sort()
        array[rng.integers(length, size=3)] = values(rng, 3, dtype)
    return array


def count_by_edges(a, edges, weights):
    # NumPy counts by sorting, and its vector sort can leave float16 out of order.
    return np.histogram(a.astype(F32) if a.dtype == F16 else a, edges, weights=weights)[0]


@pytest.mark.parametrize("dtype", [BOOL, *INTS], ids=str)
def test_bincount(dtype, rng):
    for length in LENGTHS:
        most = 1 if dtype == BOOL else min(pick(rng, [0, 9, 300, 50_000]), np.iinfo(dtype).max)
        a = rng.integers(0, most, length, endpoint=True).astype(dtype)
        weights = random_weights(rng, length, [BOOL, INTS[0], F16, F32, F64])
        minlength = pick(rng, [0, 0, 7, 1000])
        want = np.bincount(a.astype(np.int64), weights, minlength)
        want = want if weights is None else want.astype(F64)
        same(ndrs.bincount(scattered(rng, a), scattered(rng, weights), minlength), want)


@pytest.mark.parametrize("repeat", range(3))
def test_equal_bins(repeat, rng):
    compared = 0
    for _ in range(120):
        dtype = pick(rng, REALS)
        count = pick(rng, [1, 2, 3, 7, 10, 64, 1000])
        number = pick(rng, [float, float, int, np.float32, np.float64, np.int16])
        low = rng.uniform(-9, 9)
        ends = (number(low), number(low + pick(rng, [0, 0.1, 3, 17.3])))
        a = around(rng, np.linspace(*ends, count + 1), pick(rng, LENGTHS), dtype)
        if rng.random() < 0.5:
            ends = None
            a = a[np.abs(a.astype(F64)) < 1000]
        weights = random_weights(rng, a.shape, [INTS[2], F32, F64, C64])
        try:
            counts, edges = np.histogram(a, count, ends, weights=weights)
        except ValueError:
            with pytest.raises(ValueError, match="cannot divide"):
                ndrs.histogram(a, count, ends)
            continue
        if edges.dtype == F16:
            # NumPy's estimate of a bin can be off by more than it corrects, so its edges decide.
            counts = count_by_edges(a, edges, weights)
        got = ndrs.histogram(scattered(rng, a), count, ends, weights=scattered(rng, weights))
        same(got[1], edges, f"{dtype} {count} {ends!r}", zeros=False)
        same(got[0], counts, f"{dtype} {count} {ends!r}")
        compared += 1
    assert compared > 90


def test_given_edges(isa, rng):
    for _ in range(100):
        edges = random_edges(rng).astype(pick(rng, [F64, F64, F32]))
        a = around(rng, edges, pick(rng, LENGTHS), pick(rng, REALS))
        weights = random_weights(rng, a.shape, [INTS[0], INTS[3], F64, C128])
        got = ndrs.histogram(
            scattered(rng, a), scattered(rng, edges), weights=scattered(rng, weights)
        )
        same(got[0], count_by_edges(a, edges, weights), f"{a.dtype} {edges}")
        same(got[1], edges)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_that_float64_cannot_tell_apart(dtype, rng):
    start = 2**62
    a = start + rng.integers(0, 9000, 5000).astype(dtype)
    edges = start + np.array([5, 6, 900, 8000], dtype)
    a[:4] = edges
    for arguments in [(edges,), (2, (start + 2048, start + 6144))]:
        for got, want in zip(
            ndrs.histogram(a, *arguments), np.histogram(a, *arguments), strict=True
        ):
            same(got, want)


@pytest.mark.parametrize(
    "call",
    [
        "histogram(m)",
        "histogram(m[0, 0])",
        "histogram(m[:0], 3)",
        "histogram(m > 0, 3)",
        "histogram(m, [])",
        "histogram(m, [0, 1, 1])",
        "histogram(m, 'auto')",
        "histogram(m, 'sturges', (-1, 1))",
        "histogram(m, np.int8(4), m[0, :2] * 0 + [-1, 1])",
        "histogram(m, 5, density=True)",
        "histogram(m, [-2, 0, 0.5], density=1, weights=m * 0 + 2)",
        "bincount(m[0] > 0, minlength=4)",
        "interp(m, [-1, 0, 2], [3, 1, 2], period=1.5)",
        "interp(m[0, 0], [0, 1], [3, 1])",
    ],
)
def test_calls_of_ndrs_and_of_numpy_and_inside_fuse(call, rng, monkeypatch):
    m = rng.standard_normal((20, 30)).astype(F32)
    with warnings.catch_warnings(action="ignore"):
        want = eval(f"np.{call}", {"np": np, "m": m})
    if "'" not in call:
        monkeypatch.delattr("ndrs._numpy._run_in_numpy")

    def run(m, xp=ndrs):
        return eval(f"xp.{call}", {"xp": xp, "np": np, "m": m * 1})

    for got in [run(put(m)), run(put(m), np), ndrs.fuse(run)(put(m))]:
        parts = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
        for got_part, wanted_part in parts:
            same(got_part, wanted_part)


def test_bfloat16_gets_edges_of_float32(rng):
    a = values(rng, 500, BF16, special=False)
    for got, want in zip(
        ndrs.histogram(put(a), 300), np.histogram(a.astype(F32), 300), strict=True
    ):
        same(got, want)


def test_numpys_histogram_keeps_its_own_edges_for_bfloat16():
    a = np.arange(9).astype(BF16)
    same(np.histogram(put(a), 3)[1], np.histogram(a, 3)[1])


def test_the_threads_do_not_change_a_sum_of_weights(rng):
    labels = rng.integers(0, 10, 600_000)
    weights = rng.standard_normal(600_000)
    sums = []
    for threads in [1, 3]:
        ndrs.set_num_threads(threads)
        sums.append(ndrs.bincount(labels, weights))
    same(*sums)
    np.testing.assert_allclose(get(sums[0]), np.bincount(labels, weights), atol=1e-9)


def test_interp(isa, rng):
    for _ in range(100):
        xp = random_edges(rng)
        fp = values(rng, len(xp), pick(rng, [F64, F64, F32, INTS[1]]), special=rng.random() < 0.5)
        x = around(rng, xp, pick(rng, LENGTHS), pick(rng, REALS))
        ends = {name: pick(rng, [None, -5, np.nan]) for name in ["left", "right"]}
        got = get(ndrs.interp(scattered(rng, x), scattered(rng, xp), scattered(rng, fp), **ends))
        # Some builds of NumPy fuse the product and the sum.
        np.testing.assert_allclose(got, np.interp(x, xp, fp, **ends), 1e-9, 1e-12, strict=True)


@pytest.mark.parametrize("period", [None, 3, -7.5])
@pytest.mark.parametrize("dtype", [F32, C64, C128], ids=str)
@pytest.mark.parametrize("count", [1, 2, 40])
def test_interp_of_complex_and_periodic_functions(count, dtype, period, rng):
    x = np.append(rng.uniform(-20, 20, 99), np.nan).reshape(4, 25)
    xp = rng.uniform(-9, 9, count)
    xp = np.sort(xp) if period is None else xp
    fp = values(rng, count, dtype, special=False)
    left = 2 - 1j if dtype.kind == "c" else 2
    got = get(ndrs.interp(x, xp, fp, left, period=period))
    want = np.interp(x, xp, fp, left, period=period)
    for part in [np.real, np.imag]:
        np.testing.assert_allclose(part(got), part(want), 1e-9, 1e-12, strict=True)


def test_interp_between_unsorted_points_stays_in_bounds(rng):
    for _ in range(50):
        xp = values(rng, pick(rng, [2, 3, 50]), F64, special=rng.random() < 0.5)
        got = get(ndrs.interp(rng.uniform(-9, 9, 500), xp, np.full(len(xp), 7)))
        assert (got == 7).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("bincount([1, -2])", ValueError, "one is -2"),
        ("bincount([[1]])", ValueError, "not a vector's"),
        ("bincount([1.0])", TypeError, "must be integers"),
        ("bincount([1], [1, 2])", ValueError, r"weights have shape \(2,\)"),
        ("bincount([1], [1j])", TypeError, "imaginary"),
        ("bincount([1], minlength=-1)", ValueError, "cannot be -1"),
        ("bincount([1], minlength=2**55)", MemoryError, "cannot allocate"),
        ("bincount([2**63 - 1])", ValueError, "too big"),
        ("histogram([1], 0)", ValueError, "at least one bin"),
        ("histogram([1], -3)", ValueError, "cannot be -3"),
        ("histogram([1], 2**55)", MemoryError, "cannot allocate"),
        ("histogram([1], 2**63 - 1)", ValueError, "too big"),
        ("histogram([1], [[1, 2]])", ValueError, "must be a vector"),
        ("histogram([1], [2, 1])", ValueError, "must ascend"),
        ("histogram([1], [1, ndrs.nan])", ValueError, "must ascend"),
        ("histogram([1, ndrs.nan])", ValueError, "not finite"),
        ("histogram([1], 2, (0, ndrs.inf))", ValueError, "not finite"),
        ("histogram([1], 2, (2, 1))", ValueError, "from 2 to 1"),
        ("histogram([1], 2, (1, 2, 3))", ValueError, "a pair"),
        ("histogram([-1e308, 1e308])", ValueError, "cannot divide"),
        ("histogram([1j])", TypeError, "complex128"),
        ("histogram([1], weights=[[1]])", ValueError, "weights have shape"),
        ("histogram([1], 'auto', weights=[1])", TypeError, "'auto'"),
        ("interp(1, [], [])", ValueError, "not empty"),
        ("interp(1, [1, 2], [1])", ValueError, "one length"),
        ("interp(1j, [1], [1])", TypeError, "must be real"),
        ("interp(1, [1], [1], left=1j)", TypeError, "must be real"),
        ("interp(1, [1], [1], period=0)", ValueError, "period"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"^{call.partition('(')[0]}: .*{message}"):
        eval(f"ndrs.{call}")


@pytest.mark.parametrize("call", ["bincount(x)", "histogram(x)", "interp(x, x, x)"])
def test_a_gpu_is_refused(call, gpu):
    with pytest.raises(RuntimeError, match="move the tensors to the CPU"):
        eval(f"ndrs.{call}", {"ndrs": ndrs, "x": ndrs.arange(3, device="cuda")})
