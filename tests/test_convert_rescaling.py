"""Rescaling makes int4 lose less, and by itself changes nothing that a model computes."""

import copy
import json
import pickle
import shutil

import ndrs
import peft
import pytest
import torch
import transformers
from ndrs._convert.edits import read_rows
from ndrs._convert.options import Options, Quantize
from ndrs._convert.plan import make_plan
from ndrs._native import _Reader
from safetensors.torch import load_file, save_file

from .gguf_models import save_bpe
from .test_convert_architectures import CONFIGS, TEXT, auto_class, load, prompt_for

# The tensors that are rescaled in two layers. A dense one has seven matrices and two norms, and
# each expert two matrices.
RESCALED = {
    "llama": 22,
    "mistral": 18,
    "qwen2": 20,
    "qwen3": 18,
    "gemma": 18,
    "gemma2": 18,
    "gemma3_text": 18,
    "phi": 0,
    "phi3": 12,
    "mixtral": 18,
    "qwen2_moe": 22,
    "qwen3_moe": 18,
    "gemma3": 18,
    "qwen2_5_vl": 20,
    "llava": 18,
    "llava with phi3": 12,
}
PLAIN_CONFIGS = {
    "llama": TEXT | {"attention_bias": True, "mlp_bias": True, "intermediate_size": 640},
    **dict.fromkeys(["mistral", "qwen2", "qwen3"], TEXT),
}
NORM = "model.layers.0.input_layernorm.weight"
UP = "model.layers.0.mlp.up_proj.weight"
DOWN = "model.layers.0.mlp.down_proj.weight"


@torch.no_grad()
def save_uneven(case, folder, dtype=torch.bfloat16, **changes):
    """Saves a model with grouped-query attention, random vectors, and columns of many sizes."""
    torch.manual_seed(0)
    settings = {"model_type": case} | copy.deepcopy((CONFIGS | PLAIN_CONFIGS)[case]) | changes
    settings.get("text_config", settings)["num_key_value_heads"] = 2
    config = transformers.AutoConfig.for_model(**settings)
    model = auto_class(config).from_config(config)
    sizes = torch.randn(1024).mul(0.6).exp()
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter += 0.2 * torch.randn_like(parameter)
        elif ".layers." in name:
            parameter *= sizes[: parameter.shape[-1]]
    model.to(dtype).save_pretrained(folder)
    return folder


