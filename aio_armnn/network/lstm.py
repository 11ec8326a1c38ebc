"""The LSTM, in floats or in TFLite's integer form.

In integers, a gate's sum is int16 in steps of 2**-12, and so saturates at ±8 after each term. Gates, and
the function of the cell state, are int16 in steps of 2**-15.
"""

from collections.abc import Sequence

import numpy as np

from aio_armnn import dims
from aio_armnn.errors import ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.core import TensorLike
from aio_armnn.network.normalization import NormalizationLayers
from aio_armnn.network.recurrent import Function, Gate, RecurrentLayers, clipping
from aio_armnn.tensor import INT16, Quantization

_SUM = Quantization(2**-12)
_GATE = Quantization(2**-15)
_EPSILON = 1e-8  # of layer normalisation


def _stretch(gate: Gate) -> float:
    """What brings a normalised gate's own steps to those of `_SUM`. Normalising undoes it."""
    return 1.0 if gate.norm is None or not gate.scale else _SUM.scale / gate.scale


class LstmLayers(RecurrentLayers, NormalizationLayers):
    def lstm(
        self,
        x: TensorLike,
        input_gate: Gate | None,
        forget_gate: Gate | None,
        cell_gate: Gate,
        output_gate: Gate,
        *,
        hidden: "TensorLike | None" = None,
        cell: "TensorLike | None" = None,
        projection: "TensorLike | None" = None,
        projection_bias: "TensorLike | None" = None,
        cell_clip: float = 0,
        projection_clip: float = 0,
        gate_clip: float = 0,
        activations: Sequence[Function] = ("sigmoid", "tanh", "tanh"),
        lengths: "TensorLike | None" = None,
        reverse: bool = False,
        unprojected: Quantization | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden state of each step, the last one, and the last cell state.

        A missing input or forget gate is 1 less the other. `activations` are those of the gates, the cell's
        input and its output. A quantized `x` needs quantized weights, `hidden` and `cell`, and with a
        `projection` also the quantization of the `unprojected` state.
        """
        x = self._computable(self._sequence(x))
        named = {"input": input_gate, "forget": forget_gate, "cell": cell_gate, "output": output_gate}
        gates = {name: gate for name, gate in named.items() if gate is not None}
        require(input_gate or forget_gate, "expected an input gate, a forget gate or both")
        integer = x.quantization is not None
        sums, unit = (_SUM, _GATE) if integer else (None, None)
        weights, recurrent = (self._gate_matrix(list(gates.values()), own, integer) for own in (False, True))
        h, c = (
            self._state(hidden, x, recurrent.shape[0]),
            self._state(cell, x, weights.shape[1] // len(gates)),
        )
        if not integer:
            h, c, unprojected = self.dequantize(h), self.dequantize(c), None
        elif not (h.quantization and c.quantization and (projection is None or unprojected)):
            raise ModelError(
                "a quantized LSTM needs quantized `hidden` and `cell`, and `unprojected` to project"
            )
        biases = [self._bias(g) if g.norm is not None else self._gate_bias(g, x) for g in gates.values()]
        inputs = self.matmul(x, weights, self.concat(biases, 0), quantization=sums, dtype=INT16)

        def step(h: Tensor, c: Tensor, row: Tensor) -> list[Tensor]:
            own = self.matmul(h, recurrent)  # float32, as only the sum saturates
            totals = dict(
                zip(gates, self.split(self.add(own, row, quantization=sums), len(gates), 1), strict=True)
            )

            def opened(name: str, state: Tensor) -> Tensor:
                total = self._gate_sum(gates[name], totals[name], state)
                return self._activate(activations[name == "cell"], total, gate_clip, unit)

            shares = {name: opened(name, c) for name in gates if name in ("input", "forget")}
            if len(shares) == 1:
                other = self.sub(1 - _GATE.scale if integer else 1, *shares.values(), quantization=unit)
                shares = {"input": other, "forget": other} | shares
            kept = self.mul(c, shares["forget"], quantization=c.quantization)
            added = self.mul(opened("cell", c), shares["input"], quantization=c.quantization)
            c = self.add(kept, added, activation=clipping(cell_clip), quantization=c.quantization)
            shown = self._activate(activations[2], c, quantization=unit)
            stored = h.quantization if projection is None else unprojected
            y = self.mul(shown, opened("output", c), quantization=stored, dtype=h.dtype)
            if projection is not None:
                limits = clipping(projection_clip)
                y = self.fully_connected(
                    y, projection, projection_bias, activation=limits, quantization=h.quantization
                )
            return [y, c]

        outputs, h, c = self._recur(step, [h, c], inputs, lengths, reverse)
        return outputs, h, c

    def _gate_matrix(self, gates: Sequence[Gate], recurrent: bool, integer: bool) -> Tensor:
        """All the gates' weights side by side, as (inputs, gates * units)."""
        parts = [self.tensor(gate.recurrent if recurrent else gate.weights) for gate in gates]
        if not integer:
            return self.transpose(self._joined(parts), (1, 0))
        stored = self._joined([self.reinterpret(part, None) for part in parts])
        scales, zeros = [], []
        for gate, part in zip(gates, parts, strict=True):
            if part.quantization is None or part.quantization.axis not in (None, 0):
                raise ModelError(
                    f"a quantized LSTM needs weights with one scale or one per unit: {part.name!r}"
                )
            units = dims.fixed(part.shape[:1])
            scales.append(np.broadcast_to(part.quantization.scales, units) * _stretch(gate))
            zeros.append(np.broadcast_to(part.quantization.zero_points, units))
        return self.transpose(self.reinterpret(stored, Quantization(scales, zeros, 0)), (1, 0))

    def _gate_bias(self, gate: Gate, x: Tensor) -> Tensor:
        """As real values. Integers count in steps of the input's scale times the weights'."""
        scales = self.tensor(gate.weights).quantization
        parts = [self.tensor(part) for part in (gate.bias, gate.recurrent_bias) if part is not None]
        if x.quantization and scales:
            steps = Quantization(np.float32(x.quantization.scale) * np.array(scales.scales), axis=0)
            parts = [part if part.dtype.kind == "f" else self.reinterpret(part, steps) for part in parts]
        return self._bias(gate, *parts)

    def _gate_sum(self, gate: Gate, total: Tensor, cell: Tensor) -> Tensor:
        """What the peephole and layer normalisation make of a gate's sum."""
        stored = total.quantization
        if gate.peephole is not None:
            stretch = _stretch(gate) if stored else 1.0
            total = self.elementwise(
                lambda t, c, weight: t + c * (weight * stretch),
                total,
                cell,
                gate.peephole,
                quantization=stored,
            )
        if gate.norm is None:
            return total
        offsets = [self.tensor(part) for part in (gate.bias, gate.recurrent_bias) if part is not None]
        if stored and (scales := self.tensor(gate.norm).quantization):
            steps = Quantization(scales.scale * 2**-10)
            offsets = [part if part.dtype.kind == "f" else self.reinterpret(part, steps) for part in offsets]
        return self.layer_norm(
            total, gate.norm, self._bias(gate, *offsets), epsilon=_EPSILON, quantization=stored
        )
