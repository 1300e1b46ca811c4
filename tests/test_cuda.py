"""What only a GPU has: streams, transfers, hand-off on the device, and users' kernels."""

import gc
import threading

import ndrs
import numpy as np
import pytest
from ndrs import cuda

from .cuda_support import Foreign, slowly_fill, torch_with_gpu, zeros
from .support import BF16, DTYPES, F16, F32, F64, put, run_python, same, scatter, shrink

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("size", [0, 1, 1000, 6_000_001])
def test_transfers(size):
    a = np.arange(size, dtype=F32)
    x = ndrs.asarray(a, device="cuda")
    assert x.device == "cuda:0" and x.to("cuda").device == "cuda:0"
    want = a.copy()
    a[:] = -1
    same(x, want)
    same(ndrs.asarray(want)[::-3].to("cuda"), want[::-3])


def test_devices_do_not_mix():
    x = zeros()
    for action in [
        lambda: x + ndrs.ones(1),
        lambda: x + np.ones(1),
        lambda: ndrs.ones(1000).fill(x),
    ]:
        with pytest.raises(ValueError, match=r"(cpu and cuda:0|cuda:0 and cpu)"):
            action()
    with pytest.raises(TypeError, match="to\\('cpu'\\)"):
        np.asarray(x)
    with pytest.raises(ValueError, match="no device cuda:99"):
        x.to("cuda:99")
    x[:2] = [1, 2]
    assert (np.float32(2) * x[:2] + [1, 1]).tolist() == [3, 5]
    assert "device='cuda:0'" in repr(x)


def test_a_python_number_goes_to_the_device_of_the_tensor():
    x = ndrs.zeros(4, F32, device="cuda")
    x.flat[::2] = 3
    assert ndrs.add(x, 1, where=True).tolist() == [4, 1, 4, 1]


def test_two_devices():
    if cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    x = zeros()
    slowly_fill(x, 3)
    moved = x.to("cuda:1") + 1
    assert (moved.device, moved.mean().item()) == ("cuda:1", 4)
    with pytest.raises(ValueError, match="cuda:0 and cuda:1"):
        x + moved
    with cuda.Stream(1):
        assert ndrs.ones(1, device="cuda").device == "cuda:1"
    assert cuda.current_device() == 0


def test_out_of_memory_is_survived():
    with pytest.raises(MemoryError, match="on cuda:0"):
        ndrs.ones(2**42, "uint8", device="cuda")
    ndrs.empty_cache()
    assert (zeros() + 1).sum().item() == 1000


def test_streams_and_events():
    stream = cuda.Stream()
    start = cuda.Event()
    end = cuda.Event()
    x = zeros()
    assert end.query() and stream.query() and cuda.current_stream().ptr == 0
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    with stream:
        seen = []
        thread = threading.Thread(target=lambda: seen.append(cuda.current_stream()))
        thread.start()
        thread.join()
        assert cuda.current_stream() == stream != seen[0]
        start.record()
        for _ in range(20):
            slowly_fill(x, 1)
    assert stream.record_event(end) is end and not end.query() and not stream.query()
    other = cuda.Stream()
    other.wait_event(end)
    other.synchronize()
    assert end.query() and start.elapsed_time(end) > 0


def test_uses_on_different_streams_are_ordered():
    first = cuda.Stream()
    second = cuda.Stream()
    x = zeros()
    with first:
        slowly_fill(x, 1)
    with second:
        slowly_fill(zeros(), 0)
        read = x * 10
    x[:] = 7
    assert (x.mean().item(), read.mean().item()) == (7, 10)


