"""The OpenCL device that the tests use, and known bytes around each tensor on it."""

from contextlib import contextmanager

import numpy as np

from aio_armnn import BackendError
from aio_armnn.layers import Control, Nms
from aio_armnn_gpu import GpuAcc
from tests.data import unavailable

GPU_BACKENDS = ["GpuAcc", "GpuFsa"]
MARGIN = 256
SENTINEL = 0xFF  # as a float, NaN: reading it, or leaving it unwritten, shows in the result


def opened():
    try:
        return GpuAcc().device()
    except BackendError as error:
        return unavailable(f"OpenCL tests: {error}")


def alone(backend, net):
    """The backend by itself, unless it is a GPU and the network has loops, branches or suppression."""
    irregular = any(isinstance(layer.op, Control | Nms) for layer in net.layers)
    return [backend, "CpuAcc"] if irregular and backend in GPU_BACKENDS else [backend]


@contextmanager
def guarded(monkeypatch, *, discrete=False):
    """Spread out the tensors of each block, and check afterwards that the bytes between them are untouched.

    `discrete` stages copies as for a card with its own memory, whatever the device is.
    """
    device = opened()
    import pyopencl as cl

    from aio_armnn_gpu.device import Block

    allocate, locate, blocks = Block.__init__, Block.region, {}

    def painted(self, device, nbytes, **options):
        allocate(self, device, 2 * (nbytes + MARGIN), **options)
        self.nbytes, blocks[self] = nbytes, []
        cl.enqueue_fill_buffer(device.chores, self.buffer, np.uint8(SENTINEL), 0, self.buffer.size).wait()

    def spread(self, offset, nbytes):
        blocks.get(self, []).append((2 * offset + MARGIN, nbytes))
        return locate(self, 2 * offset + MARGIN, nbytes)

    monkeypatch.setattr(Block, "__init__", painted)
    monkeypatch.setattr(Block, "region", spread)
    monkeypatch.setattr(device, "shares_memory", device.shares_memory and not discrete)
    yield device
    for block, tensors in blocks.items():
        contents = np.empty(block.buffer.size, np.uint8)
        cl.enqueue_copy(device.chores, contents, block.buffer)
        for offset, nbytes in tensors:
            contents[offset : offset + nbytes] = SENTINEL
        assert contents.min() == SENTINEL, "a kernel wrote outside its tensors"
