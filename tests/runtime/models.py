"""Small networks, and a backend whose work a test holds and lets go."""

import threading

import anyio
import anyio.to_thread
import numpy as np

import aio_armnn as ann
from aio_armnn.backend import Backend, HostWorkload
from tests.loops import PATIENCE


def cnn(shape=(1, 12, 12, 8), blocks=2, device=None):
    """Residual blocks. With `device`, every other convolution asks for that backend."""
    rng, net = np.random.default_rng(0), ann.Network()
    x, channels = net.input("x", shape), shape[-1]
    for _ in range(blocks):
        first, second = rng.normal(0, 0.1, (2, channels, 3, 3, channels))
        with net.scope(backend=device):
            y = net.conv(x, first, padding="same", activation="relu")
        x = net.add(x, net.conv(y, second, padding="same"))
    net.output("y", x)
    return net


def pictures(count, shape=(1, 12, 12, 8)):
    return np.random.default_rng(1).standard_normal((count, *shape), np.float32)


def doubler(shape=(1,)):
    net = ann.Network()
    net.output("y", net.mul(net.input("x", shape), 2))
    return net


class Hold:
    """Whoever calls it waits, in a thread, until it is released."""

    def __init__(self):
        self.arrivals, self._released = threading.Semaphore(0), threading.Event()
        self.release = self._released.set

    def __call__(self):
        self.arrivals.release()
        assert self._released.wait(PATIENCE)

    async def reached(self):
        assert await anyio.to_thread.run_sync(self.arrivals.acquire, True, PATIENCE)


class HeldWorkload(HostWorkload):
    def __init__(self, graph, descriptor, backend):
        self.graph, self.backend = graph, backend
        super().__init__(
            descriptor, *([x.info for x in side] for side in (descriptor.inputs, descriptor.outputs))
        )

    async def compute(self, arrays, call):
        def run():
            self.backend.hold()
            self.backend.seen.append(arrays[0].item(0))
            arrays[1][...] = self.graph.compute(arrays[:1], self.descriptor.sizes)[0]

        await call.workers.run_python(run, call)


class Held(Backend):
    """Runs on the runtime's workers, for segments with one input and one output."""

    name = "Held"

    def __init__(self):
        self.hold, self.seen = Hold(), []

    def declines(self, layer):
        return None if layer.hint in (None, self.name) else "it has another hint"

    def create_workload(self, loaded, descriptor):
        return HeldWorkload(loaded, descriptor, self)
