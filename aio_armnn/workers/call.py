"""What all the workloads of one call have in common."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, TypeVar

import anyio

from aio_armnn.threads import Signal

if TYPE_CHECKING:
    from aio_armnn.profiling import Trace
    from aio_armnn.workers.workers import Workers

T = TypeVar("T")

PRIORITIES = {"high": 0, "medium": 1, "low": 2}

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Call:
    """With `blocking` there is no event loop: a coroutine that has to wait blocks its thread instead.

    The calls of each `owner` get an equal share of the workers' time.
    """

    # Most calls keep these values, and so need not pay for setting them.
    abandoned = False  # nobody waits for the result any more, so long work should stop
    trace: Trace | None = None  # where to note times, if the call is being profiled
    interrupt: Callable[[], None] | None = None  # ends a wait that is not for a worker, from any thread
    _holds = 0
    _releases: tuple[Callable[[], None], ...] = ()

    def __init__(
        self,
        workers: Workers,
        level: int = PRIORITIES["medium"],
        blocking: bool = False,
        owner: object = None,
    ) -> None:
        self.workers = workers
        self.level = level
        self.blocking = blocking
        self.owner = owner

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
            if self._holds:
                return
            releases, self._releases = self._releases, ()
        for release in releases:
            release()

    def end(self, release: Callable[[], None]) -> None:
        """Call `release` once nothing holds the call."""
        with _lock:
            if self._holds:
                self._releases += (release,)
                return
        release()

    async def settled(self, work: Awaitable[T]) -> T:
        """Await work on memory that the call cannot keep. It fails only once nothing holds the call."""
        try:
            return await work
        except GeneratorExit:
            raise
        except BaseException:
            while self._holds:
                self.end((signal := Signal(self.blocking)).set)
                shield = nullcontext() if self.blocking else anyio.CancelScope(shield=True)
                with suppress(asyncio.CancelledError), shield:  # asyncio's own cancellation passes a shield
                    await signal.wait()
            raise
