"""A whole model: what it needs, its inputs and its outputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from onnx import FunctionProto, ModelProto, TensorProto, ValueInfoProto, defs

from aio_armnn.errors import UnsupportedError
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.custom import Operators
from aio_armnn.parsers.onnx import functions
from aio_armnn.parsers.onnx.node import CONVERTERS
from aio_armnn.parsers.onnx.open_sizes import OpenSizes, Retied
from aio_armnn.parsers.onnx.operators.sequences import refuse_sequences
from aio_armnn.parsers.onnx.scope import Scope, Shared, blaming
from aio_armnn.parsers.onnx.tensors import Storage, numpy_type
from aio_armnn.tensor import FLOAT16, DType


def convert(
    model: ModelProto,
    folder: Path | None = None,
    bound: Sequence[TensorProto] = (),
    operators: Operators | None = None,
) -> Network:
    """`bound` gives values to some of the inputs, which become constants."""
    with blaming():
        local = {functions.operator_name(function): function for function in model.functions}
        _check(model, local, operators or {})
        open_sizes = OpenSizes()
        types = {
            value.name: value.type.tensor_type for value in (*model.graph.value_info, *model.graph.output)
        }
        ranks = {name: len(kind.shape.dim) for name, kind in types.items() if kind.HasField("shape")}
        while True:
            with suppress(Retied):
                shared = Shared(Storage(folder), local, open_sizes, operators or {}, ranks)
                return _build(model, Scope(Network(), shared, functions.opsets(model.opset_import)), bound)


def _build(model: ModelProto, scope: Scope, bound: Sequence[TensorProto]) -> Network:
    net = scope.net
    scope.stored.update({proto.name: proto for proto in bound})
    inputs = [value for value in true_inputs(model) if value.name not in scope.stored]
    shapes = scope.shared.open_sizes.shapes(inputs)
    for value in inputs:
        with blaming(f"input {value.name!r}"), net.scope(value.name):
            x = net.input(value.name, shapes[value.name], _element_type(value))
            scope.values[value.name] = net.dequantize(x)
    for value, y in zip(model.graph.output, refuse_sequences(scope.run(model.graph)), strict=True):
        with blaming(f"output {value.name!r}"), net.scope(value.name):
            half = value.type.tensor_type.elem_type and _element_type(value) == FLOAT16
            if value.name not in net.outputs:
                net.output(value.name, net.cast(y, FLOAT16) if half else y)
    net.files = scope.shared.storage.files
    _drop_unused_layers(net)
    return net


def true_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """Old files list their weights as inputs, too."""
    weights = {proto.name for proto in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def _check(model: ModelProto, local: Mapping[str, FunctionProto], operators: Operators) -> None:
    require(model.graph.output, "expected a graph with outputs; the file may be cut short")
    require(model.opset_import, "expected the file to name its opsets; it may be cut short")
    opset, newest = functions.opsets(model.opset_import).get("", 1), defs.onnx_opset_version()
    if opset > newest:
        raise UnsupportedError(f"expected opset {newest} or older, got {opset}: export with an older one")
    missing: set[str] = set()
    called: set[str] = set()
    pending = list(functions.nested(model.graph.node))
    while pending:
        name = functions.operator_name(node := pending.pop())
        if name in local:
            pending += [] if name in called else functions.nested(local[name].node)
            called.add(name)
        elif name not in CONVERTERS and name not in operators and not functions.has_standard_body(node):
            missing.add(name)
    if missing:
        raise UnsupportedError(f"unsupported operators: {', '.join(sorted(missing))}; export without them")


def _element_type(value: ValueInfoProto) -> DType:
    kind = value.type.WhichOneof("value")
    require(kind, "expected a type, but it has none")
    if kind != "tensor_type":
        raise UnsupportedError(f"expected a tensor, got a {kind}: export the model with tensors only")
    return numpy_type(value.type.tensor_type.elem_type)


def _drop_unused_layers(net: Network) -> None:
    """Most shape arithmetic ends up in other layers' parameters, and is never read as data."""
    needed = set(net.outputs.values())
    kept = []
    for layer in reversed(net.layers):
        if layer.binds or needed.intersection(layer.outputs):
            needed.update(layer.inputs)
            kept.append(layer)
    net.layers[:] = reversed(kept)
