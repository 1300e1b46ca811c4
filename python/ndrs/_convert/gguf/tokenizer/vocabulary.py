"""What llama.cpp needs to know of a tokenizer, whichever files it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...._errors import ConvertError

# GGUF's types of token, which are also those of SentencePiece.
NORMAL = 1
UNKNOWN = 2
CONTROL = 3
USER_DEFINED = 4
UNUSED = 5
BYTE = 6


@dataclass
class Vocabulary:
    """There is a token for each row of the embedding. Those that nothing has set are unused."""

    tokens: list[str]
    types: list[int]
    # SentencePiece first merges the pair whose result scores highest. Byte-level BPE has no scores.
    scores: list[float] | None = None
    # The other keys under `tokenizer.ggml.`.
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def unused(size: int) -> Vocabulary:
        return Vocabulary([f"[PAD{token_id}]" for token_id in range(size)], [UNUSED] * size)

    def has_room_for(self, token_id: object) -> bool:
        return type(token_id) is int and 0 <= token_id < len(self.tokens)

    def set(self, token_id: int, text: str, token_type: int) -> None:
        if not self.has_room_for(token_id):
            raise ConvertError(
                f"the tokenizer gives {text!r} the id {token_id}, but the model's vocab_size is "
                f"{len(self.tokens)}"
            )
        if not isinstance(text, str) or not text:
            raise ConvertError(f"the tokenizer's token {token_id} is {text!r}, and must be text")
        self.tokens[token_id] = text
        self.types[token_id] = token_type

    def add(self, added_tokens: dict[int, dict[str, Any]]) -> None:
        """Sets the tokens that are matched whole, before the rest of the text is split."""
        beyond = []
        stripping = []
        for token_id, token in added_tokens.items():
            if token_id >= len(self.tokens):
                beyond.append(token["content"])
                continue
            self.set(token_id, token["content"], CONTROL if token.get("special") else USER_DEFINED)
            if token.get("lstrip") or token.get("rstrip") or token.get("single_word"):
                stripping.append(token["content"])
        if beyond:
            self.notes.append(
                f"Left out {len(beyond)} added tokens such as {beyond[0]}, since the model has no "
                "embedding for them."
            )
        if stripping:
            self.notes.append(
                f"llama.cpp ignores the lstrip, rstrip or single_word of {len(stripping)} added "
                f"tokens such as {stripping[0]}."
            )

    def ids(self) -> dict[str, int]:
        """The id of each token. A token with two is refused, since llama.cpp aborts on it."""
        ids: dict[str, int] = {}
        for token_id, text in enumerate(self.tokens):
            if ids.setdefault(text, token_id) != token_id:
                raise ConvertError(
                    f"the tokenizer gives {text!r} two ids, {ids[text]} and {token_id}"
                )
        return ids
