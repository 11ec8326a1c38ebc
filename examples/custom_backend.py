"""A backend of your own, which takes float matrix products and leaves the rest to the others.

To use it by name from another package, put this in that package's pyproject.toml:

    [project.entry-points."aio_armnn.backends"]
    Einsum = "custom_backend:Einsum"
"""

import asyncio

import numpy as np

import aio_armnn as ann
from aio_armnn.backend import Backend, HostWorkload
from aio_armnn.layers import MatMul


class EinsumWorkload(HostWorkload):
    """One connected run of this backend's layers, for one set of sizes."""

    def __init__(self, segment, descriptor):
        self.segment = segment
        inputs, outputs = ([x.info for x in side] for side in (descriptor.inputs, descriptor.outputs))
        super().__init__(descriptor, inputs, outputs)

    async def compute(self, arrays, call):
        segment, count = self.segment, len(self.segment.inputs)

        def run():
            values = dict(zip(segment.inputs, arrays[:count], strict=True))
            for layer in segment.layers:
                a, b, *bias = (values[x] if x.value is None else x.value for x in layer.inputs)
                values[layer.output] = np.einsum("...ij,...jk->...ik", a, b) + sum(bias)
                yield  # the call may be cancelled here, or make way for a more urgent one
            for tensor, array in zip(segment.outputs, arrays[count:], strict=True):
                array[...] = values[tensor]

        await call.workers.run_python(run, call)  # off the loop, within the runtime's budget of threads


class Einsum(Backend):
    name = "Einsum"

    def declines(self, layer):
        if isinstance(layer.op, MatMul) and layer.output.dtype == np.float32:
            return None
        return "it only multiplies float32 matrices"

    def create_workload(self, loaded, descriptor):
        return EinsumWorkload(loaded, descriptor)


async def main(backend: Backend | str) -> None:
    net = ann.Network()
    net.output("y", net.relu(net.matmul(net.input("x", ["rows", 2]), [[1.0, -1.0], [2.0, -2.0]])))
    model = await ann.load(net, backends=[backend, "CpuAcc"])
    for record in model.placement:
        print(f"{record.layer} runs on {record.backend}")
    print((await model.execute([[3, 4]]))["y"])


if __name__ == "__main__":
    asyncio.run(main(Einsum()))
