"""`convert(lora=…)` against PEFT's own merge."""

import json
import pickle
import shutil

import ndrs
import peft
import pytest
import torch
import transformers
from ndrs._convert.lora import plan_merge
from safetensors.torch import load_file, save_file

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 80}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, **HEADS)),
    "tied": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SIZES, **HEADS, tie_word_embeddings=True)
    ),
    "qwen2": lambda: transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**SIZES, **HEADS)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=80)
    ),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    ),
}
QV = ["q_proj", "v_proj"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("ndrs._pieces._PIECE_ELEMENTS", 700)


def train(folder, model="llama", **options):
    """Saves a model and an adapter with random values, and returns the adapted model."""
    torch.manual_seed(0)
    base = MODELS[model]()
    base.save_pretrained(folder / "base")
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 12, "target_modules": QV, **options})
    adapted = peft.get_peft_model(base, config)
    with torch.no_grad():
        for parameter in adapted.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) * 0.1)
    adapted.save_pretrained(folder / "adapter")
    return adapted


def merged(folder, **options):
    return ndrs.convert(folder / "base", folder / "merged", lora=folder / "adapter", **options)


def assert_same_weights(folder, want):
    got = type(want).from_pretrained(folder).state_dict()
    torch.testing.assert_close(got, want.state_dict(), rtol=1e-5, atol=1e-6)


def edit_settings(folder, **changes):
    path = folder / "adapter" / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("llama", {}),
        ("llama", {"target_modules": "all-linear", "use_rslora": True}),
        ("llama", {"target_modules": r".*\.1\.mlp\.\w+_proj"}),
        ("llama", {"rank_pattern": {"v_proj": 7}, "alpha_pattern": {r"1\.self_attn\.q_proj": 3}}),
        ("llama", {"layers_to_transform": [1], "exclude_modules": ["v_proj"]}),
        ("llama", {"use_dora": True}),
        ("llama", {"fan_in_fan_out": True}),
        ("llama", {"target_modules": ["embed_tokens", "lm_head"]}),
        ("llama", {"modules_to_save": ["embed_tokens", "lm_head", "input_layernorm"]}),
        ("tied", {"init_lora_weights": "gaussian"}),
        ("tied", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
        ("qwen2", {"bias": "all"}),
        ("qwen2", {"bias": "lora_only", "lora_bias": True}),
        ("gpt2", {"target_modules": ["c_attn", "c_proj"]}),
        ("resnet", {"target_modules": ["convolution"], "use_dora": True}),
    ],
    ids=str,
)
def test_a_merge_is_pefts(model, options, tmp_path):
    adapted = train(tmp_path, model, **options)
    merged(tmp_path)
    assert_same_weights(tmp_path / "merged", adapted.merge_and_unload())


def test_a_checkpoint_without_its_prefix(tmp_path):
    adapted = train(tmp_path, "gpt2", target_modules=["c_attn"])
    path = tmp_path / "base" / "model.safetensors"
    bare = {name.removeprefix("transformer."): value for name, value in load_file(path).items()}
    save_file(bare, path, {"format": "pt"})
    merged(tmp_path)
    assert_same_weights(tmp_path / "merged", adapted.merge_and_unload())


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"quantize": "int8"}], ids=str)
def test_a_merge_combines_with_another_goal(options, tmp_path):
    train(tmp_path, target_modules="all-linear")
    ndrs.convert(tmp_path / "base", tmp_path / "plain", lora=tmp_path / "adapter")
    ndrs.convert(tmp_path / "plain", tmp_path / "two steps", **options)
    merged(tmp_path, **options)
    want = (tmp_path / "two steps" / "model.safetensors").read_bytes()
    assert (tmp_path / "merged" / "model.safetensors").read_bytes() == want


def test_the_edits_can_be_sent_to_a_worker(tmp_path):
    train(tmp_path)
    tensors = {info.name: info for info in ndrs._native._Reader(tmp_path / "base").list()}
    merge = plan_merge(tmp_path / "adapter", tmp_path / "base", tensors, None)
    [edit] = merge.edits["model.layers.0.self_attn.q_proj.weight"]
    rows = ndrs.zeros((5, 64), dtype="float32")
    assert edit.apply(rows, 3).any()
    assert (pickle.loads(pickle.dumps(edit)).apply(rows, 3) == edit.apply(rows, 3)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "IA3"}, "peft_type is 'IA3'"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights is 'pissa'"),
        ({"layer_replication": [[0, 2]]}, "layer_replication"),
        ({"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
        ({"an_option_of_tomorrow": 1}, "an_option_of_tomorrow"),
        ({"lora_alpha": "16"}, "lora_alpha is '16'"),
        ({"use_rslora": "false"}, "use_rslora is 'false'"),
        ({"alpha_pattern": {"(": 1}}, "alpha_pattern"),
        ({"r": 5}, "the rank 5"),
        ({"use_dora": True}, "lora_magnitude_vector"),
        ({"target_modules": ["q_proj"]}, "target_modules leaves out .*v_proj"),
        ({"layers_to_transform": 0}, "layers_to_transform leaves out model.layers.1"),
    ],
    ids=str,
)
def test_an_option_that_is_not_applied_is_refused(changes, message, tmp_path):
    train(tmp_path)
    edit_settings(tmp_path, **changes)
    with pytest.raises(ndrs.ConvertError, match=message):
        merged(tmp_path)
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize(
    "options",
    [{"target_modules": ["lm_head"]}, {"target_modules": ["embed_tokens"]}]
    + [{"modules_to_save": names} for names in (["lm_head"], ["embed_tokens", "lm_head"])],
    ids=str,
)
def test_an_adapter_that_would_untie_the_head_is_refused(options, tmp_path):
    train(tmp_path, "tied", **options)
    with pytest.raises(ndrs.ConvertError, match="the model ties them"):
        merged(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("score.weight", (2, 64), "score.weight matches no weight"),
        ("lm_head.weight", (81, 64), "added tokens"),
        ("model.layers.0.self_attn.q_proj.lora_B.weight", (63, 4), "does not fit"),
        ("model.layers.0.self_attn.q_proj.lora_B.bias", (64,), "lora_B.bias matches no weight"),
    ],
)
def test_a_tensor_that_fits_no_weight_is_refused(name, shape, message, tmp_path):
    train(tmp_path)
    path = tmp_path / "adapter" / "adapter_model.safetensors"
    save_file(load_file(path) | {f"base_model.model.{name}": torch.zeros(shape)}, path)
    with pytest.raises(ndrs.ConvertError, match=message):
        merged(tmp_path)


def test_the_result_never_lies_beside_an_adapter(tmp_path):
    train(tmp_path)
    with pytest.raises(ndrs.ConvertError, match="holds an adapter"):
        ndrs.convert(tmp_path / "base", tmp_path / "adapter", lora=tmp_path / "adapter", force=True)
    shutil.copytree(tmp_path / "adapter", tmp_path / "base", dirs_exist_ok=True)
    with pytest.raises(ndrs.ConvertError, match="holds an adapter"):
        merged(tmp_path)


def test_the_report_names_an_adapters_own_tokenizer(tmp_path):
    train(tmp_path)
    (tmp_path / "adapter" / "chat_template.jinja").write_text("{{ messages }}")
    assert "its own chat_template.jinja" in " ".join(merged(tmp_path).notes)
