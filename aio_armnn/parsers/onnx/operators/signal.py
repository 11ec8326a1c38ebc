"""Fourier transforms, as products with their matrices, and the mel filter bank."""

import math

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import Expr, where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, Numbers, converts
from aio_armnn.parsers.onnx.tensors import numpy_type, working_type
from aio_armnn.tensor import FLOAT64

_LONGEST = 8192  # the matrix has this number squared of entries


@converts("DFT")
def dft(
    node: Node,
    x: Tensor,
    length: Tensor | None = None,
    axis: Numbers | None = None,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    along = (1 if node.opset < 20 else -2) if axis is None else node.integer(axis, "axis")
    along = as_axis(along, x.rank)
    require(along < x.rank - 1, f"expected an axis before the last of {x.shape}, got {along}")
    order = [*(other for other in range(x.rank - 1) if other != along), along, x.rank - 1]
    natural = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    size = natural if length is None else node.dim(length)
    return node.net.permute(_transform(node, node.net.transpose(x, order), size, inverse, onesided), order)


def _transform(node: Node, x: Tensor, size: Dim, inverse: int, onesided: int) -> Tensor:
    """Of (..., values, 1 or 2), where the last axis holds the real and the imaginary part."""
    net, parts = node.net, x.shape[-1]
    require(parts in (1, 2), f"expected real or complex values in the last axis, got {x.shape}")
    if dims.below(_LONGEST, size):
        raise UnsupportedError(f"expected at most {_LONGEST} points, got {size}: transform shorter frames")
    to_real = inverse and onesided
    taken = dims.minimum(x.shape[-2], size // 2 + 1 if to_real else size)
    shape = (taken, parts, size // 2 + 1 if onesided and not inverse else size, 1 if to_real else 2)

    def entry(source: Expr, source_part: Expr, target: Expr, target_part: Expr, n: Expr) -> Expr:
        # In quarter turns times n, which are exact. An imaginary part is a quarter turn on.
        turn = source * target * (4 if inverse else -4) + (source_part - target_part) * n
        phase = abs(turn).remainder(4 * n)
        wave = (phase.cast(FLOAT64) / n.cast(FLOAT64) * (math.pi / 2)).math("cos")
        wave = where(phase.remainder(2 * n).equals(n), 0, wave)
        if to_real:  # the frequencies that have a mirror image count for it, too
            wave = where(source.equals(0) | (2 * source).equals(n), wave, 2 * wave)
        return (wave / n.cast(FLOAT64) if inverse else wave).cast(x.dtype)

    matrix = net.elementwise(entry, *(node.positions(shape, axis) for axis in range(4)), node.sizes(size))
    rows = net.reshape(net.slice_axis(x, -2, 0, taken), (*x.shape[:-2], taken * parts))
    y = net.matmul(rows, net.reshape(matrix, (taken * parts, shape[2] * shape[3])))
    return net.reshape(y, (*x.shape[:-2], *shape[2:]))


@converts("STFT")
def stft(
    node: Node,
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    onesided: int = 1,
) -> Tensor:
    net, hop = node.net, node.dim(step)
    x = net.expand_dims(x, -1) if x.rank == 2 else x
    size = node.dim(length) if length else window.shape[0] if window else x.shape[1]
    starts = net.mul(net.iota((x.shape[1] - size) // hop + 1), node.sizes(hop))
    frames = net.gather(x, net.add(net.expand_dims(starts, 1), net.iota(size)), 1)
    return _transform(
        node, net.mul(frames, net.expand_dims(window, 1)) if window else frames, size, 0, onesided
    )


@converts("MelWeightMatrix")
def mel_weights(
    node: Node,
    bands: Tensor,
    length: Tensor,
    rate: Tensor,
    low: Tensor,
    high: Tensor,
    output_datatype: int = 1,
) -> Tensor:
    """Triangles over the bins of a spectrum, evenly spaced in mels, which are logarithms of 700 + hertz."""
    net, count, points = node.net, node.dim(bands), node.dim(length)

    def corner(i: Expr, n: Expr, size: Expr, hertz: Expr, first: Expr, last: Expr) -> Expr:
        frequency = (first + 700) * ((last + 700) / (first + 700)) ** (i / (n + 2)) - 700
        return ((size + 1) * frequency / hertz).math("floor")

    def triangle(at: Expr, left: Expr, peak: Expr, right: Expr) -> Expr:
        slope = where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return where(at.equals(peak), 1, slope.maximum(0))

    given = net.iota(count + 2), bands, length, rate, low, high
    corners = net.elementwise(corner, *(net.cast(x, np.float64) for x in given))
    bins = net.expand_dims(net.iota(points // 2 + 1, FLOAT64), 1)
    y = net.elementwise(triangle, bins, *(net.slice_axis(corners, 0, start, count) for start in range(3)))
    return net.cast(y, working_type(numpy_type(output_datatype)))
