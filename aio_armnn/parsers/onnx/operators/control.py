"""If, Loop and Scan."""

from collections.abc import Sequence
from typing import Any

from onnx import GraphProto, ValueInfoProto

from aio_armnn.errors import InputError, UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.operators.sequences import refuse_sequences
from aio_armnn.tensor import INT64


@converts("If")
def if_(node: Node, condition: Tensor, then_branch: GraphProto, else_branch: GraphProto) -> list[Tensor]:
    if condition.value is not None:
        return node.scope.branch(then_branch if condition.value.item() else else_branch)
    ranks: list[int] = []

    def then() -> list[Tensor]:
        results = refuse_sequences(node.scope.branch(then_branch))
        ranks[:] = [y.rank for y in results]
        return results

    def otherwise() -> list[Tensor]:
        results = refuse_sequences(node.scope.branch(else_branch))
        if (other := [y.rank for y in results]) != ranks:
            if node.early(condition) is None:
                node.array(condition, "condition between branches of different ranks")
            # PyTorch writes squeeze(axis) so: the model was traced, and is meant to run, with that size 1.
            raise InputError(
                f"node {node.name!r} takes its else branch, whose results have {other} axes and not {ranks}:"
                " pass inputs of the sizes that the model was made for"
            )
        return results

    return node.net.cond(node.net.reshape(condition, ()), then, otherwise)


@converts("Loop")
def loop(
    node: Node, trips: Tensor | None = None, going: Tensor | None = None, *states: Tensor, body: GraphProto
) -> list[Tensor]:
    net = node.net

    def declared(scalar: Tensor, value: ValueInfoProto) -> Tensor:
        return net.reshape(scalar, [1] * len(value.type.tensor_type.shape.dim))

    def unfinished(count: Tensor, flag: Tensor, *_: Tensor) -> Tensor:
        if trips is None:
            return flag
        return net.elementwise(lambda i, n, on: (i < n) & on, count, net.reshape(trips, ()), flag)

    def step(count: Tensor, flag: Tensor, *carried: Tensor) -> list[Tensor]:
        controls = declared(count, body.input[0]), declared(flag, body.input[1])
        flag, *results = refuse_sequences(node.scope.branch(body, *controls, *carried))
        return [net.add(count, 1), net.reshape(flag, ()), *results]

    start = net.constant(True) if going is None else net.reshape(going, ())
    return net.while_loop(unfinished, step, [net.constant(0, INT64), start, *refuse_sequences([*states])])[2:]


@converts("Scan")
def scan(node: Node, *inputs: Any, body: GraphProto, num_scan_inputs: int, **layout: Any) -> list[Tensor]:
    if node.opset >= 9:
        return _scan(node, body, inputs[:-num_scan_inputs], inputs[-num_scan_inputs:], **layout)
    if inputs[0] is not None:
        raise UnsupportedError("sequence lengths are not supported: export with opset 9 or later")

    def one_of_batch(*rows: Tensor) -> list[Tensor]:
        return _scan(
            node, body, rows[:-num_scan_inputs], rows[-num_scan_inputs:], layout.get("directions", ())
        )

    return node.net.scan(one_of_batch, [], inputs[1:])


def _scan(
    node: Node,
    body: GraphProto,
    states: Sequence[Tensor],
    sequences: Sequence[Tensor],
    scan_input_directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
) -> list[Tensor]:
    net = node.net

    def time_first(x: Tensor, axes: Sequence[int], index: int) -> list[int]:
        axis = as_axis(axes[index], x.rank) if axes else 0
        return [axis, *(other for other in range(x.rank) if other != axis)]

    def directed(x: Tensor, directions: Sequence[int], index: int) -> Tensor:
        return net.reverse(x, [0]) if directions and directions[index] else x

    sequences = [
        directed(net.transpose(x, time_first(x, scan_input_axes, i)), scan_input_directions, i)
        for i, x in enumerate(sequences)
    ]
    results = net.scan(lambda *values: node.scope.branch(body, *values), states, sequences)
    stacked = [
        net.permute(directed(y, scan_output_directions, i), time_first(y, scan_output_axes, i))
        for i, y in enumerate(results[len(states) :])
    ]
    return [*results[: len(states)], *stacked]
