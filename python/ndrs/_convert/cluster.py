"""Spreads the shards of a conversion over a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader
from .shard import Shard, convert_shard


def _convert_on_worker(source: Path, shard: Shard) -> dict[str, float]:
    reader = _Reader(source)
    return convert_shard(reader, reader.list(), shard, advance=lambda _: None)


def convert_on_cluster(
    address: str, source: Path, shards: list[Shard], advance: Callable[[int], object]
) -> dict[str, float]:
    """Does what `convert_shard` does for every shard. `advance` is called as each is finished."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ConvertError("`scheduler` needs Dask; install ndrs with its `dask` extra") from None
    errors: dict[str, float] = {}
    # The program may have a client of its own, which must stay the default for its other threads.
    with Client(address, set_as_default=False) as client:
        tasks = {
            client.submit(_convert_on_worker, source, shard, pure=False): shard for shard in shards
        }
        for task in as_completed(tasks, loop=client.loop):
            errors |= task.result()
            advance(sum(step.source_bytes for step in tasks[task].steps))
    return errors
