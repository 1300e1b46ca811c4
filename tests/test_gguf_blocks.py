"""QuantizedTensors in GGUF's block formats."""

import pickle

import ndrs
import numpy as np
import pytest

from .support import BF16, F32, F64, pick, same, scatter

# The values and the bytes in a block, and where its float16 scales are.
BLOCKS = {
    "q4_0": (32, 18, [0]),
    "q4_1": (32, 20, [0, 2]),
    "q5_0": (32, 22, [0]),
    "q5_1": (32, 24, [0, 2]),
    "q8_0": (32, 34, [0]),
    "q2_k": (256, 84, [80, 82]),
    "q3_k": (256, 110, [108]),
    "q4_k": (256, 144, [0, 2]),
    "q5_k": (256, 176, [0, 2]),
    "q6_k": (256, 210, [208]),
    "iq4_nl": (32, 18, [0]),
    "mxfp4": (32, 17, []),
}
# The levels of each format that ndrs writes, and the largest magnitude that it takes.
ENCODERS = {
    "q4_0": (16, 8 * 65504),
    "q5_0": (32, 16 * 65504),
    "q5_1": (32, 65504),
    "q8_0": (255, 127 * 65504),
    "q4_k": (16, 63 * 65504),
    "q5_k": (32, 63 * 65504),
    "q6_k": (64, 32 * 127 * 65504),
}
each_format = pytest.mark.parametrize("format", BLOCKS)
each_encoder = pytest.mark.parametrize("format", ENCODERS)


def random_tensor(rng, format, leading, blocks_across):
    """A tensor of random bytes, but for scales of an everyday size."""
    values, size, scales = BLOCKS[format]
    blocks = rng.integers(0, 256, (*leading, blocks_across, size), np.uint8)
    for at in scales:
        scale = rng.standard_normal((*leading, blocks_across, 1)).astype(np.float16)
        blocks[..., at : at + 2] = scale.view(np.uint8)
    if format == "mxfp4":
        blocks[..., 0] = 120 + blocks[..., 0] % 8
    rows = blocks.reshape(*leading, blocks_across * size)
    return ndrs.QuantizedTensor.from_blocks(format, rows, (*leading, blocks_across * values))


def round_trip(x, format):
    return ndrs.quantize(x, format).dequantize().numpy()


@pytest.mark.heavy
@each_format
def test_any_bytes_decode_as_the_gguf_package_decodes_them(format, isa, rng):
    import gguf

    kind = gguf.GGMLQuantizationType[format.upper()]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    assert (values, size) == BLOCKS[format][:2]
    for leading, across in [((), 1), ((3,), 5), ((2, 3), 1), ((7, 11), 29)]:
        offset = int(rng.integers(0, 4))
        memory = rng.integers(
            0, 256, offset + np.prod(leading, dtype=int) * across * size, np.uint8
        )
        blocks = memory[offset:].reshape(*leading, across * size)
        q = ndrs.QuantizedTensor.from_blocks(format, blocks, (*leading, across * values))
        assert q.blocks.numpy().ctypes.data == blocks.ctypes.data
        with np.errstate(all="ignore"):
            want = gguf.dequantize(blocks, kind)
            same(q.dequantize(), want)
            same(q.dequantize(ndrs.bfloat16), want.astype(BF16))


@each_format
def test_linear_equals_the_product_with_decoded_weights(format, isa, rng):
    for _ in range(10):
        q = random_tensor(rng, format, (pick(rng, [0, 1, 3, 4, 17, 70]),), pick(rng, [0, 1, 2, 5]))
        outputs, inputs = q.shape
        leading = pick(rng, [(), (1,), (2,), (7,), (2, 3), (0,), (100,), (300,)])
        x = rng.standard_normal((*leading, inputs), F32)
        bias = rng.standard_normal(outputs, F32)
        weight = q.dequantize().numpy().astype(F64)
        got = ndrs.nn.linear(scatter(rng, x), q, bias).numpy()
        want = x @ weight.T + bias
        assert (got.dtype, got.shape) == (F32, want.shape)
        assert (np.abs(got - want) <= 1e-6 * (np.abs(x) @ np.abs(weight).T + np.abs(bias))).all()


