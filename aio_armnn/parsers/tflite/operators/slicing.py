"""SLICE and STRIDED_SLICE, whose bounds may be constants, follow from shapes or come from data."""

from typing import Any

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.tflite.node import Converter, Node

_ENDLESS = 2**31 - 1


def _bounds(node: Node, position: int) -> list[Any]:
    """Each is a number, an open dimension or, where it depends on data, a scalar tensor."""
    known = node.known(position)
    return node.net.unstack(node.short(position)) if known is None else known


def _on_data(*bounds: Any) -> bool:
    return any(isinstance(bound, Tensor) for bound in bounds)


def _as_tensor(node: Node, bound: Any) -> Tensor:
    return bound if isinstance(bound, Tensor) else node.conversion.sizes.tensor(bound, node[1].dtype)


def _from_start(bound: Any, length: Dim, step: int = 1) -> Any:
    """`Network.slice` counts an open bound from the start, but here it may turn out to be negative."""
    if not isinstance(bound, Open):
        return bound
    negative = dims.minimum(dims.maximum(-bound, 0), 1)
    return dims.maximum(bound + negative * length, 0 if step > 0 else -1)


def _take(net: Network, x: Tensor, axis: int, start: Tensor, count: Any) -> Tensor:
    """A known length from anywhere: its shape does not depend on the data."""
    return net.gather(x, net.add(net.iota(count, start.dtype), start), axis)


def plain_slice(node: Node) -> Tensor:
    """A size of -1 reaches the end."""
    net, x = node.net, node[0]
    axes = zip(x.shape, _bounds(node, 1), _bounds(node, 2), strict=True)
    for axis, (length, start, size) in enumerate(axes):
        if size == length or (size, start) == (-1, 0):
            continue
        if not _on_data(start, size):
            x = net.slice_axis(x, axis, start, length - start if size == -1 else size)
        elif not _on_data(size) and size != -1:
            x = _take(net, x, axis, start, size)
        else:
            start, size = _as_tensor(node, start), _as_tensor(node, size)
            stop = net.elementwise(lambda start, size: where(size < 0, _ENDLESS, start + size), start, size)
            x = net.dynamic_slice(x, axis, start, stop)
    return x


def strided_slice(node: Node) -> Tensor:
    """NumPy's indexing. Each entry is a range, an index, a new axis or an ellipsis, as the masks say."""
    net, x = node.net, node[0]
    entries = list(zip(_bounds(node, 1), _bounds(node, 2), node.integers(3), strict=True))

    def marked(mask: str) -> set[int]:
        return {i for i in range(len(entries)) if node.option(f"{mask}Mask") >> i & 1}

    ellipses, indexed = marked("Ellipsis"), marked("ShrinkAxis")
    new = marked("NewAxis") - ellipses
    skipped = x.rank - (len(entries) - len(new) - len(ellipses))
    require(len(ellipses) < 2 and skipped >= 0, f"{len(entries)} ranges do not fit {x.shape}")
    ranges: list[slice] = []  # for each axis so far; what needs no data is applied at the end, as one layer
    added: list[int] = []
    removed: list[int] = []
    for i, (start, stop, step) in enumerate(entries):
        axis = len(ranges)
        if i in ellipses:
            ranges += [slice(None)] * skipped
            continue
        if i in new:
            added.append(axis - len(removed) + len(added))
            continue
        if i in indexed:
            removed.append(axis)
            start = 0 if i in marked("Begin") else _from_start(start, x.shape[axis])
            if isinstance(start, Tensor):
                x, start = _take(net, x, axis, start, 1), 0
            ranges.append(slice(start, None if start == -1 else start + 1))
            continue
        if node.option("Offset"):
            stop = (
                net.add(_as_tensor(node, start), _as_tensor(node, stop))
                if _on_data(start, stop)
                else start + stop
            )
        start, stop = None if i in marked("Begin") else start, None if i in marked("End") else stop
        if _on_data(start, stop):
            first, last = (0, _ENDLESS) if step > 0 else (_ENDLESS, -_ENDLESS)
            start, stop = first if start is None else start, last if stop is None else stop
            x = net.dynamic_slice(x, axis, _as_tensor(node, start), _as_tensor(node, stop), step)
            ranges.append(slice(None))
        else:
            start, stop = (_from_start(bound, x.shape[axis], step) for bound in (start, stop))
            ranges.append(slice(start, stop, step))
    y = net.slice(x, *ranges)
    y = net.squeeze(y, removed) if removed else y
    return net.expand_dims(y, added) if added else y


CONVERTERS: dict[str, Converter] = {"SLICE": plain_slice, "STRIDED_SLICE": strided_slice}
