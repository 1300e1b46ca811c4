"""Saving into folders as downloads and training runs leave them."""

import json
import shutil
from pathlib import Path

import ndrs
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

INDEX = "model.safetensors.index.json"
FIXTURES = Path(__file__).parent / "fixtures" / "0.1.0"


def weights(value):
    return {name: np.full((4, 8), value, np.float32) for name in ["a.weight", "b.weight"]}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def value_in(path):
    (value,) = {x for tensor in ndrs.load(path).values() for x in tensor.ravel().tolist()}
    return value


def write_shards(folder, stem, value):
    weight_map = {}
    for number, (name, array) in enumerate(weights(value).items(), 1):
        weight_map[name] = f"{stem}-{number:05}-of-00002.safetensors"
        save_file({name: array}, folder / weight_map[name])
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def add_clutter(folder):
    """Adds files that are not the model's own, and returns their contents."""
    before = contents(folder)
    for name in ["README.md", ".git/HEAD", "optimizer.pt", "onnx/model.onnx", "index.json"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
    (folder / "checkpoint-500").mkdir()
    write_shards(folder / "checkpoint-500", "model", 500)
    for name in ["consolidated", "model.fp16", "model-00007-of-00009", "._model"]:
        save_file(weights(9), folder / f"{name}.safetensors")
    return {name: data for name, data in contents(folder).items() if name not in before}


def check_refused(folder, error, words, *arguments, **options):
    before = contents(folder)
    with pytest.raises(error, match=words):
        ndrs.save(*arguments, **options)
    assert contents(folder) == before


@pytest.mark.parametrize("stem", ["adapter_model", "diffusion_pytorch_model", "weights"])
def test_a_folder_is_saved_to_the_file_that_load_read(stem, tmp_path):
    save_file(weights(1), tmp_path / f"{stem}.safetensors")
    ndrs.save(tmp_path, {name: x + 1 for name, x in ndrs.load(tmp_path).items()})
    assert list(contents(tmp_path)) == [f"{stem}.safetensors"]
    assert (load_file(tmp_path / f"{stem}.safetensors")["a.weight"] == 2).all()


@pytest.mark.parametrize("shard_bytes", [None, 1])
def test_a_folder_is_saved_to_the_index_that_load_read(shard_bytes, tmp_path):
    write_shards(tmp_path, "diffusion_pytorch_model", 1)
    clutter = add_clutter(tmp_path)
    ndrs.save(tmp_path, weights(2), shard_bytes=shard_bytes)
    assert value_in(tmp_path / "diffusion_pytorch_model.safetensors.index.json") == 2
    assert value_in(tmp_path) == 2 and contents(tmp_path).items() >= clutter.items()


def test_an_adapter_among_other_files(tmp_path):
    save_file(weights(1), tmp_path / "adapter_model.safetensors")
    clutter = add_clutter(tmp_path)
    check_refused(tmp_path, ValueError, "name the file", tmp_path, {"merged.weight": [1.0]})
    check_refused(tmp_path, ValueError, "in shards", tmp_path, weights(2), shard_bytes=1)
    ndrs.save(tmp_path, weights(2))
    assert value_in(tmp_path) == value_in(tmp_path / "adapter_model.safetensors") == 2
    assert contents(tmp_path).items() >= clutter.items()


def test_an_unrelated_file_is_not_taken_for_the_model(tmp_path):
    save_file({"embeddings": np.ones(2)}, tmp_path / "vectors.safetensors")
    ndrs.save(tmp_path, weights(2))
    assert value_in(tmp_path) == 2 and value_in(tmp_path / "vectors.safetensors") == 1


@pytest.mark.parametrize("old", ["single", "shards", "both"])
@pytest.mark.parametrize("name", ["", INDEX])
@pytest.mark.parametrize("shard_bytes", [None, 1])
def test_load_gives_what_was_saved_and_other_files_stay(old, name, shard_bytes, tmp_path):
    if old != "shards":
        save_file(weights(0), tmp_path / "model.safetensors")
    if old != "single":
        write_shards(tmp_path, "model", 1)
    clutter = add_clutter(tmp_path)
    ndrs.save(tmp_path / name, weights(2), shard_bytes=shard_bytes)
    after = contents(tmp_path)
    assert value_in(tmp_path) == 2 and after.items() >= clutter.items()
    own = {"model.safetensors"}
    if name or shard_bytes:
        own = {INDEX, *json.loads(after[INDEX])["weight_map"].values()}
    assert after.keys() - clutter.keys() == own


def test_an_index_of_another_name_leaves_the_files_beside_it(tmp_path):
    save_file(weights(0), tmp_path / "model.safetensors")
    save_file(weights(1), tmp_path / "ema.safetensors")
    ndrs.save(tmp_path / "ema.safetensors.index.json", weights(2))
    assert value_in(tmp_path) == 0 and value_in(tmp_path / "ema.safetensors") == 1


@pytest.mark.parametrize("name", ["", INDEX])
@pytest.mark.parametrize(
    "other", ["best.safetensors.index.json", "model.safetensors.index.fp16.json", f"{INDEX}.bak"]
)
def test_shards_that_another_index_names_stay(name, other, tmp_path):
    write_shards(tmp_path, "model", 1)
    shutil.copy(tmp_path / INDEX, tmp_path / other)
    ndrs.save(tmp_path / name, weights(2))
    assert value_in(tmp_path) == 2
    assert value_in((tmp_path / other).rename(tmp_path / "other.json")) == 1


def test_a_single_file_that_another_index_names_stays(tmp_path):
    save_file(weights(1), tmp_path / "model.safetensors")
    weight_map = dict.fromkeys(weights(1), "model.safetensors")
    (tmp_path / "best.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    check_refused(tmp_path, ValueError, "another index", tmp_path, weights(2), shard_bytes=1)


def test_shards_behind_links_stay(tmp_path):
    blobs = tmp_path / "blobs"
    folder = tmp_path / "snapshot"
    blobs.mkdir()
    folder.mkdir()
    write_shards(blobs, "blob", 1)
    (folder / "shared").symlink_to(blobs)
    (folder / "link.safetensors").symlink_to(blobs / "blob-00001-of-00002.safetensors")
    weight_map = {
        "a.weight": "link.safetensors",
        "b.weight": "shared/blob-00002-of-00002.safetensors",
    }
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    ndrs.save(folder, weights(2))
    assert value_in(folder) == 2 and value_in(blobs) == 1


@pytest.mark.parametrize("name", ["", INDEX])
def test_a_lone_tensor_or_none_does_not_replace_a_model(name, tmp_path):
    write_shards(tmp_path, "model", 1)
    for lone in [ndrs.ones(2), np.ones(2), ndrs.quantize([1.0], "int8")]:
        for options in [{}, {"metadata": {"a": "b"}}, {"shard_bytes": 1}]:
            check_refused(tmp_path, ValueError, "a file's name", tmp_path / name, lone, **options)
    check_refused(tmp_path, ValueError, "no tensors", tmp_path / name, {})


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors"])
def test_a_read_only_file_is_not_replaced(name, tmp_path):
    ndrs.save(tmp_path / name, [1])
    (tmp_path / name).chmod(0o444)
    check_refused(tmp_path, PermissionError, name, tmp_path / name, [2])
    (tmp_path / f"link-{name}").symlink_to(name)
    ndrs.save(tmp_path / f"link-{name}", [2])
    assert not (tmp_path / f"link-{name}").is_symlink()


@pytest.mark.parametrize("locked", [INDEX, "model-00002-of-00002.safetensors", "model.safetensors"])
@pytest.mark.parametrize("shard_bytes", [None, 1])
def test_a_read_only_part_of_a_model_is_not_deleted(locked, shard_bytes, tmp_path):
    write_shards(tmp_path, "model", 1)
    save_file(weights(1), tmp_path / "model.safetensors")
    (tmp_path / locked).chmod(0o444)
    check_refused(tmp_path, PermissionError, locked, tmp_path, weights(2), shard_bytes=shard_bytes)


@pytest.mark.parametrize("config", ["config.json", "adapter_config.json"])
@pytest.mark.parametrize(
    "name",
    [
        "",
        INDEX,
        "model.safetensors",
        "model-00001-of-00002.safetensors",
        "adapter_model.safetensors",
    ],
)
def test_quantised_tensors_do_not_replace_a_models_weights(config, name, tmp_path, monkeypatch):
    write_shards(tmp_path, "model", 1)
    (tmp_path / config).write_text("{}")
    quantized = {key: ndrs.quantize(array, "int8") for key, array in weights(2).items()}
    check_refused(tmp_path, ValueError, "is quantised", tmp_path / name, quantized)
    monkeypatch.chdir(tmp_path)
    check_refused(tmp_path, ValueError, "is quantised", name or ".", quantized)
    ndrs.save("packed.safetensors", quantized)
    assert ndrs.load("packed.safetensors")["a.weight"].format == "int8"


@pytest.mark.parametrize("model", ["model-int8", "model-fp8", "model-int4-sharded"])
def test_a_quantised_model_keeps_its_layout(model, tmp_path):
    folder = shutil.copytree(FIXTURES / model, tmp_path / model)
    linear = "model.layers.0.mlp.up_proj.weight"
    loaded = ndrs.load(folder)
    decoded = loaded | {linear: loaded[linear].dequantize()}
    (shard,) = [
        path
        for path in folder.glob("*.safetensors")
        if any(name.startswith(linear) for name in ndrs.load(path))
    ]
    for path in [folder, folder / INDEX, folder / "model.safetensors", shard]:
        check_refused(folder, ValueError, "quantised", path, loaded)
        check_refused(folder, ValueError, "quantised layout", path, decoded)

    entries = ndrs.load(shard)
    (scales,) = [name for name in entries if "_scale" in name]
    entries[scales] *= 2
    ndrs.save(shard, entries)
    assert (ndrs.load(folder)[linear].dequantize() == decoded[linear] * 2).all()


@pytest.mark.heavy
def test_transformers_loads_what_is_saved_in_an_untidy_folder(tmp_path):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=16,
        hidden_size=8,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    LlamaForCausalLM(config).save_pretrained(tmp_path, max_shard_size=1000)
    add_clutter(tmp_path)
    (tmp_path / "pytorch_model.bin").write_text("stale")
    others = {
        name: data
        for name, data in contents(tmp_path).items()
        if name not in {INDEX, *json.loads((tmp_path / INDEX).read_text())["weight_map"].values()}
    }
    for name, shard_bytes in [("", 1000), ("", None), (INDEX, 1000), (INDEX, None), ("", 500)]:
        edited = ndrs.load(tmp_path, mmap=True)
        for tensor in edited.values():
            tensor += 1
        ndrs.save(tmp_path / name, edited, shard_bytes=shard_bytes)
        model, report = LlamaForCausalLM.from_pretrained(tmp_path, output_loading_info=True)
        assert not report["missing_keys"] and not report["unexpected_keys"]
        for key, value in model.state_dict().items():
            assert torch.equal(value, torch.from_dlpack(edited[key])), key
        assert contents(tmp_path).items() >= others.items()
