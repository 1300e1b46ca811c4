"""The DLPack protocol itself: flags, ownership and malformed descriptors."""

import ctypes
import threading
import weakref

import ndrs
import numpy as np
import pytest

from . import capsules
from .capsules import Producer, ints


def test_the_deleter_runs_once_after_the_last_view_on_any_thread():
    producer = Producer()
    views = [ndrs.from_dlpack(producer)[1]]
    assert capsules.name_of(producer.capsule) == b"used_dltensor_versioned"
    assert (views[0].tolist(), producer.deletions) == ([3, 4, 5], 0)
    with pytest.raises(ValueError, match="has not been used"):
        ndrs.from_dlpack(producer)
    thread = threading.Thread(target=views.clear)
    thread.start()
    thread.join()
    assert producer.deletions == 1


@pytest.mark.parametrize(
    ("changes", "want"),
    [
        ({"strides": None}, [[0, 1, 2], [3, 4, 5]]),
        ({"byte_offset": 4, "minor": 99}, [[1, 2, 3], [4, 5, 6]]),
        ({"byte_offset": 20, "strides": ints(-3, -1)}, [[5, 4, 3], [2, 1, 0]]),
        ({"deleter": capsules.Deleter(), "device_type": 3}, [[0, 1, 2], [3, 4, 5]]),
        ({"ndim": 0, "shape": None, "strides": None}, 0),
        ({"data": None, "shape": ints(0, 3)}, []),
        ({"shape": ints(1, 3), "strides": ints(2**63 - 1, 1)}, [[0, 1, 2]]),
    ],
)
def test_unusual_descriptors(changes, want):
    producer = Producer(**changes)
    assert (ndrs.from_dlpack(producer) + 0).tolist() == want


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"major": 2}, "DLPack 2"),
        ({"code": 99}, "code 99"),
        ({"bits": 4}, "4 bits"),
        ({"lanes": 2}, "2 lanes"),
        ({"device_type": 7}, "device type 7"),
        ({"ndim": -1}, "rank is -1"),
        ({"ndim": 65}, "rank is 65"),
        ({"shape": None}, "must be a shape"),
        ({"shape": ints(-2, 3)}, "not valid"),
        ({"shape": ints(2**62, 2**62)}, "too big"),
        ({"strides": ints(2**62, 1)}, "cannot be at"),
        ({"data": None}, "cannot be at"),
        ({"byte_offset": 2**64 - 1}, "not valid"),
    ],
)
def test_a_rejected_capsule_stays_the_producers(changes, message):
    producer = Producer(**changes)
    with pytest.raises((BufferError, ValueError), match=message):
        ndrs.from_dlpack(producer)
    assert (capsules.name_of(producer.capsule), producer.deletions) == (capsules.NAME, 0)


def test_export_flags():
    def flags(x, **options):
        capsule = x.__dlpack__(max_version=(1, 3), **options)
        return capsules.read(capsule).flags

    x = ndrs.arange(6)
    frozen = ndrs.asarray(b"abc")
    assert [flags(x), flags(x[::2]), flags(x, copy=True), flags(x[::-1])] == [0, 0, 2, 2]
    assert [flags(frozen), flags(frozen, copy=False)] == [2, 1]
    assert (
        capsules.name_of(x.__dlpack__())
        == capsules.name_of(x.__dlpack__(max_version=(0, 8)))
        == b"dltensor"
    )
    empty = x[:0].__dlpack__(max_version=(1, 0))
    assert capsules.read(empty).data is None and capsules.read(empty).strides
    with pytest.raises(BufferError, match="legacy"):
        x[::2].__dlpack__(copy=False)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_an_abandoned_capsule_frees_its_tensor(version):
    a = np.ones(3)
    alive = weakref.ref(a)
    capsule = ndrs.asarray(a).__dlpack__(max_version=version)
    del a
    assert alive() is not None
    del capsule
    assert alive() is None


def test_the_deleter_needs_no_gil():
    a = np.ones(3)
    alive = weakref.ref(a)
    capsule = ndrs.asarray(a).__dlpack__(max_version=(1, 0))
    del a
    managed = capsules.read(capsule)
    used = b"used_dltensor_versioned"
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used)
    # A ctypes call releases the GIL.
    thread = threading.Thread(target=managed.deleter, args=[ctypes.addressof(managed)])
    thread.start()
    thread.join()
    del capsule
    assert alive() is None
