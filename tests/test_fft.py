"""`ndrs.fft` against `numpy.fft`, and against the definition."""

import ndrs
import numpy as np
import pytest

from .support import (
    C64,
    C128,
    DTYPES,
    F16,
    F32,
    F64,
    NARROW,
    REALS,
    get,
    pick,
    put,
    random_shape,
    run_python,
    same,
    scatter,
    values,
)

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL_AXES = [name + suffix for name in ONE_AXIS[:4] for suffix in "n2"]
NORMS = [None, "backward", "ortho", "forward"]


def takes_only_reals(name):
    return name.startswith(("rfft", "ihfft"))


def random_input(rng, name, shape):
    dtype = pick(rng, REALS if takes_only_reals(name) else DTYPES)
    if rng.random() < 0.5:
        dtype = pick(rng, [F32, F64] if takes_only_reals(name) else [C64, C128])
    return values(rng, shape, dtype, special=False)


def assert_transform(name, array, x, *arguments):
    """Compares with NumPy's transform in double precision, which must raise where ndrs does."""
    note = f"{name} of {array.dtype} {array.shape}, {arguments}"
    try:
        want = getattr(np.fft, name)(
            array.astype(C128 if array.dtype.kind == "c" else F64), *arguments
        )
    except ValueError:
        with pytest.raises(ValueError):
            getattr(ndrs.fft, name)(x, *arguments)
        return
    result = getattr(ndrs.fft, name)(x, *arguments)
    assert result.device == x.device and result.is_contiguous(), note
    got = get(result)
    real_dtype = F32 if array.dtype in [*NARROW, F32, C64] else F64
    dtype = np.result_type(real_dtype, C64) if want.dtype.kind == "c" else real_dtype
    assert (got.shape, got.dtype) == (want.shape, dtype), note
    # The terms that a cut drops, and the parts that are ignored, add to no error.
    scale = max(np.linalg.norm(want.ravel()), 1)
    assert np.linalg.norm((got - want).ravel()) <= 20 * np.finfo(dtype).eps * scale, note


@pytest.mark.parametrize("name", ONE_AXIS)
def test_along_one_axis(name, rng, device):
    for _ in range(150):
        array = random_input(rng, name, random_shape(rng) or (6,))
        axis = int(rng.integers(-array.ndim, array.ndim))
        # NumPy pads an empty axis with whatever its buffer holds.
        n = (
            pick(rng, [None, int(rng.integers(1, 2 * array.shape[axis] + 3))])
            if array.size
            else None
        )
        x = put(scatter(rng, array), device)
        assert_transform(name, array, x, n, axis, pick(rng, NORMS))
        same(x, array)


@pytest.mark.parametrize("name", SEVERAL_AXES)
def test_along_several_axes(name, rng, device):
    for _ in range(60):
        shape = tuple(rng.integers(1, 14, rng.integers(2, 5)))
        array = random_input(rng, name, shape)
        x = put(scatter(rng, array), device)
        # An axis may repeat.
        axes = rng.integers(-array.ndim, array.ndim, rng.integers(1, 4)).tolist()
        s = pick(rng, [None, [pick(rng, [-1, 1, 2, 5, 8, 15]) for _ in axes]])
        assert_transform(name, array, x, s, axes, pick(rng, NORMS))
        assert_transform(name, array, x)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_every_kind_of_length(name, dtype, rng):
    dtype = dtype if takes_only_reals(name) else np.result_type(dtype, C64)
    for n in [*range(1, 140), 400, 1009, 2 * 1423, 4096, 3**8, 65_537, 2**18, 270_000, 300_007]:
        array = values(rng, (2 if n < 10_000 else 1, n), dtype, special=False)
        assert_transform(name, array, put(array), n)


def test_the_definition(rng):
    for n in [1, 2, 7, 12, 101]:
        x = values(rng, (n,), C128, special=False)
        matrix = np.exp(-2j * np.pi * (np.outer(range(n), range(n)) % n) / n)
        np.testing.assert_allclose(get(ndrs.fft.fft(x)), matrix @ x, atol=1e-12)
        np.testing.assert_allclose(get(ndrs.fft.ifft(x)), matrix.conj() @ x / n, atol=1e-12)


