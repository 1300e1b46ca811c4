"""Which block format each matrix gets. The choice is that of llama-quantize, and so is the size."""

from __future__ import annotations

from ..._native import _gguf_block_values
from .model import Model
from .weights import EMBEDDING, OUTPUT, Weight

# llama.cpp's number for each kind of file, which is the value of general.file_type.
FILE_TYPES = {
    "float32": 0,
    "float16": 1,
    "q4_0": 2,
    "q8_0": 7,
    "q4_k_m": 15,
    "q5_k_m": 17,
    "q6_k": 18,
    "bfloat16": 32,
}
# The format of most matrices, in the mixes that are not named after it.
_USUAL_FORMAT = {"q4_k_m": "q4_k", "q5_k_m": "q5_k"}
# What takes the place of a format with blocks of 256, for rows that are not whole blocks.
_FALLBACKS = {"q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"}
# The type of a matrix whose rows fit no block.
_UNQUANTIZED = "float16"


def matrix_type(mix: str, weight: Weight, model: Model, *, has_head: bool) -> str:
    preferred = _preferred_format(mix, weight, model, has_head=has_head)
    for format in [preferred, _FALLBACKS.get(preferred, preferred)]:
        block_values = _gguf_block_values(format)
        if block_values and weight.shape[-1] % block_values == 0:
            return format
    return _UNQUANTIZED


def _preferred_format(mix: str, weight: Weight, model: Model, *, has_head: bool) -> str:
    usual = _USUAL_FORMAT.get(mix, mix)
    makes_logits = weight.name == (OUTPUT if has_head else EMBEDDING)
    if makes_logits:
        return "q8_0" if mix == "q8_0" else "q6_k"
    if mix not in _USUAL_FORMAT or weight.layer is None:
        return usual
    is_values = weight.name.endswith(".attn_v.weight")
    is_sensitive = is_values or weight.name.endswith(".ffn_down.weight")
    if is_sensitive and _gets_more_bits(weight.layer, model.layers):
        return "q6_k"
    if is_values and _counts_as_70b(model):
        return "q5_k"
    return usual


def _gets_more_bits(layer: int, layers: int) -> bool:
    """The first and the last eighth of the layers do, and every third one between."""
    first_eighth = layers // 8
    return layer < first_eighth or layer >= 7 * layers // 8 or (layer - first_eighth) % 3 == 2


def _counts_as_70b(model: Model) -> bool:
    """llama.cpp tells this size by the layers. Its values are so small that a bit more is cheap."""
    if model.architecture == "llama":
        return model.layers == 80 and model.kv_heads != model.heads
    return model.layers == 80 and model.architecture == "qwen2"
