"""The memory for tensors between workloads, which each call borrows while it runs.

What a CPU workload needs inside itself is in the arena of the thread that runs it. So a model that is one
such workload borrows nothing here.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial
from weakref import WeakKeyDictionary

from aio_armnn.backend import Arena, Memory, TensorHandle
from aio_armnn.runtime.plan import Plan, Slot
from aio_armnn.tensor import Array
from aio_armnn.threads import Gate
from aio_armnn.workers import PRIORITIES, Call


class WorkingMemory:
    """An arena for each stage in each memory. Each grows with the plans, and has at most `spare` unused."""

    def __init__(self, memories: Mapping[str, Memory], spare: int) -> None:
        self._memories, self._spare = memories, spare
        self._arenas: dict[tuple[object, str], Arena] = {}
        self.nbytes: dict[tuple[object, str], int] = {}
        self._handles: WeakKeyDictionary[Plan, list[TensorHandle]] = WeakKeyDictionary()

    async def handles(self, plan: Plan, call: Call) -> list[TensorHandle]:
        if (handles := self._handles.get(plan)) is None:
            for name, nbytes in plan.arena_bytes.items():
                key = plan.stage, name
                if not nbytes <= self.nbytes.get(key, -1) <= nbytes + self._spare:
                    self._handles.clear()
                    arena = self._memories[name].allocate(nbytes)
                    await arena.prepare(call)
                    self._arenas[key], self.nbytes[key] = arena, nbytes
            handles = self._handles[plan] = [self._handle(plan, slot) for slot in plan.slots]
        return handles

    async def landing(self, plan: Plan, number: int, call: Call) -> Array:
        """The host's side of a slot on a device."""
        await self.handles(plan, call)
        slot = plan.slots[number]
        return self._arenas[plan.stage, slot.memory].host_handle(slot.info, slot.offset).array

    def _handle(self, plan: Plan, slot: Slot) -> TensorHandle:
        arena = self._arenas[plan.stage, slot.memory]
        return (arena.host_handle if slot.is_host_side else arena.handle)(slot.info, slot.offset)


class Pool:
    """For each priority, at most one working memory a worker, plus the devices' depth.

    No priority can use up another's. Blocking calls have as many again: one on a loop's thread would
    otherwise wait for ever for what that loop's own calls hold.
    """

    def __init__(self, memories: Mapping[str, Memory], threads: int, spare: int) -> None:
        self._memories, self._spare = memories, spare
        self.width = threads + sum(memory.depth for memory in memories.values())
        self.open_gates()
        self._free: list[WorkingMemory] = []
        self._all: list[WorkingMemory] = []

    def open_gates(self) -> None:
        self._gates = {
            (level, blocking): Gate(self.width) for level in PRIORITIES.values() for blocking in (False, True)
        }

    @property
    def queued(self) -> int:
        return sum(len(gate.waiting) for gate in self._gates.values())

    @property
    def nbytes(self) -> int:
        return sum(sum(list(memory.nbytes.values())) for memory in self._all)

    async def borrow(self, call: Call) -> WorkingMemory:
        asked = 0 if call.trace is None else time.monotonic_ns()
        await self._gates[call.level, call.blocking].enter(call.blocking)
        if call.trace is not None:
            call.trace.add("queue", "for working memory", "", asked)
        try:
            return self._free.pop()
        except IndexError:
            self._all.append(memory := WorkingMemory(self._memories, self._spare))
            return memory

    def give_back(self, memory: WorkingMemory, call: Call) -> None:
        """It is used again once no worker or device has work left on it."""
        call.end(partial(self._free_up, memory, self._gates[call.level, call.blocking]))

    def _free_up(self, memory: WorkingMemory, gate: Gate) -> None:
        self._free.append(memory)
        gate.leave()
