"""Waiting across threads and event loops, which no single loop's primitives can do."""

from __future__ import annotations

import _thread
import asyncio
import contextvars
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread
from anyio.lowlevel import EventLoopToken

T = TypeVar("T")

# The longest that a caller's thread blocks at a time. A Ctrl-C that comes just before it blocks, or that
# goes to another thread, interrupts nothing, and Python sees it only afterwards.
NAP_SECONDS = 0.05

_tasks: set[asyncio.Future[None]] = set()  # asyncio itself holds tasks only weakly


class Signal:
    """Set once, from any thread, for the task that made it. With `blocking`, waiting blocks the thread."""

    def __init__(self, blocking: bool = False) -> None:
        self._token = None if blocking else anyio.lowlevel.current_token()
        self._event = threading.Event() if blocking else anyio.Event()

    def set(self) -> None:
        if self._token is None:
            self._event.set()
        else:
            soon(self._token, self._event.set)

    def set_here(self) -> None:
        """`set`, from the waiter's own loop."""
        self._event.set()

    async def wait(self) -> None:
        if isinstance(self._event, threading.Event):
            while not self._event.wait(NAP_SECONDS):
                pass
        else:
            await self._event.wait()


class Gate:
    """A fair semaphore for tasks of any loop, and for threads."""

    def __init__(self, places: int = 1) -> None:
        self._free = places
        self._lock = threading.Lock()
        self.waiting: OrderedDict[Signal, None] = OrderedDict()

    async def enter(self, blocking: bool = False) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            signal = Signal(blocking)
            self.waiting[signal] = None
        try:
            await signal.wait()
        except BaseException:
            with self._lock:
                admitted = self.waiting.pop(signal, True)
            if admitted:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            if not self.waiting:
                self._free += 1
                return
            signal, _ = self.waiting.popitem(last=False)
        signal.set()


def soon(token: EventLoopToken, function: Callable[[], object]) -> None:
    """Call a function in a loop's thread, from any thread, unless that loop has ended."""
    with suppress(anyio.RunFinishedError):
        token.try_run_sync_soon(function)


def spawn(
    token: EventLoopToken | None, function: Callable[[], Awaitable[None]], done: Callable[[], object]
) -> None:
    """Start a task that no caller's cancellation reaches; with no loop, in a thread. It must not raise.

    `done` follows, even if the loop cancels the task before it has begun.
    """

    async def run() -> None:
        try:
            await function()
        finally:
            done()

    if token is None:
        in_background(lambda: complete(run()))
    elif isinstance(loop := token.native_token, asyncio.AbstractEventLoop):

        def start() -> None:
            _tasks.add(task := asyncio.ensure_future(function(), loop=loop))
            task.add_done_callback(_tasks.discard)
            task.add_done_callback(lambda _: done())

        soon(token, start)
    else:
        import trio

        soon(token, partial(trio.lowlevel.spawn_system_task, run, context=contextvars.copy_context()))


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