def test_memory_is_not_reused_under_another_stream():
    x = zeros() + 5
    spare = zeros()
    with cuda.Stream():
        slowly_fill(spare, 0)
        read = x + 0
    del x
    assert [(ndrs.ones(1000, F32, device="cuda") * n).max().item() for n in range(4)] == [
        0,
        1,
        2,
        3,
    ]
    assert read.mean().item() == 5


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_a_hand_off_waits_for_the_producer(protocol):
    producer = cuda.Stream()
    x = zeros()
    with producer:
        slowly_fill(x, 2)
    with cuda.Stream():
        if protocol == "dlpack":
            shared = ndrs.from_dlpack(
                Foreign(x[::2], producer, ["__dlpack__", "__dlpack_device__"])
            )
        else:
            shared = ndrs.asarray(Foreign(x[::2], producer, ["__cuda_array_interface__"]))
        assert ndrs.may_share_memory(shared, x)
        del x
        read = shared + 1
        del shared
        gc.collect()
        assert (read.shape, read.mean().item()) == ((500,), 3)


def test_dlpack_arguments():
    x = zeros() + 1
    assert x.__dlpack_device__() == (2, 0)
    assert np.from_dlpack(x, device="cpu").sum() == 1000
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="not a stream"):
        x.__dlpack__(stream=0)
    assert not hasattr(ndrs.ones(1), "__cuda_array_interface__")


def test_misaligned_memory_is_never_shared():
    records = np.zeros(6, [("flag", "u1"), ("value", "f4")])
    records["value"] = np.arange(6)
    whole = ndrs.asarray(records, device="cuda")
    # The first has whole strides and an odd address, and the last is a lone element.
    for field in [whole["value"][::4], whole["value"], whole["value"][1:2]]:
        exported = ndrs.from_dlpack(field.__dlpack__(max_version=(1, 0)))
        same(exported, field)
        assert exported.__cuda_array_interface__["data"][0] % 4 == 0
        with pytest.raises(BufferError, match="without a copy"):
            field.__dlpack__(max_version=(1, 0), copy=False)
        with pytest.raises(BufferError, match="not aligned"):
            _ = field.__cuda_array_interface__
    aligned = whole["value"][3:4]
    assert ndrs.may_share_memory(ndrs.from_dlpack(aligned.__dlpack__(copy=False)), whole)


def test_a_slow_producer_hands_off_to_pytorch():
    torch = torch_with_gpu()
    x = zeros()
    theirs = torch.cuda.Stream()
    with cuda.Stream():
        for value in range(10):
            slowly_fill(x, value)
        with torch.cuda.stream(theirs):
            shared = torch.from_dlpack(x)
            torch.cuda._sleep(100_000_000)
            total = shared.sum()
    assert shared.data_ptr() == x.__cuda_array_interface__["data"][0]
    del x, shared
    assert zeros().sum().item() == 0
    assert total.item() == 9000


def test_pytorch_hands_off_to_ndrs():
    torch = torch_with_gpu()
    for dtype in DTYPES:
        a = np.arange(6).reshape(2, 3).astype(dtype)
        tensor = torch.from_dlpack(ndrs.asarray(a)).cuda()
        same(ndrs.from_dlpack(tensor.T), a.T)
    with torch.cuda.stream(torch.cuda.Stream()), cuda.Stream():
        tensor = torch.zeros(1000, device="cuda")
        torch.cuda._sleep(100_000_000)
        assert ndrs.from_dlpack(tensor.add_(2)).sum().item() == 2000


def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = zeros()
    slowly_fill(x, 1)
    for shared in [cupy.from_dlpack(x), cupy.asarray(x)]:
        assert shared.sum() == 1000 and ndrs.may_share_memory(ndrs.asarray(shared), x)


def test_jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    x = zeros()
    slowly_fill(x, 1)
    shared = jax.numpy.from_dlpack(x)
    assert shared.sum() == 1000 and ndrs.may_share_memory(ndrs.from_dlpack(shared), x)


@pytest.mark.posix
def test_cuda_after_fork_is_refused():
    assert "spawn" in run_python("""
        import os, ndrs
        x = ndrs.ones(3, device="cuda")
        if os.fork() == 0:
            try:
                x + 1
            except RuntimeError as error:
                print(error, flush=True)
            del x
            os._exit(0)
        os.wait()
    """)


