"""Which weights of a model may be quantised, and the config that tells transformers so."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from .._native import _TensorInfo
from .._cli.text import Refusal

_BERT = (
    r"encoder\.layer\.\d+\.((cross)?attention\.(self\.(query|key|value)|output\.dense)"
    r"|(intermediate|output)\.dense)"
)
_LLAMA = r"layers\.\d+\.(self_attn\.[qkvo]_proj|mlp\.(gate|up|down)_proj)"
_VIT = (
    r"encoder\.layer\.\d+\.(attention\.attention\.(query|key|value)"
    r"|(attention\.output|intermediate|output)\.dense)"
    r"|layers\.\d+\.(attention\.[qkvo]_proj|mlp\.fc[12])"
)

# The Linear modules in the body of each model_type. Embeddings and heads are never quantised.
LINEAR = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "distilbert": r"transformer\.layer\.\d+\.(attention\.(q|k|v|out)_lin|ffn\.lin[12])",
    "vit": _VIT,
    "llama": _LLAMA,
    "mistral": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
}
# transformers 5 gives these modules other names as it loads them.
_RENAMED = {
    "vit": [
        (r"encoder\.layer\.", "layers."),
        (r"attention\.attention\.([qkv])\w+", r"attention.\1_proj"),
        (r"attention\.output\.dense", "attention.o_proj"),
        (r"intermediate\.dense", "mlp.fc1"),
        (r"output\.dense", "mlp.fc2"),
    ]
}
# Their matrices are Conv1D modules, which are stored transposed and which no loader decodes.
_CONV1D = {"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer", "clvp"}
_EMBEDDING = re.compile(
    r"(^|\.)(\w*emb\w*|wte|wpe|shared|relative_attention_bias|lm_head)(\.\d+)?$"
)


@dataclass(frozen=True)
class Choice:
    """The weights to quantise, their block, and the `quantization_config`."""

    weights: frozenset[str]
    block: tuple[int, int]
    config: dict[str, Any]
    notes: list[str]


def _check_linear(
    module: str, tensors: Mapping[str, _TensorInfo], config: Mapping[str, Any]
) -> None:
    """Refuses what the user named, if anything shows that it is not a Linear layer."""
    rows = tensors[f"{module}.weight"].shape[0]
    bias = tensors.get(f"{module}.bias")
    if _EMBEDDING.search(module) or rows == config.get("vocab_size"):
        raise Refusal(f"{module} is an embedding or a head that may be tied to one; --exclude it")
    if bias and bias.shape != [rows]:
        raise Refusal(f"{module} is stored transposed, so it is not a Linear layer; --exclude it")


def _candidates(
    matrices: list[str],
    tensors: Mapping[str, _TensorInfo],
    config: Mapping[str, Any],
    wanted: Callable[[str], bool],
    named: bool,
) -> list[str]:
    kind = str(config.get("model_type"))
    modules = [module for module in matrices if wanted(f"{module}.weight")]
    if kind in LINEAR:
        return [module for module in modules if re.fullmatch(rf"(.*\.)?({LINEAR[kind]})", module)]
    if kind in _CONV1D:
        raise Refusal(
            f"{kind} keeps its matrices in Conv1D layers, which transformers cannot load "
            "quantised; --dtype works"
        )
    if not named:
        raise Refusal(
            f"the Linear layers of model_type {kind!r} are not known; name them with --include "
            f"(known: {', '.join(LINEAR)})"
        )
    for module in modules:
        _check_linear(module, tensors, config)
    return modules


def _loaded_names(module: str, kind: str) -> set[str]:
    renamed = module
    for old, new in _RENAMED.get(kind, []):
        renamed = re.sub(old, new, renamed)
    return {module, renamed}


def _untouched_patterns(chosen: Collection[str], others: Collection[str], kind: str) -> list[str]:
    """Regular expressions for every module that is not quantised.

    Names would not do. A tied or new head is not in the checkpoint, and a module gains or loses a
    first part, such as `bert.`, with the class that loads it.
    """
    own, rest = (
        {name for module in group for name in _loaded_names(module, kind)}
        for group in (chosen, others)
    )
    tails, other_tails = ({name.partition(".")[2] for name in group} for group in (own, rest))

    def pattern(name: str, opposite: set[str]) -> str:
        tail = name.partition(".")[2]
        return re.escape(tail if re.match(r"\D.*\.\d+\.", tail) and tail not in opposite else name)

    general = sorted(
        {re.sub(r"(?<=\.)\d+(?=\\\.)", r"\\d+", pattern(name, other_tails)) for name in own}
    )
    quantised = rf"(.*\.)?({'|'.join(general)})$"
    exceptions = sorted(
        {rf"(.*\.)?{pattern(name, tails)}$" for name in rest if re.match(quantised, name)}
    )
    if any(re.match(exception, name) for exception in exceptions for name in own):
        raise Refusal(
            "the chosen layers cannot be told from the others by name; change --include or "
            "--exclude"
        )
    return [f"(?!{quantised}).*", *exceptions]


def choose(
    format: str,
    tensors: Mapping[str, _TensorInfo],
    config: Mapping[str, Any],
    wanted: Callable[[str], bool],
    named: bool,
) -> Choice:
    """Decides what to quantise. `named` says whether the user gave --include."""
    shapes = {
        name.removesuffix(".weight"): one.shape
        for name, one in tensors.items()
        if name.endswith(".weight") and len(one.shape) == 2 and one.dtype.kind == "f" and one.nbytes
    }
    modules = _candidates(list(shapes), tensors, config, wanted, named)
    if not modules:
        raise Refusal("no weight of a Linear layer is left to quantise")
    # transformers misreads a partial block, and refuses a partial group.
    block = {"int8": (1, -1), "int4": (1, 32), "fp8": (128, 128)}[format]
    fitting = [
        module
        for module in modules
        if not any(n % step for n, step in zip(shapes[module], block, strict=True))
    ]
    if not fitting:
        raise Refusal(
            f"{format} needs whole blocks of {block}, which no layer has ({modules[0]} is "
            f"{tuple(shapes[modules[0]])}); try int8"
        )
    notes = [
        f"Left {len(modules) - len(fitting)} layers as they were: they are not whole blocks of "
        f"{block}."
    ] * (fitting != modules)
    if format == "int4":
        block = (
            1,
            next(
                group
                for group in (128, 64, 32)
                if all(shapes[module][1] % group == 0 for module in fitting)
            ),
        )
    others = sorted(shapes.keys() - set(fitting))
    patterns = _untouched_patterns(fitting, others, str(config.get("model_type")))
    plain = sorted({*others, "lm_head"})
    if format == "fp8":
        settings: dict[str, Any] = {
            "quant_method": "fp8",
            "activation_scheme": "dynamic",
            "weight_block_size": list(block),
            "modules_to_not_convert": [
                *(name for name in plain if re.fullmatch(r"[\w.]+", name)),
                *patterns,
            ],
            "ignored_layers": plain,
        }
    else:
        layout = "pack-quantized" if format == "int4" else "int-quantized"
        strategy = (
            {"strategy": "group", "group_size": block[1]}
            if format == "int4"
            else {"strategy": "channel"}
        )
        weights = {"num_bits": int(format[-1]), "type": "int", "symmetric": True, **strategy}
        settings = {
            "quant_method": "compressed-tensors",
            "format": layout,
            "quantization_status": "compressed",
            "ignore": [*plain, *(f"re:{pattern}" for pattern in patterns)],
            "config_groups": {
                "group_0": {"format": layout, "targets": ["Linear"], "weights": weights}
            },
        }
    return Choice(frozenset(f"{module}.weight" for module in fitting), block, settings, notes)
