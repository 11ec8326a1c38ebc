"""Pooling, reductions and softmax."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from aio_armnn import dims
from aio_armnn.expressions import Expr, Formula, repeatable
from aio_armnn.graph import Tensor
from aio_armnn.layers import Fused, Gather, Op, Pool, Reduce, Softmax, Spec, Window
from aio_armnn.layers.reduction import Reduction
from aio_armnn.network.core import TensorLike, as_axes, as_axis
from aio_armnn.network.elementwise import is_narrow
from aio_armnn.network.movement import MovementLayers
from aio_armnn.network.quantized import Activation, centred, ratio, rounded
from aio_armnn.network.windows import PaddingLike, PerAxis, window
from aio_armnn.tensor import BOOL, FLOAT32, INT8, INT32, INT64, UINT8, Quantization


class ReductionLayers(MovementLayers):
    def _in_steps(
        self,
        op: Op,
        source: Tensor,
        inputs: Sequence[Tensor],
        quantization: Quantization | None,
        activation: Activation = None,
    ) -> Tensor:
        """Apply a layer whose result is in the stored units of `source`, such as a mean of its values."""
        given = source.quantization
        if given is None:
            y = self.apply(op, *inputs)
            plain = activation is None and quantization is None
            return (
                y
                if plain
                else self.elementwise("identity", y, activation=activation, quantization=quantization)
            )
        wanted = quantization or given
        raw = op.infer(*(x.spec for x in inputs))[0].dtype
        if raw == source.dtype and wanted == given and activation is None:
            return self.apply(op, *inputs, quantization=given)

        def epilogue(value: Expr) -> Expr:
            steps = centred(value, given.zero_point) * ratio(given.scale, wanted.scale)
            return rounded(steps, wanted, source.dtype, activation)

        return self.apply(Fused(op, Formula.trace(epilogue, raw)), *inputs, quantization=wanted)

    def _computable(self, x: TensorLike) -> Tensor:
        """`x` with at most one scale, and not as float16."""
        x = self.tensor(x)
        return x if x.quantization and x.quantization.axis is None else self.dequantize(x)

    def _squared_steps(self, x: Tensor) -> tuple[Tensor, float]:
        """`x * x` and its unit. Narrow values give integers, whose sum does not depend on its order."""
        if not (x.quantization and is_narrow(x)):
            return self.elementwise("square", x), 1.0
        zero, wide = x.quantization.zero_point, INT32 if x.dtype.itemsize == 1 else INT64
        steps = self.formula(lambda q: q.cast(wide) - zero, x)
        return self.elementwise("square", steps), x.quantization.scale**2

    def pool(
        self,
        reduction: Literal["max", "mean", "l2"],
        x: TensorLike,
        size: PerAxis,
        *,
        strides: PerAxis | None = None,
        padding: PaddingLike = "valid",
        dilations: PerAxis = 1,
        count_padding: bool = False,
        ceil: bool = False,
        activation: Activation = None,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """`strides` default to `size`, and `ceil` keeps a last, partial window."""
        x = self._computable(x)
        frame = window(x.shape, size, size if strides is None else strides, dilations, padding)
        none = ((0, 0),) * len(frame.size)
        counted = frame.padding if count_padding and reduction != "max" else none
        frame = _with_partial_windows(frame, x.shape) if ceil else frame
        if reduction == "l2":
            squares, unit = self._squared_steps(x)
            return self.elementwise(
                (lambda mean: mean * repeatable.rsqrt(mean) * unit**0.5) if is_narrow(x) else "sqrt",
                self.apply(Pool("mean", frame, counted), squares),
                activation=activation,
                quantization=quantization or x.quantization,
                dtype=x.dtype,
            )
        if x.quantization and counted != none:  # a stored 0 is not a real one
            x = self.pad(x, ((0, 0), *counted, (0, 0)))
            rest = tuple((0, p[1] - c[1]) for p, c in zip(frame.padding, counted, strict=True))
            frame, counted = replace(frame, padding=rest), none
        if frame.spans == frame.size == x.shape[1:-1] and frame.padding == none:
            return self._in_steps(
                Reduce(reduction, tuple(range(1, x.rank - 1))), x, [x], quantization, activation
            )
        return self._in_steps(Pool(reduction, frame, counted), x, [x], quantization, activation)

    def reduce(
        self,
        reduction: Reduction | Literal["any", "all"],
        x: TensorLike,
        axes: int | Sequence[int] | None = None,
        *,
        keepdims: bool = False,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """The "sum", "mean", "max", "min", "prod", "any" or "all" over `axes`, by default all of them."""
        x = self._computable(x)
        if reduction == "any" or reduction == "all" or (x.dtype == BOOL and reduction in ("max", "min")):
            flags = self.formula(lambda value: value.cast(BOOL).cast(UINT8), x)
            extreme: Reduction = "max" if reduction in ("any", "max") else "min"
            return self.cast(self.reduce(extreme, flags, axes, keepdims=keepdims), BOOL)
        op = Reduce(reduction, tuple(as_axes(axes, x.rank)))
        if (given := x.quantization) and reduction in ("sum", "prod"):
            if reduction == "sum":
                steps = self.formula(lambda q: q.cast(INT32) - given.zero_point, x)
                y = self.apply(op, steps, quantization=Quantization(given.scale))
            else:
                y = self.apply(op, self.dequantize(x))
            y = self.quantize(y, quantization or given, x.dtype)
        else:
            y = self._in_steps(op, x, [x], quantization)
        return (
            y if keepdims else self.reshape(y, [n for axis, n in enumerate(x.shape) if axis not in op.axes])
        )

    def softmax(
        self, x: TensorLike, axis: int = -1, *, beta: float = 1.0, quantization: Quantization | None = None
    ) -> Tensor:
        """Without `quantization` the result is float32."""
        x = self._computable(x)
        axis = as_axis(axis, x.rank)
        if x.quantization and x.dtype.itemsize == 2 and quantization:
            return self._softmax_16(x, Softmax(axis, beta * x.quantization.scale), quantization)
        if x.quantization is None or x.dtype.itemsize > 1:
            y = self.apply(Softmax(axis, beta), self.dequantize(x))
            return (
                self.quantize(y, quantization, x.dtype if x.quantization else "int8") if quantization else y
            )
        op = Softmax(axis, beta * x.quantization.scale)
        if quantization is None:
            return self.apply(op, x)
        store = Formula.trace(
            lambda p: rounded(p * ratio(1, quantization.scale), quantization, x.dtype), FLOAT32
        )
        return self.apply(Fused(op, store), x, quantization=quantization)

    def _softmax_terms(self, x: Tensor, op: Softmax) -> tuple[Tensor, Tensor, Tensor]:
        """Of narrow values: the steps below the largest, their integer weights, and the sum of those."""
        op.infer(Spec(x.shape, INT8))
        top = self.apply(Reduce("max", (op.axis,)), x)
        gaps = self.formula(lambda value, most: most.cast(INT32) - value.cast(INT32), x, top)
        weights = self.apply(Gather(0), op.weights(256**x.dtype.itemsize), gaps)
        return gaps, weights, self.apply(Reduce("sum", (op.axis,)), self.cast(weights, INT64))

    def _softmax_16(self, x: Tensor, op: Softmax, quantization: Quantization) -> Tensor:
        """The integer arithmetic of an 8-bit `Softmax`, whose table is here too long for a formula."""
        _, weights, total = self._softmax_terms(x, op)
        factor = self.formula(op.reciprocal(x.dtype), total)

        def share(weight: Expr, part: Expr) -> Expr:
            return rounded(weight.cast(FLOAT32) * part * ratio(1, quantization.scale), quantization, x.dtype)

        return self.formula(share, weights, factor, quantization=quantization)


def _with_partial_windows(frame: Window, shape: dims.Shape) -> Window:
    """Pad the end for one more window, unless that would start beyond the input."""
    padding = []
    for size, span, stride, (before, after) in zip(
        shape[1:-1], frame.spans, frame.strides, frame.padding, strict=True
    ):
        last = dims.minimum(
            dims.ceil_div(size + before + after - span, stride), (size + before - 1) // stride
        )
        padding.append((before, dims.maximum(after, last * stride + span - size - before)))
    return replace(frame, padding=tuple(padding))
