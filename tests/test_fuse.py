from concurrent.futures import ThreadPoolExecutor

import ndrs
import numpy as np
import pytest

from . import programs
from .support import BF16, E4M3, F16, F32, F64, get, put, run_python, same, values

MEAN = np.array([0.485, 0.456, 0.406], F32)
STD = np.array([0.229, 0.224, 0.225], F32)


def prepare(images, mean, std):
    x = (images.astype(ndrs.float32) * (1 / 255) - mean) / std
    return ndrs.permute_dims(x.astype(ndrs.float16), (0, 3, 1, 2)).contiguous()


def passes(function, *args):
    """The passes of a function, once its fused result is seen to equal its eager one."""
    eager = function(*args)
    fused = ndrs.fuse(function)(*args)
    pairs = zip(fused, eager, strict=True) if isinstance(eager, tuple) else [(fused, eager)]
    for got, want in pairs:
        assert (got.dtype, got.strides, got.tobytes()) == (want.dtype, want.strides, want.tobytes())
    return ndrs.explain(function, *args)


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(500, 3000, 500))]
)
def test_random_programs(first, device):
    isa = ndrs.get_isa()
    try:
        # Each program costs a GPU several compilations.
        for seed in range(first, first + (500 if device == "cpu" else 25)):
            programs.check(seed, device)
    finally:
        ndrs.set_isa(isa)


@pytest.mark.parametrize(
    "shape", [(1, 2, 2, 3), (2, 37, 41, 3), (4, 224, 224, 3), (2, 224, 224, 1), (2, 99, 99, 4)]
)
def test_the_main_job_is_one_pass(shape, backend, rng):
    images = rng.integers(0, 256, shape, dtype=np.uint8)
    mean = np.resize(MEAN, shape[3])
    std = np.resize(STD, shape[3])
    args = [put(x, backend) for x in (images, mean, std)]
    want = ((images.astype(F32) * F32.type(1 / 255) - mean) / std).astype(F16).transpose(0, 3, 1, 2)
    same(ndrs.fuse(prepare)(*args), want)
    [only] = passes(prepare, *args)
    assert (only.bytes_read, only.bytes_written) == (images.nbytes + 2 * mean.nbytes, want.nbytes)


def test_explain_describes_the_pass():
    ndrs.set_num_threads(2)
    plan = ndrs.explain(
        prepare, ndrs.zeros((8, 224, 224, 3), "uint8"), ndrs.asarray(MEAN), ndrs.asarray(STD)
    )
    [only] = plan
    assert (only.shape, only.isa, only.threads) == ((8, 3, 224 * 224), ndrs.get_isa(), 2)
    assert (sorted(only.inputs), only.outputs) == (
        ["broadcast", "broadcast", "transposed"],
        ["contiguous"],
    )
    assert only.ops == ["float32", "multiply", "subtract", "divide", "float16"]
    assert str(plan).startswith("pass 1: float32 > multiply") and "(8, 3, 50176)" in str(plan)
    x = ndrs.zeros((200, 400))
    for view, name in [
        (x[:, :200], "inner-contiguous"),
        (x[:, :3], "tiny-inner"),
        (x[:, ::2], "general"),
    ]:
        assert ndrs.explain(ndrs.negative, view)[0].inputs == [name]


@pytest.mark.parametrize("dtype", ["uint8", "int8", E4M3], ids=str)
def test_tables_give_the_computed_bits(dtype, backend, rng):
    x = put(rng.integers(0, 256, (3, 90, 91, 3), dtype=np.uint8).view(dtype), backend)
    scale = put(MEAN, backend)
    for function in [
        lambda: ndrs.exp(x.astype(F32) / 100),
        lambda: ndrs.sqrt(x.astype(F64) * scale)[..., ::-1] / 3,
        lambda: (ndrs.exp(x.astype(F32) / 50) / scale[:, None, None, None]).astype("uint8"),
        lambda: ndrs.exp(x.astype(F32) * scale).astype(BF16).transpose(0, 3, 1, 2).contiguous(),
    ]:
        [only] = passes(function)
        assert only.method == "table" or backend != "cpu"


