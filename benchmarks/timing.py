"""Timing contestants against each other: alternating rounds, and the median of each one's rounds."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from threading import local

import uvloop

ROUNDS = 5
_WARM_UP = 0.2  # of a round
_NAP = 0.005

Round = Callable[[float], float]  # runs for so many seconds, and gives the seconds a call


def race(contestants: Mapping[str, Round], seconds: float) -> dict[str, float]:
    """Each one's seconds a call. Each runs for about `seconds` in all."""
    times = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, run in contestants.items():
            _settle()
            run(_WARM_UP * seconds / ROUNDS)
            times[name].append(run(seconds / ROUNDS))
    return {name: statistics.median(rounds) for name, rounds in times.items()}


def _settle() -> None:
    """Wait, for up to a second, until the last contestant's idle threads have stopped spinning."""
    for _ in range(round(1 / _NAP)):
        before = time.process_time()
        time.sleep(_NAP)
        if time.process_time() - before < _NAP / 10:
            return


def blocking(call: Callable[[], object]) -> Round:
    def run(seconds: float) -> float:
        marks = [time.perf_counter()]
        deadline = marks[0] + seconds
        while marks[-1] < deadline:
            call()
            marks.append(time.perf_counter())
        return statistics.median(map(float.__sub__, marks[1:], marks))

    return run


def awaited(call: Callable[[], Awaitable[object]], callers: int) -> Round:
    """On uvloop, each caller makes its next call as soon as its last has returned."""

    async def caller(deadline: float) -> int:
        count = 0
        while not count or time.perf_counter() < deadline:
            await call()
            count += 1
        return count

    async def run(seconds: float) -> float:
        start = time.perf_counter()
        counts = await asyncio.gather(*(caller(start + seconds) for _ in range(callers)))
        return (time.perf_counter() - start) / sum(counts)

    return lambda seconds: uvloop.run(run(seconds))


@contextmanager
def pooled(runners: Sequence[Callable[[], object]]) -> Iterator[Callable[[], Awaitable[object]]]:
    """The usual way to await a blocking runtime: a thread pool, with an interpreter for each thread."""
    free, own = SimpleQueue(), local()
    for runner in runners:
        free.put(runner)

    def run() -> object:
        return own.runner()

    with ThreadPoolExecutor(len(runners), initializer=lambda: setattr(own, "runner", free.get())) as pool:
        yield lambda: asyncio.get_running_loop().run_in_executor(pool, run)
