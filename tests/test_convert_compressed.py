"""Asymmetric, activation-ordered and MXFP4 weights decode as compressed-tensors decodes them."""

import json

import ndrs
import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from ndrs import _pieces

ROWS = 21
COLS = 128
GROUPS = {"strategy": "group", "group_size": 32}
MXFP4 = GROUPS | {"num_bits": 4, "type": "float", "scale_dtype": torch.uint8}
PACKED = "pack-quantized"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Pieces of three rows, which start inside words of zero points and inside blocks."""
    monkeypatch.setattr(_pieces, "_PIECE_ELEMENTS", 3 * COLS)
    torch.manual_seed(0)


class Layer:
    """A random weight that the package has compressed."""

    def __init__(self, format, dtype=torch.float32, **settings):
        self.args = QuantizationArgs(**settings)
        self.scheme = QuantizationScheme(targets=["Linear"], weights=self.args, format=format)
        self.compressor = BaseCompressor.get_value_from_registry(format)
        weight = (torch.randn(ROWS, COLS) * torch.rand(ROWS, 1) + 0.3).to(dtype)
        rows, cols = {
            "tensor": (ROWS, COLS),
            "channel": (1, COLS),
            "group": (1, 32),
            "block": (7, 64),
        }[self.args.strategy]
        blocks = weight.reshape(ROWS // rows, rows, COLS // cols, cols)
        scale, zero_point = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), self.args)
        if self.args.strategy == "tensor":
            scale = scale.flatten()
            zero_point = zero_point.flatten()
        state = {"weight": weight, "weight_scale": scale, "weight_zero_point": zero_point}
        self.parts = self.compressor.compress(state, self.scheme)
        self.group = self.scheme.model_dump(mode="json")

    def decompress(self):
        return self.compressor.decompress(self.parts, self.scheme)["weight"]


def save(folder, **layers):
    tensors = {}
    for name, layer in layers.items():
        tensors |= {f"{name}.{part}": value for part, value in layer.parts.items()}
    # Each part is in a shard of its own.
    ndrs.save(f"{folder}/", tensors, shard_bytes=1)
    groups = {name: layer.group for name, layer in layers.items()}
    settings = {"quant_method": "compressed-tensors", "config_groups": groups}
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return folder


def check(source, want, loaded_as):
    """`convert` and `load` must give `want`, by name. `load` must give it in a format, or plain."""
    for name, weight in want.items():
        dtype = str(weight.dtype).removeprefix("torch.")
        target = source.parent / f"decoded-{name}"
        ndrs.convert(source, target, dtype=dtype)
        assert ndrs.load(target).keys() == {f"{other}.weight" for other in want}
        assert "quant" not in (target / "config.json").read_text()
        assert torch.equal(torch.from_dlpack(ndrs.load(target)[f"{name}.weight"]), weight)

        for mmap in (False, True):
            loaded = ndrs.load(source, mmap=mmap)[f"{name}.weight"]
            assert getattr(loaded, "format", None) == loaded_as[name]
            values = loaded.dequantize(dtype) if loaded_as[name] else loaded.astype(dtype)
            assert torch.equal(torch.from_dlpack(values), weight)


ASYMMETRIC = {
    "int4 groups": (PACKED, GROUPS | {"num_bits": 4}, "int8"),
    "int4 channels": (PACKED, {"num_bits": 4, "strategy": "channel"}, "int8"),
    "int4 tensor": (PACKED, {"num_bits": 4, "strategy": "tensor"}, None),
    "int8 groups": (PACKED, GROUPS | {"num_bits": 8}, None),
    "int8 channels, unpacked": ("int-quantized", {"num_bits": 8, "strategy": "channel"}, None),
    "int4 groups, unpacked": ("naive-quantized", GROUPS | {"num_bits": 4}, None),
    "int8 blocks": ("naive-quantized", {"strategy": "block", "block_structure": [7, 64]}, None),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(("format", "settings", "loaded_as"), ASYMMETRIC.values(), ids=ASYMMETRIC)
def test_asymmetric(format, settings, loaded_as, dtype, tmp_path):
    layer = Layer(format, dtype, symmetric=False, **settings)
    assert layer.parts["weight_zero_point"].any()
    check(save(tmp_path / "source", a=layer), {"a": layer.decompress()}, {"a": loaded_as})


def reorder(layer):
    """Shuffles a layer's columns and records their groups. Returns its values as they now are.

    The package no longer reads or writes an order, so it decompresses the layer before that.
    """
    bits = layer.args.num_bits
    order = torch.randperm(COLS)
    want = layer.decompress()[:, order]
    codes = unpack_from_int32(layer.parts["weight_packed"], bits, (ROWS, COLS))
    layer.parts["weight_packed"] = pack_to_int32(codes[:, order], bits)
    layer.parts["weight_g_idx"] = (order // 32).int()
    layer.group["weights"]["actorder"] = "group"
    return want


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("bits", [4, 8])
def test_activation_order(bits, symmetric, tmp_path):
    layer = Layer(PACKED, torch.bfloat16, num_bits=bits, symmetric=symmetric, **GROUPS)
    want = reorder(layer)
    check(save(tmp_path / "source", a=layer), {"a": want}, {"a": None})


def test_an_order_that_was_never_set(tmp_path):
    layer = Layer(PACKED, num_bits=4, **GROUPS)
    layer.parts["weight_g_idx"] = torch.full((COLS,), -1, dtype=torch.int32)
    check(save(tmp_path / "source", a=layer), {"a": layer.decompress()}, {"a": None})


def test_mxfp4_among_other_groups(command, tmp_path):
    layers = {
        "a": Layer("mxfp4-pack-quantized", torch.bfloat16, **MXFP4),
        "b": Layer(PACKED, num_bits=4, symmetric=False, **GROUPS),
        "c": Layer(PACKED, num_bits=4, **GROUPS),
    }
    assert len(layers["a"].parts["weight_packed"].unique()) > 150
    source = save(tmp_path / "source", **layers)
    want = {name: layer.decompress() for name, layer in layers.items()}
    check(source, want, {"a": "mxfp4", "b": "int8", "c": "int4"})
    listing = json.loads(command("inspect", source, "--stats", "--json"))["tensors"]
    assert [tensor["dtype"] for tensor in listing] == ["mxfp4", "int4", "int4"]
    assert [tensor["max"] for tensor in listing] == [weight.max() for weight in want.values()]


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("weight_zero_point", None, "layout of .a.weight. is not"),
        ("weight_zero_point", lambda part: part[1:], "layout of .a.weight. is not"),
        ("weight_zero_point", lambda part: part.float(), "layout of .a.weight. is not"),
        ("weight_g_idx", lambda part: part[1:], "layout of .a.weight. is not"),
        ("weight_g_idx", lambda part: part + 1, "in group 4, but .a.weight. has 4 groups"),
        ("weight_g_idx", lambda part: part - 1, "in group -1"),
    ],
)
def test_parts_that_do_not_fit_are_refused(part, change, words, tmp_path):
    layer = Layer(PACKED, num_bits=4, symmetric=False, **GROUPS)
    reorder(layer)
    old = layer.parts.pop(part)
    if change:
        layer.parts[part] = change(old)
    with pytest.raises(ValueError, match=words):
        ndrs.convert(save(tmp_path / "source", a=layer), tmp_path / "out", dtype="float32")
    assert not (tmp_path / "out").exists()
