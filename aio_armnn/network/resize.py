"""Resizing."""

from collections.abc import Sequence

from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.layers import Resample, ResizeTaps
from aio_armnn.layers.base import require
from aio_armnn.layers.resample import Coordinates, Method, Nearest
from aio_armnn.network.core import TensorLike, as_axis, as_shape
from aio_armnn.network.reduction import ReductionLayers
from aio_armnn.tensor import Quantization


class ResizeLayers(ReductionLayers):
    def resize(
        self,
        x: TensorLike,
        size: Sequence[Dim],
        method: Method = "linear",
        *,
        axes: Sequence[int] | None = None,
        coordinates: Coordinates = "half_pixel",
        nearest: Nearest = "half_up",
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Give `axes`, by default those after the batch, a new `size`."""
        x = self._computable(x)
        chosen = [as_axis(axis, x.rank) for axis in (range(1, len(size) + 1) if axes is None else axes)]
        require(len(chosen) == len(size), f"expected a size for each of the axes {chosen}, got {tuple(size)}")
        changes = {axis: n for axis, n in zip(chosen, as_shape(size), strict=True) if n != x.shape[axis]}
        if not changes:
            return self.quantize(x, quantization, x.dtype) if quantization else x
        y = x
        # Outer axes go last: when enlarging, most of the work is then on long contiguous rows.
        for axis in sorted(changes, reverse=True):
            table = self.add_layer(ResizeTaps(x.shape[axis], changes[axis], method, coordinates, nearest))
            last = axis == min(changes)
            y = (
                self._in_steps(Resample(axis), x, [y, *table], quantization)
                if last
                else self.apply(Resample(axis), y, *table)
            )
        return y
