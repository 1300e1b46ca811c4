"""The names that forward to NumPy."""

import ast
import io
import pickle
from pathlib import Path

import ndrs
import numpy as np
import pytest
from ndrs import _aliases, _composed, _kinds, _native
from ndrs._forwarded import FORWARDED

from . import numpy_calls
from .support import run_python


def test_each_is_numpys_and_hides_nothing_of_ndrs():
    assert len(set(FORWARDED)) == len(FORWARDED)
    for name in FORWARDED:
        assert hasattr(np, name), name
        assert not any(hasattr(own, name) for own in (_native, _aliases, _composed, _kinds)), name
        assert repr(getattr(ndrs, name)) == f"<forwarder to numpy.{name}>"


def test_the_stub_declares_each():
    stub = ast.parse(Path(ndrs.__file__).with_name("_long_tail.pyi").read_text())
    declared = [line.target.id for line in stub.body if isinstance(line, ast.AnnAssign)]
    assert declared == sorted(FORWARDED)


def has_numpy_array(value):
    if isinstance(value, tuple | list):
        return any(map(has_numpy_array, value))
    return isinstance(value, np.ndarray | np.generic)


@pytest.mark.parametrize(
    "call",
    [
        "np.cov(m)",
        "np.cov([[1, 2, 4], [3, 1, 0]])",
        "np.average(m, axis=1, weights=i + 1, returned=True)",
        "np.logspace(0, 2, 3, dtype=np.float32)",
        "np.array_split(v, 2)",
        "np.unravel_index(m.argmax(), m.shape)",
        "np.fromiter(range(3), np.int8)",
        "np.fromfunction(lambda row, column: np.add(row, column), (2, 3))",
        "np.apply_along_axis(np.sum, 0, m)",
        "np.fill_diagonal(m, 7)",
        "np.put(v, [0, 2], s)",
        "np.r_[0:2, v, 5]",
        "np.mgrid[0:2, 0:1:3j]",
        "m[np.ix_(i, i)]",
        "m[np.s_[1:, ::2]]",
        "np.gcd.reduce(i * 6)",
        "np.emath.sqrt(m)",
        "np.isscalar(s), np.isscalar(z), np.isscalar(1)",
        "[value for _, value in np.ndenumerate(v)] == list(v)",
    ],
)
def test_a_forwarded_call_gives_numpys_result_as_tensors(call):
    arrays = numpy_calls.operands(np.dtype("float64"))
    tensors = {name: numpy_calls.to_tensor(array) for name, array in arrays.items()}
    got = [eval(call, {"np": ndrs, **tensors}), list(tensors.values())]
    want = [eval(call, {"np": np, **arrays}), list(arrays.values())]
    numpy_calls.assert_matches(got, want)
    assert not has_numpy_array(got)


def test_text_goes_out_and_comes_back():
    x = ndrs.arange(6.0).reshape(2, 3)
    text = io.StringIO()
    ndrs.savetxt(text, x)
    text.seek(0)
    loaded = ndrs.loadtxt(text)
    assert isinstance(loaded, ndrs.Tensor)
    ndrs.testing.assert_array_equal(loaded, x)
    with pytest.raises(AssertionError):
        ndrs.testing.assert_allclose(loaded, x + 1)


def test_a_forwarder_pickles():
    assert pickle.loads(pickle.dumps(ndrs.cbrt))(8).item() == 2


def test_a_gpu_tensor_is_refused(gpu):
    with pytest.raises(TypeError, match="cuda"):
        ndrs.cbrt(ndrs.ones(2, device="cuda"))


def test_numpy_is_imported_by_the_first_call_and_no_sooner():
    printed = run_python("""
        import inspect, sys
        import ndrs as np
        for value in vars(np).values():
            inspect.isclass(value), callable(value), hasattr(value, "__wrapped__")
        np.hstack([np.array([1], dtype=float), np.diag(np.tri(2))])
        print("numpy" in sys.modules, np.cbrt(8), "numpy" in sys.modules)
    """)
    assert printed == "False 2.0 True"
