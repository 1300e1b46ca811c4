"""What transformers makes of conversions of models with several parts, experts or a decoder loop."""

import json

import ndrs
import pytest
import torch
import transformers
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32


@pytest.mark.parametrize("cols", [1, 6, 64, 71])
def test_int8_is_packed_as_compressed_tensors_packs_it(cols, tmp_path):
    name = "layers.0.mlp.up_proj.weight"
    weight = torch.randn(5, cols, generator=torch.Generator().manual_seed(0))
    ndrs.save(f"{tmp_path}/source/", {name: weight})
    (tmp_path / "source/config.json").write_text('{"model_type": "llama"}')
    ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="int8")

    codes = torch.from_dlpack(ndrs.quantize(weight, "int8").codes)
    stored = ndrs.load(tmp_path / "coded/model.safetensors")
    assert torch.equal(torch.from_dlpack(stored[f"{name}_packed"]), pack_to_int32(codes, 8))
    assert torch.equal(torch.from_dlpack(ndrs.load(tmp_path / "coded")[name].codes), codes)
    settings = json.loads((tmp_path / "coded/config.json").read_text())["quantization_config"]
    assert settings["format"] == settings["config_groups"]["group_0"]["format"] == "pack-quantized"
