"""`ndrs run`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import ndrs

SUMMARY = "apply a YAML pipeline to a tensor file"
DESCRIPTION = "Runs a preprocessing graph on the tensors of one file, and saves its outputs."
EXAMPLES = """\
examples:
  Prepare a batch of photos:
    ndrs run graph.yaml photos.npy batch.npy"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", type=Path, help="the YAML file that describes the pipeline")
    parser.add_argument(
        "input",
        type=Path,
        help="a file with one tensor, or with a tensor named after each of the graph's input ports",
    )
    parser.add_argument(
        "output",
        type=Path,
        help="the file to write: .npy for one output, or .npz or .safetensors, in which each "
        "output is named after its port",
    )
    parser.add_argument(
        "--force",
        "--overwrite",
        action="store_true",
        help="replace the output file (default: refuse an output that exists)",
    )


def run(arguments: argparse.Namespace) -> None:
    pipeline = ndrs.Pipeline.from_file(arguments.graph)
    if os.path.lexists(arguments.output) and not arguments.force:
        raise FileExistsError(f"{arguments.output} exists; pass --force to replace it")
    if not pipeline.outputs:
        raise ValueError(f"{arguments.graph} has no output_ports")
    result = pipeline(_inputs_for(pipeline, ndrs.load(arguments.input)))
    if not isinstance(result, dict) and arguments.output.suffix.lower() != ".npy":
        result = {pipeline.outputs[0]: result}
    ndrs.save(arguments.output, result)


def _inputs_for(pipeline: ndrs.Pipeline, loaded: Any) -> Any:
    """What to call a pipeline with, given what the input file holds."""
    if not isinstance(loaded, dict):
        return loaded
    if len(loaded) == len(pipeline.inputs) == 1:
        # A lone tensor goes to a lone port, whatever their names.
        return next(iter(loaded.values()))
    named_as_ports = {port: loaded[port] for port in pipeline.inputs if port in loaded}
    # If no name is a port's, the pipeline's own error says what it was given and what it wants.
    return named_as_ports or loaded
