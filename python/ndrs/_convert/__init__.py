"""`convert`. The rest of this package is imported by its first call, not by `import ndrs`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from os import PathLike

    from numpy.typing import DTypeLike

    from .._native import dtype as DType
    from .report import ConvertReport


def convert(
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    dtype: DType | DTypeLike | None = None,
    quantize: str | None = None,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    lora: str | PathLike[str] | None = None,
    shard_bytes: int | None = None,
    force: bool = False,
    scheduler: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> ConvertReport:
    """Converts, quantises or merges a checkpoint, a few rows at a time.

    A model folder becomes a folder or a .gguf file, and a tensor file becomes a .safetensors file.
    The source may also be "hf://ORG/NAME". The target appears whole or not at all. With `force` it
    replaces an existing file, or the model in an existing folder, whose other files stay.

    `dtype` is float16, bfloat16, float32 or float64, and also decodes quantised weights. `quantize`
    is "int8", "int4" or "fp8", or for GGUF "q8_0", "q6_k", "q5_k_m", "q4_k_m" or "q4_0". With
    neither, each tensor keeps its dtype. `include` and `exclude` choose tensors by any part of
    their names, with * and ? as wildcards. `lora` is the folder of a PEFT adapter to merge first.
    `shard_bytes` is the most that a shard holds; by default the source's shards are kept.

    `scheduler` is the address of a Dask cluster to spread the shards over. `progress` is called on
    this thread with the bytes of the source that are done and their total, and can raise an
    exception to cancel.

    It prints nothing, and may be called from any thread. A refusal is a `ConvertError`.
    """
    from .hub import local_path
    from .options import Options
    from .run import run

    if lora is not None:
        lora = local_path(lora)
    options = Options.checked(
        dtype=dtype,
        quantize=quantize,
        include=include,
        exclude=exclude,
        lora=lora,
        shard_bytes=shard_bytes,
    )
    source = local_path(source)
    return run(source, target, options, force=force, scheduler=scheduler, progress=progress)
