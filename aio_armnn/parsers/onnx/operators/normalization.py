"""Normalisation and softmax."""

from aio_armnn import dims
from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, choice, converts
from aio_armnn.parsers.onnx.operators.spatial import channels_first, channels_last


@converts("BatchNormalization")
def batch_norm(
    node: Node,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    net = node.net
    if node.wants(1) and not training_mode:
        raise UnsupportedError("training is supported from opset 14: export the model in evaluation mode")
    scale, offset, mean, variance = (net.cast(v, x.dtype) for v in (scale, offset, mean, variance))
    if not spatial:  # statistics for each position, too
        return [net.batch_norm(x, mean, variance, scale, offset, epsilon)]
    x, running = channels_last(node, x), []
    if training_mode:
        seen = [net.reshape(moment, mean.shape) for moment in _moments(node, x, range(x.rank - 1))]
        running = [
            net.elementwise(lambda old, new: old * momentum + new * (1 - momentum), *both)
            for both in zip((mean, variance), seen, strict=True)
        ]
        mean, variance = seen
    return [channels_first(node, net.batch_norm(x, mean, variance, scale, offset, epsilon)), *running]


def _moments(node: Node, x: Tensor, axes: range) -> tuple[Tensor, Tensor]:
    mean = node.net.reduce("mean", x, axes, keepdims=True)
    squares = node.net.elementwise("squared_difference", x, mean)
    return mean, node.net.reduce("mean", squares, axes, keepdims=True)


@converts("LayerNormalization", quantized="computes")
def layer_norm(
    node: Node,
    x: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    y = node.net.layer_norm(x, scale, offset, axis=axis, epsilon=epsilon)
    if not (node.wants(1) or node.wants(2)):
        return [y]
    mean, variance = _moments(node, node.net.dequantize(x), range(as_axis(axis, x.rank), x.rank))
    return [y, mean, node.net.elementwise(lambda v: 1 / (v + epsilon).math("sqrt"), variance)]


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    node: Node, x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return node.net.rms_norm(node.net.cast(x, scale.dtype), scale, axis=axis, epsilon=epsilon)


@converts("InstanceNormalization", quantized="computes")
def instance_norm(node: Node, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float = 1e-5) -> Tensor:
    return channels_first(
        node, node.net.instance_norm(channels_last(node, x), scale, offset, epsilon=epsilon)
    )


@converts("GroupNormalization")
def group_norm(
    node: Node,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    net = node.net
    if node.opset < 21:  # one scale and offset for each group
        group = net.div(net.iota(x.shape[1]), node.sizes(x.shape[1] // num_groups))
        scale, offset = net.gather(scale, group), net.gather(offset, group)
    y = net.group_norm(channels_last(node, x), num_groups, scale, offset, epsilon=epsilon)
    return channels_first(node, y)


@converts("LRN")
def local_response_norm(
    node: Node, x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    y = node.net.local_response_norm(channels_last(node, x), size, alpha=alpha / size, beta=beta, bias=bias)
    return channels_first(node, y)


@converts("LpNormalization")
def lp_norm(node: Node, x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    norm = node.convert(choice(p, {1: "ReduceL1", 2: "ReduceL2"}, "p"), x, [axis])
    return node.net.elementwise(lambda value, length: where(length.equals(0), 0, value / length), x, norm)


@converts("Softmax", "LogSoftmax", "Hardmax", quantized="computes")
def softmax(node: Node, x: Tensor, axis: int | None = None) -> Tensor:
    net = node.net
    merges = node.opset < 13  # all the axes from `axis` on count as one
    axis = as_axis((1 if merges else -1) if axis is None else axis, x.rank)
    rows, quantization = node.in_steps(x)
    if merges := merges and axis < x.rank - 1:
        rows = net.reshape(rows, (*x.shape[:axis], dims.product(x.shape[axis:])))
    if node.operator == "Hardmax":
        best = net.arg_reduce("max", rows := net.dequantize(rows), axis, keepdims=True)
        y = net.cast(net.elementwise("equal", node.positions(rows.shape, axis), best), rows.dtype)
    elif node.operator == "LogSoftmax":
        y = net.log_softmax(rows, axis, quantization=quantization)
    else:
        y = net.softmax(rows, axis, quantization=quantization)
    return net.reshape(y, x.shape) if merges else y