@pytest.mark.parametrize("shape", [(300, 257), (5, 70, 300), (70_000, 3), (3, 70_000), (300_000,)])
def test_the_threads_change_no_result(shape, rng):
    array = values(rng, shape, F32, special=False)
    for name in ["fftn", "rfftn", "irfftn"]:
        ndrs.set_num_threads(1)
        alone = getattr(ndrs.fft, name)(array)
        ndrs.set_num_threads(3)
        same(getattr(ndrs.fft, name)(array), alone)
        assert_transform(name, array, put(array))


def test_broadcast_and_empty_inputs_and_lists():
    row = np.arange(5.0)
    repeated = ndrs.broadcast_to(ndrs.asarray(row), (3, 5))
    assert_transform("rfftn", np.broadcast_to(row, (3, 5)), repeated)
    same(ndrs.fft.fft(ndrs.broadcast_to(ndrs.ones(1), (2**40,)), n=2), [2 + 0j, 0])
    same(ndrs.fft.fft([1, 1]), [2 + 0j, 0])
    same(ndrs.fft.irfft(ndrs.ones((2, 0), C64), n=3), np.zeros((2, 3), F32))
    same(ndrs.fft.rfft(ndrs.ones((0, 2**40))), np.zeros((0, 2**39 + 1), C128))
    same(ndrs.fft.fftn(row, axes=()), row)


def test_lengths_without_axes_are_for_the_last_ones(rng):
    array = values(rng, (3, 4, 5), F64, special=False)
    for name in SEVERAL_AXES:
        function = getattr(ndrs.fft, name)
        same(function(array, s=(2, 7)), function(array, s=(2, 7), axes=(1, 2)))


@pytest.mark.parametrize("name", ["irfft", "hfft"])
@pytest.mark.parametrize("n", [8, 9])
def test_the_parts_that_must_be_real_are_ignored(name, n, rng):
    half = values(rng, (5,), C128, special=False)
    want = getattr(ndrs.fft, name)(half, n)
    half.imag[[0, 4] if n == 8 else 0] = np.nan
    same(getattr(ndrs.fft, name)(half, n), want)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_number_that_is_not_finite_spoils_its_own_lane(name, bad, rng):
    for n in [4, 9, 64, 101]:
        for axis in [0, 1]:
            clean = values(rng, (n, n), F32, special=False)
            array = clean.copy()
            array[1, 1] = bad
            got = np.moveaxis(get(getattr(ndrs.fft, name)(array, n, axis)), axis, 1)
            want = np.moveaxis(get(getattr(ndrs.fft, name)(clean, n, axis)), axis, 1)
            np.testing.assert_array_equal(np.delete(got, 1, 0), np.delete(want, 1, 0))
            reference = np.moveaxis(getattr(np.fft, name)(array, n, axis), axis, 1)
            # A term to which the number adds exactly 0 may be finite in NumPy.
            assert not (np.isfinite(got[1]) & ~np.isfinite(reference[1])).any()


