"""Quantised checkpoints of other writers are decoded or refused, and never taken for values."""

import json

import ml_dtypes
import ndrs
import numpy as np
import pytest

from .support import BF16, E4M3, F32, same

CODES = np.full((256, 256), 2, E4M3)
SCALES = np.float32([[1, 2], [3, 4]])
VALUES = np.kron(SCALES, np.full((128, 128), 2, F32))
NORM = np.ones(256, F32)
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
SCALED = {"a.weight": CODES, "a.weight_scale_inv": SCALES}
INT8 = {"a.weight": CODES.astype(np.int8), "a.weight_scale": SCALES}


def compressed(top=(), group=(), **weights):
    weights = {"num_bits": 8, "strategy": "block", "block_structure": [128, 128]} | weights
    groups = {"group_0": {"targets": ["Linear"], "weights": weights} | dict(group)}
    return {"quant_method": "compressed-tensors", "config_groups": groups} | dict(top)


def quantized(settings):
    return {"quantization_config": settings}


def make_model(folder, tensors, config, **options):
    ndrs.save(f"{folder}/", tensors | {"norm.weight": NORM}, **options)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


DECODED = {
    "no block size": (SCALED, quantized({"quant_method": "fp8"})),
    "harmless keys": (SCALED, quantized(FP8 | {"fmt": "e4m3", "scale_fmt": "ue8m0", "new": None})),
    "nested": (SCALED, {"text_config": quantized(FP8)}),
    "nested twice": (SCALED, {"thinker_config": {"text_config": quantized(FP8)}}),
    "both levels": (SCALED, quantized(FP8) | {"text_config": quantized(FP8)}),
    "unpacked int8": (INT8, quantized(compressed({"format": "int-quantized"}))),
    "old key": (INT8, {"compression_config": compressed()}),
}


@pytest.mark.parametrize(("tensors", "config"), DECODED.values(), ids=DECODED)
def test_what_is_decoded(tensors, config, tmp_path):
    source = make_model(tmp_path / "source", tensors, config)
    (source / "quantize_config.json").write_text("{}")
    same(ndrs.load(source)["a.weight"].dequantize(), VALUES)
    ndrs.convert(source, tmp_path / "out", dtype="float32")
    assert ndrs.load(tmp_path / "out").keys() == {"a.weight", "norm.weight"}
    same(ndrs.load(tmp_path / "out")["a.weight"], VALUES)
    assert "quant" not in (tmp_path / "out/config.json").read_text()
    assert not (tmp_path / "out/quantize_config.json").exists()


UNKNOWN_SCALES = {
    "scale": {"a.weight": CODES, "a.scale": SCALES},
    "scale_weight": {"a.weight": CODES, "a.scale_weight": SCALES[0, 0]},
    "vector": {"a.weight": CODES[0], "a.scale": SCALES[0, 0]},
    "one level down": {"a.weight": CODES, "a.weight_quantizer._scale": SCALES[0, 0]},
    "fused experts": {"experts.up": CODES[None], "experts.up_scale_inv": SCALES[None]},
    "bitsandbytes": {"a.weight": CODES.astype(np.int8), "a.SCB": NORM},
    "mlx": {"a.weight": CODES.astype(np.uint32), "a.scales": SCALES},
}
REFUSED = {
    **{name: (tensors, quantized(FP8)) for name, tensors in UNKNOWN_SCALES.items()},
    **{f"{name}, undeclared": (tensors, {}) for name, tensors in UNKNOWN_SCALES.items()},
    "no scales": ({"a.weight": CODES}, quantized(FP8)),
    "other blocks": (SCALED | {"a.weight": CODES[:64]}, quantized({"quant_method": "fp8"})),
    "bad block size": (SCALED, quantized(FP8 | {"weight_block_size": "128x128"})),
    "fp4 experts": (INT8, quantized(FP8 | {"expert_dtype": "fp4"})),
    "fp4 in fp8 bytes": (SCALED, quantized(FP8) | {"expert_dtype": "fp4"}),
    "int8 as fp8": (INT8, quantized(FP8)),
    "cast codes": (SCALED | {"a.weight": CODES.astype(BF16)}, quantized(FP8)),
    "fnuz": (SCALED | {"a.weight": CODES.view(ml_dtypes.float8_e4m3fnuz)}, quantized(FP8)),
    "second scale": (SCALED | {"a.weight_scale_2": SCALES[0, 0]}, quantized(FP8)),
    "zero point": (SCALED | {"a.weight_zero_point": SCALES}, quantized(FP8)),
    "new key": (SCALED, quantized(FP8 | {"store_dtype": "mxfp4"})),
    "other method": (SCALED, quantized({"quant_method": "modelopt"})),
    "parts differ": (SCALED, {"a_config": quantized(FP8), "b_config": quantized(compressed())}),
    "asymmetric": (INT8, quantized(compressed(symmetric=False))),
    "other type": (INT8, quantized(compressed(type="float"))),
    "other format": (INT8, quantized(compressed({"format": "marlin-24"}))),
    "a group's format": (INT8, quantized(compressed(group={"format": "lut-b"}))),
    "sub-blocks": (INT8, quantized(compressed(sub_block_structure=[1, 16]))),
}


@pytest.mark.parametrize(("tensors", "config"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused(tensors, config, command, tmp_path):
    source = make_model(tmp_path / "source", tensors, config)
    codes = next(iter(tensors))
    for mmap in (False, True):
        loaded = ndrs.load(source, mmap=mmap)
        same(loaded["norm.weight"], NORM)
        with pytest.raises(ValueError, match=f"{codes}.*cannot decode"):
            loaded[codes]
    for goal in [{"dtype": "bfloat16"}, {"quantize": "int8"}]:
        with pytest.raises(ndrs.ConvertError, match="cannot decode"):
            ndrs.convert(source, tmp_path / "out", **goal)
    assert "shown as stored" in command("inspect", source, "--stats")

    shard = source / "model.safetensors"
    assert ndrs.load(shard)[codes].tobytes() == tensors[codes].tobytes()
    ndrs.save(tmp_path / "copy.safetensors", loaded)
    assert (tmp_path / "copy.safetensors").read_bytes() == shard.read_bytes()


@pytest.mark.parametrize("tensors", UNKNOWN_SCALES.values(), ids=UNKNOWN_SCALES)
def test_a_lone_file_of_codes_and_scales_is_not_cast(tensors, tmp_path):
    ndrs.save(tmp_path / "a.safetensors", tensors)
    with pytest.raises(ndrs.ConvertError, match="quantised"):
        ndrs.convert(tmp_path / "a.safetensors", tmp_path / "b.safetensors", dtype="float32")


def test_a_shard_whose_scales_are_in_another_is_not_cast(tmp_path):
    source = make_model(tmp_path / "source", SCALED, quantized(FP8), shard_bytes=1)
    with pytest.raises(ndrs.ConvertError, match="a.weight holds quantised codes"):
        ndrs.convert(min(source.glob("*-of-*")), tmp_path / "b.safetensors", dtype="float32")


def test_fp8_values_with_no_scales_are_cast(tmp_path):
    tensors = {"a.weight": CODES, "a.norm.scale": NORM, "projection": CODES, "logit_scale": NORM[0]}
    source = make_model(tmp_path / "source", tensors, {})
    same(ndrs.load(source)["a.weight"], CODES)
    ndrs.convert(source, tmp_path / "out", dtype="float32")
    same(ndrs.load(tmp_path / "out")["projection"], CODES.astype(F32))
