"""Sharing memory with the real NumPy, PyTorch and JAX."""

import gc
import weakref

import jax
import jax.numpy as jnp
import ndrs
import numpy as np
import pytest
import torch

from .support import DTYPES, F32, put, random_shape, run_python, same, scatter, values

jax.config.update("jax_enable_x64", True)


def address(tensor):
    return tensor.numpy().ctypes.data


def from_torch(tensor):
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_shared(dtype, rng):
    a = values(rng, (4, 6), dtype)
    x = ndrs.asarray(a, copy=True)
    array = np.asarray(x)
    tensor = torch.from_dlpack(x)
    assert (array.dtype, tensor.dtype) == (dtype, getattr(torch, dtype.name))
    assert array.tobytes() == from_torch(tensor) == a.tobytes()
    assert tensor.data_ptr() == array.ctypes.data
    on_jax = jax.device_put(jnp.from_dlpack(x), jax.devices("cpu")[0])
    assert on_jax.unsafe_buffer_pointer() == address(x)
    for back in [
        ndrs.asarray(array),
        ndrs.from_dlpack(array),
        ndrs.asarray(tensor),
        ndrs.from_dlpack(on_jax),
    ]:
        same(back, a)
        assert address(back) == address(x)


def test_any_layout_reaches_every_consumer(rng):
    for _ in range(100):
        a = scatter(rng, values(rng, random_shape(rng, 300), F32))
        a = np.broadcast_to(a, (2, *a.shape)) if rng.random() < 0.2 else a
        x = put(a)
        for result in [
            np.from_dlpack(x),
            np.asarray(x),
            torch.from_dlpack(x).numpy(),
            jnp.from_dlpack(x),
        ]:
            same(x, np.asarray(result))
        shared = ndrs.from_dlpack(a)
        same(shared, a)
        assert a.size == 0 or address(shared) == a.ctypes.data


def test_writes_go_both_ways():
    x = ndrs.zeros((4, 6))
    torch.from_dlpack(x[::2, 1:].T)[0, 1] = 1
    np.asarray(x)[0, 0] = 2
    x.data[3, 5] = 3
    assert (x[2, 1].item(), x[0, 0].item(), x[3, 5].item()) == (1, 2, 3)
    tensor = torch.zeros(3, 4)
    ndrs.from_dlpack(tensor.T)[1] = 5
    assert tensor[:, 1].tolist() == [5, 5, 5]


def test_negative_strides_are_copied():
    x = ndrs.arange(3.0)[::-1]
    assert torch.from_dlpack(x).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="negative strides"):
        x.__dlpack__(max_version=(1, 0), copy=False)
    assert np.shares_memory(np.asarray(x), x.numpy())


def test_read_only_memory_is_never_written():
    a = np.arange(4.0)
    a.flags.writeable = False
    x = ndrs.asarray(a)
    assert not x.writable and not x.numpy().flags.writeable
    assert jnp.from_dlpack(x).tolist() == [0, 1, 2, 3]
    torch.from_dlpack(x)[0] = 9
    assert a[0] == 0
    flagged = np.from_dlpack(x, copy=False)
    assert np.shares_memory(flagged, a) and not flagged.flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)
    assert not ndrs.broadcast_to(ndrs.zeros(2), (2, 2)).numpy().flags.writeable


def test_a_legacy_import_is_read_only_but_passed_on():
    source = jax.device_put(np.arange(4.0), jax.devices("cpu")[0])
    x = ndrs.from_dlpack(source)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert torch.from_dlpack(x).data_ptr() == source.unsafe_buffer_pointer()
    assert ndrs.from_dlpack(source, copy=True).writable


def test_lazy_negation_is_resolved():
    lazy = torch.tensor([1 + 2j]).conj().imag
    assert ndrs.from_dlpack(lazy).tolist() == ndrs.asarray(lazy).tolist() == [-2]
    for error in [BufferError, ValueError]:
        with pytest.raises(error, match="copy"):
            ndrs.from_dlpack(lazy, copy=False)


def test_torch_asarray_does_not_reinterpret_bytes():
    x = ndrs.arange(4, dtype="int16")
    assert torch.asarray(x).tolist() == torch.as_tensor(x).tolist() == [0, 1, 2, 3]
    with pytest.raises(TypeError):
        memoryview(x)


def test_array_protocol_arguments():
    x = ndrs.arange(3)
    assert not np.shares_memory(np.array(x), x.numpy())
    assert np.asarray(x, dtype=F32).dtype == F32 and np.asarray(x, dtype=object).tolist() == [
        0,
        1,
        2,
    ]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, dtype=F32, copy=False)
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(4, 0))


@pytest.mark.parametrize(
    "consume", [np.asarray, np.from_dlpack, torch.from_dlpack, jnp.from_dlpack, lambda x: x.data]
)
def test_the_consumer_keeps_memory_alive(consume):
    a = np.zeros(1064)
    a = a[-a.ctypes.data % 64 // 8 :][:1000]
    a[:] = 7
    alive = weakref.ref(a.base)
    consumer = consume(ndrs.asarray(a)[:500])
    del a
    gc.collect()
    assert alive() is not None and consumer.tolist() == [7] * 500
    del consumer
    gc.collect()
    assert alive() is None


def test_ndrs_keeps_the_producers_memory_alive():
    imports = [
        ndrs.from_dlpack(make(100_000) + 3)[10:] for make in (torch.zeros, jnp.zeros, np.zeros)
    ]
    exports = [torch.from_dlpack(ndrs.ones(100_000) * 3), (ndrs.ones(100_000) * 3).numpy()]
    gc.collect()
    churn = [make(100_000) for make in (torch.ones, jnp.ones, np.ones, ndrs.ones) for _ in range(4)]
    assert [float(x.mean()) for x in imports + exports] == [3] * 5
    del churn


def test_exit_with_memory_shared_every_way():
    assert (
        run_python("""
        import jax.numpy as jnp, numpy as np, torch, ndrs
        chain = jnp.from_dlpack(ndrs.asarray(torch.from_dlpack(ndrs.asarray(np.ones(64, "f4")))))
        held = [ndrs.asarray(chain), torch.from_dlpack(ndrs.asarray(np.ones(3)))]
        held += [ndrs.ones(3).__dlpack__(), held]
        print((chain + 1).sum())
    """)
        == "128.0"
    )
