"""LSTM, GRU and RNN."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aio_armnn.expressions import Expr
from aio_armnn.expressions.functions import FUNCTIONS
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Gate
from aio_armnn.parsers.onnx.node import Node, choice, converts
from aio_armnn.parsers.onnx.operators.elementwise import FORMULAS

# The number of gates, and the default activations.
_CELLS = {"RNN": (1, ["Tanh"]), "GRU": (3, ["Sigmoid", "Tanh"]), "LSTM": (4, ["Sigmoid", "Tanh", "Tanh"])}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# Each function, and how many of alpha and beta it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Expr], int]] = {
    **{name.lower(): (FORMULAS[name], 0) for name in ("Sigmoid", "Softplus", "Softsign", "Tanh")},
    **{name.lower(): (FORMULAS[name], 1) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")},
    "relu": (FUNCTIONS["relu"], 0),
    "affine": (lambda x, alpha=1.0, beta=0.0: x * alpha + beta, 2),
    "hardsigmoid": (FORMULAS["HardSigmoid"], 2),
    "scaledtanh": (lambda x, alpha=1.0, beta=1.0: (x * beta).math("tanh") * alpha, 2),
}


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Any]:
    """The functions that have parameters use them up in order."""
    left = {"alpha": list(alphas), "beta": list(betas)}
    functions = []
    for name in names:
        function, count = choice(name.lower(), _ACTIVATIONS, "an activation")
        functions.append(
            partial(function, **{key: left[key].pop(0) for key in list(left)[:count] if left[key]})
        )
    return functions


@converts(*_CELLS)
def recurrent(
    node: Node,
    x: Tensor,
    weights: Tensor,
    feedback: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = 0,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    net = node.net
    count, defaults = _CELLS[node.operator]
    backwards = choice(direction, _DIRECTIONS, "direction")
    fits = weights.rank == 3 and weights.shape[0] == len(backwards)
    require(fits, f"expected weights for {len(backwards)} directions, got {weights.shape}")
    functions = _activations(activations or defaults * 2, activation_alpha, activation_beta)
    if layout:  # batch first
        x = net.transpose(x, (1, 0, 2))
        hidden, cell = (state and net.transpose(state, (1, 0, 2)) for state in (hidden, cell))

    def parts(tensor: Tensor | None, side: int, number: int) -> Sequence[Any]:
        return [None] * number if tensor is None else net.split(net.unstack(tensor)[side], number)

    runs: list[Sequence[Tensor]] = []
    for side, reverse in enumerate(backwards):
        bias, peephole = parts(biases, side, 2 * count), [*parts(peepholes, side, 3), None]
        gates = [
            Gate(w, r, bias[i], peephole[i], recurrent_bias=bias[count + i])
            for i, (w, r) in enumerate(
                zip(parts(weights, side, count), parts(feedback, side, count), strict=True)
            )
        ]
        own: Any = tuple(functions[side * len(defaults) : (side + 1) * len(defaults)])
        options: dict[str, Any] = {"gate_clip": clip, "lengths": lengths, "reverse": reverse}
        options["hidden"] = hidden and net.unstack(hidden)[side]
        if node.operator == "LSTM":  # ONNX's order is input, output, forget, cell
            ordered = gates[0], None if input_forget else gates[2], gates[3], gates[1]
            runs.append(
                net.lstm(x, *ordered, cell=cell and net.unstack(cell)[side], activations=own, **options)
            )
        elif node.operator == "GRU":
            runs.append(net.gru(x, *gates, reset_after=bool(linear_before_reset), activations=own, **options))
        else:
            runs.append(net.rnn(x, gates[0], activation=own[0], **options))
    sequences, *states = zip(*runs, strict=True)
    y = net.stack(sequences, 1)
    return [net.transpose(y, (2, 0, 1, 3)) if layout else y, *(net.stack(state, layout) for state in states)]
