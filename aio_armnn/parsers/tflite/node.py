"""One operator of the file, as its converter sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from tflite import ActivationFunctionType, Padding

from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.network.quantized import Activation
from aio_armnn.parsers.tflite.file import Operator
from aio_armnn.parsers.tflite.tensors import Declared
from aio_armnn.tensor import DType, Quantization

if TYPE_CHECKING:
    from aio_armnn.parsers.tflite.convert import Conversion

Converter: TypeAlias = Callable[["Node"], Tensor | Sequence[Tensor]]

_CLAMPS: dict[int, Activation] = {
    ActivationFunctionType.NONE: None,
    ActivationFunctionType.RELU: "relu",
    ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    ActivationFunctionType.RELU6: "relu6",
}


@dataclass(frozen=True)
class Node:
    conversion: Conversion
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
        require(tensor is not None, f"input {position} is missing")
        assert tensor is not None
        return tensor

    @property
    def operands(self) -> list[Tensor]:
        """All inputs, of which there is at least one."""
        return [self[position] for position in range(max(len(self.inputs), 1))]

    def sizes(self, position: int) -> list[Any]:
        """An input's values, which must be known before the call: whole numbers or open dimensions."""
        values = self.conversion.known(self[position])
        if values is None:
            raise UnsupportedError(
                f"input {position} must be a constant or follow from shapes, not from data"
            )
        return list(values.ravel().tolist())

    def integers(self, position: int) -> list[int]:
        values = self.sizes(position)
        if not all(isinstance(value, int) for value in values):
            raise UnsupportedError(f"input {position} must be constant integers, got {values}")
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
        return clamp(self.option("FusedActivationFunction"))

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


def clamp(code: int) -> Activation:
    if code not in _CLAMPS:
        raise UnsupportedError(f"expected a fused activation of the ReLU family, got number {code}")
    return _CLAMPS[code]
