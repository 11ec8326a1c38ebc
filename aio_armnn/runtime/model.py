"""A loaded model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeAlias

from anyio.lowlevel import checkpoint
from numpy.typing import ArrayLike

from aio_armnn import dims
from aio_armnn.backend import Backend
from aio_armnn.errors import BackendError, ClosedError, Error, InputError
from aio_armnn.optimizer import Placement
from aio_armnn.runtime import scheduler
from aio_armnn.runtime.compiler import CompiledModel
from aio_armnn.runtime.inputs import Signature
from aio_armnn.runtime.plan import Plan, Plans
from aio_armnn.runtime.planner import LoadedGraph, Shared
from aio_armnn.runtime.working_memory import Pool
from aio_armnn.tensor import Array, TensorInfo
from aio_armnn.threads import Signal, complete
from aio_armnn.workers import PRIORITIES, Call, Workers

Inputs: TypeAlias = Mapping[str, ArrayLike] | ArrayLike
Priority: TypeAlias = Literal["high", "medium", "low"]

_SPARE = 64 << 20


class _Loaded:
    """All that closing a model frees. A call holds on to it, so nothing goes while it runs."""

    def __init__(self, compiled: CompiledModel, backends: Sequence[Backend], threads: int) -> None:
        self.signature = Signature(compiled.inputs, compiled.aliases)
        self.state = compiled.state
        self.plans = Plans(_SPARE)
        self.shared = Shared(backends, self.plans)
        self.graph = LoadedGraph(compiled.graph, self.shared)
        self.pool = Pool(self.shared.memories, threads, _SPARE)
        if all(dims.is_fixed(tensor.shape) for tensor in compiled.inputs.values()):
            self.plan(tuple(dims.fixed(tensor.shape) for tensor in compiled.inputs.values()))

    def plan(self, shapes: tuple[tuple[int, ...], ...]) -> Plan:
        return self.plans.add(shapes, self.graph.stages[0], self.signature.sizes(shapes))

    async def run(self, plan: Plan, inputs: list[Array], call: Call) -> list[Array]:
        memory = await self.pool.borrow(call) if self.shared.has_slots else None
        try:
            return await scheduler.run(self.graph, plan, plan.sizes, [*inputs, *self.state], memory, call)
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"a workload failed: {error!r}") from error
        finally:
            if memory is not None:
                call.end(partial(self.pool.give_back, memory, call.level))


class Model:
    """Made by `load`. It belongs to no event loop and no thread, and any number of calls may be in flight."""

    def __init__(self, compiled: CompiledModel, backends: Sequence[Backend], workers: Workers) -> None:
        self.inputs: dict[str, TensorInfo] = {name: x.info for name, x in compiled.inputs.items()}
        self.outputs: dict[str, TensorInfo] = {name: x.info for name, x in compiled.outputs.items()}
        self.placement: tuple[Placement, ...] = compiled.placement
        self.stateful = bool(compiled.state)
        self._names = tuple(compiled.outputs)
        self._workers = workers
        self._loaded: _Loaded | None = _Loaded(compiled, backends, workers.threads)
        self._calls: set[Call] = set()
        self._closers: list[Signal] = []

    async def execute(
        self, inputs: Inputs, *, priority: Priority = "medium", dequantize: bool = False
    ) -> dict[str, Array]:
        """The outputs by name. `inputs` is a mapping, or one array; it is borrowed until the call ends."""
        workers = self._workers
        call = Call(workers, _level(priority))
        self._calls.add(call)
        workers.calls += 1
        try:
            loaded, plan, handles = self._prepare(inputs)
            await checkpoint()
            return self._named(await loaded.run(plan, handles, call), dequantize)
        finally:
            workers.calls -= 1
            self._leave(call)

    def execute_blocking(
        self, inputs: Inputs, *, priority: Priority = "medium", dequantize: bool = False
    ) -> dict[str, Array]:
        """`execute` for scripts and threads."""
        call = Call(self._workers, _level(priority), True)
        self._calls.add(call)
        try:
            loaded, plan, handles = self._prepare(inputs)
            return self._named(complete(loaded.run(plan, handles, call)), dequantize)
        finally:
            self._leave(call)

    def _prepare(self, inputs: Inputs) -> tuple[_Loaded, Plan, list[Array]]:
        loaded = self._loaded
        if loaded is None:
            raise ClosedError("the model is closed: load it again")
        arrays = loaded.signature.arrays(inputs)
        shapes = tuple([array.shape for array in arrays])
        plan = loaded.plans.get(shapes) or loaded.plan(shapes)
        return loaded, plan, arrays

    def _named(self, arrays: list[Array], dequantize: bool) -> dict[str, Array]:
        if dequantize:
            arrays = [
                info.dequantize(array) for info, array in zip(self.outputs.values(), arrays, strict=False)
            ]
        return dict(zip(self._names, arrays))  # noqa: B905

    def _leave(self, call: Call) -> None:
        self._calls.discard(call)
        if self._closers and not self._calls:
            for closer in list(self._closers):
                closer.set()

    def close(self) -> None:
        """Refuse further calls. The model is freed when those in flight have ended."""
        self._loaded = None
        self._workers.trim()

    async def aclose(self) -> None:
        """`close`, and wait for the calls in flight."""
        self._loaded = None
        self._closers.append(closer := Signal())
        try:
            await (closer.wait() if self._calls else checkpoint())
        finally:
            self._closers.remove(closer)
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await self.aclose()


def _level(priority: str) -> int:
    try:
        return PRIORITIES[priority]
    except (KeyError, TypeError):
        raise InputError(f"expected a priority among {list(PRIORITIES)}, got {priority!r}") from None
