"""Waiting across threads and event loops, which no single loop's primitives can do."""

from __future__ import annotations

import _thread
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread

T = TypeVar("T")


class Signal:
    """Set once, from any thread, for the task that made it. With `blocking`, waiting blocks the thread."""

    def __init__(self, blocking: bool = False) -> None:
        self._token = None if blocking else anyio.lowlevel.current_token()
        self._event = threading.Event() if blocking else anyio.Event()

    def set(self) -> None:
        if self._token is None:
            self._event.set()
        else:
            with suppress(anyio.RunFinishedError):
                self._token.try_run_sync_soon(self._event.set)

    async def wait(self) -> None:
        if isinstance(self._event, threading.Event):
            self._event.wait()
        else:
            await self._event.wait()


class Gate:
    """A semaphore for tasks of any loop. A task of `level` enters while fewer than `limits[level]` are in."""

    def __init__(self, limits: Sequence[int] = (1,)) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._inside = 0
        self._waiting: list[dict[Signal, None]] = [{} for _ in limits]

    async def enter(self, level: int = 0, blocking: bool = False) -> None:
        with self._lock:
            if self._inside < self._limits[level]:
                self._inside += 1
                return
            signal = Signal(blocking)
            self._waiting[level][signal] = None
        try:
            await signal.wait()
        except BaseException:
            with self._lock:
                admitted = self._waiting[level].pop(signal, True)
            if admitted:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            for limit, waiting in zip(self._limits, self._waiting, strict=True):
                if waiting and self._inside <= limit:
                    signal = next(iter(waiting))
                    del waiting[signal]
                    break
            else:
                self._inside -= 1
                return
        signal.set()


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that blocks instead of suspending, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    coroutine.close()
    raise RuntimeError("a coroutine needed an event loop during a blocking call")


async def off_loop(function: Callable[..., T], *arguments: Any) -> T:
    """Run in a thread, without drawing on the limiter that the application's own threads share."""
    limiter = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=limiter)


def in_background(function: Callable[[], object]) -> None:
    """Run soon, elsewhere. It takes no lock, so a finalizer may call it."""
    _thread.start_new_thread(function, ())
