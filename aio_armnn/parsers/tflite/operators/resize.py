"""Resizing images."""

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import Expr
from aio_armnn.graph import Tensor
from aio_armnn.layers import Resample
from aio_armnn.layers.base import require
from aio_armnn.layers.resample import Coordinates
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import FLOAT32, INT32


def bilinear(node: Node) -> Tensor:
    plain: Coordinates = "half_pixel" if node.option("HalfPixelCenters") else "asymmetric"
    coordinates: Coordinates = "align_corners" if node.option("AlignCorners") else plain
    return node.net.resize(node[0], node.sizes(1), coordinates=coordinates)


def _nearest_taps(node: Node, source: Dim, target: Dim) -> Tensor:
    """LiteRT finds them in float32, whose rounding decides the ties between two pixels."""
    corners = int(node.option("AlignCorners"))
    shift = 0.5 if node.option("HalfPixelCenters") else 0.0

    def tap(index: Expr, top: Expr, bottom: Expr, last: Expr) -> Expr:
        position = (index.cast(FLOAT32) + shift) * (top.cast(FLOAT32) / bottom.cast(FLOAT32))
        whole = position.math("floor")
        rounded = whole + (position - whole >= 0.5).cast(FLOAT32) if corners else whole
        return rounded.cast(INT32).minimum(last).maximum(0)

    ends = corners * dims.minimum(target - 1, 1)
    sizes = (node.conversion.sizes.tensor(n, INT32) for n in (source - ends, target - ends, source - 1))
    return node.net.reshape(node.net.formula(tap, node.net.iota(target, INT32), *sizes), (target, 1))


def nearest(node: Node) -> Tensor:
    net, x = node.net, node[0]
    height, width = node.sizes(1)
    for axis, size in ((2, width), (1, height)):
        require(x.shape[axis] != 0 and not dims.below(size, 1), f"cannot resize {x.shape} to {size}")
        taps = _nearest_taps(node, x.shape[axis], size)
        x = net.apply(Resample(axis), x, taps, net.fill(taps.shape, 1, FLOAT32), quantization=x.quantization)
    return x


CONVERTERS: dict[str, Converter] = {"RESIZE_BILINEAR": bilinear, "RESIZE_NEAREST_NEIGHBOR": nearest}
