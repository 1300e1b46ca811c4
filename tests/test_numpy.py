"""A call of NumPy's that works on arrays gives the same result on tensors."""

from collections import deque

import ndrs
import numpy as np
import pytest

from . import numpy_calls
from .support import COMPLEX, INTS, put, same, values


def differs(call, dtype):
    """Whether a call gives another result on tensors. None if it fails on arrays."""
    try:
        want = numpy_calls.evaluate(call, dtype, lambda array: array)
    except Exception:
        return None
    try:
        numpy_calls.assert_matches(numpy_calls.evaluate(call, dtype, numpy_calls.to_tensor), want)
    except Exception:
        return True
    return False


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64"])
def test_every_function_ufunc_and_ufunc_method(dtype, rng):
    results = {}
    for name, keywords in numpy_calls.functions():
        calls = [f"{name}({arguments})" for arguments in rng.choice(numpy_calls.ARGUMENTS, 4)]
        for arguments in ["m", "m, m"]:
            plain, *with_keywords = numpy_calls.calls(name, keywords, arguments)
            results[plain] = differs(plain, np.dtype(dtype))
            if results[plain] is not None:
                calls += [call for call in with_keywords if rng.random() < 0.3]
        results |= {call: differs(call, np.dtype(dtype)) for call in calls}
    assert [call for call, is_different in results.items() if is_different] == []
    assert list(results.values()).count(False) > 1000


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        ("np.max(m)", "complex64"),
        ("np.clip(m, 0, 2)", "complex128"),
        ("np.less(m, v)", "complex64"),
        ("np.asarray(m, 'float32')", "complex64"),
        ("np.sum(m, keepdims=1)", "float32"),
        ("np.sum(s, axis=0)", "float32"),
        ("np.cumsum(m, dtype=np.longdouble)", "float32"),
        ("np.mean(m, dtype='int8')", "int16"),
        ("np.equal(m, None)", "int16"),
        ("np.reciprocal(m)", "int16"),
        ("np.take(m, b)", "int16"),
        ("np.conj(m)", "bool"),
        ("np.round(m)", "bool"),
    ],
)
def test_numpy_runs_what_ndrs_refuses_or_defines_otherwise(call, dtype):
    assert differs(call, np.dtype(dtype)) is False


def test_a_call_that_numpy_refuses_too_raises():
    x = ndrs.ones(2, "complex64")
    with pytest.raises(np.exceptions.AxisError):
        np.max(x, axis=1)
    with pytest.raises(TypeError):
        np.add(x[0], 1, out=x[0])


def test_a_refusal_on_a_gpu_is_not_left_to_numpy(gpu):
    with pytest.raises(TypeError, match="not supported for int8"):
        np.mean(ndrs.ones(2, device="cuda"), dtype="int8")


def test_outputs_come_back_as_the_objects_that_were_given():
    x = ndrs.arange(3.0)
    quotient = ndrs.zeros(3)
    remainder = np.zeros(3)
    results = np.divmod(x, 2, out=(quotient, remainder))
    assert results[0] is quotient and results[1] is remainder
    assert np.cumsum(x, 0, None, quotient) is quotient


def test_tensors_in_a_deque():
    same(np.vstack(deque([ndrs.ones(2), ndrs.zeros(2)])), [[1.0, 1.0], [0.0, 0.0]])


@pytest.mark.parametrize("dtype", INTS, ids=str)
def test_integers_round_as_pythons_do(dtype, device, rng):
    a = np.concatenate([values(rng, (200,), dtype), np.arange(-125, 126, 5).astype(dtype)])
    for decimals in [-1, -2, -3, -9, -18]:
        wrapped = [round(number, decimals) % 2**64 for number in a.tolist()]
        same(put(a, device).round(decimals), np.array(wrapped, np.uint64).astype(dtype))
    same(put(a, device).round(-400), np.zeros_like(a))


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_numbers_round_by_parts(dtype, device, rng):
    a = values(rng, (6, 5), dtype, special=False) * 10
    for decimals in [-1, 2]:
        same(put(a, device).T.round(decimals), a.T.round(decimals))
