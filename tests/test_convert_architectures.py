"""Gemma, Phi, mixtures of experts and vision-language models are quantised with no `include`."""

import copy
import json
import re
import shutil
from pathlib import Path

import ndrs
import pytest
import torch
import transformers
from compressed_tensors.utils.match import is_match
from ndrs._convert.architectures import LINEAR, VISION_LANGUAGE
from transformers.quantizers.quantizers_utils import should_convert_module

from .test_convert_models import DECODERS, ENCODERS, FORMATS

# The most that the logits may move, as a part of their norm.
TOLERANCE = {"int8": 0.03, "fp8": 0.1, "int4": 0.3}
IMAGE_TOKEN = 300
TEXT = {
    "vocab_size": 384,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# Every token uses every expert, so that a small error cannot change which.
MIXTRAL = TEXT | {"num_local_experts": 2, "num_experts_per_tok": 2}
QWEN_MOE = TEXT | {
    "num_experts": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "mlp_only_layers": [0],
}
VISION = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "image_size": 16,
    "patch_size": 8,
}
QWEN_VISION = {
    "depth": 1,
    "hidden_size": 128,
    "intermediate_size": 128,
    "out_hidden_size": 128,
    "num_heads": 4,
    "patch_size": 4,
    "fullatt_block_indexes": [0],
}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}


def llava(text_type, text):
    return {
        "model_type": "llava",
        "text_config": text | {"model_type": text_type},
        "vision_config": VISION,
        "image_token_index": IMAGE_TOKEN,
    }


CONFIGS = {
    "gemma": TEXT,
    "gemma2": TEXT,
    "gemma3_text": TEXT,
    "phi": TEXT,
    "phi3": TEXT,
    "mixtral": MIXTRAL,
    "qwen2_moe": QWEN_MOE | {"shared_expert_intermediate_size": 128},
    "qwen3_moe": QWEN_MOE,
    "gemma3": {
        "text_config": TEXT,
        "vision_config": VISION,
        "image_token_index": IMAGE_TOKEN,
        "mm_tokens_per_image": 4,
    },
    "qwen2_5_vl": {
        "text_config": TEXT | {"rope_parameters": MROPE},
        "vision_config": QWEN_VISION,
        "image_token_id": IMAGE_TOKEN,
        "vision_start_token_id": 3,
    },
    "llava": llava("llama", TEXT),
    "llava with phi3": llava("phi3", TEXT),
    "llava with mixtral": llava("mixtral", MIXTRAL),
}
# From the names in transformers' own modules to those in the published checkpoints.
LLAVA_NAMES = {
    r"^model\.language_model\.": "language_model.model.",
    r"^lm_head\.": "language_model.lm_head.",
    r"^model\.vision_tower\.": "vision_tower.vision_model.",
    r"^model\.": "",
}
PUBLISHED_NAMES = {
    "gemma3": LLAVA_NAMES,
    "llava": LLAVA_NAMES,
    "qwen2_5_vl": {r"^model\.visual\.": "visual.", r"^model\.language_model\.": "model."},
}


def tiny(case, **changes):
    torch.manual_seed(0)
    settings = {"model_type": case} | copy.deepcopy(CONFIGS[case]) | changes
    config = transformers.AutoConfig.for_model(**settings)
    model = auto_class(config).from_config(config).eval()
    for parameter in model.parameters():
        # Gemma 3 starts its projection of images at zero, which would hide its vision tower.
        if parameter.ndim == 2 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return model


def auto_class(config):
    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def prompt_for(config):
    inputs = {"input_ids": torch.arange(3, 11)[None]}
    if not hasattr(config, "vision_config"):
        return inputs
    inputs["input_ids"][0, 1:5] = IMAGE_TOKEN
    if config.model_type == "qwen2_5_vl":
        inputs["pixel_values"] = torch.randn(16, 3 * 2 * 4 * 4)
        inputs["image_grid_thw"] = torch.tensor([[1, 4, 4]])
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == IMAGE_TOKEN).int()
    else:
        inputs["pixel_values"] = torch.randn(1, 3, 16, 16)
    return inputs


def load(folder):
    """A model in which no weight is missing, left over or of the wrong shape."""
    kind = auto_class(transformers.AutoConfig.from_pretrained(folder))
    model, loading = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    return model


