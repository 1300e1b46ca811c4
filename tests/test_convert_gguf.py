"""Model folders to GGUF, read back by the gguf package and by transformers."""

import json
import math
import os
import shutil

import gguf
import ndrs
import numpy as np
import peft
import pytest
import sentencepiece
import tokenizers
import torch
import transformers

from . import gguf_models as models
from .gguf_models import TEXTS, edit_json, logits, relative_error, save_model

IDS = range(3, 600, 7)


def keys_of(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}


def types_of(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def load_model(path):
    return transformers.AutoModelForCausalLM.from_pretrained(
        path.parent, gguf_file=path.name, dtype=torch.float32
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    save_model(folder, "llama")
    return folder


@pytest.fixture
def source(original, tmp_path):
    """A tiny llama that the test may change."""
    return shutil.copytree(original, tmp_path / "source")


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/model.gguf"


def refuses(message, source, target, **options):
    with pytest.raises(ndrs.ConvertError, match=message):
        ndrs.convert(source, target, **options)
    assert os.listdir(target.parent) == []


def edit_weights(folder, changes):
    """Replaces some tensors, and removes those that are given as None."""
    weights = ndrs.load(folder) | changes
    kept = {name: weight for name, weight in weights.items() if weight is not None}
    ndrs.save(folder / "model.safetensors", kept)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {"head_dim": 32}),
        ("mistral", {"tokenizer": "sentencepiece"}),
        ("qwen2", {"tokenizer": "qwen2"}),
        ("qwen3", {"tokenizer": "qwen2"}),
    ],
)
def test_transformers_computes_the_same(model_type, settings, tied, tmp_path, target):
    model = save_model(tmp_path / "m", model_type, tie_word_embeddings=tied, **settings)
    report = ndrs.convert(tmp_path / "m", target)
    assert report.errors == {} and ("output.weight" in report.tensors) != tied
    assert relative_error(logits(load_model(target), IDS), logits(model, IDS)) < 1e-5


@pytest.mark.parametrize(
    ("mix", "usual", "sensitive", "head", "file_type", "error"),
    [
        ("q8_0", "Q8_0", "Q8_0", "Q8_0", "MOSTLY_Q8_0", 0.04),
        ("q6_k", "Q6_K", "Q6_K", "Q6_K", "MOSTLY_Q6_K", 0.12),
        ("q5_k_m", "Q5_K", "Q6_K", "Q6_K", "MOSTLY_Q5_K_M", 0.2),
        ("q4_k_m", "Q4_K", "Q6_K", "Q6_K", "MOSTLY_Q4_K_M", 0.35),
        ("q4_0", "Q4_0", "Q4_0", "Q6_K", "MOSTLY_Q4_0", 0.45),
    ],
)
def test_each_mix(mix, usual, sensitive, head, file_type, error, tmp_path, target):
    model = save_model(tmp_path / "m", "llama", hidden_size=256, intermediate_size=256)
    report = ndrs.convert(tmp_path / "m", target, quantize=mix)
    types = types_of(target)
    want = {name: "F32" if "norm" in name else usual for name in types}
    want |= {"blk.1.attn_v.weight": sensitive, "blk.1.ffn_down.weight": sensitive}
    assert types == want | {"output.weight": head}
    assert keys_of(target)["general.file_type"] == gguf.LlamaFileType[file_type]
    assert set(report.quantized) == {name for name in types if "norm" not in name}
    assert relative_error(logits(load_model(target), IDS), logits(model, IDS)) < error

    [stored] = [t for t in gguf.GGUFReader(target).tensors if t.name == "output.weight"]
    decoded = gguf.dequantize(stored.data, stored.tensor_type)
    measured = relative_error(decoded, model.lm_head.weight.detach().numpy())
    assert report.errors["output.weight"] == pytest.approx(measured, rel=0.01)


def test_rows_that_are_not_whole_blocks_fall_back(tmp_path, target):
    save_model(tmp_path / "m", "llama", intermediate_size=40, tie_word_embeddings=True)
    ndrs.convert(tmp_path / "m", target, quantize="q4_k_m")
    types = types_of(target)
    assert types["token_embd.weight"] == types["blk.1.attn_v.weight"] == "Q8_0"
    assert types["blk.0.attn_v.weight"] == "Q5_0" and types["blk.0.ffn_down.weight"] == "F16"


