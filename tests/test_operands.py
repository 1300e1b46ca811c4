"""Beside an array that is more than its elements, a tensor acts as a NumPy array does."""

import operator

import ndrs
import numpy as np
import pytest

from .support import same

NAMES = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le eq ne gt ge matmul"
OPERATORS = [getattr(operator, name) for name in NAMES.split()] + [divmod, np.add, np.maximum]


class Labelled(np.lib.mixins.NDArrayOperatorsMixin):
    """Like a pandas Series, it is no `ndarray`, and its ufuncs take only types that it knows."""

    def __init__(self, elements):
        self.elements = elements

    def __array__(self, dtype=None, copy=None):
        return self.elements

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not all(isinstance(one, Labelled | np.ndarray | np.generic) for one in inputs):
            return NotImplemented
        return Labelled(ufunc(*map(np.asarray, inputs)))

    def __repr__(self):
        return f"Labelled({self.elements!r})"


def masked(elements):
    return np.ma.masked_array(elements, [[0, 1], [0, 0]])


@pytest.mark.parametrize("make", [masked, Labelled])
@pytest.mark.parametrize("function", OPERATORS, ids=lambda function: function.__name__)
def test_a_rich_operand_decides_the_result(function, make):
    a = np.array([[5, 6], [7, 8]])
    rich = make(np.array([[1, 2], [3, 7]]))
    assert repr(function(ndrs.asarray(a), rich)) == repr(function(a, rich))
    assert repr(function(rich, ndrs.asarray(a))) == repr(function(rich, a))


def test_a_scalar_keeps_a_mask_too():
    total = ndrs.ones(2).sum()
    total += masked(np.ones((2, 2)))
    assert total.tolist() == [[3, None], [3, 3]]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_scalar_scales_a_matrix():
    assert repr(np.matrix([[1, 2]]) * ndrs.arange(3)[2]) == "matrix([[2, 4]])"


def test_an_in_place_operator_writes_the_elements_as_numpy_does():
    a = np.ones((2, 2))
    x = ndrs.ones((2, 2))
    for target in (a, x):
        target += masked(np.full((2, 2), 2.0))
    same(x, a)


def test_a_memmap_is_only_its_elements(tmp_path):
    mapped = np.memmap(tmp_path / "raw", "float64", "w+", shape=2)
    same(ndrs.ones(2) + mapped, [1.0, 1.0])
