"""Times contenders fairly: one process, the same data, taking turns, medians."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]
# Waits for the work of a burst, given the result of its last call.
Wait = Callable[[object], object]

ROUNDS = 7
TURN_SECONDS = 0.06
# Long enough for the last contender's spinning threads to go to sleep.
PAUSE_SECONDS = 0.03


def once(call: Call, repeats: int = 1, wait: Wait | None = None) -> float:
    """Seconds per call over one burst, which ends with `wait`."""
    start = time.perf_counter()
    for _ in range(repeats - 1):
        call()
    last_result = call()
    if wait:
        wait(last_result)
    del last_result
    return (time.perf_counter() - start) / repeats


def race(
    contenders: Mapping[str, Call], wait: Wait | None = None, rounds: int = ROUNDS
) -> dict[str, float]:
    """The median seconds per call of each contender."""
    repeats = {}
    for name, call in contenders.items():
        once(call, 1, wait)
        estimate = once(call, 1, wait)
        if estimate < 1e-3:
            estimate = once(call, 20, wait)
        repeats[name] = max(1, int(TURN_SECONDS / estimate))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(PAUSE_SECONDS)
            times[name].append(once(call, repeats[name], wait))
    return {name: statistics.median(samples) for name, samples in times.items()}