def test_inside_fuse(rng):
    x = put(values(rng, (40, 50), F32, special=False))

    def smooth(x):
        spectrum = ndrs.fft.rfft2(x * 2) * ndrs.fft.rfftfreq(50, dtype=F32)
        return ndrs.fft.fftshift(ndrs.fft.irfft2(spectrum) + 1)

    same(ndrs.fuse(smooth)(x), smooth(x))


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name, device):
    for n in [1, 2, 7, 8, 300_001]:
        for d in [1, 0.1, -3.0, np.float64(2.5)]:
            want = getattr(np.fft, name)(n, d)
            same(getattr(ndrs.fft, name)(n, d, device=device), want)
            same(getattr(ndrs.fft, name)(n, d=d, dtype=F32), want.astype(F32))


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(name, rng, device):
    for _ in range(100):
        array = values(rng, random_shape(rng) or (3,), pick(rng, DTYPES))
        some = rng.integers(-array.ndim, array.ndim, rng.integers(1, 3)).tolist()
        axes = pick(rng, [None, some, some[0]])
        x = put(scatter(rng, array), device)
        same(getattr(ndrs.fft, name)(x, axes), getattr(np.fft, name)(array, axes))
    same(getattr(ndrs.fft, name)(ndrs.asarray(2.0)), 2.0)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: ndrs.fft.fft(x, 0)),
        (ValueError, lambda x: ndrs.fft.rfft(x, -1)),
        (ValueError, lambda x: ndrs.fft.fft(x[:, :0])),
        (ValueError, lambda x: ndrs.fft.irfft(x[:, :1])),
        (ValueError, lambda x: ndrs.fft.fft(x, norm="unit")),
        (ValueError, lambda x: ndrs.fft.fft(x, 2**62)),
        (ValueError, lambda x: ndrs.fft.fft(x, 2**70)),
        (MemoryError, lambda x: ndrs.fft.fft(x, 2**50)),
        (MemoryError, lambda x: ndrs.fft.irfftn(x, (2**50, 2))),
        (IndexError, lambda x: ndrs.fft.fft(x, axis=2)),
        (IndexError, lambda x: ndrs.fft.fft(x[0, 0])),
        (IndexError, lambda x: ndrs.fft.fft2(x[0])),
        (IndexError, lambda x: ndrs.fft.rfftn(x, axes=())),
        (IndexError, lambda x: ndrs.fft.fftshift(x, 2)),
        (ValueError, lambda x: ndrs.fft.fftn(x, (2, 2), (0,))),
        (ValueError, lambda x: ndrs.fft.fftn(x, (2, 0))),
        (ValueError, lambda x: ndrs.fft.fftn(x, (-2, 2))),
        (TypeError, lambda x: ndrs.fft.fft(x, 2.0)),
        (TypeError, lambda x: ndrs.fft.rfft(x * 1j)),
        (TypeError, lambda x: ndrs.fft.ihfft(x * 1j)),
        (TypeError, lambda x: ndrs.fft.fft(np.zeros(2, [("a", "f4")]))),
        (ValueError, lambda x: ndrs.fft.fftfreq(0)),
        (MemoryError, lambda x: ndrs.fft.fftfreq(2**55)),
        (TypeError, lambda x: ndrs.fft.fftfreq(4, 1j)),
        (TypeError, lambda x: ndrs.fft.rfftfreq(4, dtype="int64")),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call(ndrs.ones((2, 3)))


@pytest.mark.parametrize("name", [*ONE_AXIS, *SEVERAL_AXES, "fftshift", "ifftshift"])
def test_numpys_functions_run_in_ndrs(name, rng):
    array = values(rng, (6, 37), F32, special=False)
    function = getattr(np.fft, name)
    keywords = {"axes": 1} if "shift" in name else {"norm": "ortho"}
    x = put(array)
    same(function(x, **keywords), getattr(ndrs.fft, name)(x, **keywords))
    assert "shift" in name or name.rstrip("n2") in str(ndrs.explain(function, x))
    assert function(put(array.astype(F16))).dtype == function(array.astype(F16)).dtype


@pytest.mark.posix
@pytest.mark.heavy
def test_forking_while_other_threads_plan():
    printed = run_python("""
        import itertools, ndrs, os, signal, threading
        x, done = ndrs.ones((300, 200)), threading.Event()

        def churn():
            for n in itertools.cycle(range(200, 300)):
                if done.is_set():
                    return
                ndrs.fft.rfft(x, n)

        threads = [threading.Thread(target=churn) for _ in range(2)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(0 if abs(ndrs.fft.fft2(x)[0, 0].item() - x.size) < 1e-6 else 1)
            statuses.add(os.wait()[1])
        done.set()
        print(statuses)
    """)
    assert printed == "{0}"
