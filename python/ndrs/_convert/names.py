"""What the name of a file in a model folder shows of its purpose."""

from __future__ import annotations

import re
from pathlib import Path

CONFIG = Path("config.json")
ADAPTER_CONFIG = Path("adapter_config.json")
MODEL_INDEX = Path("model_index.json")
INDEX_EXTENSION = ".safetensors.index.json"
# The start of the name of whatever ndrs is still writing, or was writing when it was killed.
TEMPORARY_PREFIX = ".ndrs-"

_WEIGHTS = re.compile(
    r".*\.(safetensors|bin|pt|pth|ckpt|distcp|h5|keras|msgpack|ot|pb|tflite|onnx|onnx[._]data|gguf"
    r"|ggml|mlmodel|nemo|pdparams)((\.\w+)?\.index(\.\w+)?\.json)?",
    re.IGNORECASE,
)
_TOKENIZER = re.compile(
    r"(tokenizer(_config)?|special_tokens_map|added_tokens|vocab|tekken|normalizer)\.json"
    r"|(vocab|merges)\.txt|(tokenizer|spiece|spm|sentencepiece\.bpe)\.model(\.v\d+)?"
    r"|(source|target)\.spm|.*\.tiktoken|chat_template\.(jinja|json)"
    r"|additional_chat_templates/.*\.jinja"
)
_SETTINGS = re.compile(
    r"(config|(generation|(video_)?(pre)?processor|sentence_bert)_config"
    r"|config_sentence_transformers|modules)\.json"
)
_CODE = re.compile(r"(modeling|configuration|tokenization|(image_)?processing)_\w+\.py")
_QUANTIZER_SETTINGS = re.compile(r"(hf_quant|quant|quantize|quantization)_config\.json")


def is_weights(file: Path) -> bool:
    """Whether a file holds weights or training state in any format, or is an index of such."""
    return bool(_WEIGHTS.fullmatch(file.name)) and file.name != "training_args.bin"


def is_tokenizer(file: Path) -> bool:
    """Whether a file, by its path from the model's folder, is part of the tokenizer."""
    return bool(_TOKENIZER.fullmatch(file.as_posix()))


def is_settings(file: Path) -> bool:
    """Whether loaders read a file as settings of the model, just because it is there."""
    return bool(_SETTINGS.fullmatch(file.as_posix())) or is_quantizer_settings(file)


def is_quantizer_settings(file: Path) -> bool:
    """Whether a file tells vLLM and others that the weights are quantised."""
    return bool(_QUANTIZER_SETTINGS.fullmatch(file.as_posix()))


def is_code(file: Path) -> bool:
    """Whether a file is a model's own code, which `trust_remote_code` runs."""
    return bool(_CODE.fullmatch(file.as_posix()))
