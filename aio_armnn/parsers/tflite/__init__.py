"""The .tflite format. `file` reads it, `convert` walks it, and `operators` says what each one means."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from functools import partial

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.network import Network
from aio_armnn.parsers.custom import Operator, Operators
from aio_armnn.parsers.tflite import file
from aio_armnn.parsers.tflite.convert import Conversion
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.parsers.tflite.operators import CONVERTERS


def parse(data: bytes, signature: str | None = None, operators: Operators | None = None) -> Network:
    """`signature` picks one of several entry points. The default is the file's first graph."""
    model = file.read(data)
    entry = model.entry(signature)
    used = {operator.name for operator in model.operators(entry.subgraph)}
    converters = CONVERTERS | {
        f"custom {name}": partial(_custom, own) for name, own in (operators or {}).items()
    }
    if missing := sorted(used - set(converters)):
        raise UnsupportedError(f"the model needs TFLite operators that are missing: {', '.join(missing)}")
    main = model.subgraphs[entry.subgraph]
    if any(None in main.tensors[index].open_shape for index in main.inputs):
        # Converters mark dimensions as open even in graphs that fit only the stored sizes.
        with suppress(ModelError, UnsupportedError):
            return _build(model, entry, converters, leave_open=True)
    return _build(model, entry, converters, leave_open=False)


def _custom(operator: Operator, node: Node) -> Tensor | Sequence[Tensor]:
    try:
        attributes = node.operator.custom_options()
    except ModelError:  # a FlexBuffer is usual, but an operator may store anything, or nothing
        attributes = {"bytes": bytes(node.operator.custom)}
    return operator(node.net, node.inputs, attributes)


def _build(
    model: file.Model, entry: file.Signature, converters: Mapping[str, Converter], *, leave_open: bool
) -> Network:
    net, main = Network(), model.subgraphs[entry.subgraph]
    inputs: dict[str, Tensor] = {}
    for index in main.inputs:
        declared = main.tensors[index]
        name = _unused(entry.inputs.get(index, declared.name), inputs, index)
        shape = declared.open_shape if leave_open else declared.shape
        inputs[name] = net.input(name, shape, declared.dtype, declared.quantization)
    for index, name in zip(main.inputs, inputs, strict=True):
        if (alias := main.tensors[index].name) not in inputs:
            net.aliases[alias] = name
    outputs = Conversion(model, net, converters).main(entry.subgraph, list(inputs.values()))
    for index, tensor in zip(main.outputs, outputs, strict=True):
        name = entry.outputs.get(index, main.tensors[index].name)
        net.output(_unused(name, net.outputs, index), tensor)
    return net


def _unused(name: str, taken: Container[str], index: int) -> str:
    """Tensor names need not be unique in a file."""
    while name in taken:
        name = f"{name}:{index}"
    return name