def read_settings(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


@torch.no_grad()
def check_quantized(original, folder, format):
    """Quantises folder/source, which holds `original`, and runs the result in transformers."""
    report = ndrs.convert(folder / "source", folder / "coded", quantize=format)
    model = load(folder / "coded")
    inputs = prompt_for(original.config)
    want = original(**inputs).logits
    assert 0 < (model(**inputs).logits - want).norm() < TOLERANCE[format] * want.norm()
    tokens = model.generate(**inputs, min_new_tokens=2, max_new_tokens=2, do_sample=False)
    assert tokens.shape == (1, 10)

    # A loader that keeps weights quantised must take only the text model's layers to be.
    settings = read_settings(folder / "coded")
    text_layers = set(original.get_decoder().layers.modules())
    expected = 0
    for name, module in original.named_modules():
        if not isinstance(module, torch.nn.Linear) and not name.endswith(".experts"):
            continue
        if format == "fp8":
            is_quantized = should_convert_module(name, settings["modules_to_not_convert"])
        else:
            is_quantized = not is_match(name, module, settings["ignore"])
        assert is_quantized == (module in text_layers and not name.endswith("gate")), name
        if is_quantized:
            expected += 3 * module.num_experts if name.endswith(".experts") else 1
    assert len(report.quantized) == expected
    return report


def test_every_known_model_type_is_tested_and_documented():
    known = {*LINEAR, *VISION_LANGUAGE}
    assert known <= {*ENCODERS, *DECODERS, *CONFIGS}
    manual = (Path(__file__).parents[1] / "docs/convert.md").read_text()
    assert known <= set(re.findall(r"[\w-]+", manual))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", CONFIGS)
def test_as_transformers_saves_it(case, format, tmp_path):
    model = tiny(case)
    model.save_pretrained(tmp_path / "source")
    report = check_quantized(model, tmp_path, format)
    has_vision = hasattr(model.config, "vision_config")
    assert any("vision tower" in note for note in report.notes) == has_vision


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("names", ["published", "of its modules"])
@pytest.mark.parametrize("case", PUBLISHED_NAMES)
def test_with_other_names(case, names, format, tmp_path):
    model = tiny(case)
    model.config.save_pretrained(tmp_path / "source")
    tensors = {}
    for name, parameter in model.named_parameters():
        for old, new in PUBLISHED_NAMES[case].items() if names == "published" else []:
            if re.match(old, name):
                name = re.sub(old, new, name)
                break
        tensors[name] = parameter.detach()
    ndrs.save(tmp_path / "source/model.safetensors", tensors, {"format": "pt"})

    if names == "published":
        path = tmp_path / "source/config.json"
        config = json.loads(path.read_text())
        # Those configs leave llama unnamed, and have Qwen's text settings at the top.
        del config["text_config"]["model_type"]
        if case == "qwen2_5_vl":
            config |= config.pop("text_config")
        path.write_text(json.dumps(config))
    check_quantized(model, tmp_path, format)


@pytest.mark.parametrize("format", FORMATS)
def test_stacked_experts(format, tmp_path):
    model = tiny("qwen3_moe")
    model.save_pretrained(tmp_path / "source", save_original_format=False)
    report = ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize=format)
    assert any("they are stacked" in note for note in report.notes)
    name = "model.layers.1.mlp.experts.down_proj"
    assert torch.equal(load(tmp_path / "coded").get_parameter(name), model.get_parameter(name))


def test_a_text_model_that_is_not_known_is_named(tmp_path):
    tiny("llava", text_config=TEXT | {"model_type": "olmo"}).save_pretrained(tmp_path / "source")
    with pytest.raises(ndrs.ConvertError, match="model_type 'olmo' are not known"):
        ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="int8")


def test_what_vllm_joins_is_left_together(tmp_path):
    # Its k_proj and v_proj have 32 rows, which is no whole block of fp8.
    tiny("gemma2", num_key_value_heads=1).save_pretrained(tmp_path / "source")
    report = ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="fp8")
    kinds = {name.split(".")[-2] for name in report.quantized}
    assert kinds == {"o_proj", "gate_proj", "up_proj", "down_proj"}
    assert "model.layers.0.self_attn.q_proj" in read_settings(tmp_path / "coded")["ignored_layers"]
    assert not [note for note in report.notes if "cannot load" in note]

    shutil.rmtree(tmp_path / "coded")
    report = ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="int8", exclude="1*v_")
    assert [note for note in report.notes if re.match("vLLM cannot load.*1.self_attn.v_proj", note)]


def test_vllms_own_names_in_a_vision_tower_are_ignored(tmp_path):
    tiny("qwen2_5_vl").save_pretrained(tmp_path / "source")
    ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="int8")
    ignore = read_settings(tmp_path / "coded")["ignore"]
    module = torch.nn.Linear(1, 1)
    assert is_match("visual.blocks.0.attn.qkv_proj", module, ignore)
    assert is_match("visual.blocks.0.mlp.gate_up_proj", module, ignore)
    assert not is_match("language_model.model.layers.0.mlp.gate_up_proj", module, ignore)
