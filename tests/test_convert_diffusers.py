"""A diffusers pipeline is converted part by part, and diffusers runs the result."""

import json
import shutil

import diffusers
import ndrs
import pytest
import torch
import transformers
from ndrs._convert.architectures import FLOAT32_IN_DIFFUSERS

from .test_convert_loading import files_in

MODELS = ["text_encoder", "unet", "vae"]
UNET = "unet/diffusion_pytorch_model.safetensors"


@pytest.fixture(scope="module")
def pipeline():
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=[8],
        layers_per_block=1,
        down_block_types=["CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D"],
        cross_attention_dim=8,
        attention_head_dim=2,
        norm_num_groups=2,
    )
    text = transformers.CLIPTextConfig(
        vocab_size=4,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=1,
    )
    vocab = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
    return diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(block_out_channels=[8], norm_num_groups=2),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(vocab, merges=[], model_max_length=8),
        unet=unet,
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


@pytest.fixture
def source(pipeline, tmp_path):
    pipeline.save_pretrained(tmp_path / "source")
    return tmp_path / "source"


def load(folder):
    return diffusers.DiffusionPipeline.from_pretrained(folder, use_safetensors=True)


def draw(pipeline):
    generator = torch.Generator().manual_seed(0)
    return pipeline("a b", num_inference_steps=2, generator=generator, output_type="pt").images


def check_weights(folder, pipeline, dtype):
    """diffusers must load from `folder` each weight of `pipeline`, rounded to `dtype`."""
    loaded = load(folder)
    for part in MODELS:
        got = getattr(loaded, part).state_dict()
        for name, weight in getattr(pipeline, part).state_dict().items():
            assert torch.equal(got[name].float(), weight.to(dtype).float()), (part, name)
    return loaded


def dtypes_in(folder):
    return {name: tensor.dtype.name for name, tensor in ndrs.load(folder).items()}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_diffusers_draws_with_the_result(dtype, pipeline, source, tmp_path):
    target = tmp_path / "target"
    calls = []
    report = ndrs.convert(source, target, dtype=dtype, progress=lambda *call: calls.append(call))
    loaded = check_weights(target, pipeline, getattr(torch, dtype))
    want = draw(pipeline)
    assert 0 < (draw(loaded.to(torch.float32)) - want).norm() < 0.05 * want.norm()

    before = files_in(source)
    after = files_in(target)
    assert before.keys() == after.keys()
    for name in before:
        if name.split("/")[0] not in MODELS:
            assert after[name] == before[name]
    assert json.loads(after["unet/config.json"]) == json.loads(before["unet/config.json"])
    assert json.loads(after["text_encoder/config.json"])["dtype"] == dtype
    assert {kind for part in MODELS for kind in dtypes_in(target / part).values()} == {dtype}

    assert report.source_bytes == sum(map(len, before.values()))
    assert report.target_bytes == sum(map(len, after.values()))
    assert "unet/conv_in.weight" in report.errors and set(report.errors) <= set(report.tensors)
    total = sum(tensor.nbytes for part in MODELS for tensor in ndrs.load(source / part).values())
    assert calls == sorted(calls) and calls[-1] == (total, total)


def test_variants_and_pickles_beside_the_weights_are_left_out(pipeline, source, tmp_path):
    clean = files_in(source).keys()
    pipeline.save_pretrained(tmp_path / "variant", variant="fp16", max_shard_size="20KB")
    shutil.copytree(tmp_path / "variant", source, dirs_exist_ok=True)
    pipeline.unet.save_pretrained(source / "unet", safe_serialization=False)
    (source / "all-in-one.ckpt").write_text("stale")
    extra = files_in(source).keys() - clean
    assert "unet/diffusion_pytorch_model.safetensors.index.fp16.json" in extra

    report = ndrs.convert(source, tmp_path / "target", dtype="bfloat16")
    assert files_in(tmp_path / "target").keys() == clean
    assert all(name.split("/")[-1] in " ".join(report.notes) for name in extra)
    check_weights(tmp_path / "target", pipeline, torch.bfloat16)


@pytest.mark.parametrize("shards", [{}, {"max_shard_size": "20KB"}], ids=["whole", "sharded"])
@pytest.mark.parametrize("variant", [None, "fp16"])
@pytest.mark.parametrize("container", ["safetensors", "bin"])
def test_the_only_form_becomes_the_usual_one(container, variant, shards, pipeline, tmp_path):
    source = tmp_path / "source"
    pipeline.save_pretrained(
        source, variant=variant, safe_serialization=container == "safetensors", **shards
    )
    if container == "bin":
        # transformers no longer writes pickles.
        for file in (source / "text_encoder").glob("model*"):
            file.unlink()
        name = ".".join(filter(None, ["pytorch_model", variant, "bin"]))
        torch.save(pipeline.text_encoder.state_dict(), source / "text_encoder" / name)
    report = ndrs.convert(source, tmp_path / "target", dtype="bfloat16")
    check_weights(tmp_path / "target", pipeline, torch.bfloat16)
    assert not [name for name in files_in(tmp_path / "target") if "fp16" in name or ".bin" in name]
    assert sum("with no variant" in note for note in report.notes) == (3 if variant else 0)


