"""`convert(shard_bytes=…)`, and sources on the Hugging Face Hub."""

import json
import sys

import ndrs
import pytest
from ndrs._cli import main
from safetensors.numpy import load_file

from .support import same

INDEX = "model.safetensors.index.json"


@pytest.fixture
def weights(tmp_path, rng):
    weights = {f"layers.{n}.mlp.up_proj.weight": rng.normal(size=(8, 32)) for n in range(7)}
    ndrs.save(tmp_path / "model", weights, shard_bytes=5000)
    (tmp_path / "model" / "config.json").write_text('{"model_type": "llama"}')
    return weights


def files_of(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("size", "counts"), [("3.1kB", [3, 3, 1]), ("4 KiB", [4, 3]), ("1", [1] * 7)], ids=str
)
def test_shards_hold_up_to_their_size_once_converted(size, counts, weights, tmp_path):
    target = tmp_path / "out"
    main(["convert", str(tmp_path / "model"), str(target), "--dtype=float32", "--shard-size", size])
    shards = [f"model-{n + 1:05}-of-{len(counts):05}.safetensors" for n in range(len(counts))]
    assert files_of(target) == ["config.json", *shards, INDEX]
    assert [len(load_file(target / shard)) for shard in shards] == counts
    index = json.loads((target / INDEX).read_text())
    assert index["metadata"]["total_size"] == 7 * 8 * 32 * 4
    for name, values in weights.items():
        same(ndrs.load(target / index["weight_map"][name])[name], values.astype("float32"))


def test_shards_merge_into_one_file_in_the_place_of_older_ones(weights, tmp_path):
    ndrs.convert(tmp_path / "model", tmp_path / "out")
    assert INDEX in files_of(tmp_path / "out")
    report = ndrs.convert(tmp_path / "model", tmp_path / "out", shard_bytes=10**9, force=True)
    assert files_of(tmp_path / "out") == ["config.json", "model.safetensors"]
    assert not report.errors and "Left out" not in " ".join(report.notes)
    for name, values in ndrs.load(tmp_path / "out" / "model.safetensors").items():
        same(values, weights.pop(name))
    assert not weights


@pytest.mark.parametrize("size", [0, -1, 1.5, "5GB"])
def test_a_wrong_size_is_refused(size, weights, tmp_path):
    with pytest.raises(ndrs.ConvertError, match="positive integer"):
        ndrs.convert(tmp_path / "model", tmp_path / "out", shard_bytes=size)


@pytest.mark.heavy
def test_a_source_on_the_hub(tmp_path):
    address = "hf://sentence-transformers/all-MiniLM-L6-v2"
    report = ndrs.convert(address, tmp_path / "folder", dtype="float16")
    assert {"config.json", "tokenizer.json", "1_Pooling"} <= set(files_of(tmp_path / "folder"))
    file = ndrs.convert(f"{address}@main/model.safetensors", tmp_path / "one.safetensors")
    assert file.tensors == report.tensors
    with pytest.raises(ndrs.ConvertError, match="has no absent.safetensors"):
        ndrs.convert(f"{address}/absent.safetensors", tmp_path / "other.safetensors")


@pytest.mark.parametrize("address", ["hf://gpt2", "hf://a/b/../c", "hf://a/b/*"])
def test_a_wrong_address_is_refused(address, tmp_path):
    with pytest.raises(ndrs.ConvertError, match="hf://ORG/NAME"):
        ndrs.convert(address, tmp_path / "out")


def test_the_hub_needs_its_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ndrs.ConvertError, match="`hub` extra"):
        ndrs.convert("hf://a/b", tmp_path / "out")
