"""The walk over a subgraph's operators."""

from collections.abc import Mapping, Sequence

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers import Reshape
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.tflite.file import OMITTED, Model, Operator
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.parsers.tflite.tensors import Declared
from aio_armnn.tensor import Array


class Conversion:
    def __init__(self, model: Model, net: Network, converters: Mapping[str, Converter]) -> None:
        self.model = model
        self.net = net
        self.converters = converters

    def known(self, tensor: Tensor) -> Array | None:
        """The values of a tensor that does not depend on data."""
        return tensor.value

    def run(self, number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the layers of a subgraph, and give its outputs."""
        subgraph = self.model.subgraphs[number]
        values = dict(zip(subgraph.inputs, inputs, strict=True))

        def read(index: int) -> Tensor:
            if index not in values:
                values[index] = self._constant(subgraph.tensors[index])
            return values[index]

        for operator in subgraph.operators:
            declared = tuple(subgraph.tensors[index] for index in operator.outputs)
            name = declared[0].name if declared else operator.name
            try:
                given = tuple(None if index == OMITTED else read(index) for index in operator.inputs)
                with self.net.scope(name):
                    values.update(
                        zip(operator.outputs, self._convert(operator, given, declared), strict=True)
                    )
            except (ModelError, UnsupportedError) as error:
                raise type(error)(f"{operator.name} {name!r}: {error}") from None
        return [read(index) for index in subgraph.outputs]

    def _constant(self, declared: Declared) -> Tensor:
        require(declared.data or 0 in declared.shape, f"tensor {declared.name!r} is read but never written")
        with self.net.scope(declared.name):
            return self.net.constant(declared.value(), declared.dtype, declared.quantization)

    def _convert(
        self, operator: Operator, inputs: tuple[Tensor | None, ...], outputs: tuple[Declared, ...]
    ) -> list[Tensor]:
        require(outputs, "expected an output")
        result = self.converters[operator.name](Node(self, operator, inputs, outputs))
        results = [result] if isinstance(result, Tensor) else result
        require(len(results) == len(outputs), f"expected {len(results)} outputs, got {len(outputs)}")
        return list(map(self._as_declared, results, outputs))

    def _as_declared(self, tensor: Tensor, declared: Declared) -> Tensor:
        """An operator that only copies leaves stored values alone, whatever scale its output is given."""
        require(
            tensor.dtype == declared.dtype, f"it gives {tensor.dtype}, but the file says {declared.dtype}"
        )
        if tensor.quantization == declared.quantization:
            return tensor
        return self.net.apply(Reshape(tensor.shape), tensor, quantization=declared.quantization)
