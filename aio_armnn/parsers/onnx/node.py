"""What a converter is, and what it has to work with.

A converter takes the `Node`, then the operator's inputs in order, then its attributes by name, and returns
one tensor or several. An attribute that a later opset turned into an input is simply the same parameter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.tensor import INT64, Array, DType

if TYPE_CHECKING:
    from aio_armnn.parsers.onnx.scope import Scope

Numbers: TypeAlias = Tensor | Sequence[float] | float  # an input or an attribute
Converter: TypeAlias = Callable[..., Any]
C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}  # operators outside the default domain are "domain.Name"
TAKES_QUANTIZED: set[str] = set()  # the others get their quantized inputs as floats
_LONGEST_SHAPE = 64


def converts(*names: str, quantized: bool = False) -> Callable[[C], C]:
    def register(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        TAKES_QUANTIZED.update(names if quantized else ())
        return converter

    return register


class NeedsConstant(UnsupportedError):
    """A value that decides ranks, axes or the like is only known when the model runs."""

    inputs: frozenset[str] = frozenset()  # the model's inputs that it comes from


@dataclass(frozen=True)
class Node:
    scope: Scope
    operator: str
    opset: int
    outputs: Sequence[str]  # "" for one that nobody wants

    @property
    def net(self) -> Network:
        return self.scope.net

    def convert(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Another ONNX operator with one output, as a part of this one."""
        result: Tensor = CONVERTERS[operator](replace(self, operator=operator), *inputs, **attributes)
        return result

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def known(self, x: Tensor) -> Array | None:
        """The values of a small integer tensor as an array of `Dim`, where shapes alone decide them."""
        if x.value is None or x.dtype.kind == "f" or x.quantization or x.value.size > _LONGEST_SHAPE:
            return self.scope.shared.sizes.get(x)
        return x.value.astype(INT64 if x.dtype.kind == "b" else x.dtype).astype(object)

    def sizes(self, values: Any, dtype: DType = INT64) -> Tensor:
        """The reverse of `known`. Its layers are dropped again unless something reads it as data."""
        array = np.array(values, object)
        if dims.is_fixed(array.flat):
            return self.net.constant(array.astype(INT64), dtype)
        x = self.net.sizes(list(array.flat))
        x = self.net.cast(x if array.ndim == 1 else self.net.reshape(x, array.shape), dtype)
        self.scope.shared.sizes[x] = array
        return x

    def array(self, x: Numbers, what: str) -> Array:
        """The value of something that has to be constant."""
        if not isinstance(x, Tensor):
            return np.asarray(x)
        if x.value is None:
            error = NeedsConstant(f"expected constant {what}, got {x.name!r}: export it as a constant")
            error.inputs = self.scope.sources(x)
            raise error
        return x.value

    def ints(self, x: Numbers, what: str = "axes") -> list[int]:
        return [int(item) for item in self.array(x, what).flat]

    def integer(self, x: Numbers, what: str) -> int:
        values = self.ints(x, what)
        require(len(values) == 1, f"expected one number as {what}, got {values}")
        return values[0]

    def dims(self, x: Numbers, what: str = "sizes") -> list[Dim]:
        known = self.known(x) if isinstance(x, Tensor) else None
        return [*self.ints(x, what)] if known is None else list(known.flat)


def choice(value: Any, options: dict[Any, Any], what: str) -> Any:
    """What an attribute's `value` stands for."""
    require(value in options, f"expected one of {list(options)} as {what}, got {value!r}")
    return options[value]
