"""`convert` from and into untidy folders, as downloads and training runs leave them."""

import json
import os

import ndrs
import numpy as np
import pytest

WEIGHTS = [f"layers.{n}.mlp.up_proj.weight" for n in range(3)]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_model(folder, value=1.0, shard_bytes=None, files=()):
    tensors = {name: np.full((4, 32), value, np.float32) for name in WEIGHTS}
    ndrs.save(f"{folder}/", tensors, shard_bytes=shard_bytes)
    write(
        folder, {"config.json": json.dumps({"model_type": "llama", "value": value})} | dict(files)
    )
    return folder


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def value_in(path):
    [value] = {float(tensor.max()) for tensor in ndrs.load(path).values()}
    return value


def convert(source, target, **options):
    return ndrs.convert(source, target, dtype="float16", **options)


@pytest.fixture
def source(tmp_path):
    return make_model(tmp_path / "source", files={"README.md": "new", "tokenizer.json": "new"})


def test_force_keeps_all_that_is_not_the_models(source, tmp_path):
    target = tmp_path / "models"
    make_model(target / "another", 2.0)
    ndrs.save(target / "lone.safetensors", {"w": [3.0]})
    write(target, {"notes.txt": "mine", "README.md": "mine", ".git/HEAD": "main"})
    before = contents(target)
    with pytest.raises(ndrs.ConvertError, match="pass `force`"):
        convert(source, target)
    report = convert(source, target, force=True)
    after = contents(target)
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {"config.json", "model.safetensors", "tokenizer.json"}
    assert value_in(target) == 1
    assert "README.md" in report.notes[0] and "lone.safetensors" in report.notes[1]


@pytest.mark.posix
@pytest.mark.parametrize("new_shard_bytes", [None, 1, 1024])
@pytest.mark.parametrize("old_shard_bytes", [None, 1])
def test_force_replaces_the_whole_of_the_old_model(old_shard_bytes, new_shard_bytes, tmp_path):
    source = make_model(tmp_path / "source", 1.0, new_shard_bytes, {"vocab.txt": "new"})
    old = ["tokenizer.json", "chat_template.jinja", "generation_config.json", "2_Dense/config.json"]
    old_files = dict.fromkeys(old, "{}") | {"modules.json": '[{"path": ""}, {"path": "2_Dense"}]'}
    target = make_model(tmp_path / "target", 2.0, old_shard_bytes, old_files)
    mine = ["notes.txt", "optimizer.pt", "checkpoint-500/config.json", "2_Dense/notes.txt"]
    write(target, dict.fromkeys(mine, "mine"))
    (target / "config.json").chmod(0o600)

    report = convert(source, target, force=True)
    convert(source, tmp_path / "fresh")
    assert contents(target) == contents(tmp_path / "fresh") | dict.fromkeys(mine, b"mine")
    assert all(name in report.notes[0] for name in old_files)
    assert (target / "config.json").stat().st_mode & 0o777 == 0o600
    assert not list(target.glob(".*"))


def test_a_tokenizer_stays_if_the_source_has_none(tmp_path):
    target = make_model(tmp_path / "target", 2.0, files={"tokenizer.json": "mine"})
    convert(make_model(tmp_path / "source"), target, force=True)
    assert (target / "tokenizer.json").read_text() == "mine"


def test_an_old_index_cannot_take_other_files_with_it(source, tmp_path):
    target = make_model(tmp_path / "target", 2.0, shard_bytes=1)
    write(tmp_path, {"outside/a.safetensors": "mine", "target/notes.txt": "mine"})
    (target / "link").symlink_to(tmp_path / "outside")
    shared = "model-00001-of-00003.safetensors"
    named = ["notes.txt", "../outside/a.safetensors", "link/a.safetensors", shared]
    index = {"weight_map": dict(enumerate(named))}
    write(target, {"model.safetensors.index.json": json.dumps(index)})
    write(target, {"ema.safetensors.index.json": json.dumps({"weight_map": {"w": shared}})})
    convert(source, target, force=True)
    assert all((target / name).exists() for name in named)
    assert value_in(target) == 1


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "vocab.txt", "model.safetensors/notes.txt"]
)
def test_a_strangers_file_in_the_way_is_named(name, source, tmp_path):
    write(tmp_path / "project", {name: "mine"})
    before = contents(tmp_path)
    with pytest.raises(ndrs.ConvertError, match=f"way.*: {name.partition('/')[0]};"):
        convert(source, tmp_path / "project", force=True)
    assert contents(tmp_path) == before


def test_an_adapter_does_not_replace_a_model_or_hide_behind_it(tmp_path):
    write(tmp_path / "lora", {"adapter_config.json": "{}", "adapter_model.bin": "stale"})
    ndrs.save(tmp_path / "lora/adapter_model.safetensors", {"w": [1.0]})
    target = make_model(tmp_path / "target", 2.0)
    with pytest.raises(ndrs.ConvertError, match="config.json, model.safetensors;"):
        convert(tmp_path / "lora", target, force=True)
    for _ in range(2):
        convert(tmp_path / "lora", tmp_path / "half", force=True)
    assert ndrs.load(tmp_path / "half")["w"].dtype == ndrs.float16
    assert not (tmp_path / "half/adapter_model.bin").exists()


def test_the_current_folder_is_written_in(source, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for force in (False, True):
        convert(source, ".", force=force)
        assert sorted(os.listdir(".")) == sorted(os.listdir(source))


def test_a_linked_folder_is_written_in(source, tmp_path):
    (tmp_path / "disk/models").mkdir(parents=True)
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "disk/models")

    def staged_on_that_disk(*_):
        assert list(link.glob(".ndrs-*")) and not list(tmp_path.glob(".ndrs-*"))

    for force in (False, True):
        convert(source, link, force=force, progress=staged_on_that_disk)
        assert link.is_symlink() and value_in(tmp_path / "disk/models") == 1
    assert convert(source, link / "../beside").target == tmp_path / "disk/beside"


