"""Which kernel computes each kind of layer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aio_armnn import layers
from aio_armnn.graph import Layer
from aio_armnn.tensor import FLOAT16, INT32
from aio_armnn_cpu import views
from aio_armnn_cpu.codegen.render import obstacle
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.irregular.kernels import nms, scatter, top_k
from aio_armnn_cpu.kernels.elementwise import copy, elementwise
from aio_armnn_cpu.kernels.gather import gather
from aio_armnn_cpu.kernels.normalize import normalize
from aio_armnn_cpu.kernels.ordering import arg_reduce, cumulative
from aio_armnn_cpu.kernels.reduction import pool, reduce, softmax
from aio_armnn_cpu.kernels.resample import resample
from aio_armnn_cpu.lowering import Lowering, Rule
from aio_armnn_cpu.scan import scan


def _elementwise(lowering: Lowering, layer: Layer) -> None:
    assert isinstance(layer.op, layers.Elementwise)
    operands = list(map(lowering.rows, layer.inputs))
    elementwise(lowering.assembly, Result.of(layer.op.formula, operands, lowering.output(layer.output)))


def _view(lowering: Lowering, layer: Layer) -> None:
    source = layer.inputs[0]
    view = views.result_of(layer, lowering.view(source)) or lowering.input(source).reshape(layer.output.shape)
    lowering.alias(layer.output, view)


def _concat(lowering: Lowering, layer: Layer) -> None:
    for x, part in zip(layer.inputs, views.parts_of(layer, lowering.output(layer.output)), strict=True):
        source = lowering.view(x)
        lowering.move(source.view(part.shape, source.strides), part)


def _pad(lowering: Lowering, layer: Layer) -> None:
    assert isinstance(layer.op, layers.Pad)
    output = lowering.output(layer.output)
    for source, shape, _, write in layer.op.moves(*(x.shape for x in layer.inputs)):
        part = output.view(shape, write.strides, write.offset)
        copy(lowering.assembly, lowering.view(layer.inputs[source]).broadcast(shape), part)


def _rank(lowering: Lowering, layer: Layer) -> None:
    rank = lowering.assembly.constant(np.array(layer.inputs[0].rank, INT32))
    copy(lowering.assembly, rank, lowering.output(layer.output))


def _whole(kernel: Callable[..., None]) -> Rule:
    def rule(lowering: Lowering, layer: Layer) -> None:
        buffers = *map(lowering.input, layer.inputs), *map(lowering.output, layer.outputs)
        kernel(lowering.assembly, layer.op, *buffers)

    return rule


def _with_epilogue(kernel: Callable[..., None]) -> Rule:
    def rule(lowering: Lowering, layer: Layer) -> None:
        parts = layer.parts
        kernel(lowering.assembly, parts.op, *map(lowering.input, parts.inputs), lowering.result(layer))

    return rule


_FUSIBLE: dict[type[Any], Rule] = {
    layers.Dense: Lowering.dense,
    layers.Pool: _with_epilogue(pool),
    layers.Reduce: _with_epilogue(reduce),
    layers.Softmax: _with_epilogue(softmax),
    layers.Resample: _with_epilogue(resample),
    layers.Gather: _with_epilogue(gather),
    layers.Normalize: _with_epilogue(normalize),
    layers.ArgReduce: _with_epilogue(arg_reduce),
    layers.Cumulative: _with_epilogue(cumulative),
}
_RULES: dict[type[Any], Rule] = {
    **_FUSIBLE,
    layers.Elementwise: _elementwise,
    **dict.fromkeys(views.VIEWING, _view),
    layers.Concat: _concat,
    layers.Pad: _pad,
    layers.Rank: _rank,
    layers.Scan: scan,
    layers.Scatter: _whole(scatter),
    layers.TopK: _whole(top_k),
    layers.Nms: _whole(nms),
}


def _find(layer: Layer) -> Rule | None:
    rules = _FUSIBLE if isinstance(layer.op, layers.Fused) else _RULES
    return next((rules[kind] for kind in type(layer.parts.op).__mro__ if kind in rules), None)


def apply(lowering: Lowering, layer: Layer) -> None:
    rule = _find(layer)
    assert rule is not None
    rule(lowering, layer)


def refusal(layer: Layer) -> str | None:
    op, inputs, epilogue, _ = layer.parts
    if _find(layer) is None:
        return f"it has no kernel for {op.kind}{' with an epilogue' * isinstance(layer.op, layers.Fused)}"
    if isinstance(op, layers.Elementwise):
        return obstacle(op.formula)
    if isinstance(op, layers.Scan):
        reasons = (f"in its body, {why}" for inner in op.body.layers if (why := refusal(inner)))
        return next(reasons, None)
    only_moves = isinstance(op, layers.Movement | layers.Rank | layers.Gather) or op == layers.Scatter(
        "update"
    )
    if inputs[0].dtype == FLOAT16 and not only_moves:
        return "it computes in float32, not in float16"
    return obstacle(epilogue)