def test_the_default_weights_come_before_a_variant_in_safetensors(pipeline, source, tmp_path):
    pipeline.unet.save_pretrained(source / "unet", safe_serialization=False)
    (source / UNET).unlink()
    (source / "unet/diffusion_pytorch_model.fp16.safetensors").write_text("rounded")
    ndrs.convert(source, tmp_path / "target", shard_bytes=20_000)
    assert (tmp_path / f"target/{UNET}.index.json").exists()
    check_weights(tmp_path / "target", pipeline, torch.float32)


def test_patterns_see_the_name_of_the_part(source, tmp_path):
    ndrs.convert(source, tmp_path / "target", dtype="float16", exclude=["vae/", "unet/conv_in"])
    assert set(dtypes_in(tmp_path / "target/vae").values()) == {"float32"}
    wide = {name for name, kind in dtypes_in(tmp_path / "target/unet").items() if kind != "float16"}
    assert wide == {"conv_in.weight", "conv_in.bias"}


def test_what_the_libraries_hold_in_float32_stays_so(tmp_path):
    wan = diffusers.WanTransformer3DModel(
        num_attention_heads=1,
        attention_head_dim=12,
        text_dim=8,
        freq_dim=8,
        ffn_dim=8,
        num_layers=1,
    )
    text = transformers.UMT5Config(vocab_size=8, d_model=8, d_kv=4, d_ff=8, num_layers=1)
    parts = {"transformer": wan, "text_encoder": transformers.UMT5EncoderModel(text)}
    index = {}
    for part, model in parts.items():
        model.save_pretrained(tmp_path / "source" / part)
        index[part] = [type(model).__module__.split(".")[0], type(model).__name__]
    (tmp_path / "source/model_index.json").write_text(json.dumps(index))

    ndrs.convert(tmp_path / "source", tmp_path / "target", dtype="float16")
    for part, model in parts.items():
        theirs = type(model).from_pretrained(tmp_path / "source" / part, dtype=torch.float16)
        weights = theirs.state_dict()
        stored = dtypes_in(tmp_path / "target" / part)
        assert set(stored.values()) == {"float16", "float32"}
        assert stored == {name: str(weights[name].dtype).removeprefix("torch.") for name in stored}


def test_the_float32_table_agrees_with_diffusers():
    for name, modules in FLOAT32_IN_DIFFUSERS.items():
        assert set(modules) == set(getattr(diffusers, name)._keep_in_fp32_modules), name


def test_refusals_write_nothing(source, command, tmp_path):
    arguments = ["convert", source, tmp_path / "target"]
    command(*arguments, "--quantize", "int8", fails="pipeline, which --quantize does not support")
    command(*arguments, "--lora", tmp_path, fails="pipeline, which --lora does not support")
    command("convert", source, tmp_path / "x.gguf", fails="cannot write as GGUF")
    command(*arguments, "--exclude", "vea/", fails="matches no tensor")

    # The VAE is the last part to be written.
    tensors = ndrs.load(source / "vae")
    tensors["quant_conv.bias"].fill(1e6)
    ndrs.save(source / "vae", tensors)
    command(*arguments, "--dtype", "float16", fails="vae: quant_conv.bias holds 1e+06")

    shutil.copy(source / UNET, source / "unet/model.safetensors")
    command(*arguments, fails="unet: there are weights both for diffusers and for transformers")
    (source / "unet/model.safetensors").unlink()
    for variant in ["ema", "non_ema"]:
        shutil.copy(source / UNET, source / UNET.replace(".", f".{variant}."))
    (source / UNET).rename(source / "unet/model.onnx")
    command(*arguments, fails="unet: the weights are only in the variants ema, non_ema")
    for file in source.glob("unet/*ema*"):
        file.unlink()
    command(*arguments, fails="unet: model.onnx is not a file")
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_force_replaces_only_the_old_pipeline(pipeline, source, tmp_path):
    target = tmp_path / "target"
    pipeline.save_pretrained(target, max_shard_size="20KB")
    (source / "README.md").write_text("the source's")
    mine = ["README.md", "samples/a.png", "tokenizer/notes.md", "unet/notes.md"]
    for name in [*mine, "tokenizer/added_tokens.json", "scheduler/scheduler_config.json"]:
        (target / name).parent.mkdir(exist_ok=True)
        (target / name).write_text("mine")
    before = files_in(target)

    def cancel(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(ndrs.ConvertError, match="force"):
        ndrs.convert(source, target, dtype="float16")
    with pytest.raises(KeyboardInterrupt):
        ndrs.convert(source, target, dtype="float16", force=True, progress=cancel)
    assert files_in(target) == before

    ndrs.convert(source, target, dtype="float16", force=True)
    ndrs.convert(source, tmp_path / "fresh", dtype="float16")
    assert files_in(target) == files_in(tmp_path / "fresh") | dict.fromkeys(mine, b"mine")


@pytest.mark.parametrize("name", ["tokenizer/vocab.txt", "scheduler/scheduler_config.json", "unet"])
def test_files_of_no_pipeline_are_not_replaced(name, source, tmp_path):
    file = tmp_path / "target" / name
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(ndrs.ConvertError, match=f"in the model's way.*{name}"):
        ndrs.convert(source, tmp_path / "target", dtype="float16", force=True)
    assert files_in(tmp_path / "target") == {name: b"mine"}
