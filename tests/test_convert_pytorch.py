"""Converting PyTorch's files, against safetensors and transformers."""

import json
import subprocess
import sys

import ndrs
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file

from .support import PEAK_MEGABYTES

LAYERS = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
MODELS = {
    "llama": ("LlamaForCausalLM", {"hidden_size": 32, **LAYERS}),
    "bert": ("BertForMaskedLM", {"hidden_size": 32, **LAYERS}),
    "t5": ("T5ForConditionalGeneration", {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 8, "n_layer": 1, "n_head": 2}),
}


def tiny_model(model_type, *, tied):
    class_name, sizes = MODELS[model_type]
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=40, tie_word_embeddings=tied, **sizes
    )
    torch.manual_seed(0)
    model = getattr(transformers, class_name)(config).eval()
    if not tied:
        # T5 ties its head whatever its config says, until it loads one that differs.
        head = model.get_output_embeddings()
        head.weight = torch.nn.Parameter(torch.rand_like(head.weight))
    return model


def save_bins(model, folder, shard_count=1):
    """Saves a model as transformers 4 did, with every name of a tied weight."""
    model.config.save_pretrained(folder)
    weights = model.state_dict()
    if shard_count == 1:
        torch.save(weights, folder / "pytorch_model.bin")
        return
    weight_map = {}
    for number in range(shard_count):
        file = f"pytorch_model-{number + 1:05}-of-{shard_count:05}.bin"
        names = list(weights)[number::shard_count]
        torch.save({name: weights[name] for name in names}, folder / file)
        weight_map |= dict.fromkeys(names, file)
    index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))


def assert_loads_as(folder, model):
    loaded, report = type(model).from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    inputs = {"input_ids": torch.tensor([[3, 1, 4, 15]])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    assert torch.equal(loaded(**inputs).logits, model(**inputs).logits)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("model_type", MODELS)
def test_a_folder_gets_the_tensors_that_transformers_saves(tmp_path, model_type, tied):
    model = tiny_model(model_type, tied=tied)
    save_bins(model, tmp_path / "old")
    report = ndrs.convert(tmp_path / "old", tmp_path / "new")
    assert {path.name for path in report.target.iterdir()} == {"config.json", "model.safetensors"}
    assert "pytorch_model" not in " ".join(report.notes)
    assert_loads_as(report.target, model)

    model.save_pretrained(tmp_path / "want", save_original_format=False)
    assert set(report.tensors) == set(load_file(tmp_path / "want/model.safetensors"))
    with safe_open(report.target / "model.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt"}


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_shards_become_shards(tmp_path, model_type):
    model = tiny_model(model_type, tied=True)
    save_bins(model, tmp_path / "old", shard_count=2)
    report = ndrs.convert(tmp_path / "old", tmp_path / "new")
    assert {path.name for path in report.target.iterdir()} == {
        "config.json",
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        "model.safetensors.index.json",
    }
    assert "pytorch_model" not in " ".join(report.notes)
    assert_loads_as(report.target, model)


def test_a_weight_that_transformers_would_not_tie_keeps_both_names(tmp_path):
    model = tiny_model("llama", tied=False)
    model.lm_head.weight = model.model.embed_tokens.weight
    save_bins(model, tmp_path / "old")
    assert_loads_as(ndrs.convert(tmp_path / "old", tmp_path / "new").target, model)


def test_quantising_gives_what_it_does_from_safetensors(tmp_path):
    model = tiny_model("llama", tied=True)
    model.save_pretrained(tmp_path / "safe")
    save_bins(model, tmp_path / "old")
    for name in ["safe", "old"]:
        ndrs.convert(tmp_path / name, tmp_path / f"{name}-int8", quantize="int8")
    got = load_file(tmp_path / "old-int8/model.safetensors")
    want = load_file(tmp_path / "safe-int8/model.safetensors")
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def test_the_command_needs_no_option_and_no_pytorch(tmp_path):
    weight = torch.rand(3, 4)
    tensors = {"embed.weight": weight, "lm_head.weight": weight, "t": weight.T}
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    program = (
        "import runpy, sys; sys.modules['torch'] = None; "
        "runpy.run_module('ndrs', run_name='__main__')"
    )

    def command(*arguments):
        line = [sys.executable, "-c", program, *arguments]
        return subprocess.check_output(line, cwd=tmp_path, text=True)

    command("convert", "pytorch_model.bin", "model.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), tensors, rtol=0, atol=0)
    listed = json.loads(command("inspect", "pytorch_model.bin", "--stats", "--json"))["tensors"]
    assert [(row["name"], row["shape"], row["max"]) for row in listed] == [
        (name, list(tensor.shape), weight.max().item()) for name, tensor in tensors.items()
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory in /proc")
def test_views_of_a_large_storage_are_streamed(tmp_path):
    # The storage is 160 MB.
    storage = torch.arange(20_000_000).reshape(500, 40_000)
    tensors = {"dense": storage, "transposed": storage.T, "column": storage[:, 7]}
    torch.save(tensors, tmp_path / "a.pt")
    program = f"import ndrs; ndrs.convert('a.pt', 'a.safetensors'); print({PEAK_MEGABYTES})"
    peak = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(peak) < 150
    converted = load_file(tmp_path / "a.safetensors")
    assert all(torch.equal(converted[name], tensor) for name, tensor in tensors.items())
