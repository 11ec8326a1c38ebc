"""Normalisation. `options` are those of `elementwise`: an activation, and how to store the result."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from aio_armnn import dims
from aio_armnn.expressions import Expr, repeatable, where
from aio_armnn.expressions.functions import FUNCTIONS
from aio_armnn.expressions.trigonometry import log1p
from aio_armnn.graph import Tensor
from aio_armnn.layers import Normalize, Softmax, Spec
from aio_armnn.layers.base import require
from aio_armnn.network.core import TensorLike, as_axis
from aio_armnn.network.elementwise import is_narrow
from aio_armnn.network.reduction import ReductionLayers
from aio_armnn.tensor import FLOAT32, INT32, INT64, Quantization


def _stored_like(x: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "dtype": options.get("dtype") or x.dtype} if x.quantization else options


class NormalizationLayers(ReductionLayers):
    def _affine(
        self, y: Tensor, scale: "TensorLike | None", offset: "TensorLike | None", options: dict[str, Any]
    ) -> Tensor:
        def affine(value: Expr, *others: Expr) -> Expr:
            value = value if scale is None else value * others[0]
            return value if offset is None else value + others[-1]

        operands = [operand for operand in (scale, offset) if operand is not None]
        plain = not operands and not options.get("activation") and not options.get("quantization")
        return y if plain else self.elementwise(affine, y, *operands, **options)

    def _normalized_steps(self, x: Tensor, axes: Sequence[int], op: Normalize) -> Tensor:
        """`op` on narrow values, from sums of integers, so that every backend gives the same bits."""
        assert x.quantization
        op.infer(Spec(x.shape, FLOAT32))
        scale, wide = x.quantization.scale, INT32 if x.dtype.itemsize == 1 else INT64

        def mean(y: Tensor) -> Tensor:
            return self.reduce("mean", y, axes, keepdims=True)

        # Counting from the step nearest to the mean keeps the variance from cancelling.
        stored = self.reinterpret(x, None)
        origin = mean(stored) if op.centred else self.constant(x.quantization.zero_point, FLOAT32)
        steps = self.formula(lambda q, near: q.cast(wide) - near.math("round").cast(wide), stored, origin)
        shift = mean(steps) if op.centred else self.constant(0, FLOAT32)
        factor = self.formula(
            lambda square, s: repeatable.rsqrt((square - s * s) * scale**2 + op.epsilon) * scale,
            mean(self.elementwise("square", steps)),
            shift,
        )
        return self.formula(lambda n, s, f: (n.cast(FLOAT32) - s) * f, steps, shift, factor)

    def _normalized(self, x: Tensor, axis: int, op: Normalize) -> Tensor:
        axis = as_axis(axis, x.rank)
        if is_narrow(x):
            return self._normalized_steps(x, range(axis, x.rank), op)
        x = self.dequantize(x)
        if axis == x.rank - 1:
            return self.apply(op, x)
        rows = self.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:])))
        return self.reshape(self.apply(op, rows), x.shape)

    def layer_norm(
        self,
        x: TensorLike,
        scale: "TensorLike | None" = None,
        offset: "TensorLike | None" = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        **options: Any,
    ) -> Tensor:
        """To a mean of 0 and a variance of 1, over `axis` and those after it."""
        x = self.tensor(x)
        y = self._normalized(x, axis, Normalize(float(epsilon)))
        return self._affine(y, scale, offset, _stored_like(x, options))

    def rms_norm(
        self,
        x: TensorLike,
        scale: "TensorLike | None" = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        **options: Any,
    ) -> Tensor:
        """To a mean square of 1, over `axis` and those after it."""
        x = self.tensor(x)
        y = self._normalized(x, axis, Normalize(float(epsilon), centred=False))
        return self._affine(y, scale, None, _stored_like(x, options))

    def group_norm(
        self,
        x: TensorLike,
        groups: dims.Dim,
        scale: "TensorLike | None" = None,
        offset: "TensorLike | None" = None,
        *,
        epsilon: float = 1e-5,
        **options: Any,
    ) -> Tensor:
        """Over the pixels of each image and each group of channels. `scale` and `offset` are per channel."""
        x = self.tensor(x)
        require(x.rank >= 2, f"expected (batch, *spatial, channels), got {x.shape}")
        batch, pixels, channels = x.shape[0], dims.product(x.shape[1:-1]), x.shape[-1]
        divides = not dims.below(groups, 1) and not dims.differ(channels % groups, 0)
        require(divides, f"expected a number of groups that divides {channels} channels, got {groups}")
        grouped = self.reshape(self._computable(x), (batch, pixels, groups, channels // groups))
        if is_narrow(grouped):
            y = self._normalized_steps(grouped, (1, 3), Normalize(float(epsilon)))
            return self._affine(self.reshape(y, x.shape), scale, offset, _stored_like(x, options))
        grouped = self.dequantize(grouped)

        def mean(y: Tensor) -> Tensor:
            per_channel = self.reduce("mean", y, 1, keepdims=True)
            return per_channel if groups == channels else self.reduce("mean", per_channel, 3, keepdims=True)

        centred = self.sub(grouped, mean(grouped))
        factor = self.elementwise("rsqrt", self.add(mean(self.elementwise("square", centred)), epsilon))
        y = self.reshape(self.mul(centred, factor), x.shape)
        return self._affine(y, scale, offset, _stored_like(x, options))

    def instance_norm(
        self,
        x: TensorLike,
        scale: "TensorLike | None" = None,
        offset: "TensorLike | None" = None,
        **options: Any,
    ) -> Tensor:
        """`group_norm` with a group for each channel."""
        x = self.tensor(x)
        return self.group_norm(x, x.shape[-1] if x.rank else 1, scale, offset, **options)

    def l2_normalize(
        self, x: TensorLike, axis: int | Sequence[int] = -1, *, epsilon: float = 1e-12, **options: Any
    ) -> Tensor:
        """`x / sqrt(max(sum(x * x), epsilon))`."""
        x = self._computable(x)
        if (given := x.quantization) is None:
            total = self.reduce("sum", self.elementwise("square", x), axis, keepdims=True)
        else:  # a sum of integers does not depend on the order in which a backend adds them
            steps = self.formula(lambda q: q.cast(INT64) - given.zero_point, x)
            exact = self.reduce("sum", self.elementwise("square", steps), axis, keepdims=True)
            total = self.formula(lambda n: n.cast(FLOAT32) * given.scale**2, exact)
        rsqrt = repeatable.rsqrt if given else FUNCTIONS["rsqrt"]
        factor = self.elementwise(lambda squares: rsqrt(squares.maximum(epsilon)), total)
        return self.mul(x, factor, **options)

    def local_response_norm(
        self,
        x: TensorLike,
        size: int,
        *,
        alpha: float = 1.0,
        beta: float = 0.5,
        bias: float = 1.0,
        across: Literal["channels", "space"] = "channels",
        **options: Any,
    ) -> Tensor:
        """`x * (bias + alpha * sum(x * x)) ** -beta`, summed over a window of `size` around each value."""
        x = self.tensor(x)
        require(across in ("channels", "space"), f"expected 'channels' or 'space', got {across!r}")
        require(x.rank, "expected an axis of channels, got a scalar")
        squares, unit = self._squared_steps(x)
        if across == "channels":
            squares = self.reshape(squares, (dims.product(x.shape[:-1]), x.shape[-1], 1))
        means = self.pool("mean", squares, size, strides=1, padding="same", count_padding=True)
        weight = alpha * unit * size ** (squares.rank - 2)

        def damped(value: Expr, mean: Expr) -> Expr:
            base = mean * weight + bias
            return value * (repeatable.exp(repeatable.log(base) * -beta) if is_narrow(x) else base**-beta)

        return self.elementwise(damped, x, self.reshape(means, x.shape), **options)

    def log_softmax(
        self, x: TensorLike, axis: int = -1, *, beta: float = 1.0, quantization: Quantization | None = None
    ) -> Tensor:
        x = self._computable(x)
        options = _stored_like(x, {"quantization": quantization})
        if x.quantization and is_narrow(x) and quantization:
            op = Softmax(as_axis(axis, x.rank), beta * x.quantization.scale)
            gaps, _, weights = self._softmax_terms(x, op)
            one = int(op.weights(1)[0])
            offset = self.formula(lambda n: repeatable.log(n.cast(FLOAT32) * (1 / one)), weights)
            return self.elementwise(lambda n, log: n.cast(FLOAT32) * -op.beta - log, gaps, offset, **options)
        top = self.reduce("max", x, axis, keepdims=True)
        shifted = self.elementwise(lambda value, largest: (value - largest) * beta, x, top)

        def total(term: Callable[[Expr], Expr]) -> Tensor:
            return self.reduce("sum", self.elementwise(term, shifted), axis, keepdims=True)

        # The largest value's 1 is kept out of the sum, where it would round the small terms away.
        smaller = total(lambda gap: where(gap.equals(0), 0, gap.math("exp")))
        ties = total(lambda gap: gap.equals(0).cast(gap.dtype))
        logarithm = self.elementwise(lambda rest, ones: log1p(rest + (ones - 1)), smaller, ties)
        return self.sub(shifted, logarithm, **options)
