"""What the optimizer hands to the runtime."""

from dataclasses import dataclass
from typing import NamedTuple

from aio_armnn.graph import Graph, Tensor


class Placement(NamedTuple):
    """Where a layer runs, and why."""

    layer: str
    backend: str
    reason: str


@dataclass(frozen=True)
class Segment:
    """Layers that become one workload.

    The graph's inputs are the tensors that it needs from outside, apart from constants, and its outputs are
    those needed outside. They are distinct, and every output is made by one of its layers.

    A layer that measures sizes (`Layer.binds`) is alone in its segment, and all its outputs leave it.
    Segments that need those sizes, themselves or for a planned input, come later.
    """

    backend: str  # for a lone MemCopy layer, the backend on its side that is not the host
    graph: Graph


@dataclass(frozen=True)
class Partition:
    inputs: tuple[Tensor, ...]  # in host memory
    outputs: tuple[Tensor, ...]  # in host memory, distinct, and each made by a segment
    planned: (
        Graph  # layers that depend on open sizes alone, measured ones too: a plan computes them on the host
    )
    segments: tuple[Segment, ...]  # each comes after the segments that it reads
    memories: dict[Tensor, str]  # for each tensor that enters or leaves a segment, its `Backend.memory_name`
    placement: tuple[Placement, ...]
