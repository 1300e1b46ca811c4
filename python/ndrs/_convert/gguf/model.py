"""The model that config.json describes, in llama.cpp's terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..._errors import ConvertError
from ..config import Config
from .settings import count, number


@dataclass(frozen=True)
class _Family:
    # llama.cpp's name for it.
    architecture: str
    # The values that transformers gives to keys which config.json leaves out.
    defaults: Config


_QWEN_DEFAULTS = {
    "max_position_embeddings": 32768,
    "num_key_value_heads": 32,
    "sliding_window": 4096,
}
_FAMILIES = {
    "llama": _Family("llama", {"max_position_embeddings": 2048}),
    "mistral": _Family(
        "llama",
        {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    ),
    "qwen2": _Family("qwen2", _QWEN_DEFAULTS),
    "qwen3": _Family("qwen3", {**_QWEN_DEFAULTS, "head_dim": 128}),
}
# Settings that change what a model computes, and the values of them that llama.cpp implements.
_SUPPORTED_VALUES: dict[str, list[Any]] = {
    "hidden_act": ["silu", "swish"],
    "is_causal": [True],
    "rope_interleaved": [False],
    "llama_4_scaling": [],
    "per_layer_config": [{}],
}


@dataclass(frozen=True)
class Model:
    architecture: str
    layers: int
    width: int
    feed_forward_width: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab_size: int
    context_length: int
    # How many earlier tokens some layer attends to, if not all.
    window: int | None
    norm_epsilon: float
    # The modules of a layer that have a bias, by transformers' names.
    biased: frozenset[str]
    is_tied: bool

    @property
    def exact_context_length(self) -> int:
        """llama.cpp has no sliding window for these models, so it is exact only within one."""
        return min(self.context_length, self.window or self.context_length)

    def metadata(self) -> dict[str, Any]:
        """The keys that go under the architecture's name."""
        return {
            "block_count": self.layers,
            "context_length": self.exact_context_length,
            "embedding_length": self.width,
            "feed_forward_length": self.feed_forward_width,
            "vocab_size": self.vocab_size,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_dim,
            "attention.value_length": self.head_dim,
            "attention.layer_norm_rms_epsilon": self.norm_epsilon,
            "rope.dimension_count": self.head_dim,
        }


def read_model(config: Config) -> Model:
    model_type = str(config.get("model_type"))
    if model_type not in _FAMILIES:
        raise ConvertError(
            f"ndrs writes GGUF for the model_types {', '.join(_FAMILIES)}, and not for "
            f"{model_type!r}"
        )
    family = _FAMILIES[model_type]
    config = family.defaults | config
    _check_settings(config)

    width = count(config, "hidden_size")
    heads = count(config, "num_attention_heads")
    model = Model(
        architecture=family.architecture,
        layers=count(config, "num_hidden_layers"),
        width=width,
        feed_forward_width=count(config, "intermediate_size"),
        heads=heads,
        kv_heads=count(config, "num_key_value_heads", heads),
        head_dim=count(config, "head_dim", width // heads),
        vocab_size=count(config, "vocab_size"),
        context_length=count(config, "max_position_embeddings"),
        window=_window(config),
        norm_epsilon=number(config, "rms_norm_eps", 1e-6),
        biased=frozenset(_biased_modules(config)),
        is_tied=bool(config.get("tie_word_embeddings")),
    )
    _check_heads(model)
    return model


def _check_settings(config: Config) -> None:
    for key, supported in _SUPPORTED_VALUES.items():
        if config.get(key) is not None and config[key] not in supported:
            raise ConvertError(f"llama.cpp cannot run a model whose {key} is {config[key]!r}")
    if config["model_type"] == "qwen3" and config.get("attention_bias"):
        raise ConvertError("llama.cpp cannot run a qwen3 model whose attention_bias is true")
    auto_map = config.get("auto_map")
    if isinstance(auto_map, dict) and "AutoModelForCausalLM" in auto_map:
        raise ConvertError(
            f"the auto_map of config.json names the model's own code, "
            f"{auto_map['AutoModelForCausalLM']}, which llama.cpp would not follow; remove that "
            f"entry if the model is a plain {config['model_type']}"
        )


def _check_heads(model: Model) -> None:
    if model.heads % model.kv_heads:
        raise ConvertError("num_key_value_heads in config.json must divide num_attention_heads")
    if model.head_dim % 2:
        raise ConvertError(f"RoPE needs an even head_dim, and this model's is {model.head_dim}")
    if model.architecture == "qwen2" and model.heads * model.head_dim != model.width:
        raise ConvertError(
            "llama.cpp cannot run a qwen2 model whose head_dim is not hidden_size divided by "
            "num_attention_heads"
        )


def _window(config: Config) -> int | None:
    slides = config["model_type"] == "mistral"
    if config["model_type"] in ("qwen2", "qwen3") and config.get("use_sliding_window"):
        if config.get("layer_types"):
            slides = "sliding_attention" in config["layer_types"]
        else:
            slides = config.get("max_window_layers", 28) < count(config, "num_hidden_layers")
    return count(config, "sliding_window") if slides and config["sliding_window"] else None


def _biased_modules(config: Config) -> list[str]:
    if config["model_type"] == "qwen2":
        return ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]
    modules = []
    if config["model_type"] == "llama" and config.get("attention_bias"):
        modules += [f"self_attn.{letter}_proj" for letter in "qkvo"]
    if config["model_type"] == "llama" and config.get("mlp_bias"):
        modules += ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    return modules
