import ml_dtypes
import ndrs
import numpy as np
import pytest

from . import oracle
from .support import (
    BF16,
    BOOL,
    DTYPES,
    E4M3,
    F16,
    F32,
    F64,
    FLOATS,
    HAS_WIDE_LONGDOUBLE,
    INTS,
    NARROW,
    REALS,
    put,
    random_shape,
    same,
    scatter,
    values,
)


def every_pattern(dtype):
    return np.arange(2 ** (8 * dtype.itemsize)).astype(f"u{dtype.itemsize}").view(dtype)


def edges_of(target, source):
    """Each value of a narrow float, each tie between two, and their neighbours in `source`."""
    rungs = oracle.ladder(target)
    points = np.concatenate([rungs, (rungs[1:] + rungs[:-1]) / 2])
    if source in INTS:
        whole = points[(points < np.iinfo(source).max) & (points >= 1)].astype(source)
        near = np.concatenate([whole - 1, whole, whole + 1])
    else:
        points = points.astype(source)
        near = np.concatenate([np.nextafter(points, 0), points, np.nextafter(points, np.inf)])
    return near if source.kind == "u" else np.concatenate([near, -near])


@pytest.mark.parametrize("source", [d for d in REALS if d.itemsize <= 2 and d != BOOL], ids=str)
def test_every_8_and_16_bit_pattern(source, backend):
    x = every_pattern(source)
    for target in REALS:
        want = oracle.cast(x, target) if source != target else x
        same(put(x, backend).astype(target), want, f"to {target}")
        # Few elements take another path, and so does a long run of 8-bit values.
        same(put(x[100:200], backend).astype(target), want[100:200], f"to {target}")
        if source.itemsize == 1:
            same(put(np.tile(x, 40), backend).astype(target), np.tile(want, 40), f"to {target}")


@pytest.mark.parametrize("target", NARROW, ids=str)
def test_wide_types_round_once_at_every_tie(target, backend):
    for source in [F32, F64, *(d for d in INTS if d.itemsize >= 4)]:
        x = edges_of(target, source)
        same(put(x, backend).astype(target), oracle.cast(x, target), f"from {source}")


@pytest.mark.parametrize("target", NARROW, ids=str)
def test_float32_agrees_with_ml_dtypes(target, backend, rng):
    bits = rng.integers(0, 2**32, 200_000, dtype=np.uint32)
    x = np.concatenate([bits.view(F32), edges_of(target, F32)])
    same(put(x, backend).astype(target, saturate=False), x.astype(target))


def test_all_pairs_in_any_layout(backend, rng):
    for source in REALS:
        for target in REALS:
            x = scatter(rng, values(rng, random_shape(rng), source))
            got = put(x, backend).astype(target)
            same(got, oracle.cast(x, target) if source != target else x, f"{source} to {target}")
            assert got.is_contiguous()


def test_floats_saturate_at_each_integer_limit(backend):
    for source in [F32, F64]:
        limits = np.array(
            [sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)],
            source,
        )
        x = np.concatenate([limits, limits - 1, limits + 1, limits - 0.5, np.nextafter(limits, 0)])
        x = np.tile(np.append(x, [np.nan, np.inf, -np.inf, -0.9, 0.9]).astype(source), 9)
        for target in INTS:
            same(put(x, backend).astype(target), oracle.cast(x, target), f"{source} to {target}")


@pytest.mark.parametrize("saturate", [True, False])
def test_saturate_for_every_float(saturate, backend, rng):
    for source in REALS:
        for target in FLOATS:
            x = values(rng, (700,), source)
            got = put(x, backend).astype(target, saturate=saturate)
            same(got, oracle.cast(x, target, saturate), f"{source} to {target}")


def test_known_traps(backend):
    def cast(numbers, source, target, **options):
        return put(np.array(numbers, source), backend).astype(target, **options).tolist()

    assert cast([-2, 300, np.nan, np.inf], F32, "uint8") == [0, 255, 0, 255]
    assert cast([2047.5 - 2**-26], F64, F16) == [2047]
    assert cast([1 + 2**-8 + 2**-30], F64, BF16) == [1.0078125]
    assert cast([464, 465, 1000, np.inf], F32, E4M3) == [448] * 4
    unsaturated = cast([464, 465, 1000, np.inf], F32, E4M3, saturate=False)
    assert unsaturated[0] == 448 and np.isnan(unsaturated[1:]).all()


def test_python_numbers_round_once():
    for target in NARROW:
        for source in [F64, np.dtype("int64")]:
            x = edges_of(target, source)[::7]
            same(ndrs.asarray(x.tolist(), dtype=target), oracle.cast(x, target))


def test_any_nonzero_byte_is_true(backend):
    flags = put(np.array([0, 1, 2, 255] * 200, np.uint8), backend).view(ndrs.bool)
    truth = np.array([False, True, True, True] * 200)
    same(flags.astype("int32"), truth.astype("int32"))
    same(flags.astype(F16), truth.astype(F16))
    same(flags == True, truth)  # noqa: E712
    same(~flags, ~truth)
    same(flags & flags[::-1], truth & truth[::-1])
    assert flags.sum().item() == 600


def test_promotion_follows_numpy():
    for a in DTYPES:
        for b in [*DTYPES, True, 1, 1.0, 1j]:
            assert ndrs.result_type(a, b) == oracle.promote(a, b), (a, b)
    assert ndrs.result_type("int8", "uint8", "float16") == np.result_type("i1", "u1", "f2")


def test_dtype_objects():
    for dtype in DTYPES:
        own = getattr(ndrs, dtype.name)
        assert own is ndrs.dtype(dtype) is ndrs.dtype(dtype.name) is ndrs.dtype(dtype.type)
        assert np.dtype(own) == dtype and own == dtype and hash(own) == hash(dtype)
        assert (own.itemsize, str(own)) == (dtype.itemsize, dtype.name)
    for dtype in FLOATS:
        own = ndrs.finfo(dtype)
        theirs = ml_dtypes.finfo(dtype)
        for field in ["bits", "eps", "max", "min", "smallest_normal"]:
            assert getattr(own, field) == float(getattr(theirs, field))
    for dtype in INTS:
        assert (ndrs.iinfo(dtype).min, ndrs.iinfo(dtype).max) == (
            np.iinfo(dtype).min,
            np.iinfo(dtype).max,
        )
    assert ndrs.float32 != None and ndrs.float32 != "nonsense"  # noqa: E711
    for bad in ["nonsense", "U3", object, *[np.longdouble] * HAS_WIDE_LONGDOUBLE]:
        with pytest.raises(TypeError):
            ndrs.dtype(bad)
