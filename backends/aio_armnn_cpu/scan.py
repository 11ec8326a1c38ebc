"""A scan as a loop over its body's launches, which never leaves native code."""

from collections.abc import Sequence
from dataclasses import replace

from aio_armnn import dims
from aio_armnn.graph import Layer
from aio_armnn.layers import Scan
from aio_armnn.native import Index
from aio_armnn.optimizer.outputs import deliver_outputs
from aio_armnn.tensor import INT64, UINT8
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.lowering import Lowering


def scan(lowering: Lowering, layer: Layer) -> None:
    """The body works on buffers of its own. A kernel before it, and one after, move values in and out."""
    op, assembly = layer.op, lowering.assembly
    assert isinstance(op, Scan)
    given, results = list(map(lowering.input, layer.inputs)), list(map(lowering.output, layer.outputs))
    end = op.states + op.sequences
    states, sequences, steady = results[: op.states], given[op.states : end], given[end:]
    steps, counter = sequences[0].shape[0], assembly.temporary((), INT64)
    slices = [assembly.temporary(x.shape, x.dtype) for x in op.body.inputs[op.states : end]]
    made = {y: assembly.temporary(y.shape, y.dtype) for y in op.body.outputs}
    outputs = [made[y] for y in op.body.outputs]

    def index(k: Kernel, turn: Index) -> Index:
        return k.size(steps) - 1 - turn if op.reverse else turn

    def begin(k: Kernel, turn: Index, values: Sequence[Buffer]) -> None:
        """Set the states, and fetch the slices of a step, if there is one more."""
        for buffer in (*steady, *results):
            k.pointer(buffer)  # a buffer lives from its first mention to its last: here, all through the loop
        k.pointer(counter)[0] = turn
        for value, state in zip(values, states, strict=False):
            _move(k, state, value, 0, state, 0)
        with k.when(k.word(turn) < k.size(steps)):
            for sequence, piece in zip(sequences, slices, strict=True):
                _move(k, piece, sequence, index(k, turn), piece, 0)

    with assembly.kernel(1, 0) as k:
        begin(k, 0, given)
    first = len(assembly.launches)
    body = deliver_outputs(replace(op.body, outputs=tuple(made)), tuple(made))
    buffers = zip((*body.inputs, *body.outputs), (*states, *slices, *steady, *made.values()), strict=True)
    outer = {tensor: buffer.reshape(tensor.shape) for tensor, buffer in buffers}
    Lowering(assembly, body, outer, lowering.rule).run()
    assembly.layer = layer.name
    with assembly.kernel(1, 0) as k:
        turn = k.pointer(counter)[0]
        for output, stack in zip(outputs[op.states :], results[op.states :], strict=True):
            _move(k, output, output, 0, stack, index(k, turn))
        begin(k, turn + 1, outputs)
        k.finish((turn + 1 < k.size(steps)).where(k.argument(first - len(assembly.launches) - 1), 0))
    assembly.launches[first:] = [
        launch._replace(units=launch.units * dims.minimum(steps, 1)) for launch in assembly.launches[first:]
    ]


def _move(k: Kernel, piece: Buffer, source: Buffer, read: Index, destination: Buffer, write: Index) -> None:
    """Copy piece number `read` of one buffer to piece number `write` of another."""
    size = dims.product(piece.shape) * piece.dtype.itemsize
    start = k.pointer(source).view(UINT8) + read * k.size(size)
    to = k.pointer(destination).view(UINT8) + write * k.size(size)
    for byte, lanes in k.strips(size, k.target.vector_bytes):
        (to + byte).store((start + byte).load(lanes))
