"""Recurrent cells. Their state is in variable tensors, which they read as inputs and then update."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tflite import ActivationFunctionType, LSTMKernelType

from aio_armnn.dims import Dim
from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import Expr
from aio_armnn.expressions.functions import sigmoid
from aio_armnn.graph import Tensor
from aio_armnn.network import Gate
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import Quantization

_ACTIVATIONS: dict[int, str | Callable[[Expr], Expr]] = {
    ActivationFunctionType.NONE: "identity",
    ActivationFunctionType.RELU: "relu",
    ActivationFunctionType.RELU_N1_TO_1: lambda x: x.clip(-1, 1),
    ActivationFunctionType.RELU6: "relu6",
    ActivationFunctionType.TANH: "tanh",
}
_PEEPHOLES = {0: 8, 1: 9, 3: 10}  # by gate, from the first weights; the cell gate has none


class Layout(NamedTuple):
    """Where a cell's tensors start among the operator's inputs."""

    weights: int
    state: int
    norms: int | None = None


def _activation(node: Node) -> str | Callable[[Expr], Expr]:
    code = node.option("FusedActivationFunction")
    if code not in _ACTIVATIONS:
        raise UnsupportedError(f"expected tanh or an activation of the ReLU family, got number {code}")
    return _ACTIVATIONS[code]


def _time_first(node: Node, x: Tensor) -> Tensor:
    """From the file's order of axes, or back to it."""
    return x if node.option("TimeMajor") else node.net.transpose(x, (1, 0, 2))


def _intermediate(node: Node, position: int) -> Quantization | None:
    """An integer LSTM's scale for one of its four gates, or for its output before the projection."""
    tensors, indices = node.conversion.model.subgraphs[node.subgraph].tensors, node.operator.intermediates
    return tensors[indices[position]].quantization if position < len(indices) else None


def _optional_weights(node: Node, position: int) -> Tensor | None:
    """Old files leave a tensor out by making it empty."""
    given = node.optional(position)
    return None if given is None or given.shape[:1] == (0,) else node.weights(position)


def _gate(node: Node, layout: Layout, gate: int) -> Gate:
    first, sums = layout.weights, _intermediate(node, gate)
    return Gate(
        node.weights(first + gate),
        node.weights(first + 4 + gate),
        bias=node[first + 11 + gate],
        peephole=_optional_weights(node, first + _PEEPHOLES[gate]) if gate in _PEEPHOLES else None,
        norm=None if layout.norms is None else node.optional(layout.norms + gate),
        scale=sums.scale if sums else None,
    )


def _state(node: Node, position: int, x: Tensor, width: Dim) -> Tensor:
    return node.net.reshape(node[position], (x.shape[1], width))


def _lstm(node: Node, x: Tensor, layout: Layout, *, reverse: bool = False) -> Tensor:
    if node.option("DiagonalRecurrentTensors"):
        raise UnsupportedError("expected recurrent matrices, got diagonals")
    coupled = _optional_weights(node, layout.weights) is None
    units, width = node[layout.weights + 7].shape
    outputs, hidden, cell = node.net.lstm(
        x,
        None if coupled else _gate(node, layout, 0),
        *(_gate(node, layout, gate) for gate in (1, 2, 3)),
        hidden=_state(node, layout.state, x, width),
        cell=_state(node, layout.state + 1, x, units),
        projection=_optional_weights(node, layout.weights + 15),
        projection_bias=_optional_weights(node, layout.weights + 16),
        cell_clip=node.option("CellClip"),
        projection_clip=node.option("ProjClip"),
        activations=("sigmoid", _activation(node), _activation(node)),
        reverse=reverse,
        unprojected=_intermediate(node, 4),
    )
    node.update(layout.state, hidden)
    node.update(layout.state + 1, cell)
    return outputs


def _rnn(node: Node, x: Tensor, first: int, *, reverse: bool = False) -> Tensor:
    gate = Gate(node.weights(first), node.weights(first + 1), node[first + 2])
    start = _state(node, first + 3, x, node[first].shape[0])
    outputs, hidden = node.net.rnn(x, gate, hidden=start, activation=_activation(node), reverse=reverse)
    node.update(first + 3, hidden)
    return outputs


