import pickle

import ndrs
import numpy as np
import pytest

from .support import BF16, F16, F32, F64, INTS, get, pick, put, same, scatter, values

FORMATS = {"int8": 127, "int4": 8, "fp8": 448, "fp8_e5m2": 57344}
each_format = pytest.mark.parametrize("format", FORMATS)


def levels(q):
    codes = get(q.codes)
    if q.format == "int4":
        pairs = np.stack([codes & 15, codes >> 4], -1).reshape(
            *codes.shape[:-1], 2 * codes.shape[-1]
        )
        return pairs[..., : q.shape[-1]].astype(F32) - 8
    return codes.astype(F32)


def spread(q):
    """The scale of each element."""
    rows = int(np.prod(q.shape[:-1]))
    cols = q.shape[-1]
    height, width = (n if n > 0 else 1 << 40 for n in q.block)
    return get(q.scales)[np.arange(rows)[:, None] // height, np.arange(cols) // width].reshape(
        q.shape
    )


def random_block(rng):
    return pick(
        rng, [None, (-1, -1), (1, -1), (-1, 1), (1, 32), (1, 7), (3, 16), (128, 128), (5, 1000)]
    )


@each_format
def test_codes_are_the_nearest_and_decode_exactly(format, backend, rng):
    for _ in range(12):
        shape = (
            *pick(rng, [(), (1,), (7,), (2, 5), (130,), (0,)]),
            pick(rng, [0, 1, 5, 32, 129, 256, 301]),
        )
        a = values(rng, shape, pick(rng, [F32, F32, BF16, F16, F64, INTS[0]]), special=False)
        q = ndrs.quantize(put(scatter(rng, a), backend), format, random_block(rng))
        scales = spread(q)
        x = a.astype(F32)
        assert (q.shape, q.device[:3], q.nbytes) == (
            shape,
            backend[:3],
            q.codes.nbytes + q.scales.nbytes,
        )
        if format.startswith("int"):
            want = np.clip(np.rint(x / scales), *((-8, 7) if format == "int4" else (-127, 127)))
        else:
            want = np.clip(x / scales, -FORMATS[format], FORMATS[format]).astype(get(q.codes).dtype)
        assert (levels(q) == want.astype(F32)).all()
        same(q.dequantize(), levels(q) * scales)
        same(q.dequantize(ndrs.bfloat16), (levels(q) * scales).astype(BF16))
        same(q.dequantize(ndrs.float64), levels(q).astype(F64) * scales)


@pytest.mark.parametrize("format", ["int8", "fp8", "fp8_e5m2"])
def test_the_scale_is_the_absmax_of_a_block_over_the_top_code(format, device, rng):
    a = rng.standard_normal((7, 45), F32)
    want = [[np.abs(a[i : i + 3, j : j + 16]).max() for j in (0, 16, 32)] for i in (0, 3, 6)]
    same(
        ndrs.quantize(put(a, device), format, (3, 16)).scales,
        np.array(want) / np.float32(FORMATS[format]),
    )


def test_default_blocks_and_the_absmax_of_int8():
    assert [ndrs.quantize([[1.0]], format).block for format in FORMATS] == [
        (1, -1),
        (1, 128),
        (128, 128),
        (128, 128),
    ]
    same(ndrs.quantize(np.array([-128, 5], np.int8), "int8").scales, np.float32([[128]]) / 127)


def test_int4_beats_the_absmax_scale_in_every_group(rng):
    a = rng.standard_t(6, (300, 128)).astype(F32)
    scale = np.abs(a).max(1, keepdims=True) / 7.5
    plain = ((np.clip(np.rint(a / scale), -8, 7) * scale - a) ** 2).sum(1)
    own = ((ndrs.quantize(a, "int4").dequantize().numpy() - a) ** 2).sum(1)
    assert (own <= plain * 1.0001).all() and own.sum() < 0.88 * plain.sum()


@pytest.mark.heavy
def test_int4_is_packed_as_compressed_tensors_packs_it(rng):
    import torch
    from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32

    q = ndrs.quantize(rng.standard_normal((4, 64), F32), "int4")
    words = torch.from_dlpack(q.codes.view(ndrs.int32))
    assert (unpack_from_int32(words, 4, torch.Size(q.shape)).numpy() == levels(q)).all()
    assert torch.from_dlpack(q.scales).data_ptr() == q.scales.numpy().ctypes.data


