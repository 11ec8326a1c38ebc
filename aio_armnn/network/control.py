"""Branches and loops.

A body is a function that builds on the same network and returns a list of tensors. It may read any tensor
from outside. It may be called more than once, so it should do nothing but build.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.errors import InputError, ModelError, UnsupportedError
from aio_armnn.graph import Graph, Tensor
from aio_armnn.layers import If, Scan, While
from aio_armnn.layers.base import require, resized, symbols
from aio_armnn.layers.control import Fresh
from aio_armnn.network.core import TensorLike
from aio_armnn.network.measured import MeasuredLayers
from aio_armnn.tensor import BOOL, Quantization

Body: TypeAlias = Callable[..., Sequence[TensorLike]]


class ControlLayers(MeasuredLayers):
    def _trace(self, body: Body, parameters: Sequence[Tensor]) -> Graph:
        """What `body` builds. The graph's inputs are the parameters, then what it reads from outside."""
        outer, visible = self.layers, self._made
        self.layers, self._made = [], visible | set(parameters)
        self._depth += 1
        try:
            results = body(*parameters)
            require(isinstance(results, Sequence), f"expected a list from the body, got {results!r}")
            outputs = tuple(map(self.tensor, results))
            layers = tuple(self.layers)
        finally:
            self.layers, self._made = outer, visible
            self._depth -= 1
        read = dict.fromkeys([*(x for layer in layers for x in layer.inputs), *outputs])
        return Graph((*parameters, *(x for x in read if x in visible)), layers, outputs)

    def cond(self, predicate: TensorLike, then: Body, otherwise: Body) -> list[Tensor]:
        """The results of one of two bodies, which may differ in their sizes but not in rank or type.

        A body that raises `InputError` while it is built makes the calls that take it fail that way.
        """
        flag = self.scalar(predicate, BOOL)
        if flag.value is not None:
            return list(map(self.tensor, (then if flag.value else otherwise)()))
        graphs = []
        for body, other, taken in ((then, otherwise, True), (otherwise, then, False)):
            try:
                graphs.append(self._trace(body, ()))
            except InputError as error:
                self.check(self.elementwise("not", flag) if taken else flag, str(error))
                return list(map(self.tensor, other()))
        first, second = (graph.outputs for graph in graphs)
        _require_alike(first, second, "the two branches")
        inner = graphs[0].binds | graphs[1].binds
        fresh = tuple(
            Fresh(slot, axis, self._symbol())
            for slot, (a, b) in enumerate(zip(first, second, strict=True))
            for axis in range(a.rank)
            if a.shape[axis] != b.shape[axis] or symbols(a.shape[axis]) & inner
        )
        shared = tuple(dict.fromkeys(graphs[0].inputs + graphs[1].inputs))
        op = If(graphs=tuple(replace(g, inputs=shared) for g in graphs), outer=_outer(graphs), fresh=fresh)
        return list(self.add_layer(op, flag, *shared, quantization=[y.quantization for y in first]))

    def scan(
        self,
        body: Body,
        states: Sequence[TensorLike],
        sequences: Sequence[TensorLike],
        *,
        reverse: bool = False,
    ) -> list[Tensor]:
        """Run `body(*states, *slices) -> [*states, *outputs]` along the first axis of the sequences.

        The result is the last states, then each output stacked in the order of the sequences.
        """
        starts, rows = list(map(self.tensor, states)), [self._whole(self.tensor(x)) for x in sequences]
        require(
            rows and all(x.rank for x in rows), "expected at least one sequence, with an axis to run along"
        )
        if all(x.shape[0] == 1 for x in rows):  # a streaming model's one step needs no loop
            results = list(map(self.tensor, body(*starts, *(self.squeeze(x, 0) for x in rows))))
            _require_states(starts, results)
            return [*results[: len(starts)], *(self.expand_dims(y, 0) for y in results[len(starts) :])]
        parameters = [*map(_parameter, starts), *(_parameter(x, x.shape[1:]) for x in rows)]
        graph = self._trace(body, parameters)
        _require_states(starts, graph.outputs)
        steady = all(a.shape == b.shape for a, b in zip(starts, graph.outputs, strict=False))
        if graph.binds or not steady:
            return self._scan_step_by_step(body, starts, rows, reverse)
        op = Scan(
            graphs=(graph,), outer=_outer([graph]), states=len(starts), sequences=len(rows), reverse=reverse
        )
        inputs = *starts, *rows, *graph.inputs[len(parameters) :]
        return list(self.add_layer(op, *inputs, quantization=_stacked_scales(graph.outputs, len(starts))))

    def _scan_step_by_step(
        self, body: Body, states: list[Tensor], rows: list[Tensor], reverse: bool
    ) -> list[Tensor]:
        """A scan whose sizes change from step to step."""
        length = rows[0].shape[0]
        rows = [self.reshape(x, resized(x.shape, 0, length)) for x in rows]
        rows = [self.reverse(x, 0) for x in rows] if reverse else rows

        def step(index: Tensor, *carried: Tensor) -> list[TensorLike]:
            return [self.add(index, 1), *body(*carried, *(self.gather(x, index) for x in rows))]

        count = self.scalar(length)
        _, *results = self.while_loop(lambda i, *_: self.elementwise("less", i, count), step, [0, *states])
        stacked = [self.reshape(y, resized(y.shape, 0, length)) for y in results[len(states) :]]
        return [*results[: len(states)], *(self.reverse(y, 0) if reverse else y for y in stacked)]

    def while_loop(
        self, condition: Callable[..., TensorLike], body: Body, states: Sequence[TensorLike]
    ) -> list[Tensor]:
        """Run `body(*states) -> [*states, *outputs]` for as long as `condition(*states)` is true.

        The result is the last states, then each output stacked. States may change their sizes.
        """
        starts = list(map(self.tensor, states))

        def step(*carried: Tensor) -> list[Tensor]:
            results = list(map(self.tensor, body(*carried)))
            _require_states(starts, results)
            return [self.scalar(condition(*results[: len(starts)]), BOOL), *results]

        graph, fresh = self._trace_until_steady(step, starts)
        varying = graph.binds | {entry.symbol for entry in fresh}
        results = graph.outputs[1:]
        for slot in range(len(starts), len(results)):
            axes = [1 + axis for axis, size in enumerate(results[slot].shape) if symbols(size) & varying]
            fresh += [Fresh(slot, axis, self._symbol()) for axis in (0, *axes)]
        outer = tuple(entry for entry in _outer([graph]) if entry[0] not in varying)
        op = While(graphs=(graph,), outer=outer, fresh=tuple(fresh), states=len(starts))
        inputs = self.scalar(condition(*starts), BOOL), *starts, *graph.inputs[len(starts) :]
        return list(self.add_layer(op, *inputs, quantization=_stacked_scales(results, len(starts))))

    def _trace_until_steady(self, step: Body, starts: Sequence[Tensor]) -> tuple[Graph, list[Fresh]]:
        """Trace a step again and again, each time with the axes open that it was seen to change."""
        shapes = [x.shape for x in starts]
        fresh: dict[tuple[int, int], Fresh] = {}
        while True:
            graph = self._trace(step, list(map(_parameter, starts, shapes)))
            changed = [
                (slot, axis)
                for slot, shape in enumerate(shapes)
                for axis, size in enumerate(shape)
                if size != graph.outputs[1 + slot].shape[axis] and (slot, axis) not in fresh
            ]
            if not changed:
                return graph, list(fresh.values())
            for slot, axis in changed:
                fresh[slot, axis] = Fresh(slot, axis, self._symbol())
                shapes[slot] = resized(shapes[slot], axis, dims.named(fresh[slot, axis].symbol))