def _one_step(node: Node, cell: Callable[[Tensor], Tensor]) -> Tensor:
    return node.net.squeeze(cell(node.net.expand_dims(node[0], 0)), 0)


def _one_way(node: Node, cell: Callable[[Tensor], Tensor]) -> Tensor:
    return _time_first(node, cell(_time_first(node, node[0])))


def _both_ways(node: Node, auxiliary: int, cell: Callable[[Tensor, bool], Tensor]) -> list[Tensor]:
    """An auxiliary input without weights of its own is what the backward cell reads."""
    if any(_optional_weights(node, position) for position in range(auxiliary + 1, len(node.inputs))):
        raise UnsupportedError("expected no weights for the auxiliary input")
    forward = _time_first(node, node[0])
    backward = _time_first(node, node[auxiliary]) if node.optional(auxiliary) else forward
    outputs = [_time_first(node, cell(forward, False)), _time_first(node, cell(backward, True))]
    return [node.net.concat(outputs, -1)] if node.option("MergeOutputs") else outputs


def lstm(node: Node) -> Tensor | Sequence[Tensor]:
    if node.option("KernelType") == LSTMKernelType.BASIC:
        return _basic_lstm(node)
    return _one_step(node, lambda x: _lstm(node, x, Layout(1, 18, 20)))


def _basic_lstm(node: Node) -> list[Tensor]:
    """One matrix for all gates. The state is an ordinary input and output, and two temporaries show."""
    net = node.net
    stored: list[dict[str, Any]] = [{"quantization": y.quantization, "dtype": y.dtype} for y in node.outputs]
    joined = net.concat([node[0], node[1]], -1)
    sums = net.fully_connected(joined, node[2], node[3], **stored[3])
    admit, new, keep, show = net.split(sums, 4, -1)

    def next_cell(admit: Expr, new: Expr, keep: Expr, cell: Expr) -> Expr:
        return sigmoid(admit) * new.math("tanh") + sigmoid(keep) * cell

    cell = net.elementwise(next_cell, admit, new, keep, node[4], **stored[1])
    hidden = net.elementwise(lambda show, cell: sigmoid(show) * cell.math("tanh"), show, cell, **stored[0])
    return [hidden, cell, joined, sums]


def bidirectional_lstm(node: Node) -> list[Tensor]:
    layouts = Layout(1, 35), Layout(18, 37)
    return _both_ways(node, 39, lambda x, back: _lstm(node, x, layouts[back], reverse=back))


def bidirectional_rnn(node: Node) -> list[Tensor]:
    return _both_ways(node, 9, lambda x, back: _rnn(node, x, 5 if back else 1, reverse=back))


def svdf(node: Node) -> Tensor:
    """Each filter projects the input to one number, remembers its last few, and weighs them over time."""
    net, x, state = node.net, node[0], node[4]
    time_weights = net.dequantize(node.weights(2))
    filters, memory = time_weights.shape
    newest = net.fully_connected(x, node.weights(1), quantization=state.quantization, dtype=state.dtype)
    older = net.slice_axis(net.reshape(state, (x.shape[0], filters, memory)), 2, 1, memory - 1)
    history = net.concat([older, net.expand_dims(newest, 2)], 2)
    node.update(4, history)
    units = filters // node.option("Rank")
    total = net.reduce("sum", net.reshape(net.mul(history, time_weights), (x.shape[0], units, -1)), 2)
    total = total if node.optional(3) is None else net.add(total, node[3])
    function = "identity" if x.quantization else _activation(node)  # LiteRT's integer kernel applies none
    return net.elementwise(function, total, quantization=node.quantization, dtype=node.dtype)


CONVERTERS: dict[str, Converter] = {
    "LSTM": lstm,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda node: _one_way(node, lambda x: _lstm(node, x, Layout(1, 18, 20))),
    "BIDIRECTIONAL_SEQUENCE_LSTM": bidirectional_lstm,
    "RNN": lambda node: _one_step(node, lambda x: _rnn(node, x, 1)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda node: _one_way(node, lambda x: _rnn(node, x, 1)),
    "BIDIRECTIONAL_SEQUENCE_RNN": bidirectional_rnn,
    "SVDF": svdf,
}
