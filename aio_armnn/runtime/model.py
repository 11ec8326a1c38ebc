"""A loaded model."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections import Counter
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from anyio.lowlevel import checkpoint

from aio_armnn.backend import Backend
from aio_armnn.errors import ClosedError, InputError, OverloadedError
from aio_armnn.optimizer import Placement
from aio_armnn.profiling import Profile, Trace
from aio_armnn.runtime.batching import Batcher
from aio_armnn.runtime.compiler import CompiledModel
from aio_armnn.runtime.loaded import Loaded
from aio_armnn.runtime.mapping import Results
from aio_armnn.runtime.options import Inputs, Out, Priority, Settings, require_count
from aio_armnn.runtime.outputs import Destinations
from aio_armnn.runtime.plan import Plan
from aio_armnn.runtime.stream import Stream
from aio_armnn.tensor import Array, TensorInfo
from aio_armnn.threads import Signal, complete
from aio_armnn.workers import PRIORITIES, Call, Workers


@dataclass(frozen=True)
class Stats:
    completed: int
    failed: int
    cancelled: int
    refused: int  # with OverloadedError or ClosedError
    in_flight: int
    queued: int  # of those in flight: waiting for a batch, for working memory or for a worker
    batch_sizes: Mapping[int, int]  # with `max_batch`, how many runs had each number of rows
    plans: int
    weight_bytes: int
    plan_bytes: int
    working_bytes: int  # for tensors between workloads
    arena_bytes: int  # the workers' own, which all the models of the runtime share


class Model:
    """Made by `load`. It belongs to no event loop and no thread, and any number of calls may be in flight."""

    def __init__(
        self, compiled: CompiledModel, backends: Sequence[Backend], workers: Workers, settings: Settings
    ) -> None:
        self.inputs: dict[str, TensorInfo] = {name: x.info for name, x in compiled.inputs.items()}
        self.outputs: dict[str, TensorInfo] = {name: x.info for name, x in compiled.outputs.items()}
        self.placement: tuple[Placement, ...] = compiled.placement
        self.stateful = bool(compiled.state)
        self.max_batch = settings.max_batch if compiled.row_axes else 1
        self.batching = compiled.batching  # whether calls can run as one, and why
        self._names, self._dot = tuple(compiled.outputs), compiled.dot
        self._backends = {record.layer: record.backend for record in compiled.placement}
        self._workers = workers
        self._max_pending = settings.max_pending or sys.maxsize
        self._calls: set[Call] = set()
        self._closers: dict[Call, list[Signal]] = {}
        self._profiles: list[Profile] = []
        self._completed = 0
        self._outcomes: Counter[str] = Counter()
        self._batch_sizes: Counter[int] = Counter()
        loaded = Loaded(compiled, backends, workers, settings.debug)
        self._loaded: Loaded | None = loaded
        self._batcher: Batcher | None = None
        if compiled.row_axes:
            self._batcher = Batcher(
                loaded, compiled.row_axes, self.max_batch, settings.max_delay, self._batch_sizes
            )
        _models.add(self)

    async def execute(
        self,
        inputs: Inputs,
        *,
        priority: Priority = "medium",
        dequantize: bool = False,
        out: Out | None = None,
        profile: Profile | None = None,
    ) -> dict[str, Array]:
        """The outputs by name. `inputs` is a mapping, or one array; it is borrowed until the call ends.

        `out` has buffers for some or all of the outputs. `profile` gets the call's times.
        """
        return await self._call(inputs, False, priority, dequantize, out, profile)

    def execute_blocking(
        self,
        inputs: Inputs,
        *,
        priority: Priority = "medium",
        dequantize: bool = False,
        out: Out | None = None,
        profile: Profile | None = None,
    ) -> dict[str, Array]:
        """`execute` for scripts and threads."""
        return complete(self._call(inputs, True, priority, dequantize, out, profile))

    def map(
        self,
        inputs: Iterable[Inputs] | AsyncIterable[Inputs],
        *,
        in_flight: int | None = None,
        priority: Priority = "medium",
        dequantize: bool = False,
    ) -> Results[dict[str, Array]]:
        """Each input's outputs, in order, for `async for`. At most `in_flight` inputs are read ahead."""
        if in_flight is None:
            width = self._loaded.pool.width if self._loaded else 1
            in_flight = min(2 * max(width, self.max_batch), self._max_pending)
        require_count("in_flight", in_flight)
        return Results(partial(self.execute, priority=priority, dequantize=dequantize), inputs, in_flight)

    def stream(self) -> Stream:
        """Calls that carry the model's variables from one to the next, for one caller."""
        return Stream(self)

    async def _call(
        self,
        inputs: Inputs,
        blocking: bool,
        priority: Priority = "medium",
        dequantize: bool = False,
        out: Out | None = None,
        profile: Profile | None = None,
        stream: Stream | None = None,
    ) -> dict[str, Array]:
        try:
            level = PRIORITIES[priority]
        except (KeyError, TypeError):
            raise InputError(f"expected a priority among {list(PRIORITIES)}, got {priority!r}") from None
        workers, calls = self._workers, self._calls
        call = Call(workers, level, blocking, self)
        if profile is not None or self._profiles:
            call.trace = Trace(priority, self._backends)
            for each in dict.fromkeys(filter(None, (profile, *self._profiles))):
                each.calls.append(call.trace)
        outcome = "completed"
        calls.add(call)
        workers.calls += not blocking
        try:
            batcher, loaded = self._batcher, self._loaded
            if loaded is None:
                raise ClosedError("the model is closed: load it again")
            if len(calls) > self._max_pending:
                raise OverloadedError(
                    f"{self._max_pending} calls are in flight already: try again later, or raise max_pending"
                )
            arrays, shapes = loaded.signature.arrays(inputs)
            plan = loaded.plans.get(shapes) or loaded.plan(shapes)
            if out is None and batcher is None and not (dequantize or self.stateful or stream):
                if not blocking:
                    await checkpoint()
                results = await loaded.run(plan, plan.sizes, arrays, call)
            else:
                results = await self._run(loaded, batcher, plan, arrays, call, dequantize, out, stream)
            self._completed += 1
            names = self._names
            return {names[0]: results[0]} if len(names) == 1 else dict(zip(names, results))  # noqa: B905
        except BaseException as error:
            outcome = _outcome(error, call)
            self._outcomes[outcome] += 1
            raise
        finally:
            workers.calls -= not blocking
            calls.discard(call)
            if call.trace is not None:
                call.trace.outcome, call.trace.duration = outcome, time.monotonic_ns() - call.trace.start
            if self._closers:
                for closer in self._closers.pop(call, ()):
                    closer.set()

    async def _run(
        self,
        loaded: Loaded,
        batcher: Batcher | None,
        plan: Plan,
        arrays: list[Array],
        call: Call,
        dequantize: bool,
        out: Out | None,
        stream: Stream | None,
    ) -> list[Array]:
        """A call with more to it than running a plan."""
        buffers = None if out is None else Destinations(out, self.outputs, arrays, dequantize)
        direct, count = buffers.direct if buffers else None, len(self._names)
        if stream is not None:
            await stream._turn.enter(call.blocking)
        try:
            state = [] if stream is None else stream._state
            arrays += state or loaded.state
            if batcher is None and not call.blocking:
                await checkpoint()
            work = (
                loaded.run(plan, plan.sizes, arrays, call, direct)
                if batcher is None
                else batcher.run(plan, arrays, call, direct)
            )
            results = await (call.settled(work) if direct else work)
            if dequantize:
                results[:count] = map(TensorInfo.dequantize, self.outputs.values(), results)
            if buffers is not None:
                buffers.deliver(results)
            state[:] = results[count:]
            return results
        finally:
            if stream is not None:
                stream._turn.leave()

    @contextmanager
    def profile(self) -> Iterator[Profile]:
        """Collect the times of all the calls that begin during the block, from any task or thread."""
        self._profiles.append(profile := Profile())
        try:
            yield profile
        finally:
            self._profiles.remove(profile)

    def stats(self) -> Stats:
        loaded, batcher = self._loaded, self._batcher
        waiting = (loaded.pool.queued if loaded else 0) + (batcher.queued if batcher else 0)
        return Stats(
            completed=self._completed,
            failed=self._outcomes["failed"],
            cancelled=self._outcomes["cancelled"],
            refused=self._outcomes["refused"],
            in_flight=len(self._calls),
            queued=waiting + self._workers.queued(self),
            batch_sizes=dict(sorted(self._batch_sizes.copy().items())),
            plans=len(loaded.plans) if loaded else 0,
            weight_bytes=loaded.weight_bytes if loaded else 0,
            plan_bytes=loaded.plans.nbytes if loaded else 0,
            working_bytes=loaded.pool.nbytes if loaded else 0,
            arena_bytes=sum(self._workers.arena_bytes),
        )

    def to_dot(self) -> str:
        """The layers and where they run, in Graphviz's language."""
        return self._dot

    def close(self, *, cancel: bool = False) -> None:
        """Refuse further calls. The model is freed when those in flight have ended.

        With `cancel`, they raise `ClosedError` at their next kernel.
        """
        self._loaded = None
        self._batcher = None
        if cancel:
            self._workers.abort(self._calls.copy())
        self._workers.trim()

    async def aclose(self) -> None:
        """`close`, and wait for the calls in flight. If this is cancelled, so are they."""
        await self._drain(blocking=False)

    async def _drain(self, blocking: bool) -> None:
        """A blocking wait is only for blocking calls: the others may need this very thread."""
        self.close()
        try:
            if not blocking:
                await checkpoint()
            for call in self._calls.copy():
                if call in self._calls and (call.blocking or not blocking):
                    self._closers.setdefault(call, []).append(closer := Signal(blocking))
                    if call in self._calls:  # it may have ended in another thread just now
                        await closer.wait()
        except BaseException:
            self.close(cancel=True)
            raise
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self.close(cancel=is_interruption(kind))
        await self.aclose()


def is_interruption(kind: type[BaseException] | None) -> bool:
    """Whether a block ends by a cancellation, Ctrl-C or an exit, which should not wait for other work."""
    return kind is not None and not issubclass(kind, Exception)


def _outcome(error: BaseException, call: Call) -> str:
    if isinstance(error, OverloadedError | ClosedError):
        return "cancelled" if call.abandoned else "refused"
    return "cancelled" if is_interruption(type(error)) else "failed"


_models: weakref.WeakSet[Model] = weakref.WeakSet()


def _after_fork() -> None:
    """The calls that were in flight are the parent's."""
    for model in _models:
        model._calls = set()
        for part in (model._loaded, model._batcher):
            if part is not None:
                part.after_fork()


os.register_at_fork(after_in_child=_after_fork)