def test_dtypes_and_exclude(source, target):
    edit_weights(source, {name: w.astype("bfloat16") for name, w in ndrs.load(source).items()})
    ndrs.convert(source, target)
    assert set(types_of(target).values()) == {"BF16", "F32"}
    assert keys_of(target)["general.file_type"] == gguf.LlamaFileType.MOSTLY_BF16
    for options, usual in [({"dtype": "float16"}, "F16"), ({"quantize": "q8_0"}, "Q8_0")]:
        ndrs.convert(source, target, exclude=["lm_head", "token_embd"], force=True, **options)
        types = types_of(target)
        assert types.pop("output.weight") == types.pop("token_embd.weight") == "BF16"
        assert types == {name: "F32" if "norm" in name else usual for name in types}


def test_heads_are_interleaved_across_pieces(tmp_path, target, monkeypatch):
    model = save_model(tmp_path / "m", "llama", attention_bias=True)
    monkeypatch.setattr("ndrs._pieces._PIECE_ELEMENTS", 20 * 64)
    ndrs.convert(tmp_path / "m", target)
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(target).tensors}
    order = [
        16 * head + 8 * half + pair for head in range(4) for pair in range(8) for half in (0, 1)
    ]
    for name, weight in model.model.layers[1].self_attn.q_proj.named_parameters():
        assert (stored[f"blk.1.attn_q.{name}"] == weight.detach().numpy()[order]).all()


@pytest.mark.parametrize("old_keys", [False, True])
def test_llama3_scaling_is_a_tensor(old_keys, tmp_path, target):
    model = save_model(tmp_path / "m", "llama", rope_parameters=models.LLAMA3_ROPE)
    if old_keys:
        scaling = dict(models.LLAMA3_ROPE)
        old = {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
        edit_json(tmp_path / "m/config.json", rope_parameters=None, **old)
    ndrs.convert(tmp_path / "m", target)
    [divisors] = [t.data for t in gguf.GGUFReader(target).tensors if t.name == "rope_freqs.weight"]
    unscaled = keys_of(target)["llama.rope.freq_base"] ** -(np.arange(8) / 8)
    np.testing.assert_allclose(unscaled / divisors, model.model.rotary_emb.inv_freq, rtol=1e-5)
    assert len(set(divisors)) > 2


@pytest.mark.parametrize(
    ("scaling", "want"),
    [
        ({"type": "linear", "factor": 2}, {"type": "linear", "factor": 2}),
        (
            models.YARN_ROPE | {"beta_fast": 32.0, "attention_factor": None},
            {"type": "yarn", "factor": 4, "original_context_length": 128},
        ),
    ],
)
def test_other_scalings_are_keys(scaling, want, source, target):
    edit_json(source / "config.json", rope_scaling=scaling)
    ndrs.convert(source, target)
    prefix = "llama.rope.scaling."
    keys = {k.removeprefix(prefix): v for k, v in keys_of(target).items() if k.startswith(prefix)}
    assert keys == want
    assert gguf.GGUFReader(target).fields[f"{prefix}factor"].types == [gguf.GGUFValueType.FLOAT32]


def test_a_sliding_window_limits_the_context(source, target):
    edit_json(source / "config.json", model_type="mistral", sliding_window=100)
    assert "sliding window" in ndrs.convert(source, target).notes[0]
    assert keys_of(target)["llama.context_length"] == 100


def test_a_stored_head_overrides_the_tie_only_if_it_differs(source, target):
    edit_json(source / "config.json", tie_word_embeddings=True)
    assert "output.weight" in ndrs.convert(source, target).tensors
    head = ndrs.load(source)["lm_head.weight"]
    for embedding in [head, None]:
        edit_weights(source, {"model.embed_tokens.weight": embedding})
        assert "output.weight" not in ndrs.convert(source, target, force=True).tensors
        assert (ndrs.load(target)["token_embd.weight"] == head).all()


def test_an_adapter_is_merged(source, target, tmp_path):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    tuned = peft.get_peft_model(models.random_model("llama"), config)
    tuned.save_pretrained(tmp_path / "adapter")
    ndrs.convert(source, target, lora=tmp_path / "adapter")
    assert relative_error(logits(load_model(target), IDS), logits(tuned, IDS)) < 1e-4


def test_a_pytorch_checkpoint_and_a_quantised_one(source, target, tmp_path):
    want = ndrs.convert(source, tmp_path / "want.gguf").target.read_bytes()
    (source / "model.safetensors").unlink()
    buffer = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(8)}
    weights = models.random_model("llama").state_dict() | buffer
    torch.save(weights | {"extra": torch.eye(2).to_sparse()}, source / "pytorch_model.bin")
    assert ndrs.convert(source, target, exclude="extra").target.read_bytes() == want
    target.unlink()

    ndrs.convert(source, tmp_path / "int8", quantize="int8", exclude="extra")
    refuses("already quantised", tmp_path / "int8", target, quantize="q8_0")
    ndrs.convert(tmp_path / "int8", target, dtype="float32")
    decoded = ndrs.load(tmp_path / "int8")["model.layers.0.mlp.up_proj.weight"].dequantize()
    assert (ndrs.load(target)["blk.0.ffn_up.weight"] == decoded).all()


