"""The passes, in their order."""

from collections.abc import Sequence
from dataclasses import replace

from aio_armnn.backend import Backend, Options
from aio_armnn.graph import Graph, Layer
from aio_armnn.layers import Control
from aio_armnn.optimizer.affine import fold_affine
from aio_armnn.optimizer.assignment import assign
from aio_armnn.optimizer.costs import place
from aio_armnn.optimizer.flatten import fold_flattened_transposes
from aio_armnn.optimizer.fusion import fuse
from aio_armnn.optimizer.layout import propagate_layouts
from aio_armnn.optimizer.narrowing import narrow_early
from aio_armnn.optimizer.norms import recognise_norms
from aio_armnn.optimizer.outputs import deliver_outputs
from aio_armnn.optimizer.padding import fold_pads
from aio_armnn.optimizer.partition import partition
from aio_armnn.optimizer.planned import hoist_planned, split_planned
from aio_armnn.optimizer.rewriter import without_dead_layers
from aio_armnn.optimizer.segments import Partition
from aio_armnn.optimizer.simplify import simplify

# These hold for every backend. Simplifying first lets layouts meet; afterwards it merges their reshapes.
_PASSES = (
    simplify,
    propagate_layouts,
    simplify,
    fold_flattened_transposes,
    recognise_norms,
    fold_affine,
    fold_pads,
    narrow_early,
)


def optimize(graph: Graph, backends: Sequence[Backend], options: Options) -> Partition:
    """Divide `graph` among `backends`, which are in order of preference.

    The result's inputs and outputs match the graph's by position, in shape, type and quantization.
    """
    declared = graph.outputs
    graph = without_dead_layers(graph)
    if options.optimize:
        graph = _improved(graph)
    planned, graph = split_planned(hoist_planned(graph))
    graph = deliver_outputs(graph, declared)
    choices = assign(graph, backends) if options.threads is None else place(graph, backends, options)
    if options.optimize:
        graph, choices = fuse(graph, planned, choices)
    return partition(graph, planned, choices)


def _improved(graph: Graph) -> Graph:
    for improve in _PASSES:
        graph = improve(graph)
    return replace(graph, layers=tuple(map(_with_improved_bodies, graph.layers)))


def _with_improved_bodies(layer: Layer) -> Layer:
    if not isinstance(layer.op, Control):
        return layer
    return replace(layer, op=layer.op.with_graphs([_improved(body) for body in layer.op.graphs]))
