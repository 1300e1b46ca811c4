"""The short cuts that small calls take give what NumPy and the general path give."""

import itertools
import operator
import threading

import ndrs
import numpy as np
import pytest

from .support import (
    BF16,
    DTYPES,
    F16,
    F32,
    F64,
    INTS,
    NARROW,
    REALS,
    pick,
    run_python,
    scatter,
    values,
)

SHAPES = [(), (1,), (7,), (65,), (5, 1), (9, 11), (3, 4, 5), (2, 3, 1, 4, 5), (40, 130)]


def stretchable(rng, shape):
    """A shape that broadcasts to `shape`."""
    if rng.random() < 0.6:
        return shape
    trailing = shape[rng.integers(len(shape) + 1) :]
    return tuple(extent if rng.random() < 0.6 else 1 for extent in trailing)


def random_tensor(rng, shape, dtype):
    return ndrs.asarray(scatter(rng, values(rng, shape, dtype)))


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    got, want = np.asarray(got), np.asarray(want)
    if got.dtype in NARROW:
        got, want = got.astype(F32), want.astype(F32)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", ["add", "multiply", "divide", "maximum", "less", "logical_or"])
def test_mixed_operands_give_what_a_fused_op_does(name):
    # Inside `fuse`, every op takes the general path.
    op = getattr(ndrs, name)
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(400):
        shape = pick(rng, SHAPES)
        x = random_tensor(rng, shape, pick(rng, REALS))
        y = random_tensor(rng, stretchable(rng, shape), pick(rng, [x.dtype.dtype, *REALS[::3]]))
        operands = pick(rng, [(x, y), (y, x), (x, 3), (0.1, x)])
        want = ndrs.fuse(op)(*operands)
        assert_same(op(*operands), want)
        out = random_tensor(rng, shape, want.dtype.dtype)
        assert op(*operands, out=out) is out
        assert_same(out, want)


@pytest.mark.parametrize("dtype", [*INTS, F32, F64, "complex64", "complex128"], ids=str)
def test_a_number_reaches_every_element_of_a_long_operand(dtype):
    rng = np.random.default_rng(2)
    for size in [1, 2, 127, 128, 129, 512, 513, 2047, 2048, 2049, 5000]:
        array = rng.integers(0, 9, size).astype(dtype)
        x = ndrs.asarray(array, copy=True)
        assert_same(x + 3, array + 3)
        assert_same(9 - x, 9 - array)
        assert_same(x == 3, array == 3)
        assert_same(ndrs.where(x == 3, 7, x), np.where(array == 3, 7, array))
        assert_same(ndrs.where(x == 3, x, 7), np.where(array == 3, array, 7))


def test_results_keep_their_values_while_others_come_and_go():
    rng = np.random.default_rng(3)
    array = np.arange(1000.0)
    x = ndrs.asarray(array, copy=True)
    makers = [
        lambda x, at: x[at],
        lambda x, at: x[at] * 2,
        lambda x, at: x[at:] + 1,
        lambda x, at: (x + at)[::7],
        lambda x, at: np.asarray(x[at:] - 1),
        lambda x, at: ndrs.asarray(np.asarray(x[at:] * 3)),
    ]
    kept = []
    for _ in range(5):
        for at in rng.integers(1000, size=400).tolist():
            make = pick(rng, makers)
            kept.append((make(x, at), make(array, at)))
        # Another thread drops some, and ends with their allocations.
        thread = threading.Thread(target=kept.__delitem__, args=[slice(None, None, 2)])
        thread.start()
        thread.join()
        del kept[::2]
    for got, want in kept:
        assert np.array_equal(got, want)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64, INTS[0], INTS[3]], ids=str)