@pytest.mark.parametrize("dtype", [BF16, F16, "int16"], ids=str)
def test_tables_of_16_bit_inputs_give_the_computed_bits(dtype, rng):
    every_value = ndrs.asarray(np.arange(1 << 16, dtype=np.uint16).view(dtype))
    bits = rng.integers(0, 1 << 16, (1031, 1033), dtype=np.uint16)
    x = ndrs.asarray(bits.view(dtype))
    scale = ndrs.asarray(0.75, ndrs.float32)
    for function in [
        ndrs.nn.gelu,
        lambda x: ndrs.asinh(x.astype(F32) * scale),
        lambda x: ndrs.asinh(x.astype(F32)) > 1,
    ]:
        [small] = passes(function, every_value)
        assert small.method != "table"
        computed = np.asarray(function(every_value))
        for view in [np.s_[:], np.s_[::-1, 1:]]:
            [large] = passes(function, x[view])
            assert large.method == "table"
            assert ndrs.fuse(function)(x[view]).tobytes() == computed[bits[view]].tobytes()

    if dtype != "int16":
        want = np.asarray(ndrs.tanh(every_value))[bits]
        assert ndrs.tanh(x, out=x).tobytes() == want.tobytes()


def int8_rows(x):
    scale = abs(x).max(axis=-1, keepdims=True) / 127
    return ndrs.round(x / scale).astype(ndrs.int8), scale


ONE_PASS = {
    "chain": lambda a, b: (a * b + a) * 0.5 - b * b,
    "narrow chain": lambda a, b: a.astype(BF16) * b.astype(F16) + a.astype(F16) * 0.1,
    "views between": lambda a, b: (a + b).T[::2, 1:] * 2,
    "flattened broadcast": lambda a, b: (a - b[0]).reshape(-1) * 2,
    "bits": lambda a, b: (a * b).view("int32") >> 3,
    "two results": lambda a, b: (a + b, a - b),
    "shared step": lambda a, b: (lambda c: (c, c * c))(a + b),
    "reduction": lambda a, b: (a * b).T.max(axis=0),
    "after a reduction": lambda a, b: ndrs.sqrt(abs(a - b).max(axis=0)),
    "small operand": lambda a, b: a / (b[0] * 255),
    "rows": lambda a, b: int8_rows(a * b),
    "rows twice": lambda a, b: (a - a.min(1, keepdims=True)) / (a - b).max(1)[:, None] * (b[0] + 1),
    "rows of a batch": lambda a, b: int8_rows(a.reshape(4, 15, -1)[:, 1:] + b[:4, None]),
    "constant": lambda a, b: ndrs.ones_like(a) - b,
}


@pytest.mark.parametrize("name", ONE_PASS)
def test_what_fuses_into_one_pass(name, backend, rng):
    for columns in [3, 50, 3000]:
        a, b = (put(values(rng, (60, columns), F32, special=False), backend) for _ in range(2))
        assert len(passes(ONE_PASS[name], a, b)) == 1


def test_what_needs_two_passes(device, rng):
    a = put(values(rng, (50, 50), F32, special=False), device)
    assert len(passes(lambda: a - a.max(axis=0))) == 2
    assert len(passes(lambda: a - a.max(axis=1))) == 2


def test_preprocessing_values(backend):
    def run(function, numbers, dtype="u1"):
        x = np.array(numbers, dtype)
        result = get(ndrs.fuse(function)(put(x.view(F16) if dtype == "u2" else x, backend)))
        return (result.view("u2") if result.dtype == F16 else result).tolist()

    assert run(lambda x: x.astype(F32), [0, 128, 255]) == [0, 128, 255]
    assert run(lambda x: x.astype(F64) * 2 + 1, [10, 20]) == [21, 41]
    assert run(lambda x: x.clip(50, 200), [0, 128, 255]) == [50, 128, 200]
    assert run(lambda x: x.mean(), [2, 4, 6]) == 4
    assert run(lambda x: (x.astype(F32) * (1 / 255)).clip(0, 1), [0, 128, 255]) == pytest.approx(
        [0, 128 / 255, 1], 1e-7
    )
    assert run(lambda x: x.astype(F32), [0, 0x3800, 0xBE00, 0x4000], "u2") == [0, 0.5, -1.5, 2]
    assert run(lambda x: x.astype(F16), [0, 64, 128, 255]) == [0, 0x5400, 0x5800, 0x5BF8]
    assert run(lambda x: (x.astype(F32) * (1 / 255)).astype(F16), [0, 64, 128, 255]) == [
        0,
        0x3404,
        0x3804,
        0x3C00,
    ]
    assert run(lambda x: x.mean().astype(F32), [0x3C00, 0x4000, 0x4200], "u2") == 2


