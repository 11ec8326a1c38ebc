"""Placement with no `backends=`: a device gets the parts of a graph that it should finish sooner."""

from collections.abc import Mapping, Sequence

from aio_armnn import dims
from aio_armnn.backend import HOST, Backend, Options, Speed
from aio_armnn.backend.own import OWN
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Conv, Elementwise, MatMul, Reshape
from aio_armnn.layers.base import symbols
from aio_armnn.optimizer.assignment import Choice, assign

# For a backend on the host that gives no estimate.
_NUMPY = Speed(2e9, 2e9, 2e9, 30e-6)
_OPEN_SIZE = 128  # what to assume of a length, a height or a width. A batch is assumed to be 1.


def place(graph: Graph, backends: Sequence[Backend], options: Options) -> dict[Layer, Choice]:
    devices = [backend for backend in backends if backend.memory_name != HOST and backend.speed(options)]
    choices = assign(graph, [backend for backend in backends if backend not in devices])
    for device in devices:
        estimate = _Estimate(graph, choices, options)
        parts = _parts(graph, choices, device)
        hoped = device.speed(options)
        # Looking for the device is slow, so that waits until it could matter.
        if hoped is None or not any(estimate.prefers(part, device, hoped) for part in parts):
            continue
        if (speed := device.found_speed(options)) is None:
            continue
        for part in parts:
            there, here = estimate.seconds(part, speed)
            times = f"{there * 1e6:,.0f} µs on {device.name} with copies, against {here * 1e6:,.0f} µs"
            reason = f"its part of the graph ({len(part)} layers) is estimated at {times}"
            moves = estimate.prefers(part, device, speed)
            for layer in part:
                choices[layer] = Choice(device if moves else choices[layer].backend, reason)
    return choices


def _parts(graph: Graph, choices: Mapping[Layer, Choice], device: Backend) -> list[list[Layer]]:
    """Connected layers that the device could take over from the host."""
    free = {
        layer: None
        for layer, (backend, _) in choices.items()
        if backend.memory_name == HOST
        and layer.hint != backend.name
        and backend is not OWN
        and device.declines(layer) is None
    }
    parts = []
    while free:
        parts.append(part := [free.popitem()[0]])
        for layer in part:
            before = (graph.producers.get(x) for x in layer.inputs)
            after = (reader for y in layer.outputs for reader in graph.consumers.get(y, ()))
            for other in (*before, *after):
                if other in free:
                    del free[other]
                    part.append(other)
    return parts


class _Estimate:
    def __init__(self, graph: Graph, choices: Mapping[Layer, Choice], options: Options) -> None:
        self._graph = graph
        speeds = {
            backend: backend.speed(options) or _NUMPY for backend in {c.backend for c in choices.values()}
        }
        self._current = {layer: speeds[choice.backend] for layer, choice in choices.items()}
        self._batches = symbols(*(x.shape[:1] for x in graph.inputs))

    def prefers(self, part: list[Layer], device: Backend, speed: Speed) -> bool:
        there, here = self.seconds(part, speed)
        return there < here or any(layer.hint == device.name for layer in part)

    def seconds(self, part: list[Layer], speed: Speed) -> tuple[float, float]:
        """On the device, and where the layers are now."""
        graph, members = self._graph, set(part)
        entering = {x for layer in part for x in layer.inputs if x.value is None}
        leaving = {y for layer in part for y in layer.outputs}
        entering, leaving = (
            entering - leaving,
            {y for y in leaving if y in graph.outputs or not members.issuperset(graph.consumers.get(y, ()))},
        )
        # The host waits once for the results, and once more for each that its own layers need.
        waits = any(y in graph.outputs for y in leaving) + sum(y not in graph.outputs for y in leaving)
        copies = waits * speed.round_trip + sum(map(self._bytes, entering | leaving)) / speed.link
        there = copies + sum(self._layer(layer, speed) for layer in part)
        return there, sum(self._layer(layer, self._current[layer]) for layer in part)

    def _count(self, shape: dims.Shape) -> int:
        sizes = {name: 1 if name in self._batches else _OPEN_SIZE for name in symbols(shape)}
        return dims.evaluate(dims.product(shape), sizes)

    def _bytes(self, tensor: Tensor) -> int:
        return self._count(tensor.shape) * tensor.dtype.itemsize

    def _layer(self, layer: Layer, speed: Speed) -> float:
        op, inputs, _, _ = layer.parts
        producers = self._graph.producers
        joins = any(x in producers and len(self._graph.consumers[x]) == 1 for x in inputs)
        if isinstance(op, Reshape) or (isinstance(op, Elementwise) and joins):
            return 0
        seconds = sum(map(self._bytes, (*layer.inputs, *layer.outputs))) / speed.memory
        if isinstance(op, Conv | MatMul):
            depth = inputs[1].shape[1:] if isinstance(op, Conv) else inputs[0].shape[-1:]
            rate = speed.floats if inputs[0].dtype.kind == "f" else speed.integers
            seconds += self._count((*layer.output.shape, *depth)) / rate
        return speed.layer + min(seconds, speed.sharing + seconds / speed.team)
