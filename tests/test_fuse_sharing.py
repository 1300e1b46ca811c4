"""`fuse` gives the eager result when another library or thread can write to its memory."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import ndrs
import numpy as np
import pytest

from .support import F16, F32, same

SMALL = 100
LARGE = 100_000


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def imported(size):
    array = np.zeros(size, F32)
    return ndrs.asarray(array), array


def imported_read_only(size):
    array = np.zeros(size, F32)
    view = array.view()
    view.flags.writeable = False
    return ndrs.asarray(view), array


def exported(size):
    tensor = ndrs.zeros(size, F32)
    return tensor, tensor.numpy()


def exported_by_dlpack(size):
    tensor = ndrs.zeros(size, F32)
    return tensor, np.from_dlpack(tensor)


def exported_by_asarray(size):
    tensor = ndrs.zeros(size, F32)
    return tensor, np.asarray(tensor)


SHARINGS = [imported, imported_read_only, exported, exported_by_dlpack, exported_by_asarray]
READS = {
    "elementwise": lambda x: x * 2,
    "widening": lambda x: x.astype("float64") + 1,
    "strided": lambda x: x[::-3] + 1,
    "broadcast": lambda x: x[:50] + ndrs.ones((1000, 1), F32),
    "reduction": lambda x: x.max(),
    "several passes": lambda x: ndrs.nn.softmax(x.astype(F16)[:7]) + x.var() + x.mean(),
    "copy": lambda x: x.copy(),
    "join": lambda x: ndrs.stack([x, x + 1]),
}


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_frames_read_into_one_buffer(size):
    raw = bytearray(size)
    frame = ndrs.asarray(raw)

    @ndrs.fuse
    def total_of(file):
        total = ndrs.zeros(size, "int32")
        while file.readinto(raw):
            total = total + frame
        return total

    data = b"".join(bytes([value]) * size for value in [1, 20, 200])
    same(total_of(io.BytesIO(data)), np.full(size, 221, np.int32))


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("share", SHARINGS)
def test_memory_shared_before_the_call_is_read_at_once(share, size):
    tensor, array = share(size)

    def function(read):
        results = []
        for value in [1, 2]:
            array[:] = value
            results.append(read(tensor))
        array[:] = 9
        return results

    for name, read in READS.items():
        for got, want in zip(ndrs.fuse(function)(read), function(read), strict=True):
            same(got, want, name)


@pytest.mark.parametrize("share", SHARINGS)
def test_a_small_argument_is_read_at_once(share):
    tensor, array = share(SMALL)

    @ndrs.fuse
    def function(x):
        y = x + 1
        array[5] = 7
        return y + x

    assert function(tensor)[4:6].tolist() == [1, 8]


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2], np.s_[::-1]], ids=str)
@pytest.mark.parametrize("share", SHARINGS)
def test_a_large_argument_that_changes_is_an_error(share, view):
    tensor, array = share(LARGE)
    escaped = []

    @ndrs.fuse
    def function(x):
        escaped.extend([x[view] + 1, ndrs.ones(3) * 2])
        array[LARGE // 2 :] = 7

    with pytest.raises(ValueError, match="another library wrote to an argument after add"):
        function(tensor)
    array[:] = 0
    with pytest.raises(ValueError, match="could not be computed"):
        escaped[0].tolist()
    assert escaped[1].tolist() == [2, 2, 2]


def test_changes_that_no_pending_op_reads_are_no_error():
    tensor, array = imported(LARGE)

    @ndrs.fuse
    def function(x):
        first = (x + 1).max().item()
        array[:] = 2
        even = x[::2] + 1
        array[1::2] = 3
        x[::2] = 4
        return first, even, x + 1

    first, even, last = function(tensor)
    assert (first, set(even.tolist()), last[:2].tolist()) == (1, {3}, [5, 4])


def test_an_argument_that_is_imported_or_exported_inside_is_read_at_once():
    def function(x, alias_of):
        before = x + 1
        alias = alias_of(x)
        alias[:] = 5
        after = x + 1
        alias[:] = 7
        return before, after

    tensor, array = imported(LARGE)
    for alias_of in [lambda x: x.numpy(), lambda _: (ndrs.asarray(array), array)[1]]:
        array[:] = 0
        results = ndrs.fuse(function)(tensor, alias_of)
        assert [result.mean().item() for result in results] == [1, 6]


def test_the_arguments_of_a_nested_call_are_read_at_once():
    tensor, array = imported(LARGE)

    @ndrs.fuse
    def outer():
        doubled = ndrs.fuse(lambda x: x * 2)(tensor)
        array[:] = 1
        return doubled

    assert outer().max().item() == 0


def test_large_shared_arguments_take_one_pass():
    mean = ndrs.asarray(np.ones(3, F32))
    images = [ndrs.asarray(np.ones((200, 200, 3), np.uint8)) for _ in range(40)]

    def normalise(image):
        return ((image.astype(F32) - mean) / mean).astype(F16).transpose(2, 0, 1)

    def from_keywords(*, batch):
        return ndrs.stack([normalise(image) for image in batch["images"]])

    [only] = ndrs.explain(from_keywords, batch={"images": images})
    assert only.bytes_written == 40 * 200 * 200 * 3 * 2


def test_a_shared_closure_costs_no_more_than_eager_ops():
    a, _ = imported(LARGE)
    b, _ = imported(LARGE)
    plan = ndrs.explain(lambda: (a * b + a).sum())
    assert sum(step.bytes_written for step in plan) <= 2 * a.nbytes + 4


def scatter(x):
    x[ndrs.arange(x.size, device=x.device)] = ndrs.full(x.size, 5, F32, device=x.device)


WRITES = {
    "fill": lambda x: x.fill(5),
    "assign": lambda x: x.__setitem__(np.s_[:], 5),
    "in place": lambda x: x.__iadd__(4),
    "out": lambda x: ndrs.multiply(x, 5, out=x),
    "scatter": scatter,
    "mask": lambda x: x.__setitem__(x > 0, 5),
    "fused": ndrs.fuse(lambda x: x.__setitem__(..., x * 5)),
}


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("write", WRITES)
def test_another_threads_write_comes_after_pending_reads(write, size, device):
    @ndrs.fuse
    def function(x):
        before = x * 2
        on_another_thread(lambda: WRITES[write](x))
        return before, x * 2

    results = function(ndrs.ones(size, F32, device=device))
    assert [result.mean().item() for result in results] == [2, 10]


def test_another_thread_may_write_through_an_alias_or_an_export():
    def function(x, write):
        before = x + 1
        on_another_thread(write)
        return before

    tensor, array = imported(LARGE)
    alias = ndrs.asarray(array)
    assert ndrs.fuse(function)(tensor, lambda: alias.fill(5)).max().item() == 1
    owned = ndrs.zeros(LARGE)
    assert ndrs.fuse(function)(owned, lambda: owned.numpy().fill(5)).max().item() == 1


def test_another_thread_may_write_to_a_pending_or_a_stored_result():
    @ndrs.fuse
    def function(x, is_stored):
        y = x + 1
        if is_stored:
            y[0] = 1
        z = y * 2
        on_another_thread(lambda: y.fill(5))
        return y + z

    for is_stored in [False, True]:
        assert set(function(ndrs.zeros(SMALL), is_stored).tolist()) == {7}


def test_threads_that_write_each_others_inputs():
    """Each thread reads the other's tensor, and then both write their own."""
    tensors = [ndrs.zeros(LARGE), ndrs.zeros(LARGE)]
    barrier = threading.Barrier(2, timeout=60)

    @ndrs.fuse
    def run(own):
        seen = []
        for _ in range(100):
            seen.append((tensors[1 - own] + 0).max())
            barrier.wait()
            tensors[own] += 1
            barrier.wait()
        return seen

    with ThreadPoolExecutor(2) as pool:
        for seen in pool.map(run, [0, 1]):
            assert [value.item() for value in seen] == list(range(100))


@pytest.mark.parametrize("through_an_alias", [False, True])
def test_a_write_through_ndrs_that_races_with_a_call_is_no_error(through_an_alias):
    tensor, array = imported(LARGE)
    written = ndrs.asarray(array) if through_an_alias else tensor
    is_done = threading.Event()

    def write():
        while not is_done.is_set():
            ndrs.add(written, 1, out=written)

    function = ndrs.fuse(lambda x: x + 0)
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write) for _ in range(2)]
        try:
            for _ in range(1000):
                result = function(tensor)
                assert result[0] == result[-1]
        finally:
            is_done.set()
    for writer in writers:
        writer.result()
