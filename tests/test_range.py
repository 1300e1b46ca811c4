"""Statistics and norms near both ends of each float dtype's range, against exact arithmetic."""

import json

import ml_dtypes
import mpmath
import ndrs
import numpy as np
import pytest
from ndrs import nn
from ndrs._convert.accuracy import ErrorMeter

from .support import BF16, C64, C128, COMPLEX, F16, F32, F64, FLOATS, FP8, NARROW, get, put, same

# Enough bits to add any squares of float64 exactly.
exact = mpmath.mp.clone()
exact.prec = 4400


def extreme_lanes(rng, dtype, length):
    """Rows near the ends of the range, rows whose squares leave it, and ordinary ones."""
    if dtype in COMPLEX:
        real = extreme_lanes(rng, np.finfo(dtype).dtype, length)
        imag = rng.permuted(real, axis=1)
        return np.stack([real, imag], -1).view(dtype)[..., 0]
    info = ml_dtypes.finfo(dtype)
    top = float(info.max)
    normal = float(info.smallest_normal)
    least = float(info.smallest_subnormal)
    rows = []
    for size in [top, top / 8, top**0.5, 1, normal**0.5, normal**0.6, normal * 4, least * 6]:
        rows.append(size * rng.uniform(-1, 1, length))
        rows.append(size * (1 - float(info.eps) * rng.integers(0, 4, length)))
    first = np.arange(length) == 0
    rows += [
        np.full(length, top),
        np.full(length, least),
        np.zeros(length),
        np.where(first, top, -top),
        np.where(np.arange(length) < length // 2, top, -top),
        np.where(first, top, least),
        np.where(first, least, 0),
    ]
    return rng.permutation(np.array(rows)).astype(dtype)


def to_exact(row):
    return [exact.mpmathify(x) for x in row.astype(C128 if row.dtype in COMPLEX else F64).tolist()]


def mean(lane):
    return exact.fsum(lane) / len(lane)


def variance(lane):
    centre = mean(lane)
    return exact.fsum((x - centre for x in lane), absolute=True, squared=True) / (len(lane) - 1)


def assert_near(got, want, dtype, slack=0, note=""):
    """`got` is within `slack` and a few roundings of `want`, or infinite if that overflows."""
    if dtype in COMPLEX:
        for part in ["real", "imag"]:
            real = np.finfo(dtype).dtype
            assert_near(getattr(got, part), getattr(want, part), real, slack, note)
        return
    info = ml_dtypes.finfo(dtype)
    roundings = 1 if dtype in NARROW else 6
    bound = abs(want) * roundings * float(info.eps) + float(info.smallest_subnormal) + slack
    got = float(got)
    if np.isinf(got):
        is_right = want * np.sign(got) + bound >= float(info.max)
    else:
        is_right = abs(got - want) <= bound
    assert is_right, f"{note}: {got} is not {mpmath.nstr(want, 17)}"


def accumulator_eps(dtype):
    return float(np.finfo(F64 if dtype in (F64, C128) else F32).eps)


def fused(function):
    """`function` inside `fuse`, with a pending input and a pending use of its result."""
    return ndrs.fuse(lambda x: +function(ndrs.where(True, x, x)))


STATISTICS = {
    "sum": (ndrs.sum, exact.fsum),
    "mean": (ndrs.mean, mean),
    "var": (lambda x, axis: ndrs.var(x, axis, correction=1), variance),
    "std": (lambda x, axis: ndrs.std(x, axis, correction=1), lambda x: exact.sqrt(variance(x))),
}


def check_statistic(name, rows, want, got, note):
    got = get(got)
    for row, wanted, value in zip(rows, want, got.ravel(), strict=True):
        slack = 0
        if name in ("sum", "mean"):
            # A sum's error is relative to the magnitudes of its terms.
            magnitude = exact.fsum(row, absolute=True) / (len(row) if name == "mean" else 1)
            slack = 4 * accumulator_eps(got.dtype) * magnitude
        assert_near(value, wanted, got.dtype, slack, f"{note} of {float(abs(row[0]))}, …")


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEX], ids=str)
@pytest.mark.heavy
def test_statistics(name, dtype, backend, rng):
    function, oracle = STATISTICS[name]
    for length in [3, 130]:
        a = extreme_lanes(rng, dtype, length)
        rows = [to_exact(row) for row in a]
        want = [oracle(row) for row in rows]
        by_rows = put(a, backend)
        by_columns = put(np.ascontiguousarray(a.T), backend)
        results = {
            "rows": function(by_rows, 1),
            "columns": function(by_columns, 0),
            "fused rows": fused(lambda x: function(x, 1))(by_rows),
            "fused columns": fused(lambda x: function(x, 0))(by_columns),
            "each alone": ndrs.stack([function(row, None) for row in by_rows]),
        }
        for note, got in results.items():
            check_statistic(name, rows, want, got, f"{length} {note}")


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_long_lanes_that_threads_share(dtype, device):
    info = np.finfo(dtype)
    count = 150_000
    for size in [float(info.max) / 4, float(info.smallest_normal) * 4]:
        low, high = to_exact(np.array([size, 3 * size], dtype))
        a = np.ones((2 * count, 2), dtype)
        a[:count, 0] = size
        a[count:, 0] = 3 * size
        for x in [put(a, device), put(np.asfortranarray(a), device)]:
            assert_near(get(x.mean(0))[0], (low + high) / 2, dtype)
            assert_near(get(x.std(0))[0], (high - low) / 2, dtype)
            assert (x.mean(0)[1].item(), x.std(0)[1].item()) == (1, 0)


