"""Integer tensors that follow from shapes alone.

Converters spell a dynamic reshape as SHAPE, STRIDED_SLICE, PACK and RESHAPE. Doing that arithmetic here, on
open dimensions, lets the whole model be planned before it runs.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.graph import Tensor
from aio_armnn.network import Network
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import INT32, INT64, Array, DType

# For operators that only move values: which inputs hold them. The others say where they go.
_MOVED = {
    **dict.fromkeys(("PACK", "CONCATENATION"), slice(None)),
    **dict.fromkeys(("STRIDED_SLICE", "SLICE", "GATHER", "UNPACK", "SPLIT_V", "REVERSE_V2"), slice(1)),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "CAST"), slice(1)),
    "SPLIT": slice(1, 2),
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "FLOOR_DIV": operator.floordiv,
    "FLOOR_MOD": operator.mod,
    "MAXIMUM": dims.maximum,
    "MINIMUM": dims.minimum,
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {"REDUCE_PROD": np.prod, "SUM": np.sum}


class KnownSizes:
    def __init__(self, net: Network) -> None:
        self._net = net
        self._open: dict[Tensor, Array] = {}  # arrays of `Dim` objects

    def of(self, tensor: Tensor) -> Array | None:
        """The values of a tensor that does not depend on data."""
        return self._open.get(tensor, tensor.value)

    def tensor(self, sizes: Any, dtype: DType) -> Tensor:
        values = np.array(sizes, object)
        if dims.is_fixed(values.flat):
            return self._net.constant(values, dtype)
        tensor = self._net.reshape(self._net.cast(self._net.sizes(list(values.flat)), dtype), values.shape)
        self._open[tensor] = values
        return tensor

    def fold(self, node: Node, converter: Converter) -> list[Tensor] | None:
        """The operator's outputs, if they are sizes that follow from open ones."""
        if (
            not any(x in self._open for x in node.inputs)
            or node.dtype not in (INT32, INT64)
            or node.activation
        ):
            return None
        values = [np.asarray(known, object) for x in node.operands if (known := self.of(x)) is not None]
        if len(values) < len(node.inputs):
            return None
        name = node.operator.name
        if name in _BINARY:
            results = [np.frompyfunc(_BINARY[name], 2, 1)(*values)]
        elif name in _REDUCTIONS:
            results = [
                _REDUCTIONS[name](values[0], tuple(node.integers(1)), keepdims=node.option("KeepDims"))
            ]
        elif name in _MOVED:
            results = self._move(node, converter, values, range(len(values))[_MOVED[name]])
        else:
            results = []
        return [self.tensor(result, node.dtype) for result in results] or None

    def _move(self, node: Node, converter: Converter, values: list[Array], moved: range) -> list[Any]:
        """Have the converter move numbered stand-ins, which are constants and so are computed at once."""
        inputs = node.operands
        if any(x.value is None for position, x in enumerate(inputs) if position not in moved):
            return []
        pool: list[Any] = []
        for position in moved:
            numbers = np.arange(values[position].size).reshape(values[position].shape) + len(pool)
            inputs[position] = self._net.constant(numbers, node.dtype)
            pool.extend(values[position].flat)
        outputs = replace(node, inputs=tuple(inputs)).convert(converter)
        return [np.array(pool, object)[output.value] for output in outputs]
