"""Gathers a tokenizer from the several files in which transformers saves one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...._errors import ConvertError
from ...config import Config
from ...folder import read_json, read_json_object
from . import bpe, sentencepiece
from .chat import chat_metadata
from .pipeline import Framing, Json, framing
from .vocabulary import CONTROL, NORMAL, Vocabulary

# GGUF's name for each special token, by transformers' name.
_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# The keys that can hold further tokens at which generation stops.
_OTHER_END_KEYS = ["eot_token_id", "eom_token_id"]


@dataclass(frozen=True)
class Tokenizer:
    metadata: dict[str, Any]
    notes: list[str]


def read_tokenizer(folder: Path, config: Config, vocab_size: int) -> Tokenizer:
    try:
        return _read_tokenizer(folder, config, vocab_size)
    # These come from JSON that lacks a key, or has a value of another type.
    except (LookupError, TypeError, AttributeError) as error:
        raise ConvertError(
            f"the tokenizer's files in {folder} are not as transformers saves them: {error!r}"
        ) from error


def _read_tokenizer(folder: Path, config: Config, vocab_size: int) -> Tokenizer:
    settings = _optional_json(folder / "tokenizer_config.json")
    # Where the config lists the added tokens, transformers reads neither of the older files.
    if "added_tokens_decoder" not in settings:
        settings |= _optional_json(folder / "special_tokens_map.json")
        older = _optional_json(folder / "added_tokens.json")
        added = {token_id: {"content": text} for text, token_id in older.items()}
    else:
        added = {_parse_id(key): token for key, token in settings["added_tokens_decoder"].items()}

    frame = None
    model_file = folder / sentencepiece.FILE_NAME
    if (folder / "tokenizer.json").exists():
        tokenizer = read_json(folder / "tokenizer.json")
        added |= {token["id"]: token for token in tokenizer.get("added_tokens", [])}
        bpe.check_model(tokenizer["model"])
        if tokenizer["model"].get("byte_fallback"):
            vocabulary = sentencepiece.read_converted(tokenizer, model_file, vocab_size, added)
        else:
            vocabulary = bpe.read_byte_level(tokenizer, vocab_size)
        frame = framing(tokenizer)
    elif model_file.exists():
        add_prefix_space = settings.get("add_prefix_space")
        vocabulary = sentencepiece.read_model_file(model_file, vocab_size, add_prefix_space)
    else:
        raise ConvertError(
            f"GGUF holds the tokenizer, but {folder} has neither tokenizer.json nor "
            f"{sentencepiece.FILE_NAME}; a tokenizer's save_pretrained writes one"
        )

    vocabulary.add(added)
    _set_special_ids(vocabulary, settings, config)
    _set_framing(vocabulary, frame or _framing_of_config(vocabulary, settings))
    _set_end_ids(vocabulary, _optional_json(folder / "generation_config.json") or config)
    return Tokenizer(_metadata(vocabulary) | chat_metadata(folder, settings), vocabulary.notes)


def _optional_json(path: Path) -> Json:
    return read_json_object(path) if path.exists() else {}


def _parse_id(key: str) -> int:
    if not key.isdecimal():
        raise ConvertError(f"added_tokens_decoder in tokenizer_config.json has the id {key!r}")
    return int(key)


def _set_special_ids(vocabulary: Vocabulary, settings: Json, config: Config) -> None:
    """Takes each special token from the tokenizer's settings, or else from the model's config."""
    ids = vocabulary.ids()
    for role, gguf_role in _ROLES.items():
        key = f"{gguf_role}_token_id"
        token = settings.get(f"{role}_token")
        text = token["content"] if isinstance(token, dict) else token
        if text in ids:
            vocabulary.settings[key] = ids[text]
            if vocabulary.types[ids[text]] == NORMAL:
                vocabulary.types[ids[text]] = CONTROL
        elif given := _valid_ids(config.get(f"{role}_token_id"), vocabulary):
            vocabulary.settings.setdefault(key, given[0])


def _valid_ids(given: Any, vocabulary: Vocabulary) -> list[int]:
    """A config gives one id, a list of them or null, and sometimes -1 for none."""
    return list(filter(vocabulary.has_room_for, given if isinstance(given, list) else [given]))


def _framing_of_config(vocabulary: Vocabulary, settings: Json) -> Framing:
    """With no tokenizer.json, the config says which special tokens are added."""
    bos = vocabulary.settings.get("bos_token_id")
    eos = vocabulary.settings.get("eos_token_id")
    return Framing(
        first=bos if settings.get("add_bos_token", True) else None,
        last=eos if settings.get("add_eos_token") else None,
    )


def _set_framing(vocabulary: Vocabulary, frame: Framing) -> None:
    """llama.cpp can put only its BOS token before a text, and only its EOS token after."""
    for role, token_id in [("bos", frame.first), ("eos", frame.last)]:
        vocabulary.settings[f"add_{role}_token"] = token_id is not None
        if token_id is None:
            continue
        if not vocabulary.has_room_for(token_id):
            raise ConvertError(f"the tokenizer adds the id {token_id}, which the model lacks")
        own_id = vocabulary.settings.setdefault(f"{role}_token_id", token_id)
        if own_id != token_id:
            raise ConvertError(
                f"tokenizer.json adds {vocabulary.tokens[token_id]} to each text, and llama.cpp "
                f"can add only the {role}_token, which is {vocabulary.tokens[own_id]}"
            )


def _set_end_ids(vocabulary: Vocabulary, generation_config: Config) -> None:
    """Makes llama.cpp stop where transformers does, which may be at more than the EOS token."""
    ends = _valid_ids(generation_config.get("eos_token_id"), vocabulary)
    if not ends and "eos_token_id" not in vocabulary.settings:
        vocabulary.notes.append("The model names no eos_token, so llama.cpp will assume one.")
    if not ends:
        return
    eos = vocabulary.settings.setdefault("eos_token_id", ends[0])
    # A model lists the token that ends a turn last.
    others = [token_id for token_id in dict.fromkeys(reversed(ends)) if token_id != eos]
    vocabulary.settings |= zip(_OTHER_END_KEYS, others, strict=False)
    if left_out := [vocabulary.tokens[token_id] for token_id in others[len(_OTHER_END_KEYS) :]]:
        vocabulary.notes.append(f"GGUF has no room to mark as ends: {', '.join(left_out)}.")


def _metadata(vocabulary: Vocabulary) -> dict[str, Any]:
    keys = {
        **vocabulary.settings,
        "tokens": vocabulary.tokens,
        "token_type": np.array(vocabulary.types, np.int32),
    }
    if vocabulary.scores is not None:
        keys["scores"] = np.array(vocabulary.scores, np.float32)
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
