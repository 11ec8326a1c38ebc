"""Shapes that depend on data. Each is made at a size that is known beforehand, and then measured."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim, Open, Shape
from aio_armnn.expressions import Expr, where
from aio_armnn.graph import Tensor
from aio_armnn.layers import Measure, Reshape, SizeValues
from aio_armnn.layers.base import require
from aio_armnn.network.core import TensorLike, as_axis
from aio_armnn.network.indexing import IndexingLayers
from aio_armnn.tensor import BOOL, FLOAT32, FLOAT64, INT64

Number: TypeAlias = "TensorLike | Dim"


class MeasuredLayers(IndexingLayers):
    def measure(self, x: TensorLike, complaint: str | None = None) -> Shape:
        """The values of a small integer tensor, as dimensions. A negative one is an `InputError`."""
        x = self.tensor(x, INT64)
        fits = x.dtype.kind in "iu" and dims.is_fixed(x.shape)
        require(fits, f"expected a fixed number of integers to measure, got {x.dtype} {x.shape}")
        if (known := self._known(x)) is not None:
            require(not any(dims.below(n, 0) for n in known), complaint or f"expected sizes, got {known}")
            return known
        vector = self.reshape(self.cast(x, INT64), [-1])
        symbols = tuple(self._symbol() for _ in range(*dims.fixed(vector.shape)))
        self.apply(Measure(symbols, complaint), vector)
        return tuple(map(dims.named, symbols))

    def _known(self, x: Tensor) -> Shape | None:
        """The values of `x`, if no data is needed to tell them."""
        if x.value is not None:
            return tuple(x.value.ravel().tolist())
        for layer in reversed(self.layers):
            if x in layer.outputs and isinstance(layer.op, SizeValues):
                return layer.op.values
            if x in layer.outputs and isinstance(layer.op, Reshape):
                x = layer.inputs[0]
        return None

    def check(self, condition: TensorLike, message: str) -> None:
        """A call fails with `InputError(message)` unless the condition holds everywhere."""
        holds = self.reduce("all", condition)
        if holds.value is None or not holds.value:
            verdict = self.formula(lambda fine: fine.cast(INT64) - 1, self.reshape(holds, [1]))
            self.apply(Measure((self._symbol(),), message), verdict)

    def dynamic_reshape(self, x: TensorLike, shape: TensorLike, *, copy_zeros: bool = False) -> Tensor:
        """`reshape` to a shape that is a tensor. With `copy_zeros`, a 0 keeps that axis's size."""
        x, sizes = self.tensor(x), self.cast(self._indices(shape), INT64)
        fits = sizes.rank == 1 and dims.is_fixed(sizes.shape)
        require(fits, f"expected a shape with a fixed number of axes, got one of shape {sizes.shape}")
        (rank,) = dims.fixed(sizes.shape)
        if copy_zeros:
            own = self.sizes((*x.shape, *(0,) * rank)[:rank])
            sizes = self.formula(lambda given, old: where(given.equals(0), old, given), sizes, own)
        others = self.reduce("prod", self.elementwise("abs", sizes))
        total = self.scalar(dims.product(x.shape))
        resolved = self.formula(
            lambda n, whole, part: where(n.equals(-1), whole / part, n), sizes, total, others
        )
        return self.reshape(x, self.measure(resolved))

    def range(self, start: Number, stop: Number, step: Number = 1, dtype: DTypeLike | None = None) -> Tensor:
        """From `start` up to, but without, `stop`."""
        bounds = [self.scalar(value) for value in (start, stop, step)]
        floats = [x.dtype for x in bounds if x.dtype.kind == "f"]
        given = [x.dtype for x in (start, stop, step) if isinstance(x, Tensor | np.generic | np.ndarray)]
        stored = np.dtype(dtype or (*floats, *given, INT64)[0])
        working = INT64 if not floats else FLOAT64 if stored == FLOAT64 else FLOAT32
        first, end, stride = (self.scalar(value, working) for value in (start, stop, step))
        require(stride.value != 0, "a range cannot have a step of 0")
        known = [None if working != INT64 else self._known(x) for x in (first, end, stride)]
        match known:
            case [(int() | Open() as low,), (int() | Open() as high,), (int(size),)]:
                count = dims.ceil_div(dims.maximum(high - low if size > 0 else low - high, 0), abs(size))
            case _:
                (count,) = self.measure(self.formula(_steps, first, end, stride), "a step cannot be 0")
        positions = self.iota(count, working)
        return self.formula(lambda i, a, d: (a + i * d).cast(stored), positions, first, stride)

    def dynamic_slice(
        self, x: TensorLike, axis: int, start: Number, stop: Number, step: Number = 1
    ) -> Tensor:
        """`x[start:stop:step]` along one axis, with Python's rules, where the bounds may be tensors."""
        x = self.tensor(x)
        size, stride = self.scalar(x.shape[as_axis(axis, x.rank)]), self.scalar(step, INT64)

        def place(bound: Expr, length: Expr, by: Expr) -> Expr:
            backwards = (by < 0).cast(INT64)
            return where(bound < 0, bound + length, bound).minimum(length - backwards).maximum(-backwards)

        first, end = (self.formula(place, self.scalar(bound, INT64), size, stride) for bound in (start, stop))
        return self.gather(x, self.range(first, end, stride), axis)

    def _true_positions(self, flags: Tensor) -> Tensor:
        """The positions of the true values in a vector."""
        (size,) = flags.shape
        ones = self.cast(flags, INT64)
        before = self.cumulative("sum", ones, exclusive=True)
        # False positions all go to one spare slot at the end.
        slots = self.expand_dims(self.elementwise("where", flags, before, self.scalar(size)), 1)
        packed = self.scatter_nd(self.fill([size + 1], 0), slots, self.iota(size))
        return self.slice_axis(packed, 0, 0, self.measure(self.reduce("sum", ones))[0])

    def _flags(self, x: Tensor) -> Tensor:
        return self.reshape(self.cast(self.dequantize(x), BOOL), [dims.product(x.shape)])

    def nonzero(self, x: TensorLike) -> Tensor:
        """The coordinates of the values that are not 0, as int64 (count, rank), in row-major order."""
        x = self.tensor(x)
        flat = self.expand_dims(self._true_positions(self._flags(x)), 1)
        strides, sizes = self.sizes(dims.dense_strides(x.shape)), self.sizes(x.shape)
        return self.formula(lambda i, stride, size: (i / stride).remainder(size), flat, strides, sizes)

    def compress(self, x: TensorLike, condition: TensorLike, axis: int = 0) -> Tensor:
        """The positions of `axis` at which a vector is true."""
        return self.gather(x, self._true_positions(self._flags(self.tensor(condition))), axis)


def _steps(start: Expr, stop: Expr, step: Expr) -> Expr:
    """The length of a range, or -1 for a step of 0."""
    if step.dtype.kind == "f":
        count = ((stop - start) / step).math("ceil").cast(INT64)
    else:
        ahead = where(step > 0, stop > start, stop < start)
        count = where(ahead, (abs(stop - start) - 1) / abs(step) + 1, 0)
    return where(step.equals(0), -1, count.maximum(0))
