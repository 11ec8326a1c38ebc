"""Weights in the order that the dense kernels read them: (..., depth, columns), less their zero points."""

import numpy as np

from aio_armnn import dims
from aio_armnn.expressions import Formula
from aio_armnn.graph import Tensor
from aio_armnn.layers import Conv, Dense
from aio_armnn.layers.movement import View
from aio_armnn_gpu.kernels.access import Placed, Sink
from aio_armnn_gpu.kernels.pointwise import elementwise
from aio_armnn_gpu.kernels.source import Launch
from aio_armnn_gpu.kernels.windows import WIDTH


def is_depthwise(op: Dense, weights: Tensor) -> bool:
    return isinstance(op, Conv) and op.groups > 1 and weights.shape[-1] == 1


def _as_matrices(op: Dense, weights: Tensor) -> Placed:
    if not isinstance(op, Conv):
        return Placed.whole(weights)
    groups = 1 if is_depthwise(op, weights) else op.groups
    columns, depth = weights.shape[0] // groups, dims.product(weights.shape[1:])
    return Placed(weights, (groups, depth, columns), View(0, (columns * depth, 1, depth)))


def pack(op: Dense, weights: Tensor) -> tuple[Tensor, list[Launch]]:
    """Rows are padded to whole vectors. Weights that are not constant need a launch for it."""
    source = _as_matrices(op, weights)
    *outer, columns = source.shape
    shape = (*outer, dims.ceil_div(columns, WIDTH) * WIDTH)
    is_shifted = any(op.weight_zeros)
    dtype = np.dtype(f"i{min(2 * weights.dtype.itemsize, 8)}") if is_shifted else weights.dtype
    zeros = np.array(op.weight_zeros, dtype)
    if isinstance(op, Conv) and len(zeros) > 1:
        zeros = zeros.reshape(dims.fixed((outer[0], 1, columns)))
    if weights.value is not None:
        value = np.ascontiguousarray(weights.value)
        steps = [stride * value.itemsize for stride in dims.fixed(source.view.strides)]
        matrices = np.lib.stride_tricks.as_strided(value, dims.fixed(source.shape), steps)
        packed = np.zeros(dims.fixed(shape), dtype)
        packed[..., : matrices.shape[-1]] = matrices - zeros if is_shifted else matrices
        return Tensor.constant(weights.name, packed), []
    if shape == weights.shape and not is_shifted and not isinstance(op, Conv):
        return weights, []
    result = Tensor(weights.name, shape, dtype)
    target = Placed(result, source.shape, View.at(shape))
    if not is_shifted:
        return result, [elementwise(Sink(Formula.identity(dtype), [source], target))]
    formula = Formula.trace(lambda w, zero: w.cast(dtype) - zero, weights.dtype, dtype)
    return result, [
        elementwise(Sink(formula, [source, Placed.whole(Tensor.constant("zeros", zeros))], target))
    ]
