"""Data movement that needs no kernel: the same memory, seen with other strides."""

from dataclasses import replace

from aio_armnn import dims, layers
from aio_armnn.dims import Dim, Shape
from aio_armnn.graph import Layer, Tensor
from aio_armnn_cpu.buffers import Buffer, merged

# Kinds whose result can be a view of their input.
VIEWING = (layers.Reshape, layers.Transpose, layers.Slice, layers.Broadcast, layers.Constant)

_SHORTEST_RUN = 8


def is_plain(buffer: Buffer) -> bool:
    """Whether it is stored as NumPy would, which suits every kernel."""
    storage = buffer.storage
    return buffer.is_dense and storage.dtype == buffer.dtype and not storage.shift


def has_long_rows(buffer: Buffer) -> bool:
    """Whether vectors along its last axis lose nothing by its gaps."""
    long = bool(buffer.shape) and not dims.below(buffer.shape[-1], _SHORTEST_RUN)
    return buffer.is_dense or (long and buffer.strides[-1] in (0, 1))


def detached(view: Buffer) -> Buffer:
    """The view as a tensor's own buffer: what surrounds it is no halo of that tensor."""
    view = replace(view, storage=replace(view.storage, halo=(), fill=0))
    return view.reshape(view.shape) if view.is_dense else view


def reshaped(buffer: Buffer, shape: Shape) -> Buffer | None:
    """`None` if a new axis would cross a gap."""
    if buffer.is_dense:
        return buffer.reshape(shape)
    runs = merged(buffer.shape, buffer.strides)
    strides: list[Dim] = []
    taken: Dim = 1  # of the last run
    for size in reversed(shape):
        strides.insert(0, runs[-1][1] * taken if runs else 0)
        taken *= size
        if runs and taken == runs[-1][0]:
            runs, taken = runs[:-1], 1
    return buffer.view(shape, tuple(strides)) if not runs and taken == 1 else None


def result_of(layer: Layer, source: Buffer) -> Buffer | None:
    """The output of a `VIEWING` layer."""
    match layer.op:
        case layers.Transpose(axes=axes):
            return source.transpose(axes)
        case layers.Broadcast(shape=shape):
            return source.broadcast(shape)
        case layers.Slice(starts=starts, steps=steps, shape=shape):
            offset = sum(a * b for a, b in zip(starts, source.strides, strict=True))
            return source.view(
                shape, tuple(a * b for a, b in zip(steps, source.strides, strict=True)), offset
            )
    return reshaped(source, layer.output.shape)


def parts_of(layer: Layer, output: Buffer) -> list[Buffer]:
    """Where each input of a concatenation goes."""
    assert isinstance(layer.op, layers.Concat)
    axis, parts = layer.op.axis, []
    start: Dim = 0
    for x in layer.inputs:
        shape = layers.base.resized(output.shape, axis, x.shape[axis])
        parts.append(output.view(shape, output.strides, start * output.strides[axis]))
        start += x.shape[axis]
    return parts


def only_moves(layer: Layer, tensor: Tensor) -> bool:
    """Whether each value of `tensor` goes to exactly one place in the layer's output."""
    moves = isinstance(layer.op, layers.Reshape | layers.Transpose | layers.Concat)
    return moves and layer.inputs.count(tensor) == 1


def place_in(layer: Layer, tensor: Tensor, output: Buffer) -> Buffer | None:
    """For a layer that `only_moves` the tensor: those places, if they have the form of a view."""
    if isinstance(layer.op, layers.Transpose):
        return output.transpose(tuple(map(layer.op.axes.index, range(tensor.rank))))
    if isinstance(layer.op, layers.Concat):
        part = parts_of(layer, output)[layer.inputs.index(tensor)]
        return part if part.shape == tensor.shape else None
    return reshaped(output, tensor.shape)
