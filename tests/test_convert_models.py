"""The test of a conversion is a forward pass in transformers."""

import json
from pathlib import Path

import ndrs
import numpy as np
import pytest
import torch
import transformers
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from huggingface_hub import snapshot_download

FORMATS = ["int8", "int4", "fp8"]
ENCODERS = ["bert", "roberta", "xlm-roberta", "distilbert", "vit"]
DECODERS = ["llama", "mistral", "qwen2", "qwen3"]
SENTENCES = [
    "The cat sat on the mat.",
    "Interest rates rose again in March.",
    "She plays the cello beautifully.",
    "Rust has no garbage collector.",
]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name):
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def goal(format):
    return ["--quantize" if format in FORMATS else "--dtype", format]


@torch.no_grad()
def forward(kind, folder, inputs, new=(), **options):
    model, loading = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not loading["mismatched_keys"]
    assert not [key for key in loading["missing_keys"] if not key.startswith(new)]
    assert not [
        key for key in loading["unexpected_keys"] if "scale" in key and "layer" in key and not new
    ]
    return model.eval()(**inputs)[0].float()


def tiny(model_type, folder):
    """Saves a random model with a head, in shards, and returns its class and some inputs."""
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "initializer_range": 0.1,
    }
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 256
    kind = transformers.AutoModelForMaskedLM
    inputs = {"input_ids": torch.arange(3, 19)[None]}
    if model_type == "vit":
        kind = transformers.AutoModelForImageClassification
        inputs = {"pixel_values": torch.randn(1, 3, 32, 32)}
        sizes["image_size"] = 32
    elif model_type not in ENCODERS:
        kind = transformers.AutoModelForCausalLM
        sizes |= {
            "num_key_value_heads": 4,
            "head_dim": 32,
            "tie_word_embeddings": model_type != "mistral",
            "pad_token_id": 0,
            "eos_token_id": 1,
        }
    config = transformers.AutoConfig.for_model(model_type, vocab_size=384, **sizes)
    kind.from_config(config).save_pretrained(folder, max_shard_size="500KB")
    return kind, inputs


def decode(coded, target):
    """Decodes a float32 model as transformers does, which multiplies in the scales' dtype.

    Those of int4 are bfloat16, but for the experts'.
    """
    ndrs.convert(coded, target, dtype="float32")
    tensors = ndrs.load(target)
    for name, weight in ndrs.load(coded).items():
        is_int4 = isinstance(weight, ndrs.QuantizedTensor) and weight.format == "int4"
        if is_int4 and ".experts." not in name:
            tensors[name] = tensors[name].astype("bfloat16").astype("float32")
    ndrs.save(target, tensors)


