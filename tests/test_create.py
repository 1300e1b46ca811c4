import array

import ndrs
import numpy as np
import pytest

from .support import DTYPES, F32, F64, get, same


@pytest.mark.parametrize("order", ["C", "F"])
def test_constant_tensors(order, device):
    for dtype in DTYPES:
        for shape in [(), (0, 2), (3, 1, 5), (300, 200)]:
            options = {"dtype": dtype, "order": order}
            x = ndrs.full(shape, 3, device=device, **options)
            same(x, np.full(shape, 3, **options))
            assert x.size == 0 or x.strides == np.zeros(shape, **options).strides
            same(ndrs.ones(shape, device=device, **options), np.ones(shape, dtype))
            same(ndrs.zeros_like(x), np.zeros(shape, dtype))
    same(ndrs.full((2, 2), [1.5, -0.0], device=device), np.full((2, 2), [1.5, -0.0]))


@pytest.mark.parametrize("size", [100, 50_000, 2_000_000])
def test_new_tensors_never_show_old_memory(size, device):
    for make in [ndrs.empty, ndrs.zeros]:
        ndrs.full(size, 7.0, device=device)
        assert not get(make(size, device=device)).any()


def test_allocations_are_aligned():
    for size in [1, 100, 200_000, 3_000_000]:
        assert ndrs.ones(size, "uint8").numpy().ctypes.data % 64 == 0


@pytest.mark.parametrize(
    "args",
    [(5,), (0,), (2, 11, 3), (5, -5, -2), (3, 1), (0, 1, 0.1), (2.5,), (2**62, 2**62 + 3)],
    ids=str,
)
def test_arange(args, device):
    same(ndrs.arange(*args, device=device), np.arange(*args))


@pytest.mark.parametrize("count", [3, 5000])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_arange_keeps_the_sign_of_a_first_zero(count, dtype):
    for arange in [ndrs.arange, ndrs.fuse(ndrs.arange)]:
        for start in [0.0, -0.0]:
            for step in [1, -1]:
                same(arange(start, step * count, step, dtype=dtype)[0], np.array(start, dtype))


@pytest.mark.parametrize(
    "data",
    [
        True,
        3,
        2.5,
        [],
        [[], []],
        [True, 2],
        [[1, 2.5], (3, 4)],
        range(3),
        [2**63],
        [np.float32(1)],
        [np.ones(2)] * 2,
    ],
    ids=repr,
)
def test_python_values(data):
    same(ndrs.asarray(data), np.asarray(data))
    assert ndrs.asarray(data).tolist() == np.asarray(data).tolist()


def test_buffers_are_shared():
    numbers = array.array("h", [1, 2, 3])
    ndrs.asarray(numbers)[1] = -7
    assert numbers.tolist() == [1, -7, 3]
    assert ndrs.asarray(b"ab").tolist() == [97, 98]


def test_copy_argument():
    a = np.arange(6.0).reshape(2, 3)
    x = ndrs.asarray(a, copy=False)
    assert ndrs.asarray(x) is x and x.astype(F64, copy=False) is x
    assert not np.shares_memory(ndrs.asarray(a, copy=True).numpy(), a)
    assert ndrs.asarray(a, order="F").strides == (8, 16)
    for source, options in [
        ([1], {}),
        (a, {"dtype": F32}),
        (a, {"order": "F"}),
        (a.astype(">f8"), {}),
    ]:
        with pytest.raises(ValueError, match="copy"):
            ndrs.asarray(source, copy=False, **options)
    same(ndrs.asarray(a.astype(">f8")), a)


def endless():
    nested = []
    nested.append(nested)
    return nested


@pytest.mark.parametrize(
    ("error", "action"),
    [
        (ValueError, lambda: ndrs.zeros(-1)),
        (ValueError, lambda: ndrs.zeros(2**70)),
        (ValueError, lambda: ndrs.zeros((2**40, 2**40))),
        (ValueError, lambda: ndrs.zeros((0, 2**40, 2**40))),
        (ValueError, lambda: ndrs.zeros((1,) * 65)),
        (MemoryError, lambda: ndrs.zeros(2**55)),
        (MemoryError, lambda: ndrs.ones(2**55)),
        (MemoryError, lambda: ndrs.arange(2**55)),
        (MemoryError, lambda: ndrs.asarray(range(2**55))),
        (TypeError, lambda: ndrs.zeros(2.5)),
        (ValueError, lambda: ndrs.zeros(2, order="K")),
        (ValueError, lambda: ndrs.zeros(2, device="tpu")),
        (ValueError, lambda: ndrs.arange(0, 1, 0)),
        (ValueError, lambda: ndrs.arange(0, np.inf)),
        (ValueError, lambda: ndrs.asarray([[1], [2, 3]])),
        (ValueError, lambda: ndrs.asarray([1, [2]])),
        (ValueError, lambda: ndrs.asarray(endless())),
        (OverflowError, lambda: ndrs.asarray([300], "uint8")),
        (OverflowError, lambda: ndrs.asarray(2**64)),
        (TypeError, lambda: ndrs.asarray("text")),
        (TypeError, lambda: ndrs.asarray([1, None])),
        (TypeError, lambda: ndrs.asarray(np.array(["a"]))),
    ],
)
def test_bad_arguments(error, action):
    with pytest.raises(error):
        action()
