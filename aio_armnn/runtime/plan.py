"""Plans: the workloads of one stage of a model, their order and their memory, for one set of sizes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from aio_armnn.backend import TensorHandle, Workload
from aio_armnn.dims import Sizes
from aio_armnn.tensor import Array, DType, Quantization, TensorInfo

if TYPE_CHECKING:
    from aio_armnn.runtime.planner import Stage


Pick: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]


class Task(NamedTuple):
    """A workload, how to pick its tensors from a call's handles, and the tasks that it waits for."""

    workload: Workload
    inputs: Pick
    outputs: Pick
    after: frozenset[int]
    backend: str
    name: str


class Slot(NamedTuple):
    """Where a tensor between two workloads lives."""

    memory: str
    offset: int
    info: TensorInfo
    is_host_side: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """A call's handles start as the graph's inputs.

    Each stage adds `outputs`, `planned`, one for each of `slots`, and then the results of its decision.
    """

    stage: Stage
    sizes: Sizes
    tasks: tuple[Task, ...]
    can_block: bool  # no task needs an event loop
    outputs: tuple[tuple[tuple[int, ...], DType, Quantization | None], ...]  # those of the graph made here
    planned: tuple[TensorHandle, ...]
    planned_arrays: tuple[Array, ...]  # those of `planned`
    slots: tuple[Slot, ...]
    arena_bytes: Mapping[str, int]
    nbytes: int  # about what the plan itself takes


class Plans(dict[Hashable, Plan]):
    """A model's plans. Beyond `budget` bytes, the oldest are dropped."""

    _FEWEST = 8  # kept however large they are, since one call may need several

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self.nbytes = 0
        self.lock = threading.Lock()

    def add(self, key: Hashable, stage: Stage, sizes: Sizes) -> Plan:
        with self.lock:
            if key not in self:
                self[key] = stage.plan(sizes)
                self.nbytes += self[key].nbytes
                while self.nbytes > self._budget and len(self) > self._FEWEST:
                    self.nbytes -= self.pop(next(iter(self))).nbytes
            return self[key]