def test_linear_writes_only_its_result_for_a_few_rows(rng):
    q = random_tensor(rng, "q4_k", (512,), 4)
    x = rng.standard_normal((3, 1024), F32)
    [step] = ndrs.explain(ndrs.nn.linear, ndrs.asarray(x), q)
    assert step.bytes_written == 3 * 512 * 4
    assert ndrs.nn.linear(x.astype(BF16), q).dtype == ndrs.bfloat16
    wide = x.astype(F64)
    np.testing.assert_allclose(ndrs.nn.linear(wide, q), wide @ q.dequantize().numpy().T, 1e-9)


@each_format
def test_it_is_described_pickled_saved_and_loaded(format, tmp_path, rng):
    values, size, _ = BLOCKS[format]
    q = random_tensor(rng, format, (2, 3), 2)
    assert (q.format, q.block, q.nbytes) == (format, (1, values), 12 * size)
    assert repr(q).startswith(f"QuantizedTensor({format}, shape=(2, 3, {2 * values}),")
    for part in ["codes", "scales"]:
        with pytest.raises(AttributeError, match=f"{format} has no {part}"):
            getattr(q, part)

    with pytest.raises(TypeError, match="use .gguf"):
        ndrs.save(tmp_path / "q.safetensors", {"w": q})
    ndrs.save(tmp_path / "q.gguf", {"w": q})
    loads = [ndrs.load(tmp_path / "q.gguf", mmap)["w"] for mmap in (False, True)]
    strided = ndrs.QuantizedTensor.from_blocks(format, scatter(rng, q.blocks.numpy()), q.shape)
    for back in [pickle.loads(pickle.dumps(q)), q.to("cpu"), strided, *loads]:
        assert repr(back) == repr(q)
        same(back.dequantize(), q.dequantize())

    ndrs.convert(tmp_path / "q.gguf", tmp_path / "plain.safetensors", dtype="float32")
    same(ndrs.load(tmp_path / "plain.safetensors")["w"], q.dequantize())


def test_blocks_that_do_not_fit_are_refused():
    blocks = np.zeros((2, 36), np.uint8)
    for format, given, shape, error, message in [
        ("q4_0", blocks, (2, 32), ValueError, r"needs bytes of shape \(2, 18\), not \(2, 36\)"),
        ("q4_0", blocks, (2, 63), ValueError, "a last axis that 32 divides"),
        ("q4_0", blocks, (), ValueError, "cannot be cut"),
        ("q4_0", blocks.view(np.int8), (2, 64), TypeError, "must be uint8"),
        ("int4", blocks, (2, 72), ValueError, "not one of GGUF's"),
        ("q4_9", blocks, (2, 64), ValueError, "not a format"),
    ]:
        with pytest.raises(error, match=message):
            ndrs.QuantizedTensor.from_blocks(format, given, shape)
    assert ndrs.quantize([1.0], "int8").blocks is None


def test_a_gpu_is_refused(gpu):
    with pytest.raises(RuntimeError, match="only on the CPU"):
        ndrs.quantize(ndrs.ones(32), "q8_0").to("cuda")
    with pytest.raises(RuntimeError, match="only on the CPU"):
        ndrs.quantize(ndrs.ones(32, device="cuda"), "q8_0")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("format", "ratio"), [("q4_0", 0.92), ("q5_0", 0.92), ("q5_1", 0.85), ("q8_0", 0.85)]
)
def test_no_block_loses_more_than_with_the_gguf_packages_encoder(format, ratio, rng):
    import gguf

    kind = gguf.GGMLQuantizationType[format.upper()]
    x = (rng.standard_t(6, (2000, 32)) * 0.05).astype(F32)
    theirs = ((gguf.dequantize(gguf.quantize(x, kind), kind) - x) ** 2).sum(1)
    ours = ((round_trip(x, format) - x) ** 2).sum(1)
    assert (ours <= theirs * 1.05).all()
    assert ours.sum() < ratio * theirs.sum()


