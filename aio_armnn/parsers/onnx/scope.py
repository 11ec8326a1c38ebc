"""Walking a graph, a branch or a function body, node by node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from aio_armnn.errors import Error, ModelError, UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.custom import Operators
from aio_armnn.parsers.onnx import functions, operators
from aio_armnn.parsers.onnx.node import CONVERTERS, NeedsConstant, Node, Stored
from aio_armnn.parsers.onnx.open_sizes import OpenSizes
from aio_armnn.parsers.onnx.operators.elementwise import FORMULAS
from aio_armnn.parsers.onnx.tensors import Storage
from aio_armnn.tensor import Array

_BROADCASTING = {*FORMULAS, "Einsum", "Expand", "MatMul", "Pow"}
# What NumPy, onnx and the converters raise when a file holds something that makes no sense.
_NONSENSE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
)


@contextmanager
def blaming(place: str = "") -> Iterator[None]:
    """Say where in the model an error arose, and let none escape that is not ours."""
    try:
        yield
    except Error as error:
        error.args = (f"{place}: {error}",) if place else error.args
        raise
    except _NONSENSE as error:
        raise ModelError(f"{place or 'the file'} is malformed ({error}): export the model again") from error


@dataclass
class Shared:
    """What all the scopes of one model have in common."""

    storage: Storage
    functions: Mapping[str, FunctionProto]
    open_sizes: OpenSizes
    custom: Operators
    ranks: Mapping[str, int]  # those that the main graph declares
    sizes: dict[Tensor, Array] = field(default_factory=dict)  # see `Node.known`
    rebuilders: dict[Tensor, Callable[[Stored], Tensor]] = field(default_factory=dict)  # see `Quantized`
    labelled: dict[Tensor, Tensor] = field(default_factory=dict)  # bare integers, and the same with a scale
    declared: dict[Tensor, int] = field(default_factory=dict)  # the ONNX types of stored tensors


@dataclass
class Scope:
    net: Network
    shared: Shared
    opsets: Mapping[str, int]
    outer: Scope | None = None  # a branch sees the names around it
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)  # a function's attributes
    prefix: str = ""
    callers: tuple[str, ...] = ()  # the functions that this is inside of
    values: dict[str, Tensor] = field(default_factory=dict)
    stored: dict[str, TensorProto | SparseTensorProto] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.values and name in self.stored:
            with blaming(f"tensor {name!r}"), self.net.scope(name):
                self.values[name] = self.constant(self.stored[name])
        if name in self.values:
            return self.values[name]
        if self.outer is None:
            raise ModelError(f"expected an input, a weight or an earlier node to give {name!r}; none does")
        return self.outer[name]

    def constant(self, proto: TensorProto | SparseTensorProto) -> Tensor:
        array = self.shared.storage.read(proto)
        tensor = self.net.constant(array, array.dtype)
        self.shared.declared[tensor] = (proto if isinstance(proto, TensorProto) else proto.values).data_type
        return tensor

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        """Follow a value that had to be constant back to the inputs, out of one body after another."""
        try:
            yield
        except NeedsConstant as error:
            for layer in reversed(self.net.layers):
                if error.tensors.intersection(layer.outputs):
                    error.tensors.update(layer.inputs)
            error.inputs = frozenset(name for name, x in self.net.inputs.items() if x in error.tensors)
            raise

    def run(self, graph: GraphProto) -> list[Tensor]:
        """Build a graph whose inputs are in `values`, and give its outputs."""
        self.stored.update({proto.name: proto for proto in graph.initializer})
        self.stored.update({proto.values.name: proto for proto in graph.sparse_initializer})
        return [self._real(y) for y in self._walk(graph.node, [output.name for output in graph.output])]

    def _real(self, x: Tensor) -> Tensor:
        return self.net.dequantize(x) if x.quantization else x

    def branch(self, graph: GraphProto, *inputs: Tensor) -> list[Tensor]:
        """Build a branch or a loop's body, which sees this scope's names."""
        names = [value.name for value in graph.input]
        require(len(names) == len(inputs), f"expected a body with {len(inputs)} inputs, got {names}")
        return replace(self, outer=self, values=dict(zip(names, inputs, strict=True)), stored={}).run(graph)

    def _walk(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Tensor]:
        for proto in functions.ordered(nodes, outputs):
            name = self.prefix + str(proto.name or next(filter(None, proto.output)))
            with blaming(f"node {name!r} ({proto.op_type})"), self.net.scope(name), self._tracing():
                results = self._convert(proto, name)
                missing = [output for output in proto.output if output and output not in results]
                require(not missing, f"the operator has no outputs to call {missing}")
            self.values.update(results)
        return [self[name] for name in outputs]

    def _convert(self, proto: NodeProto, name: str) -> dict[str, Tensor]:
        operator = functions.operator_name(proto)
        inputs = [self[name] if name else None for name in proto.input]
        given = self._attributes(proto)
        opset = self.opsets.get(functions.domain(proto), 1)
        if operator in self.shared.custom:
            options = {key: _python_value(attribute) for key, attribute in given.items()}
            made = self.shared.custom[operator](self.net, [x and self._real(x) for x in inputs], options)
            return dict(zip(proto.output, [made] if isinstance(made, Tensor) else made, strict=False))
        if operator in self.shared.functions:
            return self._call(self.shared.functions[operator], proto, inputs, name)
        if operator not in CONVERTERS:
            inputs = [x and self._real(x) for x in inputs]
            return self._call(functions.standard_body(proto, given, inputs, opset), proto, inputs, name)
        node = Node(self, name, operator, opset, proto.output)
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {key: _python_value(attribute) for key, attribute in given.items()}
        if unknown := _unknown_attributes(operator, frozenset(attributes)):
            raise UnsupportedError(
                f"the attributes {unknown} are not supported: export with opset 7 or later"
            )
        result = operators.on_sizes(node, inputs, attributes)
        results = [result] if result else node.build(inputs, attributes)
        if operator in _BROADCASTING:
            self.shared.open_sizes.note_broadcast([x.shape for x in inputs if x], results[0].shape)
        return dict(zip(proto.output, results, strict=False))

    def _attributes(self, proto: NodeProto) -> dict[str, AttributeProto]:
        """Inside a function, an attribute may refer to one of the caller's, who may have left it out."""
        found = {
            a.name: self.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in proto.attribute
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}

    def _call(
        self, body: FunctionProto, call: NodeProto, inputs: list[Tensor | None], name: str
    ) -> dict[str, Tensor]:
        operator = functions.operator_name(call)
        require(operator not in self.callers, f"the function {operator} calls itself")
        arguments = {default.name: default for default in body.attribute_proto} | self._attributes(call)
        opsets = {**self.opsets, **functions.opsets(body.opset_import)}
        inner = Scope(self.net, self.shared, opsets, None, arguments, f"{name}/", (*self.callers, operator))
        inner.values.update({key: x for key, x in zip(body.input, inputs, strict=False) if x})
        absent = set(body.input) - set(inner.values)
        wanted = {outer: own for outer, own in zip(call.output, body.output, strict=False) if outer}
        results = inner._walk([functions.without(node, absent) for node in body.node], [*wanted.values()])
        return dict(zip(wanted, results, strict=True))


@cache
def _unknown_attributes(operator: str, names: frozenset[str]) -> list[str]:
    parameters = inspect.signature(CONVERTERS[operator]).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [] if takes_all else sorted(names - set(parameters))


def _python_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value
