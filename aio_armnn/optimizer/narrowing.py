"""Narrows values before they are moved: fewer bytes move, and the formula can join what computes them."""

from dataclasses import replace

from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Concat, Elementwise, Reshape, Transpose
from aio_armnn.optimizer.rewriter import Rewriter, may_absorb


def narrow_early(graph: Graph) -> Graph:
    edit = Rewriter(graph)

    def mover(x: Tensor, formula: Layer) -> Layer | None:
        """The layer that makes `x` by moving values, if nothing else needs them as they are."""
        maker = edit.producers.get(x)
        if maker is None or len(graph.consumers.get(x, ())) != 1 or x in graph.outputs:
            return None
        moves = isinstance(maker.op, Reshape | Transpose | Concat)
        return maker if moves and may_absorb(maker, formula) else None

    def narrowed(x: Tensor, formula: Layer, name: str) -> Tensor:
        if (maker := mover(x, formula)) is None:
            inputs = [x if y.value is None else _scalar(y) for y in formula.inputs]
            return edit.keep(Layer.build(name, formula.op, inputs, hint=formula.hint)).output
        parts = [narrowed(y, formula, f"{name}:{n}" if n else name) for n, y in enumerate(maker.inputs)]
        return edit.keep(Layer.build(maker.name, maker.op, parts, hint=maker.hint)).output

    for layer in edit:
        if (x := _wide_input(layer)) is not None and mover(x, layer) is not None:
            edit.substitute(layer.output, narrowed(x, layer, layer.name))
        else:
            edit.keep(layer)
    return edit.finish()


def _wide_input(layer: Layer) -> Tensor | None:
    """The input of a formula that treats all its values alike, and stores them in fewer bytes."""
    varying = [x for x in layer.inputs if x.value is None]
    alike = len(varying) == 1 and all(x.value is None or x.value.size == 1 for x in layer.inputs)
    if not isinstance(layer.op, Elementwise) or not alike or varying[0].shape != layer.output.shape:
        return None
    return varying[0] if layer.output.dtype.itemsize < varying[0].dtype.itemsize else None


def _scalar(constant: Tensor) -> Tensor:
    assert constant.value is not None
    return replace(constant, shape=(), value=constant.value.reshape(()))