def change(folder, edit):
    tensors = load_file(folder / "model.safetensors")
    edit(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def rescale_only(source, target, *, exclude=(), lora=None):
    """Writes what int4 would quantise, in float32, and returns the names of the changed tensors."""
    reader = _Reader(source)
    config = json.loads((source / "config.json").read_text())
    options = Options(Quantize("int4"), (), exclude, lora, None)
    steps = pickle.loads(pickle.dumps(make_plan(source, reader, config, options).steps))
    tensors = {}
    for info in reader.list():
        values = ndrs.concat(list(read_rows(reader, info, steps[info.name].edits)))
        if "norm" in info.name:
            values = values.astype(info.dtype)
        tensors[info.name] = values.reshape(info.shape).astype(ndrs.float32)
    target.mkdir()
    shutil.copy(source / "config.json", target)
    ndrs.save(target / "model.safetensors", tensors, {"format": "pt"})
    original = ndrs.load(source)
    return {name for name in tensors if (tensors[name] != original[name]).any()}


@torch.no_grad()
def logits(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    model = auto_class(config).from_pretrained(folder, dtype=torch.float32)
    torch.manual_seed(0)
    return model(**prompt_for(config)).logits


def assert_same_function(source, target):
    torch.testing.assert_close(logits(target), logits(source), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("case", RESCALED)
def test_the_logits_do_not_change(case, tmp_path, monkeypatch):
    monkeypatch.setattr("ndrs._pieces._PIECE_ELEMENTS", 10_000)
    source = save_uneven(case, tmp_path / "source")
    assert len(rescale_only(source, tmp_path / "out")) == RESCALED[case]
    assert_same_function(source, tmp_path / "out")


@pytest.mark.parametrize("case", ["mistral", "gemma2"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_zeros_and_tiny_gains(case, dtype, tmp_path):
    def spoil(tensors):
        # The last gain is the least above zero that float16 or bfloat16 can give.
        gains = [-1, -1, -1 + 2**-8] if case == "gemma2" else [0, 0, 2**-24]
        tensors[NORM][:3] = torch.tensor(gains)
        for projection in "qkv":
            tensors[f"model.layers.0.self_attn.{projection}_proj.weight"][:, 1:3] /= 64
        tensors[DOWN][:, :5] = 0
        tensors[DOWN][7] = 0
        tensors["model.layers.1.self_attn.o_proj.weight"][:] = 0

    source = save_uneven(case, tmp_path / "source", dtype)
    change(source, spoil)
    assert {NORM, UP, DOWN} < rescale_only(source, tmp_path / "out")
    assert_same_function(source, tmp_path / "out")


def test_no_activation_grows(tmp_path):
    source = save_uneven("mistral", tmp_path / "source", torch.float16)
    rescale_only(source, tmp_path / "out")
    inputs = []
    for folder in [source, tmp_path / "out"]:
        seen = []
        model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, x, seen=seen: seen.append(x[0].ravel()))
        model(**prompt_for(model.config))
        inputs.append(torch.cat(seen).abs())
    before, after = inputs
    assert (after <= before + 1e-5).all()
    assert (after >= before / 17 - 1e-5).all()


def test_columns_come_out_of_one_size(tmp_path):
    source = save_uneven("llama", tmp_path / "source")
    rescale_only(source, tmp_path / "out")
    spreads = []
    for folder in [source, tmp_path / "out"]:
        weight = load_file(folder / "model.safetensors")[DOWN].float()
        spreads.append(weight.abs().mean(0).log().std())
    assert spreads[0] > 0.5 and spreads[1] < 0.2


def test_an_adapter_is_merged_first(tmp_path):
    source = save_uneven("mistral", tmp_path / "source", torch.float32)
    settings = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(load(source), settings).save_pretrained(tmp_path / "adapter")
    ndrs.convert(source, tmp_path / "merged", lora=tmp_path / "adapter")
    rescale_only(tmp_path / "merged", tmp_path / "two steps")
    rescale_only(source, tmp_path / "one step", lora=tmp_path / "adapter")
    torch.testing.assert_close(
        load_file(tmp_path / "one step/model.safetensors"),
        load_file(tmp_path / "two steps/model.safetensors"),
        atol=1e-6,
        rtol=2e-3,
    )


def test_column_major_weights_of_a_pytorch_file(tmp_path):
    source = save_uneven("llama", tmp_path / "source")
    ndrs.convert(source, tmp_path / "want", quantize="int4")
    tensors = load_file(source / "model.safetensors")
    columns_first = {name: tensor.t().contiguous().t() for name, tensor in tensors.items()}
    torch.save(columns_first, source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    ndrs.convert(source, tmp_path / "got", quantize="int4")
    got, want = (load_file(tmp_path / name / "model.safetensors") for name in ("got", "want"))
    torch.testing.assert_close(got, want, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("format", "exclude", "is_rescaled"),
    [("q4_0", (), True), ("q6_k", (), True), ("q8_0", (), False), ("q4_0", "norm", False)],
)
def test_gguf_holds_the_same_rescaled_values(format, exclude, is_rescaled, tmp_path):
    source = save_uneven("qwen2", tmp_path / "source", vocab_size=640)
    save_bpe(source, "qwen2")
    report = ndrs.convert(source, tmp_path / "out.gguf", quantize=format, exclude=exclude)
    assert any("Rescaled" in note for note in report.notes) == is_rescaled

    rescale_only(source, tmp_path / "rescaled")
    want = ndrs.load(tmp_path / "rescaled" if is_rescaled else source)
    got = ndrs.load(report.target)
    assert (got["blk.0.attn_norm.weight"] == want[NORM]).all()
    assert (got["blk.0.attn_v.bias"] == want["model.layers.0.self_attn.v_proj.bias"]).all()
    down = want[DOWN].astype(ndrs.float32)
    error = got["blk.0.ffn_down.weight"].dequantize() - down
    assert (error**2).sum() < 0.13**2 * (down**2).sum()


def test_what_is_excluded_is_left_alone(tmp_path):
    source = save_uneven("qwen2", tmp_path / "source")
    assert not rescale_only(source, tmp_path / "none", exclude=("norm",))
    changed = rescale_only(source, tmp_path / "some", exclude=("0.mlp.gate", "1.self_attn.*bias"))
    assert {UP, DOWN, "model.layers.1.self_attn.v_proj.weight"} < changed
    assert len(changed) == RESCALED["qwen2"] - 4
    assert_same_function(source, tmp_path / "some")


def test_a_layer_with_an_unknown_tensor_is_left_alone(tmp_path):
    source = save_uneven("mistral", tmp_path / "source")
    extra = {"model.layers.0.mlp.ffn_layernorm.weight": torch.ones(256)}
    change(source, lambda tensors: tensors.update(extra))
    changed = rescale_only(source, tmp_path / "out")
    assert len(changed) == 9 and all(".layers.1." in name for name in changed)


def test_a_model_with_its_own_code_is_left_alone(tmp_path):
    path = save_uneven("mistral", tmp_path / "source") / "config.json"
    own_code = {"auto_map": {"AutoModelForCausalLM": "modeling_mine.Mine"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | own_code))
    assert not rescale_only(path.parent, tmp_path / "out")


def test_the_report_says_whether_adapters_fit(tmp_path):
    def convert(name, format):
        report = ndrs.convert(source, tmp_path / name, quantize=format)
        keeps_norm = (ndrs.load(report.target)[NORM] == ndrs.load(source)[NORM]).all()
        return bool(keeps_norm), " ".join(report.notes)

    source = save_uneven("mistral", tmp_path / "source")
    assert convert("int8", "int8") == (True, "")
    keeps_norm, notes = convert("int4", "int4")
    assert not keeps_norm and "Rescaled 18 " in notes and "does not fit" in notes
    (source / "adapter_config.json").write_text("{}")
    keeps_norm, notes = convert("adapted", "int4")
    assert keeps_norm and "adapter still fits" in notes


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_weight_that_is_not_finite_is_the_one_named(value, tmp_path):
    source = save_uneven("mistral", tmp_path / "source")
    change(source, lambda tensors: tensors[DOWN][3, 5].fill_(value))
    with pytest.raises(ndrs.ConvertError, match=f"{DOWN} has NaN, infinity"):
        ndrs.convert(source, tmp_path / "out", quantize="int4")


def test_a_weight_that_would_leave_float16_is_refused_and_not_clipped(tmp_path):
    def spoil(tensors):
        tensors[DOWN][:] = 4000
        tensors[DOWN][:, 5] = 0
        tensors[DOWN][3, 5] = 60000

    source = save_uneven("mistral", tmp_path / "source", torch.float16)
    change(source, spoil)
    with pytest.raises(ndrs.ConvertError, match="too large for float16"):
        ndrs.convert(source, tmp_path / "out", quantize="int4")
    assert (
        ndrs.convert(source, tmp_path / "out", quantize="int4", exclude="norm").errors[DOWN] < 0.1
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_int4_takes_four_and_a_half_bits_and_loses_less_than_positive_scales(dtype, tmp_path):
    source = save_uneven("mistral", tmp_path / "source", dtype)
    report = ndrs.convert(source, tmp_path / "out", quantize="int4", exclude="norm")
    exact = ndrs.load(source)[UP].astype(ndrs.float32)
    stored = load_file(tmp_path / "out/model.safetensors")
    assert 8 * (stored[f"{UP}_packed"].nbytes + stored[f"{UP}_scale"].nbytes) == 4.5 * exact.size
    assert 0.4 < (stored[f"{UP}_scale"] < 0).float().mean() < 0.6

    def error(weight):
        return float(((weight.dequantize() - exact) ** 2).sum() / (exact**2).sum()) ** 0.5

    measured = error(ndrs.load(report.target)[UP])
    assert measured == pytest.approx(report.errors[UP], rel=1e-4)
    assert measured < 0.97 * error(ndrs.quantize(exact, "int4", (1, 32)))
    assert {parameter.dtype for parameter in load(report.target).parameters()} == {dtype}
