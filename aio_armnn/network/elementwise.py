"""Elementwise layers, for floats, integers and quantized values alike."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn.errors import ModelError
from aio_armnn.expressions import Expr, Formula, Rounding, constant
from aio_armnn.expressions.functions import FUNCTIONS
from aio_armnn.expressions.tables import as_lookup, full_table, needs_table, place_in_table
from aio_armnn.graph import Tensor
from aio_armnn.layers import Elementwise, Gather
from aio_armnn.layers.base import require
from aio_armnn.network.core import Builder, TensorLike
from aio_armnn.network.quantized import Activation, bounds, centred, ratio, rounded
from aio_armnn.tensor import FLOAT16, FLOAT32, Quantization


class ElementwiseLayers(Builder):
    def formula(
        self, function: Callable[..., Expr], *operands: Tensor, quantization: Quantization | None = None
    ) -> Tensor:
        """A function of stored values. Constant scalars become part of the formula."""
        inputs = list(dict.fromkeys(x for x in operands if x.value is None or x.value.size != 1))
        rank = max(x.rank for x in operands)
        if not inputs or max(x.rank for x in inputs) < rank:
            inputs.append(next(x for x in operands if x.rank == rank))

        def traced(*arguments: Expr) -> Expr:
            known = dict(zip(inputs, arguments, strict=True))
            return function(*(known[x] if x in known else constant(_item(x), x.dtype) for x in operands))

        formula = Formula.trace(traced, *(x.dtype for x in inputs))
        if needs_table(formula):
            if (lookup := as_lookup(formula)) is None:
                return self._from_table(formula, inputs, quantization)
            formula = lookup
        return self.apply(Elementwise(formula), *inputs, quantization=quantization)

    def _from_table(
        self, formula: Formula, inputs: list[Tensor], quantization: Quantization | None = None
    ) -> Tensor:
        table = self.constant(full_table(formula), formula.dtype)
        return self.apply(Gather(0), table, self.formula(place_in_table, *inputs), quantization=quantization)

    def _reciprocal(self, x: Tensor) -> Tensor:
        """Of a constant, or of 8 or 16 bits, with no division on a device."""
        if x.value is not None or x.dtype.itemsize == 1:
            return self.elementwise("reciprocal", x)
        return self._from_table(Formula.trace(lambda q: 1 / _real(q, x), x.dtype), [x])

    def elementwise(
        self,
        function: str | Callable[..., Expr],
        *operands: TensorLike,
        activation: Activation = None,
        quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
        **parameters: Any,
    ) -> Tensor:
        """A function of real values, given by name or as a lambda. `parameters` go to the function.

        Quantized operands are dequantized, and float16 is widened. With `quantization` the result is
        stored as `dtype`, by default the type of the first quantized operand.
        """
        if isinstance(function, str):
            function = _named(function, len(operands), parameters)
        given = [x for x in operands if isinstance(x, Tensor) and x.dtype.kind != "b"]
        like = None if not given else FLOAT32 if _is_real(given[0]) else given[0].dtype
        tensors = [self._whole(self.tensor(x, like)) for x in operands]
        stored = dtype or next((x.dtype for x in tensors if x.quantization), np.int8)
        if quantization and function is FUNCTIONS["div"] and _has_exact_reciprocal(*tensors):
            function, tensors = FUNCTIONS["mul"], [tensors[0], self._reciprocal(tensors[1])]

        def on_stored(*arguments: Expr) -> Expr:
            real = function(*map(_real, arguments, tensors), **parameters)
            if quantization is None:
                return real.clip(*bounds(activation))
            steps = real.cast(FLOAT32) * ratio(1, quantization.scale)
            return rounded(steps, quantization, np.dtype(stored), activation)

        return self.formula(on_stored, *tensors, quantization=quantization)

    def _whole(self, x: Tensor) -> Tensor:
        """`x`, dequantized if it has a scale per channel."""
        if x.quantization is None or x.quantization.axis is None:
            return x
        scales, zeros = map(self.constant, x.quantization.arrays(x.rank))
        return self.formula(lambda q, scale, zero: centred(q, zero) * scale, x, scales, zeros)

    def dequantize(self, x: TensorLike) -> Tensor:
        """Quantized and float16 values as float32; any others as they are."""
        x = self._whole(self.tensor(x))
        return self.elementwise("identity", x) if _is_real(x) else x

    def quantize(self, x: TensorLike, quantization: Quantization, dtype: DTypeLike = np.int8) -> Tensor:
        """Store real values, or values with another scale, with this one."""
        x = self.tensor(x)
        if (x.quantization, x.dtype) == (quantization, np.dtype(dtype)):
            return x
        if quantization.axis is None:
            return self.elementwise("identity", x, quantization=quantization, dtype=dtype)
        scales, zeros = quantization.arrays(x.rank)
        limits = np.iinfo(np.dtype(dtype).name)

        def per_channel(real: Expr, inverse: Expr, zero: Expr) -> Expr:
            steps = (real * inverse).math("round") + zero
            return steps.quantize(np.dtype(dtype), Rounding(0, limits.min, limits.max))

        operands = self.dequantize(x), self.constant(1 / scales), self.constant(zeros, FLOAT32)
        return self.formula(per_channel, *operands, quantization=quantization)

    def cast(self, x: TensorLike, dtype: DTypeLike) -> Tensor:
        """Convert stored values. Floats truncate to integers and saturate; integers wrap."""
        x = self.tensor(x)
        return x if x.dtype == dtype and not x.quantization else self.formula(lambda v: v.cast(dtype), x)

    def add(self, a: TensorLike, b: TensorLike, **options: Any) -> Tensor:
        return self.elementwise("add", a, b, **options)

    def sub(self, a: TensorLike, b: TensorLike, **options: Any) -> Tensor:
        return self.elementwise("sub", a, b, **options)

    def mul(self, a: TensorLike, b: TensorLike, **options: Any) -> Tensor:
        return self.elementwise("mul", a, b, **options)

    def div(self, a: TensorLike, b: TensorLike, **options: Any) -> Tensor:
        return self.elementwise("div", a, b, **options)

    def relu(self, x: TensorLike, **options: Any) -> Tensor:
        return self.elementwise("relu", x, **options)

    def prelu(self, x: TensorLike, alpha: TensorLike, **options: Any) -> Tensor:
        """Negative values times `alpha`, which broadcasts."""
        return self.elementwise("leaky_relu", x, alpha, **options)

    def fake_quantize(
        self, x: TensorLike, low: float, high: float, *, bits: int = 8, narrow: bool = False
    ) -> Tensor:
        """Round to evenly spaced levels from about `low` to `high`, shifted so that 0 is one of them."""
        require(
            low < high and 2 <= bits <= 16, f"expected low < high and 2 to 16 bits, got {low, high, bits}"
        )
        levels = 2**bits - 1 - narrow
        scale = (np.float32(high) - np.float32(low)) / np.float32(levels)
        zero = np.floor(np.clip(-np.float32(low) / scale, 0, levels) + np.float32(0.5))
        first, last, step = float(-zero * scale), float((levels - zero) * scale), float(scale)
        return self.elementwise(
            lambda v: ((v.clip(first, last) - first) * ratio(1, step) + 0.5).math("floor") * step + first, x
        )

    def batch_norm(
        self,
        x: TensorLike,
        mean: TensorLike,
        variance: TensorLike,
        scale: TensorLike = 1.0,
        offset: TensorLike = 0.0,
        epsilon: float = 1e-5,
    ) -> Tensor:
        """The statistics broadcast, so vectors apply to the last axis."""
        factor = self.elementwise(lambda s, v: s / (v + epsilon).math("sqrt"), scale, self.tensor(variance))
        return self.add(self.mul(x, factor), self.sub(offset, self.mul(mean, factor)))


def _named(name: str, operands: int, parameters: dict[str, Any]) -> Callable[..., Expr]:
    require(name in FUNCTIONS, f"expected one of {', '.join(FUNCTIONS)}, got {name!r}")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*range(operands), **parameters)
    except TypeError as error:
        raise ModelError(f"{name!r} does not take {operands} operand(s) and {parameters}: {error}") from None
    return FUNCTIONS[name]


def _item(x: Tensor) -> Any:
    assert x.value is not None
    return x.value.ravel()[0]


def is_narrow(x: Tensor) -> bool:
    """Whether it is quantized to 8 or 16 bits with one scale, which layers then compute on exactly."""
    return x.quantization is not None and x.quantization.axis is None and x.dtype.itemsize <= 2


def _has_exact_reciprocal(dividend: Tensor, divisor: Tensor) -> bool:
    constant_real = divisor.value is not None and (divisor.dtype == FLOAT32 or _is_real(divisor))
    return is_narrow(divisor) or (is_narrow(dividend) and constant_real)


def _is_real(x: Tensor) -> bool:
    """Whether the tensor stands for float32 values that it does not store as such."""
    return x.quantization is not None or x.dtype == FLOAT16


def _real(stored: Expr, tensor: Tensor) -> Expr:
    if tensor.quantization is not None:
        return centred(stored, tensor.quantization.zero_point) * tensor.quantization.scale
    return stored.cast(FLOAT32) if stored.dtype == FLOAT16 else stored
