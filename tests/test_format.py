import ndrs
import numpy as np

from .support import BF16, F16, F64


def test_small_tensors():
    assert repr(ndrs.asarray([[1.5, -20], [0.125, np.nan]], "float32")) == (
        "Tensor([[  1.5  , -20.0  ],\n        [  0.125, nan    ]], dtype=float32)"
    )
    assert repr(ndrs.asarray([True, False])) == "Tensor([ True, False], dtype=bool)"
    assert repr(ndrs.asarray(3)) == "Tensor(3, dtype=int64)"
    assert repr(ndrs.zeros((0, 3), "int8")) == "Tensor([], shape=(0, 3), dtype=int8)"
    assert f"{ndrs.asarray(2.345):.1f}" == "2.3"


def test_floats_are_short_and_name_their_value():
    for dtype, number, text in [
        (F16, 0.1, "0.1"),
        (BF16, 0.1, "0.1"),
        (F16, 65504, "65504.0"),
        (F64, 1e300, "1e300"),
    ]:
        assert repr(ndrs.asarray(number, dtype)) == f"Tensor({text}, dtype={dtype})"
    for value in np.arange(0, 0x7C00, 61).astype("u2").view(F16):
        assert F16.type(float(repr(ndrs.asarray(value))[7:].split(",")[0])) == value


def test_long_tensors_are_elided(device):
    x = ndrs.arange(2000, device=device)[::-1]
    assert repr(x).startswith(
        "Tensor([1999, 1998, 1997, ...,    2,    1,    0], shape=(2000,), dtype=int64"
    )
    assert len(repr(x.reshape(40, 50)).splitlines()) == 7
    assert max(map(len, repr(x[:500]).splitlines()[:-1])) <= 88
    for shape in [(10**6, 10**6), (2,) * 50, (7,) * 15]:
        assert len(repr(ndrs.broadcast_to(x[0], shape))) < 100_000


def test_format_values(device):
    def shown(values, *options, dtype=None):
        return ndrs.format_values(ndrs.asarray(values, dtype, device=device), *options)

    assert shown(range(1, 8)) == "[1,2,3,...,5,6,7]"
    assert shown(range(6)) == "[0,1,2,3,4,5]"
    assert shown(range(7), "; ", False) == "[0; 1; 2; 3; 4; 5; 6]"
    assert shown([1.5, -ndrs.inf, ndrs.nan], dtype="bfloat16") == "[1.500000,-inf,nan]"
    assert (shown([[True], [False]]), shown([[]]), shown(1 - 2j)) == (
        "[true,false]",
        "<empty>",
        "[1.000000-2.000000j]",
    )
    huge = ndrs.broadcast_to(ndrs.arange(4, device=device)[::-1], (2**50, 4))
    assert ndrs.format_values(huge) == "[3,2,1,...,2,1,0]"
