"""Layer and RMS normalisation, which older exporters spell out as up to seven layers."""

from typing import NamedTuple

from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Elementwise, Normalize, Reduce
from aio_armnn.optimizer.rewriter import Rewriter
from aio_armnn.tensor import FLOAT32


class _Operation(NamedTuple):
    name: str
    operands: tuple[Tensor | float, ...]


def _operation(layer: Layer | None) -> _Operation:
    """What a layer does, where that is one primitive or the mean of the last axis."""
    if layer is not None and layer.op == Reduce("mean", (layer.output.rank - 1,)):
        return _Operation("mean", layer.inputs)
    if layer is not None and isinstance(layer.op, Elementwise) and layer.op.formula.steps:
        *constants, last = layer.op.formula.steps
        if all(step.op == "const" for step in constants):
            values: tuple[Tensor | float, ...] = (
                *layer.inputs,
                *(float(step.detail.values[0]) for step in constants),
            )
            return _Operation(last.op, tuple(values[position] for position in last.args))
    return _Operation("", ())


def recognise_norms(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)

    def operands(x: Tensor | float, name: str) -> tuple[Tensor | float, ...]:
        """Those from which `x` is made, if by that operation."""
        found = _operation(rewriter.producers.get(x) if isinstance(x, Tensor) else None)
        return found.operands if found.name == name else ()

    def epsilon(divisor: Tensor | float, x: Tensor) -> float | None:
        """Of `sqrt(mean(x * x) + epsilon)`, if that is the divisor."""
        for total in operands(divisor, "sqrt"):
            match operands(total, "add"):
                case (Tensor() as mean, float(small)) | (float(small), Tensor() as mean) if small >= 0:
                    for square in operands(mean, "mean"):
                        if operands(square, "mul") == (x, x) or operands(square, "pow") == (x, 2):
                            return small
        return None

    for layer in rewriter:
        match _operation(layer):
            case ("div", (Tensor() as x, divisor)) if x.dtype == FLOAT32 and x.shape == layer.output.shape:
                if (small := epsilon(divisor, x)) is not None:
                    match operands(x, "sub"):
                        case (Tensor() as raw, mean) if operands(mean, "mean") == (raw,):
                            layer = Layer(layer.name, Normalize(small), (raw,), layer.outputs, layer.hint)
                        case _:
                            layer = Layer(
                                layer.name, Normalize(small, False), (x,), layer.outputs, layer.hint
                            )
        rewriter.keep(layer)
    return rewriter.finish()