def _parameter(like: Tensor, shape: Shape | None = None) -> Tensor:
    return Tensor(like.name, like.shape if shape is None else shape, like.dtype, like.quantization)


def _outer(graphs: Sequence[Graph]) -> tuple[tuple[str, Dim], ...]:
    return tuple((name, dims.named(name)) for name in sorted({name for g in graphs for name in g.uses}))


def _stacked_scales(results: Sequence[Tensor], states: int) -> list[Quantization | None]:
    """The quantization of a loop's outputs: stacking moves the axis of channels."""
    return [
        q.along(q.axis + 1) if q and q.axis is not None and slot >= states else q
        for slot, q in enumerate(y.quantization for y in results)
    ]


def _require_states(states: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    _require_alike(states, results[: len(states)], "the states before and after a step")


def _require_alike(first: Sequence[Tensor], second: Sequence[Tensor], what: str) -> None:
    kinds = [[(x.dtype.name, x.quantization) for x in side] for side in (first, second)]
    if kinds[0] != kinds[1]:
        raise ModelError(f"expected the same types and scales for {what}, got {kinds[0]} and {kinds[1]}")
    for a, b in zip(first, second, strict=True):
        if a.rank != b.rank:
            raise UnsupportedError(f"expected the same rank for {what}, got {a.shape} and {b.shape}")
