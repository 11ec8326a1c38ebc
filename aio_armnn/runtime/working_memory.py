"""The memory for tensors between workloads, which each call borrows while it runs.

What a CPU workload needs inside itself is in the arena of the thread that runs it. So a model that is one
such workload borrows nothing here.
"""

from __future__ import annotations

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from aio_armnn.backend import Arena, Memory, TensorHandle
from aio_armnn.runtime.plan import Plan, Slot
from aio_armnn.threads import Gate
from aio_armnn.workers import PRIORITIES, Call


class WorkingMemory:
    """One arena in each memory, as large as the largest plan that it has served."""

    def __init__(self, memories: Mapping[str, Memory]) -> None:
        self._memories = memories
        self._arenas: dict[str, Arena] = {}
        self.nbytes: dict[str, int] = {}
        self._handles: WeakKeyDictionary[Plan, list[TensorHandle]] = WeakKeyDictionary()

    async def handles(self, plan: Plan, call: Call) -> list[TensorHandle]:
        if plan not in self._handles:
            for name, nbytes in plan.arena_bytes.items():
                if self.nbytes.get(name, -1) < nbytes:
                    self._handles.clear()
                    arena = self._memories[name].allocate(nbytes)
                    await arena.prepare(call)
                    self._arenas[name], self.nbytes[name] = arena, nbytes
            self._handles[plan] = [self._handle(slot) for slot in plan.slots]
        return self._handles[plan]

    def _handle(self, slot: Slot) -> TensorHandle:
        arena = self._arenas[slot.memory]
        return (arena.host_handle if slot.is_host_side else arena.handle)(slot.info, slot.offset)


class Pool:
    """At most one working memory for each worker and priority, plus the devices' depth.

    Each priority has its share kept from those below it.
    """

    def __init__(self, memories: Mapping[str, Memory], threads: int) -> None:
        self._memories = memories
        depth = sum(memory.depth for memory in memories.values())
        self._gate = Gate([threads * (len(PRIORITIES) - level) + depth for level in PRIORITIES.values()])
        self._free: list[WorkingMemory] = []

    async def borrow(self, call: Call) -> WorkingMemory:
        await self._gate.enter(call.level, call.blocking)
        try:
            return self._free.pop()
        except IndexError:
            return WorkingMemory(self._memories)

    def give_back(self, memory: WorkingMemory) -> None:
        self._free.append(memory)
        self._gate.leave()