def test_a_destination_may_overlap_the_operands(dtype):
    rng = np.random.default_rng(0)
    parts = [np.s_[:-1, :-1], np.s_[1:, 1:], np.s_[:0:-1, 1:], np.s_[1:, :0:-1]]
    operands = [*parts, np.s_[0, 1:], np.s_[1:, :1], np.s_[3, 3, ...]]
    for out, left, right in itertools.product(parts, operands, operands):
        array = rng.integers(-50, 50, (9, 9)).astype(dtype)
        x = ndrs.asarray(array, copy=True)
        array[out] = array[left] - array[right].T
        ndrs.subtract(x[left], x[right].T, out=x[out])
        assert_same(x, array)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_assignment_writes_only_its_own_elements(dtype):
    rng = np.random.default_rng(1)
    for _ in range(100):
        shape = pick(rng, SHAPES[1:])
        array = values(rng, shape, dtype)
        x = ndrs.asarray(scatter(rng, array.copy()))
        entries = [0, -1, slice(None), slice(None, None, -1), slice(1, None, 2)]
        choices = entries[:2] if rng.random() < 0.4 else entries
        key = tuple(pick(rng, choices) for _ in shape)
        value = values(rng, stretchable(rng, array[key].shape), dtype)
        if rng.random() < 0.3:
            array[key] = x[key] = 1
        else:
            array[key] = value
            x[key] = ndrs.asarray(scatter(rng, value))
        assert x.tobytes() == array.tobytes()


def test_a_refused_element_assignment_changes_nothing():
    x = ndrs.zeros((2, 3), "uint8")
    with pytest.raises(OverflowError):
        x[0, 0] = 256
    with pytest.raises(IndexError):
        x[0, 3] = 1
    with pytest.raises(IndexError):
        x[0, 2**70] = 1
    with pytest.raises(ValueError, match="read-only"):
        ndrs.broadcast_to(x, (2, 3))[0, 0] = 1
    assert not x.any()


def test_setting_an_element_waits_for_ops_that_another_thread_has_put_off():
    x = ndrs.ones(4)

    @ndrs.fuse
    def doubled_before_a_write(x):
        result = x * 2
        for write in [lambda: x.__setitem__(0, 5), lambda: operator.iadd(x, 1), lambda: x.fill(9)]:
            thread = threading.Thread(target=write)
            thread.start()
            thread.join()
            result = result + x
        return result

    assert doubled_before_a_write(x).tolist() == [2 + 5 + 6 + 9, *[2 + 1 + 2 + 9] * 3]


def test_an_iterator_reads_each_element_when_it_gets_there():
    x = ndrs.arange(3)
    items = iter(x)
    first = next(items)
    x[...] = 7
    assert operator.length_hint(items) == 2
    assert [first, *items] == [0, 7, 7]
    assert next(items, None) is None


@pytest.mark.parametrize(
    "numbers",
    [
        [True, 2],
        [1, 2.5],
        [[1, 2], [3, 4j]],
        [1, 2**63],
        [-1, 2**63, 0.5],
        [1.5, 2, True],
        [[], []],
    ],
    ids=str,
)
def test_a_list_takes_the_dtype_of_all_its_numbers(numbers):
    want = np.array(numbers, np.uint64 if numbers == [1, 2**63] else None)
    assert_same(ndrs.asarray(numbers), want)


def test_a_list_that_shrinks_while_it_is_read_is_refused():
    class Shrinking(float):
        def __getattr__(self, name):
            del numbers[2:]
            raise AttributeError(name)

    numbers = [1.0, Shrinking(2), 3.0, 4.0]
    with pytest.raises(ValueError, match="too few values"):
        ndrs.asarray(numbers)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_lists_hold_the_values_of_any_layout(dtype):
    rng = np.random.default_rng(2)
    for shape in [*SHAPES, (0,), (2, 0), (0, 2)]:
        array = values(rng, shape, dtype, special=False)
        want = (array.astype(F32) if dtype in NARROW else array).tolist()
        assert repr(ndrs.asarray(scatter(rng, array)).tolist()) == repr(want)


def test_zeros_do_not_show_a_buffer_that_was_just_freed():
    for size in [200, 1000, 5000]:
        ndrs.ones(size)
        assert not ndrs.zeros(size).any()


@pytest.mark.heavy
def test_pytorch_still_refuses_what_dlpack_cannot_describe():
    import torch

    for tensor in [torch.ones(3, requires_grad=True), torch.ones(3).to_sparse()]:
        with pytest.raises(BufferError):
            ndrs.from_dlpack(tensor)


def test_the_image_module_is_imported_on_first_use():
    printed = run_python(
        """
        import sys
        import ndrs
        from ndrs import image

        print("ndrs.image" in sys.modules)
        print(image.resize is sys.modules["ndrs.image"].resize)
        print(ndrs.image is sys.modules["ndrs.image"], "resize" in dir(image))
        """
    )
    assert printed.split() == ["False", "True", "True", "True"]