@pytest.mark.parametrize("name", models.PRE_TOKENIZERS)
def test_byte_level_tokenizers(name, source, target):
    models.save_bpe(source, name)
    ndrs.convert(source, target)
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in keys_of(target).items()}
    assert (keys["model"], keys["pre"]) == ("gpt2", name)
    assert keys["tokenizer.chat_template"] == models.CHAT_TEMPLATE

    want = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    size = want.get_vocab_size()
    assert keys["tokens"][:size] == [want.id_to_token(token_id) for token_id in range(size)]
    added = [gguf.TokenType.CONTROL, gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]
    padding = [gguf.TokenType.UNUSED] * (models.VOCAB_SIZE - size)
    assert keys["token_type"] == [gguf.TokenType.NORMAL] * (size - 3) + added + padding
    assert [keys["tokens"][keys[f"{end}_token_id"]] for end in ["bos", "eos"]] == ["<s>", "</s>"]
    assert keys["add_bos_token"] == (len(want.encode("").ids) == 1) and not keys["add_eos_token"]

    vocabulary = {text: token_id for token_id, text in enumerate(keys["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in keys["merges"]]
    rebuilt = tokenizers.models.BPE(vocabulary, merges, ignore_merges=want.model.ignore_merges)
    text = want.pre_tokenizer.pre_tokenize_str(" ".join(TEXTS))
    for word, _ in text:
        assert [t.id for t in rebuilt.tokenize(word)] == [t.id for t in want.model.tokenize(word)]


@pytest.mark.parametrize("files", ["model", "json", "both"])
def test_sentencepiece(files, tmp_path, target):
    folder = tmp_path / "m"
    save_model(folder, "llama", "sentencepiece")
    want = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    if files != "model":
        models.add_converted_sentencepiece(folder)
    if files == "json":
        (folder / "tokenizer.model").unlink()
    ndrs.convert(folder, target)

    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in keys_of(target).items()}
    ids = range(want.vocab_size())
    assert keys["model"] == "llama" and keys["add_bos_token"] and keys["add_space_prefix"]
    assert (keys["bos_token_id"], keys["eos_token_id"]) == (want.bos_id(), want.eos_id())
    assert keys["tokens"][: len(ids)] == [want.id_to_piece(token_id) for token_id in ids]
    assert [keys["token_type"][i] == gguf.TokenType.BYTE for i in ids] == list(
        map(want.is_byte, ids)
    )
    merged = [i for i in ids[259:] if len(want.id_to_piece(i)) > 1]
    assert sorted(merged, key=keys["scores"].__getitem__) == sorted(merged, key=want.get_score)
    if files != "json":
        assert keys["scores"][: len(ids)] == list(map(want.get_score, ids))


def test_ends_and_several_chat_templates(source, target):
    edit_json(source / "generation_config.json", eos_token_id=[5, 9, -1])
    (source / "chat_template.jinja").unlink()
    listed = [{"name": "default", "template": "a"}, {"name": "tool use", "template": "b"}]
    edit_json(source / "tokenizer_config.json", chat_template=listed)
    ndrs.convert(source, target)
    keys = keys_of(target)
    assert (keys["tokenizer.ggml.eot_token_id"], keys["tokenizer.ggml.eom_token_id"]) == (9, 5)
    assert keys["tokenizer.chat_templates"] == ["tool_use"]
    assert (keys["tokenizer.chat_template"], keys["tokenizer.chat_template.tool_use"]) == ("a", "b")

    (source / "chat_template.jinja").write_bytes("\ufefffile\r\n—".encode())
    ndrs.convert(source, target, force=True)
    assert keys_of(target)["tokenizer.chat_template"] == "file\n—"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma2"}, "not for 'gemma2'"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"is_causal": False}, "is_causal"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "own.Model"),
        ({"model_type": "qwen3", "attention_bias": True}, "attention_bias"),
        ({"model_type": "qwen2", "head_dim": 32}, "head_dim"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "scaling 'dynamic'"),
        ({"rope_scaling": {"rope_type": "linear"}}, "factor .* not None"),
        ({"rope_scaling": models.YARN_ROPE | {"beta_fast": 8}}, "beta_fast is 8"),
        ({"rope_scaling": models.YARN_ROPE | {"attention_factor": 1}}, "attention_factor is 1"),
        ({"rope_parameters": {"mrope_section": [2, 3, 3]}}, "mrope_section"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"hidden_size": "64"}, "hidden_size .* not '64'"),
        ({"rms_norm_eps": math.nan}, "rms_norm_eps .* not nan"),
        ({"num_hidden_layers": 1}, r"layers\.1\..* has no place"),
        ({"num_hidden_layers": 10**9}, r"calls for layers\.2\."),
        ({"mlp_bias": True}, r"calls for layers\.0\.mlp\.gate_proj\.bias"),
        ({"vocab_size": 10**9}, r"has the shape \(640, 64\)"),
    ],
)
def test_a_config_that_llama_cpp_would_not_follow_is_refused(changes, message, source, target):
    edit_json(source / "config.json", **changes)
    refuses(message, source, target)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"score.weight": np.ones((2, 64))}, {}, "score.weight has no place"),
        ({"lm_head.weight": None}, {}, "calls for lm_head.weight"),
        ({"lm_head.weight": np.ones((640, 64), np.int32)}, {}, "int32"),
        ({"lm_head.weight": np.full((640, 64), np.nan)}, {"quantize": "q4_0"}, "has NaN"),
        ({"lm_head.weight": np.full((640, 64), 1e5)}, {"dtype": "float16"}, "become infinite"),
        ({}, {"dtype": "float64"}, "`dtype` for GGUF"),
        ({}, {"quantize": "int4"}, "`quantize` for GGUF"),
        ({}, {"shard_bytes": 1000}, "one file"),
        ({}, {"exclude": "lm_haed"}, "matches no tensor"),
    ],
)
def test_wrong_tensors_and_options_are_refused(changes, options, message, source, target):
    edit_weights(source, changes)
    refuses(message, source, target, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{1,3}", "{1,2}", r"pre-tokenizer.*\{1,2\}"),
        ('"add_prefix_space": false', '"add_prefix_space": true', "pre-tokenizer"),
        ('"normalizer": null', '"normalizer": {"type": "Lowercase"}', "normalizer.*Lowercase"),
        ('"type": "BPE"', '"type": "Unigram"', "is Unigram"),
        ('"dropout": null', '"dropout": 0.1', "dropout"),
        ('"TemplateProcessing"', '"RobertaProcessing"', "post-processor.*Roberta"),
        ('"!": 0', '"!": 640', "the id 640"),
        ('"content": "<think>"', '"content": "!"', "two ids"),
        ('"merges"', '"merged"', "not as transformers saves"),
        ('"merges"', "", "not valid JSON"),
    ],
)
def test_an_unknown_tokenizer_is_refused(old, new, message, source, target):
    path = source / "tokenizer.json"
    text = json.dumps(json.loads(path.read_bytes()))
    path.write_text(text.replace(old, new))
    refuses(message, source, target)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "unigram"}, "other than BPE"),
        ({"byte_fallback": False}, "no byte_fallback"),
        ({"normalization_rule_name": "nfkc"}, 'by the rule "nfkc"'),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
    ],
)
def test_another_kind_of_sentencepiece_is_refused(options, message, source, target):
    (source / "tokenizer.json").unlink()
    models.save_sentencepiece(source, **options)
    refuses(message, source, target)


