"""Small networks for two processors, whose results are easy to work out."""

import numpy as np

import aio_armnn as ann
from aio_armnn_ref import CpuRef

SHAPE = (3, 50)


def values(number):
    return np.full(SHAPE, number, np.float32) + np.arange(SHAPE[1], dtype=np.float32)


def chain(*backends, shape=SHAPE):
    """Each backend in turn doubles and adds one."""
    net = ann.Network()
    y = net.input("x", shape)
    for backend in backends:
        with net.scope(backend=backend):
            y = net.elementwise("linear", y, a=2, b=1)
    net.output("y", y)
    return net


def chained(x, count):
    return (x + 1) * 2**count - 1


def fork():
    """Doubles on the GPU and squares on the CPU, and adds the two on the CPU."""
    net = ann.Network()
    x = net.input("x", SHAPE)
    with net.scope(backend="GpuFsa"):
        doubled = net.mul(x, 2)
    with net.scope(backend="CpuRef"):
        net.output("y", net.add(doubled, net.mul(x, x)))
    return net


class Watched(CpuRef):
    """Keeps a copy of what each of its workloads makes."""

    def __init__(self):
        self.results = []

    def fingerprint(self):
        return None

    def create_workload(self, loaded, descriptor):
        workload = super().create_workload(loaded, descriptor)
        workload.register_debug_callback(lambda guid, slot, handle: self.results.append(handle.array.copy()))
        return workload
