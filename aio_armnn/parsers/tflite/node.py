"""One operator of the file, as its converter sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from tflite import ActivationFunctionType, Padding

from aio_armnn import dims
from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.network.quantized import Activation
from aio_armnn.parsers.tflite.file import Operator
from aio_armnn.parsers.tflite.tensors import Declared
from aio_armnn.tensor import INT8, UINT8, DType, Quantization

if TYPE_CHECKING:
    from aio_armnn.parsers.tflite.convert import Conversion

Converter: TypeAlias = Callable[["Node"], Tensor | Sequence[Tensor]]

_MOST_SIZES = 128
_CLAMPS: dict[int, Activation] = {
    ActivationFunctionType.NONE: None,
    ActivationFunctionType.RELU: "relu",
    ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    ActivationFunctionType.RELU6: "relu6",
}


@dataclass(frozen=True)
class Node:
    conversion: Conversion
    subgraph: int
    operator: Operator
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Declared, ...]

    @property
    def net(self) -> Network:
        return self.conversion.net

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def __getitem__(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise ModelError(f"input {position} is missing")
        return tensor

    @property
    def operands(self) -> list[Tensor]:
        """All inputs, of which there is at least one."""
        return [self[position] for position in range(max(len(self.inputs), 1))]

    def convert(self, converter: Converter) -> list[Tensor]:
        result = converter(self)
        return [result] if isinstance(result, Tensor) else list(result)

    def weights(self, position: int) -> Tensor:
        """Old dynamic-range files mark their signed weights as uint8."""
        weights = self[position]
        symmetric = weights.quantization is not None and not any(weights.quantization.zero_points)
        if self.dtype.kind == "f" and weights.dtype == UINT8 and symmetric:
            return self.net.reinterpret(self.net.cast(weights, INT8), weights.quantization)
        return weights

    def update(self, position: int, value: Tensor) -> None:
        """Write to an input that is a variable tensor."""
        name = self.conversion.state_name(self.subgraph, self.operator.inputs[position])
        require(name in self.conversion.state, f"expected input {position} to be a variable tensor")
        self.conversion.state[name] = self.net.reshape(value, self[position].shape)

    def known(self, position: int) -> list[Any] | None:
        """An input's values, unless they depend on data: numbers or open dimensions."""
        values = self.conversion.sizes.of(self[position])
        return None if values is None else list(values.ravel().tolist())

    def sizes(self, position: int) -> list[Any]:
        """An input's values as dimensions. Those that depend on data are measured during the call."""
        known = self.known(position)
        return list(self.net.measure(self.short(position))) if known is None else known

    def short(self, position: int) -> Tensor:
        """An input that has a number or two for each axis of a tensor."""
        x = self[position]
        require(not dims.below(_MOST_SIZES, dims.product(x.shape)), f"expected a few sizes, got {x.shape}")
        return x

    def pairs(self, position: int) -> list[tuple[Any, Any]]:
        """Amounts before and after each axis."""
        amounts = self.sizes(position)
        return list(zip(amounts[::2], amounts[1::2], strict=True))

    def integers(self, position: int) -> list[int]:
        values = self.known(position)
        if values is None or not dims.is_fixed(values):
            raise UnsupportedError(f"input {position} must be a constant, but it is computed during the call")
        require(self[position].dtype.kind in "iu", f"expected integers as input {position}")
        return values

    def integer(self, position: int) -> int:
        values = self.integers(position)
        require(len(values) == 1, f"expected one number as input {position}, got {values}")
        return values[0]

    def option(self, name: str, default: Any = 0) -> Any:
        """`default` is for a file that leaves the operator's whole table of options out."""
        return self.operator.options.get(name, default)

    @property
    def padding(self) -> str:
        return "same" if self.option("Padding") == Padding.SAME else "valid"

    @property
    def activation(self) -> Activation:
        code = self.option("FusedActivationFunction")
        if code not in _CLAMPS:
            raise UnsupportedError(f"expected a fused activation of the ReLU family, got number {code}")
        return _CLAMPS[code]

    @property
    def dtype(self) -> DType:
        """Of the first output."""
        return self.outputs[0].dtype

    @property
    def quantization(self) -> Quantization | None:
        """Of the first output."""
        return self.outputs[0].quantization

    @property
    def stored(self) -> dict[str, Any]:
        """The options of a `Network` layer that say how its result is stored."""
        return {"activation": self.activation, "quantization": self.quantization, "dtype": self.dtype}