@pytest.mark.parametrize(("format", "group"), [("q4_k", 32), ("q5_k", 32), ("q6_k", 16)])
def test_k_quants_beat_unrounded_scales_that_span_each_group(format, group, rng):
    x = rng.standard_t(6, (64, 1024)).astype(F32)
    groups = x.reshape(-1, group)
    if format == "q6_k":
        low = -np.abs(groups).max(1, keepdims=True)
        step = -low / 32
    else:
        low = groups.min(1, keepdims=True)
        step = (groups.max(1, keepdims=True) - low) / (ENCODERS[format][0] - 1)
    plain = np.rint((groups - low) / step) * step + low - groups
    assert ((round_trip(x, format) - x) ** 2).sum() < 0.93 * (plain**2).sum()


@each_encoder
def test_awkward_values_stay_within_a_step(format, rng):
    levels, limit = ENCODERS[format]
    noise = rng.uniform(-1, 1, 256)
    rows = [
        noise * limit,
        np.sign(noise) * limit,
        noise * 1e-4,
        noise * 1e-6,
        noise * 1e-42,
        noise * 0.01 + 5,
        noise * 0.01 - 5,
        np.abs(noise),
        -np.abs(noise),
        noise * np.repeat(10.0 ** -np.arange(8), 32),
        np.where(np.arange(256) == 77, 900, noise),
        np.where(np.arange(256) == 77, -900, 0),
        *(np.full(256, constant) for constant in [1, -1, 0.3, limit, -limit]),
    ]
    x = np.array(rows, F32)
    errors = np.abs(round_trip(x, format) - x).max(1)
    steps = 2 * np.abs(x).max(1) / (levels - 1)
    assert (errors <= steps + 6e-8).all(), errors / steps
    assert (round_trip(np.zeros(256, F32), format) == 0).all()


@each_encoder
def test_a_block_depends_only_on_its_own_values(format, rng):
    values, size, _ = BLOCKS[format]
    x = (rng.standard_normal((3, 37, 2 * values)) * 10.0 ** rng.integers(-7, 3, (37, 1))).astype(
        BF16
    )
    whole = ndrs.quantize(scatter(rng, x), format)
    assert whole.shape == x.shape
    alone = [ndrs.quantize(block, format).blocks.numpy() for block in x.reshape(-1, values)]
    same(whole.blocks, np.reshape(alone, (3, 37, 2 * size)))
    for empty in [(0, values), (3, 0)]:
        assert round_trip(np.zeros(empty, F32), format).shape == empty


@each_encoder
def test_what_cannot_be_encoded_is_refused(format):
    _, limit = ENCODERS[format]
    for bad in [np.nan, np.inf, -1e300, limit * 1.001, limit * -1.001]:
        x = np.ones((300, 256))
        x[-1, -1] = bad
        with pytest.raises(ValueError, match=rf"\(300, 256\) has NaN, infinity .* {format}"):
            ndrs.quantize(x, format)
    with pytest.raises(ValueError, match="needs a last axis that"):
        ndrs.quantize(np.ones((256, 48)), format)
    with pytest.raises(ValueError, match="is always"):
        ndrs.quantize(np.ones(256), format, (1, 64))
    with pytest.raises(TypeError, match="are float16"):
        ndrs.quantize(np.ones(256), format, scale_dtype=ndrs.bfloat16)


@pytest.mark.parametrize("format", sorted(BLOCKS.keys() - ENCODERS.keys()))
def test_a_format_with_no_encoder_is_refused(format):
    with pytest.raises(ValueError, match=f"only reads {format}"):
        ndrs.quantize(np.ones(256), format)