def test_several_axes_and_a_requested_dtype(device):
    x = put(np.full((3, 5, 140), 2.0**127), device)
    for axes in [(0, 2), (0, 1), (1, 2), 1]:
        assert (get(x.mean(axes, dtype=F32)) == 2.0**127).all()
        assert (get(x.astype(F32).mean(axes, dtype=C64)) == 2.0**127).all()


def test_a_lane_does_not_depend_on_the_others(backend, rng):
    a = rng.standard_normal((40, 200)).astype(F32) * F32.type(1e-15)
    b = a.copy()
    b[0] = rng.uniform(-3e38, 3e38, 200)
    b[1] = np.nan
    for function, _ in STATISTICS.values():
        same(function(put(b, backend), 1)[2:], function(put(a, backend), 1)[2:])


def test_infinities_and_nan_propagate(backend):
    inf = np.inf
    x = put(np.array([[inf, 1], [-inf, 3e38], [inf, -inf], [np.nan, 1]], F32), backend)
    for name in ["sum", "mean"]:
        same(getattr(x, name)(1), np.array([inf, -inf, np.nan, np.nan], F32))
    for result in [x.var(1), x.std(1), nn.layer_norm(x), nn.layer_norm(x, eps=0)]:
        assert np.isnan(get(result)).all()


def test_a_fused_sum_that_is_retried_keeps_its_other_results(backend):
    def body(x):
        doubled = x * 2
        return doubled, doubled.mean(1), doubled - doubled.mean(1, keepdims=True)

    a = np.full((50, 300), 2.0**126, F32)
    doubled, means, centred = ndrs.fuse(body)(put(a, backend))
    same(doubled, 2 * a)
    same(means, 2 * a[:, 0])
    same(centred, 0 * a)


def exact_norm(name, lane, eps):
    centre = mean(lane) if name == "layer_norm" else 0
    root = exact.sqrt(mean([(x - centre) ** 2 for x in lane]) + eps)
    return [(x - centre) / root if root else None for x in lane]


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_norms(name, dtype, backend, rng):
    result = F32 if dtype in FP8 else dtype
    tiny = float(ml_dtypes.finfo(F64 if dtype == F64 else F32).smallest_normal)
    for length in [3, 17]:
        a = extreme_lanes(rng, dtype, length)
        x = put(a, backend)
        for eps in [1e-5, 0, tiny / 1024, 1e80]:

            def norm(x, eps=eps):
                return getattr(nn, name)(x, eps=eps)

            got = get(norm(x))
            assert got.dtype == result
            same(fused(norm)(x), got)
            for row, values in zip(a, got, strict=True):
                want = exact_norm(name, to_exact(row), eps)
                if want[0] is None:
                    assert np.isnan(values.astype(F64)).all()
                    continue
                # Centring has an error that is relative to the row's spread.
                slack = 4 * accumulator_eps(dtype) * max(map(abs, want)) + tiny / 1024
                for value, wanted in zip(values, want, strict=True):
                    assert_near(value, wanted, result, slack, f"eps={eps} of {row[:3]}")


def test_a_huge_row_takes_the_weight_and_the_bias(backend):
    for length in [2, 32]:
        signs = np.resize([1, -1], length).astype(F32)
        weight = np.arange(length, dtype=F32)
        x = put(signs * F32.type(2.0**100), backend)
        parameters = [put(weight, backend), put(weight + 1, backend)]
        same(nn.layer_norm(x, *parameters), signs * weight + (weight + 1))
        same(nn.rms_norm(x, parameters[0]), signs * weight)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_softmax(dtype, backend, rng):
    # The exponential of a huge number is slow at full precision, and needs none of it.
    with exact.workprec(200):
        for length in [3, 17]:
            a = extreme_lanes(rng, dtype, length)
            for axis, x in [(1, put(a, backend)), (0, put(np.ascontiguousarray(a.T), backend))]:
                plain = np.moveaxis(get(nn.softmax(x, axis)), axis, 1)
                logs = np.moveaxis(get(nn.log_softmax(x, axis)), axis, 1)
                for row, probabilities, logarithms in zip(a, plain, logs, strict=True):
                    lane = to_exact(row)
                    shifted = [x - max(lane) for x in lane]
                    total = exact.fsum(exact.exp(max(x, -2000)) for x in shifted)
                    slack = 4 * accumulator_eps(dtype)
                    for x, got, got_log in zip(shifted, probabilities, logarithms, strict=True):
                        assert_near(got, exact.exp(max(x, -2000)) / total, dtype, slack)
                        assert_near(got_log, x - exact.log(total), dtype, slack)


@pytest.mark.parametrize("dtype", [BF16, F32, F64], ids=str)
def test_guarded_statistics_of_rows_are_one_pass(dtype, device):
    x = put(np.ones((32, 300), dtype), device)
    for function in [
        ndrs.mean,
        lambda x: x.var(1),
        lambda x: x.std(1),
        nn.layer_norm,
        lambda x: nn.layer_norm(x, eps=0),
        lambda x: nn.rms_norm(x, eps=0),
    ]:
        assert len(ndrs.explain(function, x)) == 1


def test_inspect_gives_the_mean_of_tiny_values(tmp_path, command):
    np.save(tmp_path / "a.npy", np.resize([1e-320, 3e-320], 100_000))
    [row] = json.loads(command("inspect", tmp_path / "a.npy", "--stats", "--json"))["tensors"]
    assert row["mean"] == (1e-320 + 3e-320) / 2


def test_the_error_of_converting_tiny_values():
    tiny = ndrs.full(100, 1e-30, F32)
    meter = ErrorMeter("tiny")
    meter.add(tiny, tiny.astype(F16))
    assert meter.relative_error() == 1
