"""The .tflite format. `file` reads it, `convert` walks it, and `operators` says what each one means."""

from collections.abc import Container

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.network import Network
from aio_armnn.parsers.tflite import file
from aio_armnn.parsers.tflite.convert import Conversion
from aio_armnn.parsers.tflite.operators import CONVERTERS


def parse(data: bytes) -> Network:
    model = file.read(data)
    used = {operator.name for subgraph in model.subgraphs for operator in subgraph.operators}
    if missing := sorted(used - set(CONVERTERS)):
        raise UnsupportedError(f"the model needs TFLite operators that are missing: {', '.join(missing)}")
    main = model.subgraphs[model.signature.subgraph]
    if any(None in main.tensors[index].open_shape for index in main.inputs):
        try:
            return _build(model, leave_open=True)
        except (ModelError, UnsupportedError):
            pass  # Converters mark dimensions as open even in graphs that fit only the stored sizes.
    return _build(model, leave_open=False)


def _build(model: file.Model, *, leave_open: bool) -> Network:
    net, signature = Network(), model.signature
    main = model.subgraphs[signature.subgraph]
    inputs = []
    for index in main.inputs:
        declared = main.tensors[index]
        name = _unused(signature.inputs.get(index, declared.name), net.inputs, index)
        shape = declared.open_shape if leave_open else declared.shape
        inputs.append(net.input(name, shape, declared.dtype, declared.quantization))
    for index, name in zip(main.inputs, net.inputs, strict=True):
        if (alias := main.tensors[index].name) not in net.inputs:
            net.aliases[alias] = name
    outputs = Conversion(model, net, CONVERTERS).run(signature.subgraph, inputs)
    for index, tensor in zip(main.outputs, outputs, strict=True):
        net.output(
            _unused(signature.outputs.get(index, main.tensors[index].name), net.outputs, index), tensor
        )
    return net


def _unused(name: str, taken: Container[str], index: int) -> str:
    """Tensor names need not be unique in a file."""
    while name in taken:
        name = f"{name}:{index}"
    return name
