"""What transformers makes of converted models with several parts, experts or two halves."""

import copy
import importlib
import json

import ndrs
import pytest
import torch
import transformers
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from compressed_tensors.utils.match import is_match
from ndrs._convert.architectures import (
    FLOAT32_BESIDE_FLOAT16,
    FLOAT32_IN_ANY_MODEL,
    FLOAT32_IN_MODEL,
)
from ndrs._convert.precision import is_among
from transformers.quantizers.quantizers_utils import should_convert_module

from .test_convert_models import decode


def read_settings(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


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
    settings = read_settings(tmp_path / "coded")
    assert settings["format"] == settings["config_groups"]["group_0"]["format"] == "pack-quantized"


TEXT = {
    "vocab_size": 384,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 32,
    "initializer_range": 0.1,
}
VISION = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "image_size": 16,
    "patch_size": 8,
}
WHISPER = {
    f"{half}_{key}": value
    for half in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 128}.items()
}
IMAGE_TOKEN = 300


def tiny(model_type, folder):
    """Saves a random model, and returns its class and some inputs."""
    torch.manual_seed(0)
    inputs = {"input_ids": torch.arange(3, 11)[None]}
    kind = transformers.AutoModelForCausalLM
    if model_type in ("gemma3", "llava"):
        kind = transformers.AutoModelForImageTextToText
        sizes = {"text_config": TEXT, "vision_config": VISION, "image_token_index": IMAGE_TOKEN}
        sizes["mm_tokens_per_image" if model_type == "gemma3" else "image_seq_length"] = 4
        inputs["input_ids"][0, 1:5] = IMAGE_TOKEN
        inputs["pixel_values"] = torch.randn(1, 3, 16, 16)
    elif model_type == "t5":
        kind = transformers.AutoModelForSeq2SeqLM
        sizes = {"vocab_size": 384, "d_model": 128, "d_kv": 32, "d_ff": 256, "num_layers": 1}
        sizes |= {"num_heads": 4, "decoder_start_token_id": 0}
        inputs["decoder_input_ids"] = torch.arange(4)[None]
    elif model_type == "whisper":
        kind = transformers.AutoModelForSpeechSeq2Seq
        sizes = WHISPER | {"d_model": 128, "num_mel_bins": 8, "max_source_positions": 6}
        inputs = {"input_features": torch.randn(1, 8, 12)}
        inputs["decoder_input_ids"] = torch.arange(4)[None]
    else:
        sizes = TEXT | {"num_local_experts": 4, "num_experts_per_tok": 2}
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(sizes))
    model = kind.from_config(config)
    for parameter in model.parameters():
        # Gemma 3 starts its projection of images at zero, which would hide its vision tower.
        if parameter.ndim == 2 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    model.save_pretrained(folder)
    return kind, inputs


def load(kind, folder, **options):
    """A model in which no weight is missing, left over or of the wrong shape."""
    model, loading = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(loading.values()), loading
    return model


@torch.no_grad()
def logits(model, inputs):
    return model(**inputs).logits


SELECTIONS = [
    ("gemma3", {"include": "language_model*layers"}),
    ("gemma3", {"include": "layers"}),
    ("llava", {"include": "language_model*layers"}),
    ("llava", {"include": ["vision_tower*layers", "projector"], "exclude": "layers.1.mlp"}),
    ("mixtral", {"include": "layers"}),
    ("mixtral", {"include": "block_sparse_moe"}),
]


@pytest.mark.parametrize("format", ["int8", "int4", "fp8"])
@pytest.mark.parametrize(("model_type", "selection"), SELECTIONS, ids=str)
def test_renamed_modules_and_routers(model_type, selection, format, tmp_path):
    kind, inputs = tiny(model_type, tmp_path / "source")
    report = ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize=format, **selection)
    decode(tmp_path / "coded", tmp_path / "decoded")
    assert not [name for name in report.quantized if name.endswith(".gate.weight")]
    decoded = load(kind, tmp_path / "decoded")
    want = logits(decoded, inputs)
    torch.testing.assert_close(
        logits(load(kind, tmp_path / "coded"), inputs), want, atol=1e-4, rtol=1e-4
    )

    # The modules that a loader would keep quantised must be those whose weights have changed.
    original = load(kind, tmp_path / "source")
    settings = read_settings(tmp_path / "coded")
    for name, module in decoded.named_modules():
        if isinstance(module, torch.nn.Linear) or name.endswith(".experts"):
            before = next(original.get_submodule(name).parameters())
            has_changed = not torch.equal(next(module.parameters()), before)
            if format == "fp8":
                is_quantized = should_convert_module(name, settings["modules_to_not_convert"])
            else:
                is_quantized = not is_match(name, module, settings["ignore"])
            assert is_quantized == has_changed, name


def test_plain_experts_are_refused_where_transformers_cannot_load_them(tmp_path):
    kind, _ = tiny("mixtral", tmp_path / "source")
    paths = [tmp_path / "source", tmp_path / "coded"]
    with pytest.raises(ndrs.ConvertError, match="all or none"):
        ndrs.convert(*paths, quantize="fp8", include="w1")
    with pytest.raises(ndrs.ConvertError, match="every expert"):
        ndrs.convert(*paths, quantize="int4", include="self_attn")
    ndrs.convert(*paths, quantize="fp8", include="self_attn")
    load(kind, tmp_path / "coded")
    skipped = read_settings(tmp_path / "coded")["modules_to_not_convert"]
    assert not should_convert_module("model.layers.1.mlp.experts", skipped)


