"""Sharing the driver with other libraries: contexts, graph captures, and when memory is freed."""

import contextlib
import ctypes
import os
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import ndrs
import pytest
from ndrs import cuda

from .cuda_support import (
    driver,
    emulated_counts,
    needs_emulator,
    slowly_fill,
    torch_with_gpu,
    zeros,
)
from .support import run_python

pytestmark = pytest.mark.usefixtures("gpu")

BLOCKING, NON_BLOCKING = 0, 1


def current_context():
    context = ctypes.c_void_p()
    assert driver().cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


def enter_first_device():
    """Makes its context current, as another library would."""
    context = ctypes.c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver().cuCtxSetCurrent(context) == 0


@pytest.mark.parametrize("has_context", [False, True])
@pytest.mark.parametrize("last", ["stream", "event", "tensor"])
def test_a_threads_context_is_left_as_it_was(last, has_context):
    """PyTorch takes its current device from the thread's context."""

    def use_the_last_device():
        if has_context:
            enter_first_device()
        before = current_context()
        held = {"stream": cuda.Stream(cuda.device_count() - 1)}
        with held["stream"]:
            held["tensor"] = ndrs.ones((3, 3), device="cuda")
            held["event"] = held["stream"].record_event()
            assert (held["tensor"] @ held["tensor"]).sum().item() == 27
        assert current_context() == before
        held = held[last]
        del held
        assert current_context() == before

    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(use_the_last_device).result()


def test_a_v100_gets_the_compiler_that_has_it():
    needs_emulator()
    code = "import ndrs; print(ndrs.cuda.is_available(), ndrs.ones(3, device='cuda').sum().item())"
    assert run_python(code, os.environ | {"EMULATED_ARCH": "70"}) == "True 3.0"
    code = "import ndrs; print(ndrs.cuda.is_available())"
    assert run_python(code, os.environ | {"EMULATED_ARCH": "35"}) == "False"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def synchronize_without_ndrs():
    enter_first_device()
    assert driver().cuCtxSynchronize() == 0


def test_a_dropped_export_is_freed_with_no_further_call():
    counts = emulated_counts()
    x = zeros()
    before = counts.live_bytes - x.nbytes
    capsule = x.__dlpack__()
    slowly_fill(x, 1)
    del x, capsule
    time.sleep(0.05)
    assert counts.live_bytes > before
    synchronize_without_ndrs()
    assert eventually(lambda: counts.live_bytes <= before)


class Allocation:
    """Memory that is not ndrs's. It is never freed."""

    def __init__(self):
        enter_first_device()
        address = ctypes.c_uint64()
        assert driver().cuMemAllocAsync(ctypes.byref(address), ctypes.c_size_t(4000), None) == 0
        layout = {"shape": (1000,), "typestr": "<f4", "data": (address.value, False)}
        self.__cuda_array_interface__ = {"version": 3, **layout}


def test_a_dropped_import_is_released_but_never_by_an_allocation():
    """An allocation may be made under a launch's claims, where a deleter must not run."""
    producer = Allocation()
    releasers = []
    weakref.finalize(producer, lambda: releasers.append(threading.current_thread()))
    x = ndrs.asarray(producer)
    del producer
    for _ in range(5):
        slowly_fill(x, 1)
    del x
    assert not releasers
    with pytest.raises(MemoryError):
        ndrs.ones(2**42, "uint8", device="cuda")
    assert eventually(lambda: releasers)
    assert releasers != [threading.current_thread()]


@contextlib.contextmanager
def capture(flags):
    """Captures a new stream in the driver's strictest mode, and fails if that is invalidated."""
    enter_first_device()
    stream = ctypes.c_void_p()
    assert driver().cuStreamCreate(ctypes.byref(stream), flags) == 0
    assert driver().cuStreamBeginCapture_v2(stream, 0) == 0
    try:
        yield stream.value
    finally:
        status = driver().cuStreamEndCapture(stream, ctypes.byref(ctypes.c_void_p()))
    assert status == 0


def test_dropping_an_export_leaves_the_capture_of_a_blocking_stream_valid():
    capsule = zeros().__dlpack__()
    with capture(BLOCKING):
        del capsule
    assert zeros().sum().item() == 0


def test_dropping_a_tensor_of_two_streams_leaves_a_capture_valid():
    x = zeros()
    with cuda.Stream():
        slowly_fill(x, 1)
    with capture(NON_BLOCKING):
        del x
        # The thread that frees it is at work meanwhile.
        time.sleep(0.05)
    assert zeros().sum().item() == 0


def imitate_pytorch(current_stream):
    """Installs a `torch` with DLPack's exchange table, or if `current_stream` is None, without."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def write_stream(_device_type, _device_id, out):
        out[0] = current_stream()
        return 0

    function = ctypes.cast(write_stream, ctypes.c_void_p).value
    # The version, 1.0, and no earlier table. ndrs calls only the last of the functions.
    table = (ctypes.c_void_p * 7)(1, None, *[function] * 5)
    name = ctypes.create_string_buffer(b"dlpack_exchange_api")
    ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
    members = {"kept_alive": (write_stream, table, name)}
    if current_stream:
        members["__dlpack_c_exchange_api__"] = ctypes.pythonapi.PyCapsule_New(table, name, None)
    sys.modules["torch"] = types.SimpleNamespace(
        Tensor=type("Tensor", (), members), cuda=types.SimpleNamespace(is_available=lambda: True)
    )


def drop_exports_beside_an_imitation(has_table):
    counts = emulated_counts()
    streams = [0]
    imitate_pytorch((lambda: streams[-1]) if has_table else None)
    capsules = [zeros().__dlpack__() for _ in range(2)]
    with capture(NON_BLOCKING) as stream:
        streams.append(stream)
        capsules.pop()
        streams.pop()
    assert counts.live_bytes == 8000
    capsules.pop()
    assert counts.live_bytes == (0 if has_table else 8000)
    cuda.synchronize()
    assert eventually(lambda: counts.live_bytes == 0)


@pytest.mark.parametrize("has_table", [True, False])
def test_pytorchs_stream_is_checked_for_a_capture(has_table):
    needs_emulator()
    run_python(f"import {__name__} as tests; tests.drop_exports_beside_an_imitation({has_table})")


def test_dropping_an_export_leaves_pytorchs_capture_valid():
    torch = torch_with_gpu()
    shared = torch.from_dlpack(zeros())
    count = torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count += 1
        del shared
    graph.replay()
    assert count.item() == 1
