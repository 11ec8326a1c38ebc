"""All that closing a model frees. A call holds on to it, so nothing goes while it runs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Awaitable, Mapping, Sequence

import numpy as np

from aio_armnn import dims
from aio_armnn.backend import Backend
from aio_armnn.dims import Sizes
from aio_armnn.optimizer.stacking import CALLS
from aio_armnn.runtime import scheduler
from aio_armnn.runtime.compiler import CompiledModel
from aio_armnn.runtime.inputs import Signature
from aio_armnn.runtime.options import LayerCallback
from aio_armnn.runtime.plan import Plan, Plans
from aio_armnn.runtime.planner import LoadedGraph, Shared
from aio_armnn.runtime.working_memory import Pool
from aio_armnn.tensor import Array
from aio_armnn.workers import Call, Workers


class Loaded:
    def __init__(
        self,
        compiled: CompiledModel,
        backends: Sequence[Backend],
        workers: Workers,
        debug: LayerCallback | None,
    ) -> None:
        self.signature = Signature(compiled.inputs, compiled.aliases)
        self.state, self.weight_bytes = compiled.state, compiled.weight_bytes
        self.plans = Plans(workers.spare)
        weakref.finalize(self, self.plans.clear).atexit = False  # plans and stages refer to each other
        shared = Shared(backends, self.plans, debug)
        self.graph = LoadedGraph(compiled.graph, shared)
        self.pool = Pool(shared.memories, workers.threads + shared.depth, workers.spare)
        self._borrows = shared.has_slots
        self._alone = {CALLS: 1} if compiled.row_axes else {}
        if all(dims.is_fixed(tensor.shape) for tensor in compiled.inputs.values()):
            self.plan(tuple(dims.fixed(tensor.shape) for tensor in compiled.inputs.values()))

    def plan(self, shapes: tuple[tuple[int, ...], ...]) -> Plan:
        """The first stage's plan for one call."""
        return self.plans.add(shapes, self.graph.stages[0], self.signature.sizes(shapes) | self._alone)

    def run(
        self,
        plan: Plan,
        sizes: Sizes,
        inputs: Sequence[Array],
        call: Call,
        out: Mapping[int, Array] | None = None,
    ) -> Awaitable[list[Array]]:
        """The outputs, and then the next state."""
        if (pick := plan.stage.whole) and plan.can_block and call.trace is None and not out:
            return scheduler.run_whole(plan, pick, inputs, call)
        if self._borrows:
            return self._run_borrowing(plan, sizes, inputs, call, out)
        return scheduler.run(self.graph, plan, sizes, inputs, None, call, out)

    async def _run_borrowing(
        self, plan: Plan, sizes: Sizes, inputs: Sequence[Array], call: Call, out: Mapping[int, Array] | None
    ) -> list[Array]:
        memory = await self.pool.borrow(call)
        try:
            return await scheduler.run(self.graph, plan, sizes, inputs, memory, call, out)
        finally:
            self.pool.give_back(memory, call)

    async def run_joined(self, alone: Plan, calls: Sequence[Sequence[Array]], call: Call) -> list[Array]:
        """Run the inputs of several calls as one. What goes to a device is joined where it is read from."""
        sizes = {**alone.sizes, CALLS: len(calls)}
        plan = alone.stage.find(sizes)
        memory = await self.pool.borrow(call) if self._borrows else None
        try:
            inputs = []
            for number, parts in enumerate(zip(*calls, strict=True)):
                if memory is not None and number in plan.stage.landings:
                    inputs.append(await memory.landing(plan, plan.stage.landings[number], call))
                else:
                    inputs.append(np.empty((len(parts) * len(parts[0]), *parts[0].shape[1:]), parts[0].dtype))
                await call.workers.concatenate(parts, inputs[-1], call)
            return await scheduler.run(self.graph, plan, sizes, inputs, memory, call)
        finally:
            if memory is not None:
                self.pool.give_back(memory, call)

    def after_fork(self) -> None:
        """The threads that held locks and places are gone."""
        self.plans.lock = threading.Lock()
        self.pool.open_gates()
