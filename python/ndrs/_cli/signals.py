"""Stopping cleanly on Ctrl-C or SIGTERM."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def raising() -> Iterator[None]:
    """Has either signal raise KeyboardInterrupt with its number."""

    def stop(number: int, _: object) -> None:
        # A second signal must not cut short the cleaning up.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt(number)

    with _handled_by(stop):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Puts either signal off until the end of the block.

    An exception at any instant could leave a lock held that another thread needs, such as tqdm's.
    """
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt(received[0])