@pytest.mark.parametrize("format", ["int8", "int4", "fp8"])
@pytest.mark.parametrize(
    ("model_type", "include"), [("t5", ["Attention.?.", "Dense"]), ("whisper", "layers")]
)
def test_generate_needs_no_option(model_type, include, format, tmp_path):
    kind, inputs = tiny(model_type, tmp_path / "source")
    ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize=format, include=include)
    decode(tmp_path / "coded", tmp_path / "decoded")
    prompt = {name: value for name, value in inputs.items() if name != "decoder_input_ids"}
    coded, decoded = (load(kind, tmp_path / name) for name in ("coded", "decoded"))
    tokens = [model.generate(**prompt, max_new_tokens=3) for model in (coded, decoded)]
    assert torch.equal(*tokens)
    torch.testing.assert_close(logits(coded, inputs), logits(decoded, inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("format", ["int8", "int4"])
@torch.no_grad()
def test_forward_can_be_called_directly_as_sentence_transformers_does(format, tmp_path):
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**TEXT)).save_pretrained(tmp_path / "source")
    ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize=format)
    decode(tmp_path / "coded", tmp_path / "decoded")
    got, want = (
        load(transformers.AutoModel, tmp_path / name).forward(torch.arange(8)[None])[0]
        for name in ("coded", "decoded")
    )
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("model_type", "name", "options", "loaded"),
    [
        ("t5", "encoder.block.0.layer.1.DenseReluDense.wo.weight", {}, torch.float16),
        ("mixtral", "model.norm.weight", {"exclude": "model.norm"}, torch.float32),
    ],
)
def test_a_value_too_large_for_float16_loads(model_type, name, options, loaded, tmp_path):
    kind, _ = tiny(model_type, tmp_path / "source")
    tensors = ndrs.load(tmp_path / "source")
    tensors[name].fill(1e5)
    ndrs.save(tmp_path / "source", tensors)
    ndrs.convert(tmp_path / "source", tmp_path / "half", dtype="float16", **options)
    model = load(kind, tmp_path / "half")
    assert (model.get_parameter(name) == 1e5).all() and model.config.dtype == loaded


@pytest.mark.parametrize("model_type", sorted({*FLOAT32_IN_MODEL, *FLOAT32_BESIDE_FLOAT16}))
def test_the_float32_tables_agree_with_transformers(model_type):
    config_class = transformers.CONFIG_MAPPING[model_type]
    module = importlib.import_module(config_class.__module__.replace("configuration_", "modeling_"))
    classes = [kind for kind in vars(module).values() if isinstance(kind, type)]
    for table, key in [
        (FLOAT32_IN_MODEL, "_keep_in_fp32_modules_strict"),
        (FLOAT32_BESIDE_FLOAT16, "_keep_in_fp32_modules"),
    ]:
        theirs = {name for kind in classes for name in getattr(kind, key, None) or []}
        ours = table.get(model_type, [])
        assert all(any(name in their_name for their_name in theirs) for name in ours)
        assert all(is_among(name, [*ours, *FLOAT32_IN_ANY_MODEL]) for name in theirs)


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize("goal", [{"dtype": "float16"}, {"quantize": "int8"}], ids=str)
def test_a_cache_snapshot_into_a_training_runs_folder(goal, tmp_path):
    kind, inputs = tiny("llama", tmp_path / "clean")
    original = load(kind, tmp_path / "clean")

    # The source is links to blobs, with exports beside them and a config that Notepad saved.
    original.save_pretrained(tmp_path / "blobs", max_shard_size="500KB")
    config = tmp_path / "blobs/config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    source = tmp_path / "snapshots/main"
    (source / "onnx").mkdir(parents=True)
    for blob in (tmp_path / "blobs").iterdir():
        (source / blob.name).symlink_to(f"../../blobs/{blob.name}")
    for name in ["onnx/model.onnx", "consolidated.safetensors", "pytorch_model.bin"]:
        (source / name).write_text("stale")

    # The target holds another model, whose one file would come before the new shards.
    target = tmp_path / "run"
    tiny("mixtral", target)
    tiny("mixtral", target / "checkpoint-500")
    (target / ".git").mkdir()
    for name in [".git/HEAD", "notes.md", "optimizer.pt"]:
        (target / name).write_text("mine")
    replaced = {"run/config.json", "run/generation_config.json", "run/model.safetensors"}
    others = {name: data for name, data in files_in(tmp_path).items() if name not in replaced}

    ndrs.convert(source, target, force=True, **goal)
    assert others.items() <= files_in(tmp_path).items()
    assert not (target / "onnx").exists() and not (target / "consolidated.safetensors").exists()
    want = logits(original, inputs)
    got = logits(load(kind, target, dtype=torch.float32), inputs)
    assert (got - want).norm() < 0.1 * want.norm()


@pytest.mark.parametrize("model_type", ["nomic_bert", "gte"])
def test_a_model_whose_weights_transformers_splits_is_refused(model_type, tmp_path):
    config = transformers.AutoConfig.for_model(model_type, **TEXT | {"vocab_size": 100})
    model = transformers.AutoModel.from_config(config)
    model.save_pretrained(tmp_path / "source")
    assert len(ndrs.load(tmp_path / "source")) < len(model.state_dict())
    with pytest.raises(ndrs.ConvertError, match=f"splits the weights of {model_type}"):
        ndrs.convert(tmp_path / "source", tmp_path / "coded", quantize="int8", include="layer*.0.")