def test_raw_kernel():
    scale = cuda.RawKernel(
        """template <class T> __global__ void scale(const T* x, T* y, double by, int count) {
            const int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
            if (i < count) y[i] = x[i] * by;
        }""",
        "scale<float>",
    )
    x = ndrs.arange(100, dtype=F32, device="cuda")
    y = zeros()
    scale((2, 2), (32,), (x[1:], y, 0.5, np.int32(99)))
    same(y[:100], np.append(np.arange(1, 100) / 2, 0).astype(F32))
    with pytest.raises(TypeError, match=r"\[8, 8, 8, 4\].*\[8, 8, 8, 8\]"):
        scale(1, 1, (x, y, 0.5, 99))
    with pytest.raises(ValueError, match="on cpu"):
        scale(1, 1, (x, ndrs.ones(1), 0.5, np.int32(1)))


def test_raw_kernel_from_ptx():
    if cuda.device_name() == "Emulator":
        pytest.skip("the emulator cannot run PTX")
    ptx = """.version 7.0
        .target sm_52
        .address_size 64
        .visible .entry seven(.param .u64 to) {
            .reg .u64 %address;
            ld.param.u64 %address, [to];
            st.u32 [%address], 7;
            ret;
        }"""
    x = ndrs.zeros(1, "int32", device="cuda")
    cuda.RawKernel(ptx, "seven")(1, 1, (x,))
    assert x.item() == 7


def test_elementwise_kernel(rng):
    kernel = cuda.ElementwiseKernel("T x, T y", "T z", "z = x * y + 1", "multiply_add")
    for dtype in [np.dtype("int32"), F16, BF16, F32, F64]:
        for shape in [(), (5, 7), (40, 64)]:
            a, b = (
                scatter(rng, rng.integers(-9, 9, s).astype(dtype))
                for s in (shape, shrink(rng, shape))
            )
            same(kernel(put(a, "cuda"), put(b, "cuda")), np.asarray(a * b + 1).astype(dtype))
    x = ndrs.arange(6.0, device="cuda")
    assert kernel(x[:-1], 2, out=x[1:]).tolist() == [1, 3, 5, 7, 9]
    assert kernel(x, x, x) is x and x.tolist()[:3] == [1, 2, 10]
    with pytest.raises(TypeError, match="float64"):
        kernel(x, x.astype(F32))


def test_a_preamble_may_use_the_names_of_ndrss_functions():
    preamble = "__device__ float sigmoid(float x) { return x + 1; }"
    kernel = cuda.ElementwiseKernel("T x", "T y", "y = sigmoid(x)", "own", preamble=preamble)
    assert kernel(zeros()).sum().item() == 1000


def test_elementwise_kernel_conventions():
    kernel = cuda.ElementwiseKernel(
        "raw T table, int32 k, bool j",
        "T picked, int64 total",
        "if (!j) continue; picked = twice(table[_ind.size() - 1 - i]); total += k",
        "conventions",
        preamble="template <class T> __device__ T twice(T x) { return 2 * x; }",
    )
    table = ndrs.arange(4.0, device="cuda")
    picked = ndrs.zeros((2, 2), device="cuda")
    total = ndrs.ones((2, 2), "int64", device="cuda")
    kernel(table, 10, [[True, True], [True, False]], picked.T, total)
    assert (picked.T.tolist(), total.tolist()) == ([[6, 4], [2, 0]], [[11, 11], [11, 1]])


@pytest.mark.large
def test_more_than_2_to_the_31_elements():
    x = ndrs.zeros(2**31 + 8, "uint8", device="cuda")
    x[2**31 + 5] = 1
    x += 1
    assert x.sum().item() == 2**31 + 9 and x[-3].item() == 2
