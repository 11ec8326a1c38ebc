"""Compiling one graph into stages. A stage ends where the data decides what comes next, or its sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aio_armnn import dims
from aio_armnn.backend import Backend, Options
from aio_armnn.backend.own import DECISIONS, OWN
from aio_armnn.errors import BackendError, Error
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Control, Elementwise, MemCopy, Op, Spec
from aio_armnn.optimizer import Partition, Placement, Segment, optimize
from aio_armnn.optimizer.rewriter import without_dead_layers
from aio_armnn.runtime.drawing import Drawing


class Check(NamedTuple):
    """A layer with open dimensions, without its weights. Each plan validates it again."""

    name: str
    op: Op
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]


class CompiledSegment(NamedTuple):
    backend: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    name: str
    is_copy: bool
    data: Any  # from `Backend.compile`


class CompiledStage(NamedTuple):
    uses: tuple[str, ...]  # the open dimensions that its plans depend on
    planned: Graph
    checks: tuple[Check, ...]
    layers: int
    segments: tuple[CompiledSegment, ...]
    decision: Layer | None  # it follows the segments, and has lost its graphs to `bodies`
    bodies: tuple[CompiledGraph, ...]


class CompiledGraph(NamedTuple):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    stages: tuple[CompiledStage, ...]
    memories: dict[Tensor, str]
    watched: tuple[tuple[str, int], ...]  # for `debug=`: the layer and slot of each of the last outputs


class GraphCompiler:
    """Compiles a model's graph, and those of its branches and loops, for one list of backends."""

    def __init__(self, backends: Sequence[Backend], options: Options, watches: bool) -> None:
        self._backends, self._options, self._watches = backends, options, watches
        self._by_name = {backend.name: backend for backend in (*backends, OWN)}
        self.placement: list[Placement] = []
        self.drawing = Drawing()
        self.constants: set[Tensor] = set()

    def compile(self, graph: Graph, parent: Layer | None = None) -> CompiledGraph:
        layers = without_dead_layers(graph).layers if self._watches else ()
        watched = {y: (layer.name, slot) for layer in layers for slot, y in enumerate(layer.outputs)}
        graph = replace(graph, outputs=(*graph.outputs, *watched))
        partition = optimize(graph, self._backends, self._options)
        self.drawing.add(partition, parent)
        records = iter(partition.placement)
        stages: list[CompiledStage] = []
        segments: list[Segment] = []
        for segment in partition.segments:
            layers = segment.graph.layers
            placement = [next(records) for _ in layers]
            if isinstance(layers[0].op, DECISIONS):
                stages.append(self._stage(partition, segments, layers[0]))
                segments = []
            else:
                segments.append(segment)
                self.placement += placement
        if segments or not stages:
            stages.append(self._stage(partition, segments, None))
        return CompiledGraph(
            partition.inputs, partition.outputs, tuple(stages), partition.memories, tuple(watched.values())
        )

    def _stage(self, partition: Partition, segments: list[Segment], decision: Layer | None) -> CompiledStage:
        graphs = [segment.graph for segment in segments]
        deciding = () if decision is None else decision.inputs
        read = {*deciding, *(x for graph in graphs for x in graph.inputs)}
        constants = dict.fromkeys(x for x in deciding if x.value is not None)
        known = (*filter(read.__contains__, partition.planned.outputs), *constants)
        planned = without_dead_layers(replace(partition.planned, outputs=known))
        uses = planned.uses.union(*(graph.uses for graph in graphs)) - planned.binds
        layers = [layer for graph in graphs for layer in graph.layers]
        compiled = tuple(map(self._segment, segments))
        bodies: tuple[CompiledGraph, ...] = ()
        if decision is not None and isinstance(decision.op, Control):
            bodies = tuple(self.compile(body, decision) for body in decision.op.graphs)
            decision = replace(decision, op=decision.op.with_graphs(()))
        return CompiledStage(
            tuple(sorted(uses)), planned, _checks(layers), len(layers), compiled, decision, bodies
        )

    def _segment(self, segment: Segment) -> CompiledSegment:
        graph, backend = segment.graph, self._by_name[segment.backend]
        is_copy = isinstance(graph.layers[0].op, MemCopy)
        try:
            data = None if is_copy else backend.compile(graph, self._options)
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"{backend.name} failed to compile the model: {error!r}") from error
        self.constants.update(x for layer in graph.layers for x in layer.inputs if x.value is not None)
        name = graph.layers[0].name + (f" and {len(graph.layers) - 1} more" if graph.layers[1:] else "")
        return CompiledSegment(backend.name, graph.inputs, graph.outputs, name, is_copy, data)


def is_ours(op: Op) -> bool:
    return type(op).__module__.startswith("aio_armnn.")


def _checks(layers: Sequence[Layer]) -> tuple[Check, ...]:
    """Most layers of a deep model are like an earlier one, and then one check does for both."""
    checks: dict[object, Check] = {}
    for layer in layers:
        inputs, outputs = (tuple(x.spec for x in side) for side in (layer.inputs, layer.outputs))
        if layer.op.is_open or not all(dims.is_fixed(x.shape) for x in inputs):
            head = layer.parts.op  # a formula's steps have no say in shapes
            rule = None if isinstance(head, Elementwise) else head
            key = (rule, len(layer.parts.inputs), inputs, outputs) if is_ours(head) else layer
            checks.setdefault(key, Check(layer.name, layer.op, inputs, outputs))
    return tuple(checks.values())
