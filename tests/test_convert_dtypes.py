"""Which tensors `convert` narrows."""

import json

import ndrs
import numpy as np
import pytest

from .support import BF16, E4M3, F16, F32, F64, same

BIAS = np.float32([5.001, 5.004])


def make_model(folder, tensors, **config):
    ndrs.save(f"{folder}/", tensors)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def dtypes_in(path):
    return {name: tensor.dtype.name for name, tensor in ndrs.load(path).items()}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("usual", [F16, BF16, E4M3], ids=str)
@pytest.mark.parametrize("inner", ["", "model.safetensors"])
def test_what_is_wider_than_the_other_weights_stays_so(inner, usual, dtype, tmp_path):
    tensors = {"a.weight": np.ones((8, 8), usual), "head.weight": np.ones((2, 8), BF16)}
    source = make_model(tmp_path / "source", tensors | {"b.offsets": BIAS})
    report = ndrs.convert(source / inner, tmp_path / "out" / inner, dtype=dtype)
    same(ndrs.load(report.target)["b.offsets"], BIAS)
    assert dtypes_in(report.target) == dict.fromkeys(tensors, dtype) | {"b.offsets": "float32"}
    assert report.notes[0].endswith(": b.offsets.") and not report.errors


@pytest.mark.parametrize(("declared", "norm"), [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_a_quantised_model_is_as_wide_as_its_config_says(declared, norm, tmp_path):
    tensors = {"a.weight": np.ones((8, 8), E4M3), "a.weight_scale_inv": np.ones((1, 1), F32)}
    source = make_model(tmp_path / "source", tensors | {"norm.weight": BIAS})
    config = {"dtype": declared, "quantization_config": {"quant_method": "fp8"}}
    (source / "config.json").write_text(json.dumps(config))
    report = ndrs.convert(source, tmp_path / "out", dtype="bfloat16")
    assert dtypes_in(report.target) == {"a.weight": "bfloat16", "norm.weight": norm}


@pytest.mark.parametrize(
    ("config", "dtype", "kept"),
    [
        ({"model_type": "llama"}, "bfloat16", []),
        ({"model_type": "deepseek_v3"}, "bfloat16", ["mlp.gate.weight"]),
        ({"text_config": {"model_type": "glm4_moe"}}, "float16", ["mlp.gate.weight"]),
        ({"model_type": "t5"}, "float16", ["ff.wo.weight"]),
        ({"model_type": "t5"}, "bfloat16", []),
    ],
)
def test_what_a_float32_model_needs_in_float32(config, dtype, kept, tmp_path):
    bias = "mlp.gate.e_score_correction_bias"
    names = [bias, "mlp.gate.weight", "mlp.gate_proj.weight", "ff.wo.weight", "ff.two.weight"]
    source = make_model(tmp_path / "source", dict.fromkeys(names, BIAS), **config)
    report = ndrs.convert(source, tmp_path / "out", dtype=dtype)
    want = dict.fromkeys(names, dtype) | dict.fromkeys([bias, *kept], "float32")
    assert dtypes_in(report.target) == want


@pytest.mark.parametrize(
    ("include", "narrowed"), [("a.", ["a.w"]), ("a.x", ["a.x"]), (["*", "a.x"], ["a.w", "a.x"])]
)
def test_include_narrows_a_wide_tensor_that_it_singles_out(include, narrowed, tmp_path):
    tensors = {"a.w": np.ones(9, F32), "a.x": np.ones(2, F64), "b.x": np.ones(2, F64)}
    source = make_model(tmp_path / "source", tensors)
    report = ndrs.convert(source, tmp_path / "out", dtype="float16", include=include)
    assert (
        sorted(name for name, dtype in dtypes_in(report.target).items() if dtype == "float16")
        == narrowed
    )


@pytest.mark.parametrize(
    ("values", "loaded"),
    [
        (np.array([1e5, 1], BF16), "bfloat16"),
        (np.array([1e5, 1], F32), "float32"),
        (np.array([1e300, 1], F64), "float64"),
        (np.array([65504, np.inf, np.nan], F32), "float16"),
    ],
)
def test_the_config_names_a_dtype_that_holds_what_is_excluded(values, loaded, tmp_path):
    tensors = {"w": np.ones(9, values.dtype), "x": values}
    source = make_model(tmp_path / "source", tensors, text_config={"dtype": "float32"})
    report = ndrs.convert(source, tmp_path / "out", dtype="float16", exclude="x")
    assert dtypes_in(report.target) == {"w": "float16", "x": values.dtype.name}
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert config == {"dtype": loaded, "text_config": {"dtype": loaded}}
    assert bool(report.notes) == (loaded != "float16")
