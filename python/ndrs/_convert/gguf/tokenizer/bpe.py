"""Reads the BPE model of a tokenizer.json."""

from __future__ import annotations

from ...._errors import ConvertError
from .pipeline import Json, byte_level_name
from .vocabulary import NORMAL, Vocabulary


def check_model(model: Json) -> None:
    """Refuses what llama.cpp has neither in its byte-level BPE nor in its SentencePiece."""
    # Old files have no type.
    kind = model.get("type", "BPE" if "merges" in model else None)
    if kind != "BPE":
        raise ConvertError(
            f"the model of tokenizer.json is {kind}, and ndrs writes only BPE to GGUF"
        )
    for key in ["dropout", "continuing_subword_prefix", "end_of_word_suffix"]:
        if model.get(key):
            raise ConvertError(f"llama.cpp has no tokenizer whose {key} is {model[key]!r}")


def normal_tokens(model: Json, vocab_size: int) -> Vocabulary:
    vocabulary = Vocabulary.unused(vocab_size)
    for text, token_id in model["vocab"].items():
        vocabulary.set(token_id, text, NORMAL)
    return vocabulary


def merges(model: Json) -> list[str]:
    """Each pair with a space between, the first to be merged first. Newer files have lists."""
    return [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]


def read_byte_level(tokenizer: Json, vocab_size: int) -> Vocabulary:
    name = byte_level_name(tokenizer)
    vocabulary = normal_tokens(tokenizer["model"], vocab_size)
    vocabulary.settings |= {"model": "gpt2", "pre": name, "merges": merges(tokenizer["model"])}
    return vocabulary
