"""Where each architecture lets a factor move from one tensor to another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..._native import _is_in_vision_tower
from ..architectures import VISION_LANGUAGE
from ..config import Config
from ..models import text_model_type

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Rows:
    """A Linear layer's weight, or the part of a fused one that belongs to one projection."""

    name: str
    rows: range


@dataclass(frozen=True)
class NormFold:
    """A norm, and every projection that reads its output."""

    norm: str
    # The norm multiplies by this plus its weight.
    offset: float
    consumers: list[Rows]


@dataclass(frozen=True)
class LinearFold:
    """Two projections, between which nothing mixes channels and all is linear in the first."""

    producer: Rows
    bias: str | None
    consumer: Rows
    # The producer's rows are in heads of this size, each of which `readers` neighbouring heads of
    # the consumer's columns read, as in grouped-query attention.
    head_size: int
    readers: int
    # The norm before the producer. It does not change.
    norm: str


Fold = NormFold | LinearFold


@dataclass(frozen=True)
class _Family:
    mlp_norm: str
    norm_offset: float


_LLAMA = _Family("post_attention_layernorm", norm_offset=0)
_GEMMA = _Family("post_attention_layernorm", norm_offset=1)
_GEMMA2 = _Family("pre_feedforward_layernorm", norm_offset=1)
_FAMILIES = {
    **dict.fromkeys(["llama", "mistral", "mixtral", "phi3"], _LLAMA),
    **dict.fromkeys(["qwen2", "qwen2_moe", "qwen3", "qwen3_moe"], _LLAMA),
    "gemma": _GEMMA,
    "gemma2": _GEMMA2,
    "gemma3_text": _GEMMA2,
}

_LAYER = re.compile(r"((?:.*\.)?layers\.\d+\.)(.+)")
# All that a layer of those families holds. Anything else, such as a further norm or the scales of a
# quantised cache, may stand between the two ends of a fold.
_KNOWN_IN_LAYER = re.compile(
    r"(input|post_attention|(pre|post)_feedforward)_layernorm\.weight"
    r"|self_attn\.(([qkvo]|qkv)_proj\.(weight|bias)|[qk]_norm\.weight|rotary_emb\.inv_freq)"
    r"|mlp\.(shared_expert\.)?(gate|up|gate_up|down)_proj\.(weight|bias)"
    r"|(mlp|block_sparse_moe)\.((shared_expert_)?gate\.weight|experts\.(gate_up|down)_proj"
    r"|experts\.\d+\.((gate|up|down)_proj|w[123])\.weight)"
)
# The name of an MLP's down projection, and that of its up projection. Mixtral numbers them.
_UP_PROJECTIONS = {"down_proj": "up_proj", "w2": "w3"}


def find_folds(config: Config, shapes: Shapes) -> Iterator[Fold]:
    """The folds that are known to leave a model's function as it is."""
    model_type = str(config.get("model_type"))
    # Phi-3's folders bring the code that transformers has since taken in.
    if _has_own_code(config) and model_type != "phi3":
        return
    text_config = config
    if model_type in VISION_LANGUAGE:
        model_type = text_model_type(config)
        if isinstance(config.get("text_config"), dict):
            text_config = config["text_config"]
    family = _FAMILIES.get(model_type)
    if family is None:
        return

    layers: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name, shape in shapes.items():
        if (match := _LAYER.fullmatch(name)) and not _is_in_vision_tower(name):
            layers[match[1]][match[2]] = shape
    for prefix, inner_shapes in layers.items():
        if all(map(_KNOWN_IN_LAYER.fullmatch, inner_shapes)):
            layer = _Layer(prefix, inner_shapes, family)
            yield from layer.attention_folds(text_config.get("num_attention_heads"))
            yield from layer.mlp_folds()


def _has_own_code(config: Config) -> bool:
    classes = config.get("auto_map")
    return isinstance(classes, dict) and any(name.startswith("AutoModel") for name in classes)


