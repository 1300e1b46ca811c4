"""Memory that leaves ndrs and comes back."""

import gc
import weakref

import ndrs
import numpy as np
import pytest

from .support import run_python
from .test_pipeline_stream import with_kernel


def check_flat(step, start="ndrs.arange(160_008)", imports=""):
    """Runs a statement 20,000 times, which must not make more and more objects live."""
    growth = run_python(f"""
        import ndrs, numpy as np, pickle, sys, threading
        {imports}

        def out_of_band(x):
            buffers = []
            return pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)

        def main():
            x = {start}
            last = x[-1:].tolist()
            for count in [100, 20_000 - 100]:
                before = sys.getallocatedblocks()
                for _ in range(count):
                    {step}
            print(sys.getallocatedblocks() - before)
            assert x[-1:].tolist() == last

        # Dropping a chain would overflow this stack.
        threading.stack_size(1 << 20)
        thread = threading.Thread(target=main)
        threading.excepthook = lambda failure: print(repr(failure.exc_value))
        thread.start()
        thread.join()
    """)
    assert int(growth) < 5000


@pytest.mark.heavy
@pytest.mark.parametrize(
    "step",
    [
        "batch, x = np.split(x, [8])",
        "x = ndrs.asarray(x.numpy())",
        "x = ndrs.asarray(np.lib.stride_tricks.as_strided(x.numpy())[1:])",
        "x = ndrs.asarray(x.data)",
        "x = ndrs.from_dlpack(x.__dlpack__())",
        "x = ndrs.from_dlpack(x[1:].__dlpack__(max_version=(1, 0)))",
        "x = ndrs.asarray(np.from_dlpack(x))",
        "x = out_of_band(x)",
    ],
)
def test_round_trips_form_no_chain(step):
    check_flat(step)


@pytest.mark.parametrize(
    "start", ["ndrs.asarray(np.arange(9))", "ndrs.asarray(b'abc')", "ndrs.ones(0)"]
)
def test_borrowed_and_empty_tensors_form_no_chain(start):
    check_flat("x = ndrs.asarray(x.numpy()[::-1][::-1])", start)


@pytest.mark.heavy
def test_round_trips_through_pytorch_form_no_chain():
    step = "x = ndrs.asarray(torch.from_numpy(ndrs.asarray(torch.from_dlpack(x)[1:]).numpy()))"
    check_flat(step, "ndrs.asarray(torch.arange(30_000))", "import torch")


def test_what_comes_back_is_the_same_memory_with_the_arrays_rights():
    x = ndrs.arange(6, dtype="int16")
    view = x.numpy()[::-2].view("uint16")
    writable = ndrs.asarray(view)
    view.flags.writeable = False
    frozen = ndrs.asarray(view)
    writable += 10
    assert x.tolist() == [0, 11, 2, 13, 4, 15] and frozen.tolist() == [15, 13, 11]
    with pytest.raises(ValueError, match="read-only"):
        frozen += 1
    assert not ndrs.asarray(frozen.numpy()).writable


def test_overlapping_imports_keep_their_memory_exactly_as_long_as_needed(rng):
    source = bytearray(rng.bytes(100))
    tensors = []
    for _ in range(500):
        start, stop = sorted(rng.integers(0, 101, 2).tolist())
        array = np.frombuffer(source, "uint8")[start:stop]
        tensors.append((ndrs.asarray(ndrs.asarray(array).numpy()), source[start:stop]))
        if rng.random() < 0.8:
            del tensors[rng.integers(len(tensors))]
    del array
    assert all(x.numpy().tobytes() == want for x, want in tensors)
    with pytest.raises(BufferError):
        source.clear()
    tensors.clear()
    source.clear()


def test_an_export_keeps_nothing_alive_once_it_is_dropped():
    array = np.ones(3)
    alive = weakref.ref(array)
    back = ndrs.asarray(ndrs.asarray(array).numpy())
    del array
    gc.collect()
    assert alive() is not None
    del back
    assert alive() is None


def test_a_pipelines_output_is_not_its_input_by_way_of_numpy():
    frame = ndrs.arange(3)
    output = with_kernel(lambda x: x.numpy()[::-1])(frame)
    frame[...] = 9
    assert output.tolist() == [2, 1, 0]
