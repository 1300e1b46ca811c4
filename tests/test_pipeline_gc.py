"""The garbage collector sees what pipelines, maps and streams hold."""

import contextlib
import gc
import time
import weakref

import pytest

from .test_pipeline_stream import PASS, drain, with_kernel


class Owner:
    """Each method whose name starts with `hold` ties the object into a cycle through ndrs."""

    def double(self, x):
        return x * 2

    def fail(self, x):
        if x.item() > 0:
            raise KeyError(self)
        return x

    def frames(self, count):
        yield from [[1]] * count
        raise KeyError(self)

    def hold_a_pipeline(self):
        self.held = with_kernel(self.double)

    def hold_a_stream(self):
        self.held = with_kernel(self.double).stream()
        self.held.send("in", [1])
        self.held.wait()

    def hold_a_failed_stream(self):
        self.held = with_kernel(self.fail).stream()
        self.held.send("in", [1])
        with contextlib.suppress(RuntimeError):
            self.held.wait()

    def hold_a_map(self):
        self.held = with_kernel(self.double).map([[1]] * 9)
        next(self.held)

    def hold_a_map_of_own_frames(self):
        self.held = PASS.map(self.frames(9))
        next(self.held)

    def hold_a_map_whose_source_has_failed(self):
        self.held = PASS.map(self.frames(2), ahead=5)
        next(self.held)

    def hold_a_map_whose_kernel_has_failed(self):
        self.held = with_kernel(self.fail).map([[0], [1]])
        next(self.held)


@pytest.mark.parametrize("method", [name for name in vars(Owner) if name.startswith("hold")])
def test_a_cycle_is_collected(method):
    owner = Owner()
    getattr(owner, method)()
    gc.collect()
    assert owner.held is not None
    alive = weakref.ref(owner)
    del owner
    # A kernel that is still running refers to its owner.
    give_up = time.monotonic() + 10
    while alive() is not None and time.monotonic() < give_up:
        time.sleep(0.001)
        gc.collect()
    assert alive() is None


def test_streams_and_maps_keep_the_kernels_of_a_dropped_pipeline():
    owner = Owner()
    owner.hold_a_pipeline()
    stream = owner.held.stream()
    results = owner.held.map([[3], [4]])
    del owner
    gc.collect()
    with stream:
        stream.send("in", [5])
    assert drain(stream) == [(0, 10)]
    assert [x.item() for x in results] == [6, 8]
