"""Sentence embeddings from all-MiniLM-L6-v2, in ndrs alone, on memory-mapped weights.

python examples/encoder.py "A sentence." "Another one."

It needs the tokenizers and huggingface_hub packages, for the text and the download.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import ndrs
from huggingface_hub import snapshot_download
from ndrs import Tensor, nn
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder:
    def __init__(self, device: str = "cpu") -> None:
        folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = ndrs.load(folder / "model.safetensors", mmap=True, device=device)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.device = device

    def linear(self, x: Tensor, name: str) -> Tensor:
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return nn.layer_norm(x, weight, bias, self.config["layer_norm_eps"])

    def attend(self, x: Tensor, mask: Tensor, name: str) -> Tensor:
        heads = (*x.shape[:2], self.config["num_attention_heads"], -1)
        parts = (self.linear(x, f"{name}.{part}") for part in ("query", "key", "value"))
        query, key, value = (part.reshape(heads).swapaxes(1, 2) for part in parts)
        scores = ndrs.where(mask[:, None, None], query @ key.mT * key.shape[-1] ** -0.5, -ndrs.inf)
        return (nn.softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape)

    @ndrs.fuse
    def embed(self, ids: Tensor, mask: Tensor) -> Tensor:
        words, places, types = (
            self.weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        x = self.norm(words[ids] + types[0] + places[: ids.shape[1]], "embeddings")
        for layer in (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"])):
            attended = self.attend(x, mask, f"{layer}.attention.self")
            x += self.linear(attended, f"{layer}.attention.output.dense")
            x = self.norm(x, f"{layer}.attention.output")
            hidden = nn.gelu(self.linear(x, f"{layer}.intermediate.dense"))
            x = self.norm(x + self.linear(hidden, f"{layer}.output.dense"), f"{layer}.output")
        pooled = (x * mask[..., None]).sum(axis=1)
        return pooled / ndrs.sqrt(ndrs.vecdot(pooled, pooled))[:, None]

    def __call__(self, sentences: list[str]) -> Tensor:
        tokens = self.tokenizer.encode_batch(sentences)
        ids = ndrs.asarray([t.ids for t in tokens], device=self.device)
        return self.embed(
            ids, ndrs.asarray([t.attention_mask for t in tokens], bool, device=self.device)
        )


if __name__ == "__main__":
    embeddings = Encoder()(sys.argv[1:] or ["A cat sat.", "A kitten rested.", "Rates rose."])
    print("Cosine similarities:", embeddings @ embeddings.T, sep="\n")