def test_missing_and_cut_off_files_are_refused(source, target):
    refuses("is a file", source / "model.safetensors", target)
    refuses("name a .gguf target", source, target.with_suffix(""), quantize="q4_0")
    (source / "tokenizer.json").unlink()
    refuses("neither tokenizer.json nor tokenizer.model", source, target)
    models.save_sentencepiece(source)
    whole = (source / "tokenizer.model").read_bytes()
    for length in range(0, 60):
        (source / "tokenizer.model").write_bytes(whole[:length])
        refuses("not a SentencePiece model", source, target)
    (source / "adapter_config.json").write_text("{}")
    refuses("holds an adapter", source, target)
    (source / "config.json").unlink()
    refuses("needs a config.json", source, target)


def test_progress_force_and_cancelling(source, target, command):
    calls = []
    report = ndrs.convert(source, target, progress=lambda *counts: calls.append(counts))
    total = sum(weight.nbytes for weight in ndrs.load(source).values())
    assert calls[0] == (0, total) and calls[-1] == (total, total) and calls == sorted(calls)
    assert report.target_bytes == target.stat().st_size
    before = target.read_bytes()

    def cancel(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ndrs.convert(source, target, quantize="q8_0", force=True, progress=cancel)
    command("convert", source, target, fails="pass --force")
    assert target.read_bytes() == before and os.listdir(target.parent) == [target.name]
    assert "16 of them quantised" in command(
        "convert", source, target, "--quantize=Q8_0", "--force"
    )