def test_a_link_to_a_missing_folder_or_to_the_source_is_refused(source, tmp_path):
    for destination, words in [(tmp_path / "unmounted", "not a model folder"), (source, "apart")]:
        link = tmp_path / f"to-{destination.name}"
        link.symlink_to(destination)
        with pytest.raises(ndrs.ConvertError, match=words):
            convert(source, link, force=True)
        assert link.readlink() == destination


def link_files(folder, to):
    folder.mkdir()
    for path in to.iterdir():
        (folder / path.name).symlink_to(os.path.relpath(path, folder))
    return folder


def test_a_source_of_links_into_the_target_is_refused(source, tmp_path):
    snapshot = link_files(tmp_path / "snapshot", to=source)
    links = link_files(tmp_path / "links", to=snapshot)
    before = contents(tmp_path)
    for target in (source, snapshot):
        for name in ("", "model.safetensors"):
            with pytest.raises(ndrs.ConvertError, match="apart"):
                convert(links / name, target / name, force=True)
    assert contents(tmp_path) == before


def test_links_in_the_target_are_not_written_through(source, tmp_path):
    blobs = make_model(tmp_path / "blobs", 2.0)
    snapshot = link_files(tmp_path / "snapshot", to=blobs)
    write(source, {"docs/card.md": "new"})
    (snapshot / "docs").symlink_to(blobs)
    before = contents(blobs)
    convert(source, snapshot, force=True)
    assert contents(blobs) == before and value_in(snapshot) == 1


@pytest.mark.parametrize("exists", [False, True])
def test_a_file_that_appears_meanwhile_is_not_lost(exists, source, tmp_path):
    target = tmp_path / "target"
    if exists:
        make_model(target, 2.0)
    expected = contents(target) | {"README.md": b"mine"}
    with pytest.raises(OSError, match="exists|not empty"):
        convert(
            source, target, force=True, progress=lambda *_: write(target, {"README.md": "mine"})
        )
    assert contents(target) == expected


@pytest.mark.posix
def test_unconverted_weights_are_left_out_and_listed(tmp_path):
    left_out = [
        "checkpoint-500/",
        "consolidated.safetensors",
        "logs/last.ckpt",
        "model.Q4_K_M.GGUF",
        "model.safetensors",
        "old/",
        "onnx/",
        "optimizer.pt",
    ]
    junk = [name for name in left_out if not name.endswith("/")]
    junk += ["checkpoint-500/trainer_state.json", "old/config.json", "old/model.safetensors"]
    junk += ["onnx/model.onnx", "onnx/vocab.txt"]
    parts = ["2_Dense/model.safetensors", "head.pt", "sparse_linear.pt"]
    kept = dict.fromkeys([*parts, "2_Dense/config.json", "logs/loss.csv", "training_args.bin"], "x")
    kept["modules.json"] = '\ufeff[{"path": ""},\r\n{"path": "2_Dense"}]'
    kept["modeling_mine.py"] = "load(f'{folder}/head.pt'); load('model.safetensors')"
    source = make_model(tmp_path / "source", shard_bytes=1, files=kept)
    expected = contents(source).keys()
    write(source, dict.fromkeys(junk, "junk" * 1000))
    source_bytes = sum(map(len, contents(source).values()))
    write(source, {".git/lfs/blob": "x", ".cache/huggingface/lock": "x"})
    (source / "broken").symlink_to("missing")
    (source / "logs/loop").symlink_to(tmp_path)
    os.mkfifo(source / "pipe")

    report = convert(source / "model.safetensors.index.json", tmp_path / "target")
    written = contents(tmp_path / "target")
    assert written.keys() == expected and value_in(tmp_path / "target") == 1
    listed = [note.partition(": ")[2].removesuffix(".").split(", ") for note in report.notes]
    assert listed == [left_out, parts, ["broken", "logs/loop", "pipe"]]
    assert report.source_bytes == source_bytes
    assert report.target_bytes == sum(map(len, written.values()))


def test_folders_whose_weights_are_elsewhere_are_refused(source, tmp_path):
    write(source, {"config.json": '{"transformers_weights": "ema.safetensors"}'})
    with pytest.raises(ndrs.ConvertError, match="the weights are ema.safetensors"):
        convert(source, tmp_path / "target")
    write(source, {"model_index.json": "{}"})
    with pytest.raises(ndrs.ConvertError, match="diffusers"):
        convert(source, tmp_path / "target")


def test_json_that_is_too_deep_or_too_long_is_refused(source, tmp_path):
    write(source, {"modules.json": "[" * 100_000})
    with pytest.raises(ndrs.ConvertError, match="modules.json is not valid JSON"):
        convert(source, tmp_path / "target")
    os.truncate(source / "modules.json", 100_000_001)
    with pytest.raises(ndrs.ConvertError, match="modules.json is past the limit"):
        convert(source, tmp_path / "target")


@pytest.mark.parametrize("name", ["x.onnx", "x.bin", "x.pt", "x.npz"])
@pytest.mark.parametrize("inner", ["", "model.safetensors"])
def test_a_target_named_for_another_format_is_refused(name, inner, source, tmp_path):
    with pytest.raises(ndrs.ConvertError, match="must be a"):
        convert(source / inner, tmp_path / name)
    assert os.listdir(tmp_path) == ["source"]
