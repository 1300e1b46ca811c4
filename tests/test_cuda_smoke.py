"""One call of each kind of CUDA kernel, against NumPy: the first thing to run on a new GPU."""

import math

import ndrs
import numpy as np
import pytest
from ndrs import nn

from .support import get

pytestmark = pytest.mark.usefixtures("gpu")

GENERATOR = np.random.default_rng(0)
ARRAYS = {
    "x": GENERATOR.standard_normal((70, 520), np.float32),
    "ints": GENERATOR.integers(-99, 99, (70, 90), np.int32),
    "rows": GENERATOR.integers(-70, 70, 100),
    "photos": GENERATOR.integers(0, 256, (2, 20, 24, 3), np.uint8),
}


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def quantised_linear(x):
    return nn.linear(x[:5], ndrs.quantize(x, "int8"))


# An expression for both libraries, or one for ndrs and one for NumPy.
CALLS = [
    "x * 2 + x[0]",
    "x[:, :70].T + x[:, 70:140]",
    "x.astype('float16')",
    "xp.exp(x) + abs(x) ** x",
    "x.sum()",
    "x.max(axis=0)",
    "xp.cumsum(x.astype('float64'))",
    "xp.cumsum(ints, axis=0)",
    "x.argmax()",
    "x.argmin(axis=0)",
    "x[x > 0]",
    "x[rows]",
    "x @ x.T",
    "(x + 1j).astype('complex128') @ x.T",
    "ints @ ints.T",
    ("nn.softmax(x)", "softmax(x)"),
    ("nn.gelu(x)", "x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2"),
    (
        "ndrs.fuse(lambda: (photos / x[0, :3]).transpose(0, 3, 1, 2).contiguous())()",
        "(photos / x[0, :3]).transpose(0, 3, 1, 2)",
    ),
    ("quantised_linear(x)", "x[:5] @ get(ndrs.quantize(x, 'int8').dequantize()).T"),
    "ndrs.random.default_rng(1).normal(size=999, device=device)",
]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_call(call):
    ours, numpys = (call, call) if isinstance(call, str) else call
    names = {"ndrs": ndrs, "nn": nn, "np": np, "math": math, "get": get}
    names |= {"softmax": softmax, "quantised_linear": quantised_linear}
    tensors = {name: ndrs.asarray(array, device="cuda") for name, array in ARRAYS.items()}
    got = get(eval(ours, names | tensors | {"xp": ndrs, "device": "cuda"}))
    want = np.asarray(eval(numpys, names | ARRAYS | {"xp": np, "device": "cpu"}))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * float(np.abs(want).mean()))
