"""Resizing."""

from collections.abc import Sequence

from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.layers import Resample, ResizeTaps
from aio_armnn.layers.base import require, resized
from aio_armnn.layers.resample import SCALE_UNIT, Coordinates, Method, Nearest
from aio_armnn.network.core import TensorLike, as_axis, as_shape
from aio_armnn.network.measured import MeasuredLayers
from aio_armnn.tensor import FLOAT32, INT64, Quantization


class ResizeLayers(MeasuredLayers):
    def resize(
        self,
        x: TensorLike,
        size: Sequence[Dim],
        method: Method = "linear",
        *,
        axes: Sequence[int] | None = None,
        coordinates: Coordinates = "half_pixel",
        nearest: Nearest = "half_up",
        scales: Sequence[float] | Tensor | None = None,
        roi: Sequence[tuple[float, float]] | None = None,
        cubic_a: float = -0.75,
        antialias: bool = False,
        exclude_outside: bool = False,
        outside: float = 0.0,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Give `axes`, by default those after the batch, a new `size`. The options are ONNX's.

        `scales` map the coordinates in place of the ratios of the sizes. With `coordinates="crop"`, `roi`
        is each axis's (start, end) as fractions, and positions beyond the input get the value `outside`.
        """
        x = self._computable(x)
        chosen = [as_axis(axis, x.rank) for axis in (range(1, len(size) + 1) if axes is None else axes)]
        factors: list[float | None] = [None] * len(size)
        measured: Sequence[Dim | None] = [None] * len(size)
        if isinstance(scales, Tensor):
            measured = self.measure(
                self.formula(lambda v: (v.cast(FLOAT32) * SCALE_UNIT).cast(INT64), scales)
            )
        elif scales is not None:
            factors = list(map(float, scales))
        regions = [(0, 1)] * len(size) if roi is None or coordinates != "crop" else roi
        counts = {len(set(chosen)), len(chosen), len(size), len(factors), len(measured), len(regions)}
        require(len(counts) == 1, f"expected a size for each of the axes {chosen}, got {tuple(size)}")
        shared = cubic_a, bool(antialias), bool(exclude_outside)
        changes = {
            axis: ResizeTaps(
                x.shape[axis], n, method, coordinates, nearest, scale, (start, end), *shared, late
            )
            for axis, n, scale, late, (start, end) in zip(
                chosen, as_shape(size), factors, measured, regions, strict=True
            )
            if n != x.shape[axis] or scale not in (None, 1) or late is not None or (start, end) != (0, 1)
        }
        if not changes:
            return self.quantize(x, quantization, x.dtype) if quantization else x
        tables = {axis: self.add_layer(taps) for axis, taps in changes.items()}
        y = x
        # Outer axes go last: when enlarging, most of the work is then on long contiguous rows.
        *earlier, last = sorted(tables, reverse=True)
        for axis in earlier:
            y = self.apply(Resample(axis), y, *tables[axis])
        y = self._in_steps(Resample(last), x, [y, *tables[last]], quantization)
        for axis, (_, weights) in tables.items():
            if not all(0 <= end <= 1 for end in changes[axis].roi):
                inside = self.reshape(
                    self.reduce("any", weights, 1), resized((1,) * y.rank, axis, y.shape[axis])
                )
                y = self.elementwise("where", inside, y, outside, quantization=y.quantization)
        return y
