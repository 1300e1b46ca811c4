"""What the tests of CUDA share: slow work, other libraries' sides of a hand-off, and the driver."""

import ctypes

import ndrs
import numpy as np
import pytest
from ndrs import cuda

# One thread waits for some tens of milliseconds, and then fills the array.
SLOW_FILL = cuda.RawKernel(
    """extern "C" __global__ void slow_fill(float* x, long long count, float value) {
        for (const long long start = clock64(); clock64() - start < 50000000;) {}
        for (long long i = 0; i < count; i++) x[i] = value;
    }""",
    "slow_fill",
)


def slowly_fill(x, value):
    SLOW_FILL(1, 1, (x, x.size, np.float32(value)))


def zeros():
    x = ndrs.zeros(1000, "float32", device="cuda")
    cuda.synchronize()
    return x


class Foreign:
    """Hides that a producer is ndrs, so that the protocols are really used."""

    def __init__(self, tensor, stream, names):
        self.tensor = tensor
        self.stream = stream
        self.names = names

    def __getattr__(self, name):
        if name not in self.names:
            raise AttributeError(name)
        with self.stream:
            value = getattr(self.tensor, name)

        def call(**options):
            with self.stream:
                return value(**options)

        return call if callable(value) else value


def torch_with_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


def driver():
    return ctypes.CDLL("libcuda.so.1")


def needs_emulator():
    if cuda.device_name() != "Emulator":
        pytest.skip("only the emulator can show this")


class Counts(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ["launches", "waits", "live_bytes", "peak_bytes"]]


def emulated_counts():
    """The emulator's running counts of what ndrs has asked of the driver."""
    needs_emulator()
    return Counts.in_dll(driver(), "emulated_counts")