@dataclass(frozen=True)
class _Layer:
    """One decoder layer. A fold is left out if a tensor of it is missing or of another shape."""

    prefix: str
    # By the tensors' names within the layer.
    shapes: Shapes
    family: _Family

    def attention_folds(self, heads: object) -> Iterator[Fold]:
        output = self._matrix("self_attn.o_proj")
        if output is None:
            return
        width = self._columns(output)
        if fused := self._matrix("self_attn.qkv_proj"):
            shared_width = (len(fused.rows) - width) // 2
            inputs = _split(fused, [width, shared_width, shared_width])
        else:
            inputs = self._matrices("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        if not inputs:
            return
        yield from self._norm_fold("input_layernorm", inputs)
        if isinstance(heads, int) and 0 < heads <= width and width % heads == 0:
            yield from self._linear_fold("input_layernorm", inputs[-1], output, width // heads)

    def mlp_folds(self) -> Iterator[Fold]:
        norm = self.family.mlp_norm
        if fused := self._matrix("mlp.gate_up_proj"):
            inputs = _split(fused, [len(fused.rows) // 2] * 2)
        else:
            inputs = self._matrices("mlp.gate_proj", "mlp.up_proj")
        # A router reads the norm's output too, and rounding it again could change its choices.
        if inputs and not any(name.endswith("gate.weight") for name in self.shapes):
            yield from self._norm_fold(norm, inputs)

        for name in self.shapes:
            module = name.removesuffix(".weight")
            parent, _, last = module.rpartition(".")
            if last not in _UP_PROJECTIONS:
                continue
            down = self._matrix(module)
            up = self._matrix(f"{parent}.{_UP_PROJECTIONS[last]}")
            if parent == "mlp" and inputs:
                up = inputs[-1]
            if up and down:
                yield from self._linear_fold(norm, up, down, self._columns(down))

    def _norm_fold(self, norm: str, consumers: list[Rows]) -> Iterator[Fold]:
        shape = self.shapes.get(f"{norm}.weight")
        if all(shape == (self._columns(consumer),) for consumer in consumers):
            yield NormFold(f"{self.prefix}{norm}.weight", self.family.norm_offset, consumers)

    def _linear_fold(
        self, norm: str, producer: Rows, consumer: Rows, head_size: int
    ) -> Iterator[Fold]:
        readers, remainder = divmod(self._columns(consumer), len(producer.rows))
        if remainder or len(producer.rows) % head_size or f"{norm}.weight" not in self.shapes:
            return
        bias = producer.name.removesuffix("weight") + "bias"
        bias_shape = self.shapes.get(bias.removeprefix(self.prefix))
        if bias_shape not in (None, self._shape(producer)[:1]):
            return
        yield LinearFold(
            producer=producer,
            bias=None if bias_shape is None else bias,
            consumer=consumer,
            head_size=head_size,
            readers=readers,
            norm=f"{self.prefix}{norm}.weight",
        )

    def _matrix(self, module: str) -> Rows | None:
        shape = self.shapes.get(f"{module}.weight", ())
        if len(shape) != 2 or 0 in shape:
            return None
        return Rows(f"{self.prefix}{module}.weight", range(shape[0]))

    def _matrices(self, *modules: str) -> list[Rows]:
        """The weights of all the modules, or none if one is missing."""
        found = [matrix for module in modules if (matrix := self._matrix(module))]
        return found if len(found) == len(modules) else []

    def _shape(self, matrix: Rows) -> tuple[int, ...]:
        return self.shapes[matrix.name.removeprefix(self.prefix)]

    def _columns(self, matrix: Rows) -> int:
        return self._shape(matrix)[1]


def _split(fused: Rows, sizes: list[int]) -> list[Rows]:
    """The parts of a fused weight, or none if it does not have just those rows."""
    if min(sizes) <= 0 or sum(sizes) != len(fused.rows):
        return []
    parts = []
    start = 0
    for size in sizes:
        parts.append(Rows(fused.name, range(start, start + size)))
        start += size
    return parts
