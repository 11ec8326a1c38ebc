"""Sequences of tensors whose length is fixed, as exporters write `split`, `unbind` and `stack`."""

from dataclasses import dataclass

from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.tensor import BOOL


@dataclass(frozen=True, eq=False)
class TensorList(Tensor):
    """Exists only while parsing; no layer ever reads one."""

    items: tuple[Tensor, ...] = ()


@converts("SequenceConstruct", "SequenceEmpty")
def construct(node: Node, *items: Tensor, dtype: int = 0) -> Tensor:
    return TensorList(node.name, (), BOOL, items=items)


@converts("SplitToSequence")
def split(node: Node, x: Tensor, parts: Tensor | None = None, axis: int = 0, keepdims: int = 1) -> Tensor:
    if parts is not None and parts.rank:
        return construct(node, *node.net.split(x, node.dims(parts), axis))
    size, each = x.shape[axis], 1 if parts is None else node.integer(parts, "size")
    if not isinstance(size, int):
        raise UnsupportedError(f"expected a fixed number of parts, got {size}: export with that size fixed")
    if parts is None and not keepdims:
        return construct(node, *node.net.unstack(x, axis))
    return construct(node, *node.net.split(x, [min(each, size - i) for i in range(0, size, each)], axis))


@converts("SequenceAt")
def item(node: Node, sequence: TensorList, position: Tensor) -> Tensor:
    return sequence.items[node.integer(position, "position")]


@converts("SequenceLength")
def length(node: Node, sequence: TensorList) -> Tensor:
    return node.sizes(len(sequence.items))


@converts("SequenceInsert")
def insert(node: Node, sequence: TensorList, x: Tensor, position: Tensor | None = None) -> Tensor:
    place = len(sequence.items) if position is None else node.integer(position, "position")
    return construct(node, *sequence.items[:place], x, *sequence.items[place:])


@converts("SequenceErase")
def erase(node: Node, sequence: TensorList, position: Tensor | None = None) -> Tensor:
    items = list(sequence.items)
    del items[-1 if position is None else node.integer(position, "position")]
    return construct(node, *items)


@converts("ConcatFromSequence")
def concat(node: Node, sequence: TensorList, axis: int, new_axis: int = 0) -> Tensor:
    return node.net.stack(sequence.items, axis) if new_axis else node.net.concat(sequence.items, axis)


def refuse_sequences(values: list[Tensor]) -> list[Tensor]:
    if any(isinstance(x, TensorList) for x in values):
        raise UnsupportedError("expected tensors as results, got a sequence: export with tensors only")
    return values
