"""Matches the tensors of a checkpoint to those that llama.cpp expects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..._errors import ConvertError
from ..._native import _Reader
from ..edits import read_rows
from ..shard import Step
from .model import Model

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"
_EMBEDDING_SOURCE = "embed_tokens.weight"
_HEAD_SOURCE = "lm_head.weight"
# Old checkpoints store this buffer, which follows from the config.
_DERIVED = "rotary_emb.inv_freq"


@dataclass(frozen=True)
class Weight:
    # Its name in GGUF.
    name: str
    # Its name in transformers, without the leading `model.`.
    source: str
    shape: tuple[int, ...]
    layer: int | None = None
    # transformers rotates the two halves of a head against each other, and llama.cpp's llama
    # rotates neighbours. If this is set, the halves of each head of this size are interleaved.
    interleaved_head: int | None = None


def match_weights(model: Model, steps: Mapping[str, Step], reader: _Reader) -> dict[Weight, Step]:
    """The step that supplies each weight, in the file's order. Any other tensor is refused."""
    unused: dict[str, Step] = {}
    for name, step in steps.items():
        if unused.setdefault(name.removeprefix("model."), step) is not step:
            raise ConvertError(f"the checkpoint has {name} both with and without `model.`")

    has_head = not model.is_tied or _resolve_tie(unused, reader)
    matched = {}
    for weight in _expected_weights(model, has_head=has_head):
        if weight.source not in unused:
            raise ConvertError(f"config.json calls for {weight.source}, which the checkpoint lacks")
        step = unused.pop(weight.source)
        if step.shape != weight.shape:
            raise ConvertError(
                f"{step.name} has the shape {step.shape}, but config.json calls for {weight.shape}"
            )
        if step.dtype.kind != "f":
            raise ConvertError(f"{step.name} is {step.dtype.name}, and not floating-point")
        matched[weight] = step

    for step in unused.values():
        if not step.name.endswith(_DERIVED):
            raise ConvertError(
                f"{step.name} has no place in the {model.architecture} model that config.json "
                "describes"
            )
    return matched


def _resolve_tie(steps: dict[str, Step], reader: _Reader) -> bool:
    """Leaves one copy of a tied embedding in `steps`. Returns whether the head is still there.

    As in transformers, a stored head that differs from the embedding overrides the config's tie.
    """
    if _HEAD_SOURCE not in steps:
        return False
    head = steps[_HEAD_SOURCE]
    embedding = steps.setdefault(_EMBEDDING_SOURCE, head)
    if embedding is not head and not _have_same_values(embedding, head, reader):
        return True
    del steps[_HEAD_SOURCE]
    return False


def _have_same_values(first: Step, second: Step, reader: _Reader) -> bool:
    if first.shape != second.shape:
        return False
    tensors = reader.list()
    first_pieces = read_rows(reader, tensors[first.position], first.edits)
    second_pieces = read_rows(reader, tensors[second.position], second.edits)
    return all((one == other).all() for one, other in zip(first_pieces, second_pieces, strict=True))


def _expected_weights(model: Model, *, has_head: bool) -> Iterator[Weight]:
    yield Weight(EMBEDDING, _EMBEDDING_SOURCE, (model.vocab_size, model.width))
    for layer in range(model.layers):
        yield from _layer_weights(model, layer)
    yield Weight("output_norm.weight", "norm.weight", (model.width,))
    if has_head:
        yield Weight(OUTPUT, _HEAD_SOURCE, (model.vocab_size, model.width))


def _layer_weights(model: Model, layer: int) -> Iterator[Weight]:
    width = model.width
    query_width = model.heads * model.head_dim
    key_width = model.kv_heads * model.head_dim
    modules: list[tuple[str, str, tuple[int, ...]]] = [
        ("attn_norm", "input_layernorm", (width,)),
        ("attn_q", "self_attn.q_proj", (query_width, width)),
        ("attn_k", "self_attn.k_proj", (key_width, width)),
        ("attn_v", "self_attn.v_proj", (key_width, width)),
        ("attn_output", "self_attn.o_proj", (width, query_width)),
        ("ffn_norm", "post_attention_layernorm", (width,)),
        ("ffn_gate", "mlp.gate_proj", (model.feed_forward_width, width)),
        ("ffn_up", "mlp.up_proj", (model.feed_forward_width, width)),
        ("ffn_down", "mlp.down_proj", (width, model.feed_forward_width)),
    ]
    if model.architecture == "qwen3":
        modules.append(("attn_q_norm", "self_attn.q_norm", (model.head_dim,)))
        modules.append(("attn_k_norm", "self_attn.k_norm", (model.head_dim,)))

    for module, source_module, shape in modules:
        name = f"blk.{layer}.{module}"
        source = f"layers.{layer}.{source_module}"
        is_interleaved = model.architecture == "llama" and module in ("attn_q", "attn_k")
        head = model.head_dim if is_interleaved else None
        yield Weight(f"{name}.weight", f"{source}.weight", shape, layer, head)
        if source_module in model.biased:
            yield Weight(f"{name}.bias", f"{source}.bias", shape[:1], layer, head)
