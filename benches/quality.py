"""What each format of `convert` loses on a real model, beside llama-quantize's of the same name.

The loss is the KL divergence of the next-token probabilities from the original's. Every file is
decoded into one float32 model, so that only the weights differ.
"""

from __future__ import annotations

import argparse
import difflib
import heapq
import inspect
import platform
import subprocess
import tarfile
import tempfile
import textwrap
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import ndrs
import torch
import transformers
from huggingface_hub import snapshot_download

from .report import markdown, publish

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
FOLDER_FORMATS = ["int4", "int8"]
GGUF_FORMATS = ["q4_0", "q4_k_m", "q5_k_m", "q6_k", "q8_0"]


def passages() -> list[str]:
    """Prose and code from the standard library. The recipe was chosen on other text."""
    prose = [heapq.__about__, topics["execmodel"], difflib.SequenceMatcher.__doc__]
    classes = [argparse.HelpFormatter, tarfile.TarInfo, textwrap.TextWrapper]
    return prose + [inspect.getsource(kind).partition("def __init__")[2] for kind in classes]


class Judge:
    """A model, and what its original weights predict."""

    def __init__(self, folder: Path, tokens_per_passage: int) -> None:
        kind = transformers.AutoModelForCausalLM
        self._model = kind.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._passages = [
            tokenizer(text, return_tensors="pt")["input_ids"][:, :tokens_per_passage]
            for text in passages()
        ]
        self._originals = [self._predict(passage) for passage in self._passages]
        self.token_count = sum(passage.numel() for passage in self._passages)

    def divergence(self, path: Path) -> float:
        """The mean KL divergence with the weights of a folder or a GGUF file."""
        weights = ndrs.load(path, mmap=True)
        for name, parameter in self._model.named_parameters():
            is_gguf = path.suffix == ".gguf"
            parameter.copy_(self._from_gguf(weights, name) if is_gguf else decode(weights[name]))
        total = 0.0
        for passage, original in zip(self._passages, self._originals, strict=True):
            total += float((original.exp() * (original - self._predict(passage))).sum())
        return total / self.token_count

    def _predict(self, passage: torch.Tensor) -> torch.Tensor:
        return self._model(passage).logits[0].log_softmax(-1)

    def _from_gguf(self, weights: ndrs.Archive, name: str) -> torch.Tensor:
        config = self._model.config
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
        values = decode(weights[names.get_name(name, try_suffixes=[".weight"])])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF interleaves the two halves of each head.
            pairs = values.reshape(-1, config.head_dim // 2, 2, values.shape[1])
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        return values


def decode(weight: ndrs.Tensor | ndrs.QuantizedTensor) -> torch.Tensor:
    if isinstance(weight, ndrs.QuantizedTensor):
        return torch.from_dlpack(weight.dequantize())
    return torch.from_dlpack(weight.astype(ndrs.float32))


def cells(path: Path, judge: Judge) -> list[str]:
    """The size of some weights, and their loss."""
    files = list(path.glob("*.safetensors")) if path.is_dir() else [path]
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return [f"{megabytes:.1f}", f"{judge.divergence(path):#.3g}"]


def measure(model: str, llama: Path, tokens_per_passage: int) -> str:
    source = Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    judge = Judge(source, tokens_per_passage)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for format in FOLDER_FORMATS:
            report = ndrs.convert(source, Path(scratch, format), quantize=format)
            rows.append([format, *cells(report.target, judge), "", ""])
        original = ndrs.convert(source, Path(scratch, "original.gguf")).target
        ours = Path(scratch, "ours.gguf")
        theirs = Path(scratch, "theirs.gguf")
        for format in GGUF_FORMATS:
            ndrs.convert(source, ours, quantize=format, force=True)
            command = [llama / "llama-quantize", original, theirs, format]
            subprocess.run(command, check=True, capture_output=True)
            rows.append([format, *cells(ours, judge), *cells(theirs, judge)])
    head = ["Format", "ndrs: MB", "KL divergence", "llama-quantize: MB", "KL divergence"]
    title = (
        f"{model.rpartition('/')[2]}, on {judge.token_count:,} tokens from the library of Python "
        f"{platform.python_version()}:"
    )
    return f"{title}\n\n{markdown(head, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="llama models on Hugging Face")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-quantize")
    parser.add_argument("--tokens", type=int, default=384, help="those taken from each passage")
    parser.add_argument("--write", action="store_true", help="update docs/weights.md")
    arguments = parser.parse_args()
    tables = []
    for model in arguments.models:
        tables.append(measure(model, arguments.llama, arguments.tokens))
        print(tables[-1], end="\n\n", flush=True)
    if arguments.write:
        publish("quality", "\n\n".join(tables), page="weights.md")


if __name__ == "__main__":
    main()
