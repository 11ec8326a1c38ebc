"""`model.map`: a stream of calls, a bounded number at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Self, TypeVar

import anyio
from anyio.lowlevel import checkpoint, current_token

from aio_armnn.errors import ClosedError
from aio_armnn.threads import soon, spawn

T = TypeVar("T")


@dataclass
class _Outcome:
    ready: anyio.Event = field(default_factory=anyio.Event)
    value: Any = None
    error: Exception | None = None


class _Feeder:
    """Runs the calls in a task of its own, so that no task group is open in the consumer's code."""

    def __init__(
        self, call: Callable[[Any], Awaitable[Any]], inputs: AsyncIterator[Any], in_flight: int
    ) -> None:
        self._call, self._inputs = call, inputs
        self.outcomes = deque([_Outcome()])  # the last is for the input that is yet to come
        self.places = anyio.Semaphore(in_flight, fast_acquire=True)
        self.ended, self._scope, token = anyio.Event(), anyio.CancelScope(), current_token()
        self.cancel = partial(soon, token, self._scope.cancel)
        spawn(token, self._feed, self._end)

    async def _feed(self) -> None:
        with self._scope:
            async with anyio.create_task_group() as group:
                while True:
                    await self.places.acquire()
                    outcome = self.outcomes[-1]
                    try:
                        item = await anext(self._inputs)
                    except Exception as error:  # the end of the inputs, too
                        outcome.error = error
                        outcome.ready.set()
                        return
                    self.outcomes.append(_Outcome())
                    group.start_soon(self._answer, item, outcome)

    async def _answer(self, item: Any, outcome: _Outcome) -> None:
        try:
            outcome.value = await self._call(item)
        except Exception as error:
            outcome.error = error
        outcome.ready.set()

    def _end(self) -> None:
        self.ended.set()
        for outcome in self.outcomes:
            if not outcome.ready.is_set():
                outcome.error = ClosedError("the map was cancelled")
                outcome.ready.set()


class Results(Generic[T]):
    """An async iterator. Leaving its `async with`, or dropping it, cancels the calls that are in flight."""

    def __init__(
        self, call: Callable[[Any], Awaitable[T]], inputs: Iterable[Any] | AsyncIterable[Any], in_flight: int
    ) -> None:
        self._feeder: _Feeder | None = None
        self._is_closed = False
        source = aiter(inputs) if isinstance(inputs, AsyncIterable) else _Plain(iter(inputs))
        self._start = partial(_Feeder, call, source, in_flight)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        await checkpoint()
        if self._is_closed:
            raise StopAsyncIteration
        feeder = self._feeder = self._feeder or self._start()
        while not (outcome := feeder.outcomes[0]).ready.is_set():  # another task may take it first
            await outcome.ready.wait()
        if outcome.error is not None:
            await self.aclose()
            raise outcome.error
        feeder.outcomes.popleft()
        feeder.places.release()
        result: T = outcome.value
        return result

    async def aclose(self) -> None:
        """Cancel the calls in flight, and wait until they have left."""
        self._is_closed = True
        if self._feeder is not None:
            self._feeder.cancel()
            await self._feeder.ended.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        if self._feeder is not None and not self._is_closed:
            self._feeder.cancel()


class _Plain(AsyncIterator[T]):
    """Not a generator, which trio would want to see closed."""

    def __init__(self, items: Iterator[T]) -> None:
        self._items = items

    async def __anext__(self) -> T:
        for item in self._items:
            return item
        raise StopAsyncIteration
