"""Backends that only answer the optimizer's questions, and a way to run and check what it returns."""

import numpy as np

from aio_armnn.backend import HOST, Backend, Options
from aio_armnn.backend.own import OWN
from aio_armnn.layers import MemCopy
from aio_armnn.optimizer import optimize
from tests.optimizer.random_graphs import SIZES, random_inputs


class Fake(Backend):
    def __init__(self, name="A", *, memory=HOST, lacks=(), fusing=False):
        self.name, self.memory_name, self.lacks, self.fusing = name, memory, lacks, fusing

    def declines(self, layer):
        kind = type(layer.op).__name__
        return f"no {kind} here" if kind in self.lacks else None

    def fuses(self, producer, consumer):
        return self.fusing

    def create_workload(self, loaded, descriptor):
        raise NotImplementedError


def optimized(net, *backends, optimize_graph=True):
    """The partition of a network, checked against all that a `Partition` promises."""
    backends = backends or (Fake(),)
    graph = net.graph()
    result = optimize(graph, backends, Options(optimize=optimize_graph))
    for ours, declared in zip(result.inputs + result.outputs, graph.inputs + graph.outputs, strict=True):
        assert (ours.spec, ours.quantization) == (declared.spec, declared.quantization)
        assert result.memories[ours] == HOST
    given = {*result.inputs, *result.planned.outputs}
    assert len(set(result.outputs) - given) == len(graph.outputs)
    memories = {backend.name: backend.memory_name for backend in (*backends, OWN)}
    for segment in result.segments:
        assert given.issuperset(segment.graph.inputs)
        assert given.isdisjoint(segment.graph.outputs)
        given.update(segment.graph.outputs)
        _check_segment(segment.graph, memories[segment.backend], result.memories)
    assert given.issuperset(result.outputs)
    assert [(record.layer, record.backend) for record in result.placement] == [
        (layer.name, segment.backend) for segment in result.segments for layer in segment.graph.layers
    ]
    return result


def _check_segment(graph, memory, memories):
    edges = graph.inputs + graph.outputs
    assert len(set(edges)) == len(edges)
    copies = isinstance(graph.layers[0].op, MemCopy)
    assert {memories[tensor] for tensor in edges} == ({memory, HOST} if copies else {memory})
    known = set(graph.inputs)
    for layer in graph.layers:
        assert all(tensor in known or tensor.value is not None for tensor in layer.inputs)
        assert layer.op.infer(*(x.spec for x in layer.inputs)) == tuple(y.spec for y in layer.outputs)
        known.update(layer.outputs)
    assert known.issuperset(graph.outputs)


def layers_of(partition):
    return [layer for segment in partition.segments for layer in segment.graph.layers]


def kinds(partition):
    return [layer.op.kind for layer in layers_of(partition)]


def compute(partition, inputs, sizes):
    values = dict(zip(partition.inputs, inputs, strict=True))
    sizes, waiting = dict(sizes), list(partition.planned.layers)
    for graph in (segment.graph for segment in partition.segments):
        for layer in list(waiting):
            if layer.uses <= sizes.keys() and all(x in values or x.value is not None for x in layer.inputs):
                values.update(zip(layer.outputs, layer.compute(values, sizes), strict=True))
                sizes.update(layer.measured([values[y] for y in layer.outputs]))
                waiting.remove(layer)
        values.update(
            zip(graph.outputs, graph.compute([values[x] for x in graph.inputs], sizes), strict=True)
        )
        if graph.binds:
            (layer,) = graph.layers
            sizes.update(layer.measured([values[y] for y in layer.outputs]))
    return [values[tensor] for tensor in partition.outputs]


def assert_same(actual, expected):
    """Integers are equal, and floats are within 1e-4 of the largest value."""
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * largest, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def checked(net, *backends):
    """The optimized partition, once it has given the network's own result."""
    partition = optimized(net, *backends)
    inputs = list(random_inputs(net).values())
    assert_same(compute(partition, inputs, SIZES), net.graph().compute(inputs, SIZES))
    return partition


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
