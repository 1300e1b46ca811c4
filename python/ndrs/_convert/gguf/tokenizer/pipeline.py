"""Recognises the steps that tokenizer.json puts around its model.

llama.cpp has these steps built in and chooses them by name. A wrong name degrades a model in
silence, so only steps that match exactly are accepted.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ...._errors import ConvertError

Json = dict[str, Any]

SPACE = "\u2581"
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORD_START = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_WHITESPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_WORDS = rf"{_CONTRACTIONS}|{_WORD_START}\p{{L}}+"
_CASED_WORDS = f"{_WORD_START}{_UPPER}*{_LOWER}+|{_WORD_START}{_UPPER}+{_LOWER}*"
_LLAMA3_PATTERN = rf"{_WORDS}|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_WHITESPACE}"
_QWEN2_PATTERN = rf"{_WORDS}|\p{{N}}|{_SYMBOLS}[\r\n]*|{_WHITESPACE}"
_TEKKEN_PATTERN = rf"{_CASED_WORDS}|\p{{N}}|{_SYMBOLS}[\r\n/]*|{_WHITESPACE}"

# With `use_regex`, ByteLevel also splits by GPT-2's pattern.
_GPT2_SPLIT = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_DIGITS = {"type": "Digits", "individual_digits": True}
_PREPEND_SPACE = {"type": "Prepend", "prepend": SPACE}
_REPLACE_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}


def _split_by(pattern: str) -> list[Json]:
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    return [split, {**_GPT2_SPLIT, "use_regex": False}]


@dataclass(frozen=True)
class _PreTokenizer:
    # The value of tokenizer.ggml.pre.
    name: str
    steps: list[Json]
    # Whether a word that is a token is taken whole, whatever the merges would make of it.
    ignore_merges: bool = False


_PRE_TOKENIZERS = [
    _PreTokenizer("llama-bpe", _split_by(_LLAMA3_PATTERN), ignore_merges=True),
    _PreTokenizer("smaug-bpe", _split_by(_LLAMA3_PATTERN)),
    _PreTokenizer("qwen2", _split_by(_QWEN2_PATTERN)),
    _PreTokenizer("tekken", _split_by(_TEKKEN_PATTERN), ignore_merges=True),
    _PreTokenizer("smollm", [_DIGITS, _GPT2_SPLIT]),
    _PreTokenizer("gpt-2", [_GPT2_SPLIT]),
]


class SpacePrefix(Enum):
    """Where SentencePiece puts a space before the text."""

    NEVER = "never"
    # At the start and after each special token, as llama.cpp does.
    ALWAYS = "always"
    # Only if there is none, and perhaps only at the start.
    WHERE_MISSING = "where missing"


def byte_level_name(tokenizer: Json) -> str:
    """llama.cpp's name for the pre-tokenizer of a byte-level BPE."""
    normalizers = _steps(tokenizer.get("normalizer"), "normalizers")
    # llama.cpp leaves NFC out, which changes nothing for text that is already in that form.
    if normalizers not in ([], [{"type": "NFC"}]):
        raise _unknown("normalizer", normalizers)

    steps = _steps(tokenizer.get("pre_tokenizer"), "pretokenizers")
    for step in steps:
        if step["type"] == "ByteLevel":
            step.pop("trim_offsets", None)
            step.setdefault("use_regex", True)
    ignore_merges = bool(tokenizer["model"].get("ignore_merges"))
    for known in _PRE_TOKENIZERS:
        if known.steps == steps and known.ignore_merges == ignore_merges:
            return known.name
    raise _unknown(f"pre-tokenizer, with ignore_merges {json.dumps(ignore_merges)},", steps)


def space_prefix(tokenizer: Json) -> SpacePrefix:
    """How a tokenizer that was converted from SentencePiece starts a text."""
    normalizers = _steps(tokenizer.get("normalizer"), "normalizers")
    steps = _steps(tokenizer.get("pre_tokenizer"), "pretokenizers")
    if not steps and normalizers == [_PREPEND_SPACE, _REPLACE_SPACES]:
        return SpacePrefix.ALWAYS
    if not steps and normalizers == [_REPLACE_SPACES]:
        return SpacePrefix.NEVER
    if normalizers:
        raise _unknown("normalizer", normalizers)
    match steps:
        case [{"type": "Metaspace", "replacement": "\u2581", "split": False} as metaspace]:
            is_never = metaspace.get("prepend_scheme") == "never"
            return SpacePrefix.NEVER if is_never else SpacePrefix.WHERE_MISSING
    raise _unknown("pre-tokenizer", steps)


@dataclass(frozen=True)
class Framing:
    """The ids of the tokens that are put before and after each text."""

    first: int | None = None
    last: int | None = None


def framing(tokenizer: Json) -> Framing:
    steps = _steps(tokenizer.get("post_processor"), "processors")
    # After the model, ByteLevel only adjusts offsets.
    steps = [step for step in steps if step["type"] != "ByteLevel"]
    if not steps:
        return Framing()
    if [step["type"] for step in steps] != ["TemplateProcessing"]:
        raise _unknown("post-processor", steps)

    before: list[int] = []
    after: list[int] = []
    side = before
    for piece in steps[0]["single"]:
        if "Sequence" in piece:
            side = after
        else:
            side += steps[0]["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
    if len(before) > 1 or len(after) > 1:
        raise _unknown("post-processor", steps[0]["single"])
    return Framing(first=before[0] if before else None, last=after[0] if after else None)


def _steps(step: Json | None, key: str) -> list[Json]:
    """A step as a flat list. A Sequence has its own steps under `key`."""
    if step is None:
        return []
    if step["type"] != "Sequence":
        return [dict(step)]
    return [inner for outer in step[key] for inner in _steps(outer, key)]


def _unknown(what: str, steps: list[Json]) -> ConvertError:
    return ConvertError(
        f"the {what} of tokenizer.json is not one that ndrs knows llama.cpp to have: "
        f"{json.dumps(steps, ensure_ascii=False):.400}"
    )
