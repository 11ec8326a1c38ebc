"""The walk over a subgraph's operators."""

from collections.abc import Mapping, Sequence

import numpy as np

from aio_armnn.errors import Error, InputError, ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.tflite.file import OMITTED, Model
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.parsers.tflite.sizes import KnownSizes
from aio_armnn.parsers.tflite.tensors import Declared
from aio_armnn.tensor import FLOAT16, FLOAT32

# What a converter runs into when its inputs have the wrong number, rank or size.
_MALFORMED = (IndexError, ValueError, TypeError, ArithmeticError, MemoryError)


class Conversion:
    def __init__(self, model: Model, net: Network, converters: Mapping[str, Converter]) -> None:
        self.model = model
        self.net = net
        self.sizes = KnownSizes(net)
        self.handles: list[str] = []  # a resource variable's name, by the number that stands for it
        self.state: dict[str, Tensor] = {}  # the latest value of each variable
        self._converters = converters

    def main(self, number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """`run`, with variables that start from their initial values and keep their last ones."""
        try:
            self._initialise(number)
            variables = self._variables(number)
            self.state |= variables
            outputs = self.run(number, inputs)
        except (InputError, *_MALFORMED) as error:
            raise ModelError(f"the model cannot run on any input: {error}") from error
        for name, variable in variables.items():
            self.net.assign(variable, self.state[name])
        return outputs

    def _initialise(self, number: int) -> None:
        for operator in self.model.operators(number):
            if operator.name == "CALL_ONCE":
                for callee in operator.callees:
                    self.run(callee, [])
        for n in sorted(self.model.reachable(number)):
            for index, declared in enumerate(self.model.subgraphs[n].tensors):
                if declared.is_variable:
                    scale = declared.quantization
                    zeros = np.full(declared.shape, scale.zero_point if scale else 0, declared.dtype)
                    self.state[self.state_name(n, index)] = self.net.constant(zeros, declared.dtype, scale)

    def _variables(self, number: int) -> dict[str, Tensor]:
        """Resource variables that are only ever read stay constants."""
        operators = self.model.operators(number)
        setup = {n for operator in operators if operator.name == "CALL_ONCE" for n in operator.callees}
        running = (self.model.subgraphs[n] for n in self.model.reachable(number) - setup)
        assigns = any(operator.name == "ASSIGN_VARIABLE" for graph in running for operator in graph.operators)
        variables = {}
        for name, initial in self.state.items():
            require(initial.value is not None, f"the initial value of variable {name!r} is not a constant")
            if assigns or name not in self.handles:
                variables[name] = self.net.variable(name, initial)
        return variables

    def state_name(self, number: int, index: int) -> str:
        """For a variable tensor. The position tells apart those that share a name."""
        return f"{self.model.subgraphs[number].tensors[index].name}:{number}:{index}"

    def run(self, number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the layers of a subgraph, and give its outputs."""
        subgraph = self.model.subgraphs[number]
        count = len(subgraph.inputs)
        require(len(inputs) == count, f"subgraph {number} takes {count} inputs, got {len(inputs)}")
        values = dict(zip(subgraph.inputs, inputs, strict=True))

        def read(index: int) -> Tensor:
            if index not in values and subgraph.tensors[index].is_variable:
                return self.state[self.state_name(number, index)]
            if index not in values:
                values[index] = self._constant(subgraph.tensors[index])
            return values[index]

        for operator in subgraph.operators:
            declared = tuple(subgraph.tensors[index] for index in operator.outputs)
            name = declared[0].name if declared else operator.name
            try:
                given = tuple(None if index == OMITTED else read(index) for index in operator.inputs)
                with self.net.scope(name):
                    results = self._convert(Node(self, number, operator, given, declared))
            except Error as error:
                raise type(error)(f"{operator.name} {name!r}: {error}") from error.__cause__
            except _MALFORMED as error:
                raise ModelError(f"{operator.name} {name!r}: its tensors do not fit it ({error})") from error
            values.update(zip(operator.outputs, results, strict=True))
        return [read(index) for index in subgraph.outputs]

    def _constant(self, declared: Declared) -> Tensor:
        written = declared.data or declared.sparsity or 0 in declared.shape
        require(written, f"tensor {declared.name!r} is read but never written")
        with self.net.scope(declared.name):
            return self.net.constant(declared.value(), declared.dtype, declared.quantization)

    def _convert(self, node: Node) -> list[Tensor]:
        converter = self._converters[node.operator.name]
        results = self.sizes.fold(node, converter) or node.convert(converter)
        require(
            len(results) == len(node.outputs), f"expected {len(results)} outputs, got {len(node.outputs)}"
        )
        return list(map(self._as_declared, results, node.outputs))

    def _as_declared(self, tensor: Tensor, declared: Declared) -> Tensor:
        if (tensor.dtype, declared.dtype) == (FLOAT32, FLOAT16):
            return self.net.cast(tensor, FLOAT16)
        require(
            tensor.dtype == declared.dtype, f"it gives {tensor.dtype}, but the file says {declared.dtype}"
        )
        # An operator that only copies leaves stored values alone, whatever scale its output is given.
        return self.net.reinterpret(tensor, declared.quantization)
