"""Imported memory stays valid, whatever its owner does next."""

import copy
import ctypes
import gc
import mmap
import pickle
import weakref
from multiprocessing.shared_memory import SharedMemory

import ndrs
import numpy as np
import pytest

from .support import run_python

# Large enough that freeing it unmaps it, so that a stale read is a fault.
SIZE = 9 << 20

TORCH_CHANGES = [
    "linear.half()",
    "linear.weight.data = torch.zeros(1)",
    "linear.weight.set_(torch.zeros(1))",
    "linear.weight.set_()",
    "linear.weight.resize_(2 * size)",
    "linear.weight.untyped_storage().resize_(0)",
    "torch.zeros(2 * size, out=linear.weight.detach())",
    "linear.share_memory()",
    "ForkingPickler.dumps(linear.weight)",
]


@pytest.mark.heavy
def test_a_pytorch_tensor_may_be_changed_in_any_way():
    run_python(f"""
        import ndrs, torch
        from multiprocessing.reduction import ForkingPickler
        size = {SIZE}
        for share in [ndrs.asarray, ndrs.from_dlpack, lambda t: ndrs.asarray(t.numpy()[:])]:
            for change in {TORCH_CHANGES}:
                linear = torch.nn.Linear(1, 1).requires_grad_(False)
                linear.weight.data = torch.ones(size)
                x = share(linear.weight)
                try:
                    exec(change)
                except RuntimeError as error:
                    assert "not resizable" in str(error), error
                del linear
                assert x.min().item() == x.max().item() == 1, change
    """)


@pytest.mark.heavy
def test_an_imported_pytorch_tensor_still_works_and_is_freed():
    import torch

    array = np.arange(4.0)
    alive = weakref.ref(array)
    tensor = torch.from_numpy(array)
    imports = [ndrs.asarray(tensor[1:]) for _ in range(3)]
    imports[0][0] = 7
    tensor[2] = 8
    assert array.tolist() == [0, 7, 8, 3] and imports[2].tolist() == [7, 8, 3]
    for duplicate in [copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor))]:
        assert duplicate.tolist() == [0, 7, 8, 3]
    assert ndrs.asarray(tensor.share_memory_()).tolist() == [0, 7, 8, 3] and tensor.is_shared()
    del array
    gc.collect()
    assert alive() is not None
    del imports
    assert alive() is None


@pytest.mark.heavy
def test_older_pytorch_refuses_to_resize(monkeypatch):
    import torch

    monkeypatch.setattr(torch.UntypedStorage, "_swap_data_ptr_", None, raising=False)
    tensor = torch.ones(4, dtype=torch.bfloat16)
    x = ndrs.asarray(tensor)
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.untyped_storage().resize_(0)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[1:].T, memoryview])
def test_numpy_refuses_to_resize(view):
    array = np.ones(9)
    x = ndrs.asarray(view(array))
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(SIZE, refcheck=False)
    del x
    array.resize(10, refcheck=False)


@pytest.mark.parametrize(
    "view",
    [lambda b: b, lambda b: np.frombuffer(b, "uint8"), lambda b: np.ndarray(8, "uint8", b)[2:]],
)
@pytest.mark.parametrize(
    ("make", "free"),
    [(bytearray, bytearray.clear), (lambda size: mmap.mmap(-1, size), mmap.mmap.close)],
)
def test_a_buffer_is_locked_while_a_tensor_lives(view, make, free):
    buffer = make(8)
    x = ndrs.asarray(view(buffer))
    with pytest.raises(BufferError):
        free(buffer)
    del x
    free(buffer)


def test_shared_memory_cannot_be_closed_under_a_tensor():
    memory = SharedMemory(create=True, size=8)
    memory.unlink()
    array = np.ndarray(8, "uint8", memory.buf)
    x = ndrs.asarray(array)
    with pytest.raises(BufferError):
        memory.close()
    assert x.sum().item() == 0
    del x
    memory.close()
    with pytest.raises(ValueError, match="closed"):
        ndrs.asarray(array)


def test_an_array_that_owns_its_memory_is_never_taken_for_an_export():
    array = np.ones(8, "uint8")
    alive = weakref.ref(array)
    # A view through a bare pointer keeps nothing alive.
    unowned = ndrs.asarray((ctypes.c_uint8 * 8).from_address(array.ctypes.data))
    unowned.numpy()
    x = ndrs.asarray(array)
    del array
    assert alive() is not None and x.tolist() == [1] * 8
