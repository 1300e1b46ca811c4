"""Times a model folder to a q4_k_m GGUF file, against llama.cpp's converter and llama-quantize."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ndrs
from huggingface_hub import snapshot_download

from . import report

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH = 2048
FEED_FORWARD_WIDTH = 5632
KEY_WIDTH = 256
LAYERS = 20
# A child's peak memory starts at that of its parent, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Case:
    name: str
    # Returns the model's folder, given one in which it may be made.
    source: Callable[[Path], Path]
    # How many times faster than llama.cpp ndrs is meant to be.
    target: float


def smol(_: Path) -> Path:
    return Path(snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def generated(scratch: Path) -> Path:
    """A random Llama of 2 GB in bfloat16, with SmolLM2's tokenizer."""
    folder = scratch / "generated"
    shutil.copytree(smol(scratch), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((folder / "config.json").read_bytes())
    embedding = (config["vocab_size"], WIDTH)
    shapes = {"model.embed_tokens": embedding, "model.norm": (WIDTH,)}
    layer_shapes = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KEY_WIDTH, WIDTH),
        "self_attn.v_proj": (KEY_WIDTH, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (FEED_FORWARD_WIDTH, WIDTH),
        "mlp.up_proj": (FEED_FORWARD_WIDTH, WIDTH),
        "mlp.down_proj": (WIDTH, FEED_FORWARD_WIDTH),
    }
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in layer_shapes.items()}

    rng = ndrs.random.default_rng(0)
    weights = {}
    for name, shape in shapes.items():
        mean = 1.0 if len(shape) == 1 else 0.0
        values = mean + 0.02 * rng.normal(size=shape, dtype=ndrs.float32)
        weights[f"{name}.weight"] = values.astype(ndrs.bfloat16)
    ndrs.save(folder / "model.safetensors", weights, {"format": "pt"})
    config |= {
        "hidden_size": WIDTH,
        "intermediate_size": FEED_FORWARD_WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": WIDTH // 64,
        "num_key_value_heads": KEY_WIDTH // 64,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


CASES = {"smol": Case("SmolLM2-135M", smol, 4), "generated": Case("Random, 2 GB", generated, 2)}


def measure(commands: list[Command]) -> Cost:
    """The time of some processes in turn, and the peak memory of the largest."""
    seconds = 0.0
    peak = 0
    for command in commands:
        done = subprocess.run([sys.executable, "-S", "-c", MEASURE, *command], capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode(errors="replace")[-2000:])
        elapsed, maxrss = done.stdout.split()
        seconds += float(elapsed)
        peak = max(peak, int(maxrss) * MAXRSS_BYTES)
    return Cost(seconds, peak / 1e6)


def types_of(path: Path) -> dict[str, str]:
    tensors = ndrs.load(path, mmap=True)
    return {name: getattr(tensor, "format", "plain") for name, tensor in tensors.items()}


def race(case: Case, arguments: argparse.Namespace, scratch: Path) -> list[str]:
    source = case.source(scratch)
    ours = scratch / "ndrs.gguf"
    between = scratch / "bf16.gguf"
    theirs = scratch / "llama.gguf"
    our_steps: list[Command] = [
        [sys.executable, "-m", "ndrs", "convert", source, ours, "--quantize", "q4_k_m"]
    ]
    their_steps: list[Command] = [
        [sys.executable, arguments.converter, source, "--outtype", "bf16", "--outfile", between],
        [arguments.quantizer, between, theirs, "q4_k_m"],
    ]
    our_costs = []
    their_costs = []
    for _ in range(arguments.rounds):
        for path in [ours, between, theirs]:
            path.unlink(missing_ok=True)
        our_costs.append(measure(our_steps))
        their_costs.append(measure(their_steps))
    assert types_of(ours) == types_of(theirs), "the two files must hold the same mix"

    our_seconds = min(cost.seconds for cost in our_costs)
    their_seconds = min(cost.seconds for cost in their_costs)
    ratio = their_seconds / our_seconds
    return [
        case.name,
        f"{our_seconds:.2f}",
        f"{their_seconds:.2f}",
        f"{ratio:.1f}×",
        f"{case.target:g}×" + " (missed)" * (ratio < case.target),
        f"{max(cost.megabytes for cost in our_costs):.0f}",
        f"{max(cost.megabytes for cost in their_costs):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    parser.add_argument("quantizer", type=Path, help="llama-quantize")
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()

    rows = []
    for name in [arguments.only] if arguments.only else CASES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(race(CASES[name], arguments, Path(scratch)))
    head = ["Model", "ndrs, s", "llama.cpp, s", "Ratio", "Target", "ndrs, MB", "llama.cpp, MB"]
    text = f"{report.machine()}.\n\n{report.markdown(head, rows)}"
    print(text)
    if arguments.write:
        report.publish("gguf", text)


if __name__ == "__main__":
    main()