def check_against_its_own_decoding(command, folder, kind, inputs, extra=()):
    """Quantises folder/source. transformers must compute on it what it does on ndrs's decoding."""
    command("convert", folder / "source", folder / "coded", *extra)
    decode(folder / "coded", folder / "decoded")
    original, decoded = (forward(kind, folder / name, inputs) for name in ("source", "decoded"))
    torch.testing.assert_close(
        forward(kind, folder / "coded", inputs, dtype=torch.float32), decoded, atol=1e-4, rtol=1e-4
    )
    assert 0 < (decoded - original).norm() < 0.7 * original.norm()
    return [
        name
        for name, one in ndrs.load(folder / "coded").items()
        if isinstance(one, ndrs.QuantizedTensor)
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("model_type", [*ENCODERS, *DECODERS])
def test_each_known_model_type(model_type, format, command, tmp_path):
    kind, inputs = tiny(model_type, tmp_path / "source")
    left = {"vit": "1.intermediate", "distilbert": "1.ffn.lin1"}.get(
        model_type, "1.mlp.down" if "Causal" in kind.__name__ else "1.output.dense"
    )
    coded = check_against_its_own_decoding(
        command, tmp_path, kind, inputs, ["--quantize", format, "--exclude", left]
    )
    assert len(coded) == (13 if "Causal" in kind.__name__ else 11)
    # Without its head, every module has another name.
    bodies = [
        forward(transformers.AutoModel, tmp_path / name, inputs, ("pooler",), dtype=torch.float32)
        for name in ("coded", "decoded")
    ]
    torch.testing.assert_close(*bodies, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_another_model_type_needs_its_layers_named(format, command, tmp_path):
    kind, inputs = tiny("olmo", tmp_path / "source")
    arguments = ["convert", tmp_path / "source", tmp_path / "coded", "--quantize", format]
    command(*arguments, fails="--include")
    command(*arguments, "--include", "*", fails="embed_tokens is an embedding")
    coded = check_against_its_own_decoding(
        command, tmp_path, kind, inputs, [*arguments[3:], "--include", "mlp.*_proj"]
    )
    assert len(coded) == 6


@pytest.mark.parametrize(
    ("format", "error", "cosine"),
    [
        ("bfloat16", 0.002, 0.9999),
        ("float16", 0.0003, 0.9999),
        ("int8", 0.011, 0.999),
        ("fp8", 0.027, 0.996),
        ("int4", 0.092, 0.96),
    ],
)
def test_minilm(format, error, cosine, command, tmp_path):
    source = download(MINILM)
    command("convert", source, tmp_path / "out", *goal(format))
    tokens = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(
        SENTENCES, padding=True, return_tensors="pt"
    )
    pooled = [
        (forward(transformers.AutoModel, folder, tokens) * tokens["attention_mask"][..., None]).sum(
            1
        )
        for folder in (source, tmp_path / "out")
    ]
    worst = torch.cosine_similarity(*pooled).min()
    before = ndrs.load(source)
    after = ndrs.load(tmp_path / "out")
    names = [name for name, one in before.items() if name.startswith("encoder") and one.ndim == 2]
    exact = np.concatenate([before[name].ravel().numpy() for name in names])
    near = np.concatenate(
        [
            (after[name].dequantize() if format in FORMATS else after[name].astype("float32"))
            .ravel()
            .numpy()
            for name in names
        ]
    )
    measured = np.sqrt(np.square(near - exact).sum() / np.square(exact).sum())
    print(f"{format}: error {measured:.2%}, cosine {worst:.5f}")
    assert len(names) == 36 and measured < error and worst > cosine
    assert after["embeddings.position_ids"].dtype == ndrs.int64


@pytest.fixture(scope="module")
def smol():
    source = download(SMOL)
    tokens = transformers.AutoTokenizer.from_pretrained(source)(
        " ".join(SENTENCES), return_tensors="pt"
    )
    return (
        source,
        tokens,
        forward(transformers.AutoModelForCausalLM, source, tokens, dtype=torch.float32)[
            0
        ].log_softmax(-1),
    )


@pytest.mark.parametrize(
    ("format", "divergence"),
    [("float16", 0.002), ("float32", 1e-6), ("int8", 0.03), ("int4", 0.25)],
)
def test_smollm(format, divergence, smol, command, tmp_path):
    source, tokens, want = smol
    command("convert", source, tmp_path / "out", *goal(format))
    got = forward(transformers.AutoModelForCausalLM, tmp_path / "out", tokens)[0].log_softmax(-1)
    measured = (want.exp() * (want - got)).sum(-1).mean()
    print(f"{format}: KL divergence {measured:.4f}")
    assert measured < divergence


def test_what_transformers_would_misread_is_refused(smol, command, tmp_path):
    command("convert", smol[0], tmp_path / "out", "--quantize", "fp8", fails="whole blocks")
    for more in [[], ["--include", "c_attn"]]:
        command(
            "convert",
            download("distilbert/distilgpt2"),
            tmp_path / "out",
            "--quantize",
            "int8",
            *more,
            fails="Conv1D",
        )
    assert not list(tmp_path.iterdir())


def test_distilgpt2_changes_dtype(command, tmp_path):
    source = download("distilbert/distilgpt2")
    inputs = {"input_ids": torch.arange(300, 310)[None]}
    command("convert", source, tmp_path / "out", "--dtype", "float16")
    want, got = (
        forward(transformers.AutoModel, folder, inputs, dtype=torch.float32)
        for folder in (source, tmp_path / "out")
    )
    assert (got - want).norm() < 0.01 * want.norm()


def folder_of(path, tensors, settings):
    ndrs.save(path, tensors)
    (path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return path


@pytest.mark.parametrize("bits", [4, 8])
def test_it_decodes_ragged_groups_that_compressed_tensors_packed(bits, command, tmp_path):
    codes = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (5, 70), dtype=torch.int8)
    scales = torch.rand(5, 3).bfloat16()
    tensors = {
        "a.weight_packed": pack_to_int32(codes, bits),
        "a.weight_scale": scales,
        "a.weight_shape": [5, 70],
    }
    weights = {
        "num_bits": bits,
        "type": "int",
        "symmetric": True,
        "strategy": "group",
        "group_size": 32,
    }
    settings = {
        "quant_method": "compressed-tensors",
        "config_groups": {"group_0": {"weights": weights}},
    }
    (tmp_path / "in").mkdir()
    source = folder_of(tmp_path / "in", tensors, settings)
    want = codes * scales.float().repeat_interleave(32, 1)[:, :70]
    command("convert", source, tmp_path / "out", "--dtype", "float32")
    for got in [
        ndrs.load(source, mmap=True)["a.weight"].dequantize(),
        ndrs.load(tmp_path / "out")["a.weight"],
    ]:
        assert torch.equal(torch.from_dlpack(got), want)
    with pytest.raises(ValueError, match="quantised layout"):
        ndrs.save(source, ndrs.load(source))
    weights["symmetric"] = False
    (source / "config.json").write_text(json.dumps({"quantization_config": settings}))
    assert ndrs.load(source).keys() == tensors.keys()
    command(
        "convert", source, tmp_path / "other", "--dtype", "float32", fails="not one that ndrs knows"
    )


def test_it_decodes_partial_fp8_blocks_in_pieces(command, tmp_path):
    codes = torch.randn(4000, 600).to(torch.float8_e4m3fn)
    scales = torch.rand(32, 5)
    (tmp_path / "in").mkdir()
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    source = folder_of(tmp_path / "in", {"a.weight": codes, "a.weight_scale_inv": scales}, settings)
    command("convert", source, tmp_path / "out", "--dtype", "float32")
    want = codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:4000, :600]
    assert torch.equal(torch.from_dlpack(ndrs.load(tmp_path / "out")["a.weight"]), want)
    assert "quantization_config" not in (tmp_path / "out/config.json").read_text()
    command(
        "convert",
        source / "model.safetensors",
        tmp_path / "x.safetensors",
        "--dtype",
        "float32",
        fails="convert its model folder",
    )
