"""Runs a conversion to GGUF: checks and plans it, writes it out of sight, and puts it in place."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ..._errors import ConvertError
from ..._native import _Reader, _StagedPath
from .. import names
from ..config import Config
from ..folder import list_contents
from ..options import Options
from ..progress import Progress
from ..report import ConvertReport
from ..shard import Step
from ..target import check_target
from .plan import make_gguf_plan
from .write import write_gguf


def convert_to_gguf(
    folder: Path,
    target: Path,
    reader: _Reader,
    config: Config | None,
    options: Options,
    *,
    force: bool,
    progress: Callable[[int, int], object] | None,
) -> ConvertReport:
    if config is None:
        raise ConvertError(f"GGUF describes the model, so {folder} needs a {names.CONFIG}")
    if (folder / names.ADAPTER_CONFIG).exists():
        raise ConvertError(
            f"{folder} holds an adapter, which transformers applies and the GGUF file would lack; "
            "move it to a folder of its own, and give that as `lora`"
        )
    plan = make_gguf_plan(folder, reader, config, options)
    source_bytes = list_contents(folder, converted=[]).nbytes

    steps = [tensor.source for tensor in plan.tensors if isinstance(tensor.source, Step)]
    counter = Progress(sum(step.source_bytes for step in steps), progress)
    with _StagedPath(target) as staged:
        counter.advance(0)
        errors = write_gguf(staged.path, reader, plan, counter.advance)
        target_bytes = staged.path.stat().st_size
        # A file may have appeared there meanwhile.
        check_target(folder, target, force=force)
        staged.commit()
    return ConvertReport(
        target=target,
        tensors=[tensor.name for tensor in plan.tensors],
        quantized=[tensor.name for tensor in plan.tensors if tensor.is_quantized],
        source_bytes=source_bytes,
        target_bytes=target_bytes,
        errors=errors,
        notes=plan.notes,
    )