@each_format
@pytest.mark.parametrize("scale_dtype", [F32, BF16, F16], ids=str)
def test_zero_tiny_and_huge_blocks(format, scale_dtype, device):
    largest = float(ndrs.finfo(scale_dtype).max)
    a = np.array([[0] * 16, [1e-44] * 16, [1e-7, -3e-8] * 8, [largest, -largest] * 8], F32)
    q = ndrs.quantize(put(a, device), format, (1, -1), scale_dtype=scale_dtype)
    scales = get(q.scales)
    decoded = get(q.dequantize(scale_dtype)).astype(F64)
    assert (scales > 0).all() and (scales.astype(scale_dtype).astype(F32) == scales).all()
    assert (decoded[0] == 0).all() and np.abs(decoded[3] / a[3] - 1).max() < 0.14


@each_format
def test_refusals(format, device):
    for bad in [np.nan, np.inf, -1e300]:
        with pytest.raises(ValueError, match=r"shape \(2, 2\) has NaN, infinity"):
            ndrs.quantize(put([[1, 2], [3, bad]], device), format)
    for x, block, error in [
        (1.0, None, ValueError),
        ([1j], None, TypeError),
        ([1.0], (0, 1), ValueError),
        ([1.0], 4, ValueError),
    ]:
        with pytest.raises(error, match="quantize"):
            ndrs.quantize(x, format, block)
    q = ndrs.quantize(ndrs.ones((4, 6), device=device), format)
    with pytest.raises(ValueError, match="needs codes of shape"):
        ndrs.QuantizedTensor(format, q.codes, q.scales, (4, 8), q.block)
    with pytest.raises(ValueError, match=r"\(4, 6\) does not take an input of shape \(5,\)"):
        ndrs.nn.linear(ndrs.ones(5, device=device), q)


@each_format
def test_linear_equals_the_product_with_decoded_weights(format, backend, rng):
    for _ in range(14):
        n = pick(rng, [0, 1, 3, 4, 17, 70])
        k = pick(rng, [0, 1, 15, 16, 33, 128, 301])
        q = ndrs.quantize(put(rng.standard_normal((n, k), F32), backend), format, random_block(rng))
        x = rng.standard_normal((*pick(rng, [(), (1,), (2,), (7,), (2, 3), (0,), (40,)]), k), F32)
        bias = rng.standard_normal(n, F32)
        weight = get(q.dequantize()).astype(F64)
        got = get(ndrs.nn.linear(put(scatter(rng, x), backend), q, put(bias, backend)))
        want = x @ weight.T + bias
        assert (got.dtype, got.shape) == (F32, want.shape)
        assert (np.abs(got - want) <= 1e-6 * (np.abs(x) @ np.abs(weight).T + np.abs(bias))).all()


@each_format
def test_linear_decodes_every_code(format, backend):
    dtype = ndrs.quantize([1.0], format).codes.dtype
    codes = ndrs.arange(256, dtype=ndrs.uint8, device=backend)[:, None].repeat(16, 1).view(dtype)
    q = ndrs.QuantizedTensor(
        format,
        codes,
        ndrs.ones((1, 1), device=backend),
        (256, 32 if format == "int4" else 16),
        (-1, -1),
    )
    same(
        ndrs.nn.linear(ndrs.ones(q.shape[1], ndrs.float32, device=backend), q),
        levels(q).sum(1),
        zeros=False,
    )


@pytest.mark.heavy
def test_linear_keeps_the_dtype_and_never_expands_the_matrix(rng):
    q = ndrs.quantize(rng.standard_normal((4096, 2048), F32), "int4")
    for rows, dtype in [(1, ndrs.bfloat16), (100, ndrs.float32), (2, ndrs.float64)]:
        x = ndrs.ones((rows, 2048), dtype)
        assert max(
            step.bytes_written for step in ndrs.explain(ndrs.nn.linear, x, q)
        ) <= 4096 * 512 * max(4, dtype.itemsize)
        got = ndrs.nn.linear(x, q)
        want = q.dequantize().numpy().astype(F64).sum(1)
        assert got.dtype == dtype
        np.testing.assert_allclose(got[-1].astype(F64).numpy(), want, rtol=2**-8, atol=1e-3)


@each_format
def test_it_moves_pickles_saves_and_loads(format, device, tmp_path, rng):
    q = ndrs.quantize(rng.standard_normal((2, 9, 141), F32), format).to(device)
    ndrs.save(tmp_path / "q.safetensors", {"w": q, "b": np.ones(2)}, {"note": "é"})
    loads = [ndrs.load(tmp_path / "q.safetensors", mmap, device) for mmap in (False, True)]
    assert all(set(one) == {"w", "b"} and one.metadata == {"note": "é"} for one in loads)
    for back in [pickle.loads(pickle.dumps(q)), *(one["w"] for one in loads)]:
        assert repr(back) == repr(q)
        same(back.dequantize(), q.dequantize())
