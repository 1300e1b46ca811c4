"""Reads a SentencePiece tokenizer, from tokenizer.model or from its form in tokenizer.json."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ...._errors import ConvertError
from ...._native import _SentencePieceModel
from .bpe import merges, normal_tokens
from .pipeline import Json, SpacePrefix, space_prefix
from .vocabulary import BYTE, CONTROL, NORMAL, UNKNOWN, USER_DEFINED, Vocabulary

FILE_NAME = "tokenizer.model"
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
# The score of a token that no merge makes.
_NO_SCORE = -1e9


def read_model_file(path: Path, vocab_size: int, add_prefix_space: bool | None) -> Vocabulary:
    model = _parse(path)
    if model.unsupported:
        raise ConvertError(f"llama.cpp has no tokenizer like {path}, which {model.unsupported}")
    vocabulary = Vocabulary.unused(vocab_size)
    for token_id, (text, token_type) in enumerate(zip(model.pieces, model.types, strict=True)):
        # llama.cpp would put a space after a user-defined piece, which SentencePiece does not.
        vocabulary.set(token_id, text, NORMAL if token_type == USER_DEFINED else token_type)
    vocabulary.scores = _padded(model.scores, vocab_size)
    vocabulary.settings |= _settings(
        add_space_prefix=model.add_dummy_prefix if add_prefix_space is None else add_prefix_space
    )
    for role, token_id in [("bos", model.bos_id), ("eos", model.eos_id)]:
        if vocabulary.has_room_for(token_id) and vocabulary.types[token_id] == CONTROL:
            vocabulary.settings[f"{role}_token_id"] = token_id
    if UNKNOWN in vocabulary.types:
        vocabulary.settings["unknown_token_id"] = vocabulary.types.index(UNKNOWN)
    return vocabulary


def read_converted(
    tokenizer: Json, model_file: Path, vocab_size: int, added_ids: Collection[int]
) -> Vocabulary:
    """The scores are those of `model_file` if it has the same pieces, or else follow the merges."""
    model = tokenizer["model"]
    prefix = space_prefix(tokenizer)
    if model.get("ignore_merges"):
        raise ConvertError("llama.cpp has no SentencePiece tokenizer whose ignore_merges is true")
    vocabulary = normal_tokens(model, vocab_size)
    for text in _BYTE_TOKENS:
        if text not in model["vocab"]:
            raise ConvertError(f"tokenizer.json has byte_fallback, but not the token {text}")
        vocabulary.types[model["vocab"][text]] = BYTE

    pieces = {
        text: token_id
        for text, token_id in model["vocab"].items()
        if vocabulary.types[token_id] == NORMAL and token_id not in added_ids
    }
    scores = _stored_scores(model_file, pieces, vocab_size)
    vocabulary.scores = scores or _scores_of_merges(model, pieces, vocab_size)
    vocabulary.settings |= _settings(add_space_prefix=prefix is not SpacePrefix.NEVER)
    if prefix is SpacePrefix.WHERE_MISSING:
        vocabulary.notes.append(
            "llama.cpp puts a space before each text and after each special token, also where this "
            "tokenizer does not."
        )
    return vocabulary


def _settings(*, add_space_prefix: bool) -> Json:
    return {"model": "llama", "pre": "default", "add_space_prefix": bool(add_space_prefix)}


def _parse(path: Path) -> _SentencePieceModel:
    try:
        return _SentencePieceModel(path)
    except ValueError as error:
        raise ConvertError(f"{path} is not a SentencePiece model: {error}") from None


def _padded(scores: list[float], vocab_size: int) -> list[float]:
    return scores[:vocab_size] + [_NO_SCORE] * (vocab_size - len(scores))


def _stored_scores(path: Path, pieces: dict[str, int], vocab_size: int) -> list[float] | None:
    if not path.exists():
        return None
    model = _parse(path)
    stored_ids = {text: token_id for token_id, text in enumerate(model.pieces)}
    return _padded(model.scores, vocab_size) if pieces.items() <= stored_ids.items() else None


def _scores_of_merges(model: Json, pieces: dict[str, int], vocab_size: int) -> list[float]:
    """Each piece scores by the rank of the first merge that makes it."""
    ranks = {merge: rank for rank, merge in enumerate(merges(model))}
    scores = [_NO_SCORE] * vocab_size
    for text, token_id in pieces.items():
        for cut in range(1, len(text)):
            left = text[:cut]
            right = text[cut:]
            if left not in pieces or right not in pieces:
                continue
            # llama.cpp merges any two pieces that make a third.
            if (rank := ranks.get(f"{left} {right}")) is None:
                raise ConvertError(
                    f"tokenizer.json does not merge {left!r} and {right!r}, as llama.cpp's "
                    f"SentencePiece would; it needs the {FILE_NAME} that it was made from"
                )
            scores[token_id] = max(scores[token_id], -float(rank))
    return scores
