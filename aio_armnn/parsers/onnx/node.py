"""What a converter is, and what it has to work with.

A converter takes the `Node`, then the operator's inputs in order, then its attributes by name, and returns
one tensor or several. An attribute that a later opset turned into an input is simply the same parameter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.tensor import INT64, Array, DType, Quantization

if TYPE_CHECKING:
    from aio_armnn.parsers.onnx.scope import Scope, Shared

Numbers: TypeAlias = Tensor | Sequence[float] | float  # an input or an attribute
Converter: TypeAlias = Callable[..., Any]
# DequantizeLinear only labels integers with their scale. What an operator does with such an input:
#   "floats": it gets the real values;
#   "moves": it gets the integers if they have one scale, and their label goes along;
#   "computes": it gets the integers, and is built again with `Node.stored` if QuantizeLinear follows.
Quantized: TypeAlias = Literal["floats", "moves", "computes"]
C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}  # operators outside the default domain are "domain.Name"
_QUANTIZED: dict[str, Quantized] = {}
_LONGEST_SHAPE = 64


def converts(*names: str, quantized: Quantized = "floats") -> Callable[[C], C]:
    def register(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        _QUANTIZED.update(dict.fromkeys(names, quantized))
        return converter

    return register


class NeedsConstant(UnsupportedError):
    """A value that decides ranks, axes or the like is only known when the model runs."""

    tensors: set[Tensor]  # it, and what it comes from
    inputs: frozenset[str] = frozenset()  # the model's inputs among those


class Stored(NamedTuple):
    quantization: Quantization
    dtype: DType


@dataclass(frozen=True)
class Node:
    scope: Scope
    name: str
    operator: str
    opset: int
    outputs: Sequence[str]  # "" for one that nobody wants
    stored: Stored | None = None  # how the result is about to be quantized

    @property
    def net(self) -> Network:
        return self.scope.net

    @property
    def shared(self) -> Shared:
        return self.scope.shared

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def build(self, inputs: Sequence[Any], attributes: dict[str, Any]) -> Sequence[Tensor]:
        converter, mode = CONVERTERS[self.operator], _QUANTIZED[self.operator]
        inputs = [self._admit(x, mode) for x in inputs]
        result = converter(self, *inputs, **attributes)
        if not isinstance(result, Tensor):
            return list(result)

        def again(stored: Stored) -> Tensor:
            with self.net.scope(self.name):
                y: Tensor = converter(replace(self, stored=stored), *inputs, **attributes)
            return y

        if mode == "computes" and any(isinstance(x, Tensor) and x.quantization for x in inputs):
            self.shared.rebuilders.setdefault(result, again)
        return [result]

    def _admit(self, x: Any, mode: Quantized) -> Any:
        if not isinstance(x, Tensor) or x.quantization is None or mode == "computes":
            return x
        return x if mode == "moves" and x.quantization.axis is None else self.net.dequantize(x)

    def convert(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Another ONNX operator with one output, as a part of this one."""
        return replace(self, operator=operator, outputs=[self.name], stored=None).build(inputs, attributes)[0]

    @property
    def storing(self) -> dict[str, Any]:
        """Options for a `Network` method that can store its result as any type."""
        return self.stored._asdict() if self.stored else {}

    def in_steps(self, x: Tensor) -> tuple[Tensor, Quantization | None]:
        """The input and `quantization=` for a `Network` method that keeps its input's integer type."""
        if self.stored and x.quantization and x.quantization.axis is None and x.dtype == self.stored.dtype:
            return x, self.stored.quantization
        return self.net.dequantize(x), None

    def known(self, x: Tensor) -> Array | None:
        """The values of a small integer tensor as an array of `Dim`, where shapes alone decide them."""
        if x.value is None or x.dtype.kind == "f" or x.quantization or x.value.size > _LONGEST_SHAPE:
            return self.shared.sizes.get(x)
        return x.value.astype(INT64 if x.dtype.kind == "b" else x.dtype).astype(object)

    def sizes(self, values: Any, dtype: DType = INT64) -> Tensor:
        """The reverse of `known`. Its layers are dropped again unless something reads it as data."""
        array = np.array(values, object)
        if dims.is_fixed(array.flat):
            return self.net.constant(array.astype(INT64), dtype)
        x = self.net.sizes(list(array.flat))
        x = self.net.cast(x if array.ndim == 1 else self.net.reshape(x, array.shape), dtype)
        if dtype.kind != "f":
            self.shared.sizes[x] = array
        return x

    def array(self, x: Numbers, what: str) -> Array:
        """The value of something that has to be constant."""
        if not isinstance(x, Tensor):
            return np.asarray(x)
        if 0 in x.shape:
            return np.empty(0, x.dtype)
        if x.value is None:
            error = NeedsConstant(f"expected constant {what}, got {x.name!r}: export it as a constant")
            error.tensors = {x}
            raise error
        return x.value

    def ints(self, x: Numbers, what: str = "axes") -> list[int]:
        return [int(item) for item in self.array(x, what).flat]

    def integer(self, x: Numbers, what: str) -> int:
        values = self.ints(x, what)
        require(len(values) == 1, f"expected one number as {what}, got {values}")
        return values[0]

    def early(self, x: Numbers) -> list[Dim] | None:
        """Whole numbers, if they are known before the model runs."""
        if isinstance(x, Tensor) and x.value is None:
            return list(self.shared.sizes[x].flat) if x in self.shared.sizes else None
        return [*self.ints(x)]

    def dims(self, x: Numbers) -> list[Dim]:
        """Sizes, which may depend on the data."""
        if (known := self.early(x)) is not None:
            return known
        return list(self.net.measure(self.net.cast(x, INT64)))

    def dim(self, x: Numbers) -> Dim:
        values = self.dims(x)
        require(len(values) == 1, f"expected one size, got {values}")
        return values[0]

    def positions(self, shape: Sequence[Dim], axis: int) -> Tensor:
        """0, 1, 2, ... along one axis of `shape`, ready to broadcast."""
        return self.along(self.net.iota(shape[axis]), axis, len(shape))

    def along(self, vector: Tensor, axis: int, rank: int) -> Tensor:
        return self.net.reshape(vector, (*vector.shape, *[1] * (rank - 1 - axis % rank)))


def choice(value: Any, options: dict[Any, Any], what: str) -> Any:
    """What an attribute's `value` stands for."""
    require(value in options, f"expected one of {list(options)} as {what}, got {value!r}")
    return options[value]
