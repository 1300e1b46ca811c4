"""Reading a whole tensor out while another thread writes it gives the old values or the new."""

import contextlib
import copy
import io
import pickle
import threading

import ndrs
import numpy as np
import pytest

from .support import PEAK_MEGABYTES, run_python

# `save` writes a tensor of more than 32 MiB in pieces.
IN_PIECES = 33 << 20


@contextlib.contextmanager
def being_filled(tensor):
    """Another thread keeps setting all the elements to one number, and then to the next."""
    stop = threading.Event()

    def fill():
        number = 0
        while not stop.is_set():
            number = number % 100 + 1
            tensor.fill(number)

    thread = threading.Thread(target=fill)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def is_uniform(values):
    values = np.asarray(values)
    return values.min() == values.max()


def pickled(protocol, dumps=pickle.dumps):
    return lambda x: pickle.loads(dumps(x, protocol))


READERS = {
    "tobytes": lambda x: np.frombuffer(x.tobytes(), np.int64),
    "tolist": lambda x: x.tolist(),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "np.array": np.array,
    **{f"protocol {protocol}": pickled(protocol) for protocol in [2, 4, 5]},
    "pickle in Python": pickled(5, pickle._dumps),
}


@pytest.mark.heavy
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("step", [1, -1])
def test_reading_out(reader, step):
    x = ndrs.zeros(1 << 17, ndrs.int64)
    with being_filled(x):
        for _ in range(10):
            assert is_uniform(READERS[reader](x[::step]))


@pytest.mark.heavy
def test_records():
    x = ndrs.zeros(1 << 16, ndrs.int64)
    records = x.view(np.dtype([("a", "i8")]))
    with being_filled(x):
        for _ in range(10):
            assert len(set(records.tolist())) == 1
            assert is_uniform(copy.deepcopy(records)["a"])


@pytest.mark.heavy
@pytest.mark.parametrize("cols", [512, 500])
def test_quantised_tensors(cols):
    q = ndrs.quantize(ndrs.ones((1024, cols), ndrs.float32), "int8", (1, 128))
    with being_filled(q.codes):
        for _ in range(10):
            for read in [copy.deepcopy, pickled(4), pickled(5)]:
                assert is_uniform(read(q).codes)
            assert is_uniform(q.dequantize())


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "a.safetensors.index.json"])
@pytest.mark.parametrize("step", [1, -1])
def test_saving(name, step, tmp_path):
    x = ndrs.zeros(IN_PIECES // 8, ndrs.int64)
    view = x[::step]
    with being_filled(x):
        ndrs.fuse(ndrs.save)(tmp_path / name, view if name == "a.npy" else {"x": view})
    loaded = ndrs.load(tmp_path / name)
    assert is_uniform(loaded if name == "a.npy" else loaded["x"])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.npz", {}),
        ("a.npz", {"compress": True}),
        ("a.safetensors", {}),
        ("a", {"shard_bytes": 1}),
    ],
)
def test_saving_the_views_of_one_buffer(name, options, tmp_path):
    flat = ndrs.zeros((8, 1 << 15), ndrs.int64)
    with being_filled(flat):
        ndrs.save(tmp_path / name, {str(n): flat[n, 1:] for n in range(8)}, **options)
    assert is_uniform(list(ndrs.load(tmp_path / name).values()))


def test_a_write_waits_until_the_pickler_has_read_the_tensor():
    x = ndrs.zeros(1 << 17, ndrs.uint8)
    writer = threading.Thread(target=x.fill, args=[1])

    class File(io.BytesIO):
        def write(self, data):
            # The pickler writes what comes before a large buffer, and then the buffer.
            if writer.ident is None:
                writer.start()
                writer.join(0.05)
            return super().write(data)

    file = File()
    pickle.dump(x, file, 5)
    writer.join()
    assert not pickle.loads(file.getvalue()).any() and x.all()


@pytest.mark.parametrize("dump", [pickle.dump, pickle._dump])
def test_a_pickler_that_fails_leaves_the_tensor_writable(dump):
    class FullDisk:
        def write(self, data):
            if len(bytes(data)) > 1000:
                raise OSError("full")

    x = ndrs.zeros(1 << 17, ndrs.uint8)
    with pytest.raises(OSError, match="full") as caught:
        dump(x, FullDisk(), 5)
    x.fill(1)
    assert caught.traceback and x.all()


@pytest.mark.linux
@pytest.mark.heavy
def test_memory_does_not_grow_with_the_archive(tmp_path):
    printed = run_python(f"""
        import ndrs, numpy, os, pickle
        tensors = {{str(n): ndrs.ones(1 << 22, ndrs.uint8) for n in range(40)}}
        before = {PEAK_MEGABYTES}
        with open(os.devnull, "wb") as file:
            pickle.dump(tensors, file, 5)
        ndrs.save({str(tmp_path / "a.safetensors")!r}, tensors)
        print({PEAK_MEGABYTES} - before)
    """)
    assert float(printed) < 40