def test_any_function_works(device):
    scale = [2]
    escaped = []

    @ndrs.fuse
    def function(x, *, shift):
        """Its docstring."""
        y = x * scale[0]
        escaped.append(y + 100)
        if y.sum() > 0:
            y = y + shift
        x[0] = 9
        return {"y": y, "more": [ndrs.fuse(lambda v: v * v)(x)], "text": "plain"}

    for scale[0], want in [(2, [3, 5]), (-1, [-1, -2])]:
        result = function(put([1, 2], device), shift=1)
        assert (result["y"].tolist(), result["more"][0].tolist()) == (want, [81, 4])
    assert [x.tolist() for x in escaped] == [[102, 104], [99, 98]]
    assert function.__doc__ == "Its docstring."


def test_an_exception_leaves_escaped_results_right():
    x = ndrs.ones(3)
    escaped = []

    def function():
        escaped.append(x + 1)
        raise KeyError

    with pytest.raises(KeyError):
        ndrs.fuse(function)()
    x[:] = 0
    assert escaped[0].tolist() == [2, 2, 2]
    with pytest.raises(MemoryError):
        ndrs.fuse(lambda: ndrs.broadcast_to(x, (2**50, 3)) + 1)()


def test_memory_shared_inside_is_read_at_once():
    def imported():
        buffer = np.zeros(5000)
        results = []
        shared = ndrs.asarray(buffer)
        for value in [1, 2]:
            buffer[:] = value
            results += [shared * 10, ndrs.ones(5000) * buffer]
        buffer[:] = 0
        return results

    def exported(x):
        before = x + 1
        array = x.numpy()
        array[:] = 5
        after = x + 1
        array[:] = 7
        return before, after

    assert [r.mean().item() for r in ndrs.fuse(imported)()] == [10, 1, 20, 2]
    assert [r.tolist() for r in ndrs.fuse(exported)(ndrs.zeros(2))] == [[1, 1], [6, 6]]
    assert len(ndrs.explain(prepare, ndrs.zeros((2, 8, 8, 3), "uint8"), MEAN, STD)) == 1


def test_other_threads_can_use_pending_results():
    @ndrs.fuse
    def function(x):
        y = x + 1
        with ThreadPoolExecutor(2) as pool:
            doubled = pool.submit(ndrs.fuse(lambda: y * 2))
            return pool.submit(y.tolist).result(), doubled.result() + y

    seen, result = function(ndrs.zeros(100_000))
    assert (set(seen), result.mean().item()) == ({1}, 3)


def test_long_functions(device):
    def chain(x):
        for _ in range(5000):
            x = x * 3 + 1
        return x

    def stencil(x):
        for _ in range(60):
            x = x[1:] + x[:-1]
        return x

    def many_inputs(x):
        return sum(x[n : n + 10] for n in range(80))

    x = ndrs.arange(100, device=device)
    assert len(passes(chain, x)) <= 51
    assert len(passes(stencil, x)) < 60
    assert len(passes(many_inputs, x)) < 10


@pytest.mark.linux
def test_the_main_job_allocates_only_its_output():
    grown = run_python("""
        import ndrs
        images = ndrs.ones((128, 224, 224, 3), "uint8")
        frames = ndrs.ones((4, 1080, 1920, 3), "uint8")
        mean = ndrs.ones(3, "float32")
        @ndrs.fuse
        def both():
            x = (images.astype(ndrs.float32) * (1 / 255) - mean) / mean
            y = (frames.astype(ndrs.float32) * (1 / 255)).clip(0, 1).astype(ndrs.float16)
            return x.astype(ndrs.float16).transpose(0, 3, 1, 2).contiguous(), y
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        before = peak()
        outputs = sum(x.nbytes for x in both())
        print((peak() - before) / outputs)
    """)
    assert 0.9 < float(grown) < 1.15
