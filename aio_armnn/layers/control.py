"""Layers that run other graphs. Whatever such a graph reads, apart from constants, is one of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.errors import InputError
from aio_armnn.layers.base import Op, Spec, require, symbols
from aio_armnn.tensor import BOOL, Array

if TYPE_CHECKING:
    from aio_armnn.graph import Graph, Tensor


class Fresh(NamedTuple):
    """An axis of an output whose size is known only once the layer has run."""

    slot: int
    axis: int
    symbol: str


@dataclass(frozen=True, kw_only=True)
class Control(Op):
    graphs: tuple[Graph, ...]
    outer: tuple[tuple[str, Dim], ...] = ()  # the open dimensions that the graphs share with their parent
    fresh: tuple[Fresh, ...] = ()

    def with_graphs(self, graphs: Sequence[Graph]) -> Self:
        """This op with graphs that have the same inputs and outputs, such as optimized ones."""
        return replace(self, graphs=tuple(graphs))

    @property
    def binds(self) -> tuple[str, ...]:
        return tuple(entry.symbol for entry in self.fresh)

    def measured(self, *outputs: Array) -> dict[str, int]:
        return {symbol: outputs[slot].shape[axis] for slot, axis, symbol in self.fresh}

    @property
    def sizes(self) -> dict[str, int]:
        """The outer sizes, once they are bound."""
        return {name: dims.evaluate(size, {}) for name, size in self.outer}

    def _size(self, size: Dim) -> Dim:
        known = dims.is_fixed(value for _, value in self.outer)
        return dims.evaluate(size, self.sizes) if known and symbols(size) <= set(self.sizes) else size

    def _require_fit(self, given: Sequence[Spec], wanted: Sequence[Tensor]) -> None:
        require(len(given) == len(wanted), f"expected {len(wanted)} tensors for the body, got {len(given)}")
        for (shape, dtype), tensor in zip(given, wanted, strict=True):
            own = tuple(map(self._size, tensor.shape))
            fits = len(shape) == len(own) and not any(map(dims.differ, map(self._size, shape), own))
            require(fits and dtype == tensor.dtype, f"expected {tensor.dtype} {own}, got {dtype} {shape}")

    def _outputs(self, tensors: Sequence[Tensor], stacked: int = 0, steps: Dim = 0) -> tuple[Spec, ...]:
        """The layer's outputs, given a graph's; the last `stacked` of them gain an axis of `steps`."""
        shapes = [list(map(self._size, tensor.shape)) for tensor in tensors]
        for shape in shapes[len(shapes) - stacked :]:
            shape.insert(0, steps)
        for slot, axis, symbol in self.fresh:
            shapes[slot][axis] = dims.named(symbol)
        return tuple(Spec(tuple(shape), tensor.dtype) for shape, tensor in zip(shapes, tensors, strict=True))

    @property
    def folds(self) -> bool:
        inner = (layer.op for graph in self.graphs for layer in graph.layers)
        return super().folds and all(op.folds or op.binds for op in inner)


def _require_flag(flag: Spec) -> None:
    require(flag == ((), BOOL), f"expected one boolean as the condition, got {flag.dtype} {flag.shape}")


def stack_steps(steps: Sequence[Sequence[Array]], specs: Sequence[Spec]) -> list[Array]:
    """Each output's values from all the steps. With no steps, sizes that one would have told are 0."""
    if not steps:
        return [np.empty([n if isinstance(n, int) else 0 for n in shape], dtype) for shape, dtype in specs]
    columns = list(zip(*steps, strict=True))
    for column in columns:
        if len(shapes := {array.shape for array in column}) > 1:
            raise InputError(f"expected an output of one shape in every step, got {sorted(shapes)}")
    return [np.stack(column) for column in columns]


@dataclass(frozen=True, kw_only=True)
class If(Control):
    """Runs the first graph if the first input is true, or else the second, on the other inputs.

    Only the graph that runs must be valid for the call's sizes.
    """

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        _require_flag(inputs[0])
        for graph in self.graphs:
            self._require_fit(inputs[1:], graph.inputs)
        then, otherwise = (self._outputs(graph.outputs) for graph in self.graphs)
        require(then == otherwise, f"expected branches with like results, got {then} and {otherwise}")
        return then

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return tuple(self.graphs[0 if inputs[0] else 1].compute(inputs[1:], self.sizes))


@dataclass(frozen=True, kw_only=True)
class Scan(Control):
    """Runs its graph once for each index along the first axis of the sequences.

    Inputs: states, sequences, and tensors that every step reads. The graph takes the same, with one
    slice of each sequence. It gives the next states, in the same shapes, and then outputs to be stacked.
    With `reverse` the steps go from last to first, and each output stays at the index of its slice.
    """

    states: int
    sequences: int
    reverse: bool = False

    @property
    def body(self) -> Graph:
        return self.graphs[0]

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        end = self.states + self.sequences
        sequences = inputs[self.states : end]
        require(sequences and all(x.shape for x in sequences), "expected at least one sequence, with an axis")
        steps: Shape = tuple(x.shape[0] for x in sequences)
        require(not any(dims.differ(n, steps[0]) for n in steps), f"expected equal lengths, got {steps}")
        slices = [Spec(x.shape[1:], x.dtype) for x in sequences]
        self._require_fit([*inputs[: self.states], *slices, *inputs[end:]], self.body.inputs)
        self._require_fit(inputs[: self.states], self.body.outputs[: self.states])
        if self.outer and not self.is_open:
            self.body.check(self.sizes)
        return self._outputs(self.body.outputs, len(self.body.outputs) - self.states, steps[0])

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        end = self.states + self.sequences
        states, sequences = list(inputs[: self.states]), inputs[self.states : end]
        order = -1 if self.reverse else 1
        steps = []
        for index in range(len(sequences[0]))[::order]:
            slices = [sequence[index, ...] for sequence in sequences]
            results = self.body.compute([*states, *slices, *inputs[end:]], self.sizes)
            states = results[: self.states]
            steps.append(results[self.states :])
        return (*states, *stack_steps(steps[::order], self.infer(*map(Spec.of, inputs))[self.states :]))


@dataclass(frozen=True, kw_only=True)
class While(Control):
    """Runs its graph for as long as a flag is true.

    Inputs: the flag, states, and tensors that every step reads. The graph takes all but the flag, and gives
    the next flag, the next states, and outputs to be stacked. An axis of a state may change its size from
    step to step: it is then `fresh`, and the graph knows it by the same symbol.
    """

    states: int

    @property
    def body(self) -> Graph:
        return self.graphs[0]

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        flag, *results = self.body.outputs
        _require_flag(inputs[0])
        _require_flag(flag.spec)
        self._require_fit(inputs[1:], self.body.inputs)
        stacked = results[self.states :]
        return self._outputs([*self.body.inputs[: self.states], *stacked], len(stacked))

    def state_sizes(self, states: Sequence[Array]) -> dict[str, int]:
        """The size of each axis of the states that changes from step to step."""
        return {name: states[slot].shape[axis] for slot, axis, name in self.fresh if slot < self.states}

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        going, *states = inputs[: 1 + self.states]
        steps = []
        while going:
            own = self.state_sizes(states)
            going, *results = self.body.compute([*states, *inputs[1 + self.states :]], self.sizes | own)
            states = results[: self.states]
            steps.append(results[self.states :])
        return (*states, *stack_steps(steps, self.infer(*map(Spec.of, inputs))[self.states :]))
