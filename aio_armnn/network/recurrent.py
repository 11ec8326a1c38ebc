"""Recurrent layers, as scans. Sequences are (time, batch, features).

The inputs of all steps and gates are multiplied at once, before the loop. A step is then one product
with the hidden state, and elementwise layers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from aio_armnn.dims import Dim
from aio_armnn.expressions import Expr
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.control import ControlLayers
from aio_armnn.network.core import TensorLike
from aio_armnn.network.dense import DenseLayers
from aio_armnn.network.quantized import Activation
from aio_armnn.tensor import Quantization

Function: TypeAlias = str | Callable[..., Expr]


@dataclass(frozen=True)
class Gate:
    """`x @ weights.T + hidden @ recurrent.T + bias + recurrent_bias`. The other fields are the LSTM's."""

    weights: TensorLike
    recurrent: TensorLike
    bias: "TensorLike | None" = None
    peephole: "TensorLike | None" = None  # adds the cell state times this
    norm: "TensorLike | None" = None  # normalises the sum and multiplies it by this, before the bias
    recurrent_bias: "TensorLike | None" = None
    scale: float | None = None  # the step of an integer sum that is normalised


def clipping(limit: float) -> Activation:
    """A limit of 0 is none."""
    require(limit >= 0, f"expected a clip of 0 or more, got {limit}")
    return (-limit, limit) if limit else None


class RecurrentLayers(DenseLayers, ControlLayers):
    def _sequence(self, x: TensorLike) -> Tensor:
        x = self.tensor(x)
        require(x.rank == 3, f"expected (time, batch, features), got {x.shape}")
        return x

    def _joined(self, parts: Sequence[TensorLike]) -> Tensor:
        """Several gates' matrices as one, in floats."""
        matrices = [self.dequantize(part) for part in parts]
        shapes = [matrix.shape for matrix in matrices]
        require(
            len(set(shapes)) == 1 and len(shapes[0]) == 2,
            f"expected like matrices for all gates, got {shapes}",
        )
        return self.concat(matrices, 0)

    def _bias(self, gate: Gate, *parts: "TensorLike | None") -> Tensor:
        """The sum of the parts that are given."""
        weights = self.dequantize(gate.weights)
        total = self.fill(weights.shape[:1], 0, weights.dtype)
        for part in parts:
            total = total if part is None else self.add(total, part)
        return total

    def _state(self, given: "TensorLike | None", x: Tensor, width: Dim) -> Tensor:
        """The first state for the sequence `x`: zeros, unless it is given."""
        shape = (x.shape[1], width)
        return self.fill(shape, 0, x.dtype) if given is None else self.reshape(self._computable(given), shape)

    def _recur(
        self,
        step: Callable[..., list[Tensor]],
        states: list[Tensor],
        inputs: Tensor,
        lengths: "TensorLike | None",
        reverse: bool,
    ) -> list[Tensor]:
        """The hidden state of each step, then the last states. `step(*states, input)` gives the next ones."""

        def plain(*arguments: Tensor) -> list[Tensor]:
            following = step(*arguments)
            return [*following, following[0]]

        def masked(*arguments: Tensor) -> list[Tensor]:
            *before, row, live = arguments
            following = step(*before, row)

            def pick(new: Tensor, old: TensorLike) -> Tensor:
                return self.elementwise("where", live, new, old, quantization=new.quantization)

            return [*map(pick, following, before), pick(following[0], 0)]

        sequences = [inputs]
        if lengths is not None:
            ends = self.reshape(self.cast(lengths, np.int64), (inputs.shape[1], 1))
            sequences.append(self.elementwise("less", self._coordinate((inputs.shape[0], 1, 1), 0), ends))
        *last, outputs = self.scan(plain if lengths is None else masked, states, sequences, reverse=reverse)
        return [outputs, *last]

    def _activate(
        self, function: Function, x: Tensor, clip: float = 0, quantization: Quantization | None = None
    ) -> Tensor:
        if limits := clipping(clip):
            x = self.elementwise("identity", x, activation=limits, quantization=x.quantization)
        return self.elementwise(function, x, quantization=quantization)

    def rnn(
        self,
        x: TensorLike,
        gate: Gate,
        *,
        hidden: "TensorLike | None" = None,
        gate_clip: float = 0,
        activation: Function = "tanh",
        lengths: "TensorLike | None" = None,
        reverse: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The hidden state of each step, and the last one. Steps beyond a row's `lengths` give zeros."""
        x = self.dequantize(self._sequence(x))
        inputs = self.fully_connected(x, gate.weights, self._bias(gate, gate.bias, gate.recurrent_bias))
        matrix = self.transpose(self._joined([gate.recurrent]), (1, 0))

        def step(h: Tensor, row: Tensor) -> list[Tensor]:
            return [self._activate(activation, self.add(self.matmul(h, matrix), row), gate_clip)]

        outputs, last = self._recur(step, [self._state(hidden, x, matrix.shape[0])], inputs, lengths, reverse)
        return outputs, last

    def gru(
        self,
        x: TensorLike,
        update_gate: Gate,
        reset_gate: Gate,
        new_gate: Gate,
        *,
        hidden: "TensorLike | None" = None,
        reset_after: bool = False,
        gate_clip: float = 0,
        activations: Sequence[Function] = ("sigmoid", "tanh"),
        lengths: "TensorLike | None" = None,
        reverse: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """As `rnn`. With `reset_after`, the reset gate scales the recurrent product, not the state."""
        x = self.dequantize(self._sequence(x))
        gates = update_gate, reset_gate, new_gate
        weights = self._joined([gate.weights for gate in gates])
        inputs = self.fully_connected(x, weights, self.concat([self._bias(g, g.bias) for g in gates], 0))
        matrix = self.transpose(self._joined([gate.recurrent for gate in gates]), (1, 0))
        bias = self.concat([self._bias(gate, gate.recurrent_bias) for gate in gates], 0)
        units = matrix.shape[0]
        parts = [2 * units, units]
        matrices, biases = self.split(matrix, parts, 1), self.split(bias, parts)

        def step(h: Tensor, row: Tensor) -> list[Tensor]:
            given, given_new = self.split(row, parts, 1)
            if reset_after:
                own, own_new = self.split(self.matmul(h, matrix, bias), parts, 1)
            else:
                own = self.matmul(h, matrices[0], biases[0])
            update, reset = self.split(self._activate(activations[0], self.add(own, given), gate_clip), 2, 1)
            if reset_after:
                own_new = self.mul(own_new, reset)
            else:
                own_new = self.matmul(self.mul(h, reset), matrices[1], biases[1])
            new = self._activate(activations[1], self.add(own_new, given_new), gate_clip)
            return [self.elementwise(lambda z, n, old: (1 - z) * n + z * old, update, new, h)]

        outputs, last = self._recur(step, [self._state(hidden, x, units)], inputs, lengths, reverse)
        return outputs, last
