"""What all the workloads of one call have in common."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aio_armnn.workers.workers import Workers

PRIORITIES = {"high": 0, "medium": 1, "low": 2}

_lock = threading.RLock()


class Call:
    """With `blocking` there is no event loop: a coroutine that has to wait blocks its thread instead."""

    __slots__ = ("_holds", "_release", "abandoned", "blocking", "level", "workers")

    def __init__(self, workers: Workers, level: int = PRIORITIES["medium"], blocking: bool = False) -> None:
        self.workers, self.level, self.blocking = workers, level, blocking
        self.abandoned = False  # nobody waits for the result any more, so long work should stop
        self._holds = 0
        self._release: Callable[[], None] | None = None

    def hold(self) -> Callable[[], None]:
        """Keep the call's working memory from being reused until the result is called, from any thread.

        A workload does this before it lets a cancellation pass while a worker or a device is still busy.
        """
        with _lock:
            self._holds += 1
        return self._let_go

    def _let_go(self) -> None:
        with _lock:
            self._holds -= 1
            release = None if self._holds else self._release
        if release is not None:
            release()

    def end(self, release: Callable[[], None]) -> None:
        """Call `release` once nothing holds the call."""
        let_go = self.hold()
        self._release = release
        let_go()
