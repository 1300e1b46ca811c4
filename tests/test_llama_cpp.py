"""llama.cpp runs the files that `convert` writes. These are `make test-llama-cpp`."""

import json
import os
import subprocess
from pathlib import Path

import gguf
import ndrs
import numpy as np
import pytest
import sentencepiece
import tokenizers
from huggingface_hub import snapshot_download

from . import gguf_models as models
from .gguf_models import TEXTS, logits, relative_error, save_model

pytestmark = pytest.mark.llama_cpp
MIXES = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
# It has about 300 tokens, which is past the original length of the scaled RoPEs.
LONG_TEXT = " ".join(TEXTS)[:480]


def llama(program, *arguments, stdin=b""):
    command = [Path(os.environ["LLAMA_CPP_BIN"]) / f"llama-{program}", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done.stdout.decode(errors="replace")


def tokenize(path, text):
    return json.loads(
        llama("tokenize", "-m", path, "--ids", "--no-escape", "--stdin", stdin=text.encode())
    )


def run_model(path, text):
    """The tokens of a text and the logits after each, with attention in float32."""
    results = path.with_name("results.gguf")
    precision = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    llama("results", "-m", path, "-p", text, "-o", results, "-t", 1, "-c", 512, *precision)
    saved = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(results).tensors}
    return saved["tokens"].tolist(), saved["logits"].reshape(len(saved["tokens"]), -1)


def types_of(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


@pytest.fixture(scope="module")
def smol():
    files = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


@pytest.mark.parametrize("format", ["float32", "float16", "bfloat16", *MIXES])
def test_smollm_answers_through_its_chat_template(format, smol, tmp_path):
    path = tmp_path / "smol.gguf"
    ndrs.convert(smol, path, **{"quantize" if format in MIXES else "dtype": format})
    question = "What is the capital of France?"
    options = ["--jinja", "--single-turn", "--temp", 0, "-n", 12, "-c", 128, "-t", 1, "--no-warmup"]
    printed = llama("completion", "-m", path, "-p", question, *options)
    # The template supplies this system prompt.
    assert "named SmolLM" in printed and "Paris" in printed
    path.unlink()


def test_smollm_is_tokenised_as_by_tokenizers(smol, tmp_path):
    path = tmp_path / "smol.gguf"
    ndrs.convert(smol, path)
    tokenizer = tokenizers.Tokenizer.from_file(str(smol / "tokenizer.json"))
    chat = "<|im_start|>user\nHi <|im_end|> <|im_start|><|endoftext|>x<repo_name>1<|im_end"
    for text in [*TEXTS, chat]:
        assert tokenize(path, text) == tokenizer.encode(text).ids, text


@pytest.mark.parametrize("name", models.PRE_TOKENIZERS)
def test_each_pre_tokenizer(name, tmp_path):
    save_model(tmp_path, "llama", name)
    path = ndrs.convert(tmp_path, tmp_path / "m.gguf").target
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    text = " </s><think>a<s> ".join(TEXTS)
    assert tokenize(path, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("files", ["model", "json", "both"])
def test_sentencepiece(files, tmp_path):
    save_model(tmp_path, "mistral", "sentencepiece")
    text = " ".join(TEXTS)
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    want = processor.encode(text, add_bos=True)
    if files != "model":
        models.add_converted_sentencepiece(tmp_path)
        text += "</s><s>[INST] and </s> more"
        want = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text).ids
    if files == "json":
        (tmp_path / "tokenizer.model").unlink()
    assert tokenize(ndrs.convert(tmp_path, tmp_path / "m.gguf").target, text) == want


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32}),
        ("llama", {"rope_parameters": models.LLAMA3_ROPE}),
        ("llama", {"rope_parameters": models.LINEAR_ROPE}),
        ("llama", {"rope_parameters": models.YARN_ROPE}),
        ("mistral", {"tokenizer": "sentencepiece", "head_dim": 8}),
        ("qwen2", {"tokenizer": "qwen2", "tie_word_embeddings": True}),
        ("qwen2", {"tokenizer": "qwen2", "rope_parameters": models.YARN_ROPE}),
        ("qwen3", {"tokenizer": "qwen2", "head_dim": 32}),
    ],
)
def test_logits_are_those_of_transformers(model_type, settings, tmp_path):
    model = save_model(tmp_path, model_type, **settings)
    ids, got = run_model(ndrs.convert(tmp_path, tmp_path / "m.gguf").target, LONG_TEXT)
    assert relative_error(got, logits(model, ids)) < 1e-3
    if "rope_parameters" in settings:
        unscaled = models.random_model(model_type, rope_parameters={"rope_theta": 5000.0})
        assert relative_error(got, logits(unscaled, ids)) > 0.05


@pytest.mark.parametrize("mix", MIXES)
def test_quantised_logits_are_as_close_as_those_of_llama_quantize(mix, tmp_path):
    model = save_model(tmp_path, "qwen3", hidden_size=256, intermediate_size=512, head_dim=64)
    ours = ndrs.convert(tmp_path, tmp_path / "ours.gguf", quantize=mix).target
    theirs = tmp_path / "theirs.gguf"
    llama("quantize", ndrs.convert(tmp_path, tmp_path / "plain.gguf").target, theirs, mix, 1)
    ids, our_logits = run_model(ours, LONG_TEXT)
    _, their_logits = run_model(theirs, LONG_TEXT)
    want = logits(model, ids)
    assert relative_error(our_logits, want) < 1.1 * relative_error(their_logits, want) < 0.5


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 12},
        {"hidden_size": 256, "intermediate_size": 96, "tie_word_embeddings": True},
        {"hidden_size": 64, "intermediate_size": 256},
        {"hidden_size": 256, "intermediate_size": 32, "head_dim": 8, "num_hidden_layers": 80},
    ],
)
def test_each_mix_is_that_of_llama_quantize(settings, tmp_path):
    save_model(tmp_path, "llama", **settings)
    plain = ndrs.convert(tmp_path, tmp_path / "plain.gguf", dtype="float16").target
    theirs = tmp_path / "theirs.gguf"
    for mix in MIXES:
        ours = ndrs.convert(tmp_path, tmp_path / f"{mix}.gguf", quantize=mix).target
        llama("quantize", plain, theirs, mix, 1)
        assert types_of(ours) == types_of(theirs), mix
        assert ours.stat().st_size == theirs.stat().st_size
        key = "general.file_type"
        assert ndrs.load(ours).metadata[key] == ndrs.load(theirs).metadata[key]


def test_a_split_model_is_loaded_and_saved_as_one(tmp_path):
    save_model(tmp_path, "llama")
    whole = ndrs.convert(tmp_path, tmp_path / "whole.gguf", quantize="q8_0").target
    llama("gguf-split", "--split-max-tensors", 8, whole, tmp_path / "part")
    joined = tmp_path / "joined.gguf"
    ndrs.save(joined, ndrs.load(tmp_path / "part-00001-of-00003.gguf"))
    assert joined.read_bytes() == whole.read_bytes()
