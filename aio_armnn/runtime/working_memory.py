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
    """An arena for each stage in each memory. It grows with the plans, and keeps at most `spare` bytes unused."""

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

    def _handle(self, plan: Plan, slot: Slot) -> TensorHandle:
        arena = self._arenas[plan.stage, slot.memory]
        return (arena.host_handle if slot.is_host_side else arena.handle)(slot.info, slot.offset)


class Pool:
    """For each priority, at most one working memory a worker, plus the devices' depth.

    No priority can use up another's.
    """

    def __init__(self, memories: Mapping[str, Memory], threads: int, spare: int) -> None:
        self._memories, self._spare = memories, spare
        self.width = threads + sum(memory.depth for memory in memories.values())
        self.gates = [Gate([self.width]) for _ in PRIORITIES]
        self._free: list[WorkingMemory] = []
        self._all: list[WorkingMemory] = []

    @property
    def nbytes(self) -> int:
        return sum(sum(list(memory.nbytes.values())) for memory in self._all)

    async def borrow(self, call: Call) -> WorkingMemory:
        await self.gates[call.level].enter(0, call.blocking)
        try:
            return self._free.pop()
        except IndexError:
            self._all.append(memory := WorkingMemory(self._memories, self._spare))
            return memory

    def give_back(self, memory: WorkingMemory, level: int) -> None:
        self._free.append(memory)
        self.gates[level].leave()
