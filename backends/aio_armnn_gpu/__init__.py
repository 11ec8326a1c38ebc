"""GpuAcc and GpuFsa: one OpenCL backend under two names. Importing it loads neither PyOpenCL nor a driver."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from aio_armnn import dims
from aio_armnn.backend import Backend, Memory, Options, QueueDescriptor, Speed, Workload
from aio_armnn.cache import source_digest
from aio_armnn.graph import Graph, Layer
from aio_armnn.layers import Conv, Elementwise, Fused, Movement, Pool, Rank
from aio_armnn.tensor import FLOAT64
from aio_armnn_gpu import discovery, speeds

if TYPE_CHECKING:
    from aio_armnn_gpu.device import Device
    from aio_armnn_gpu.lowering import Program
    from aio_armnn_gpu.workload import Loaded

__all__ = ["GpuAcc", "GpuFsa"]


class GpuAcc(Backend):
    """A kernel for each layer, with its activation.

    `device` is a number or a part of a name from `python -m aio_armnn_gpu`. It defaults to
    `AIO_ARMNN_OPENCL_DEVICE`, and then to the most likely GPU.
    """

    name = "GpuAcc"
    _across_layers: ClassVar[bool] = False

    def __init__(self, device: str | int | None = None) -> None:
        self._wanted = os.environ.get(discovery.SETTING) or None if device is None else str(device)
        self.memory_name = "opencl" if self._wanted is None else f"opencl {self._wanted}"

    def declines(self, layer: Layer) -> str | None:
        from aio_armnn_gpu.kernels.windows import reaches
        from aio_armnn_gpu.lowering import KINDS, MOST_VALUES

        op = layer.op.head if isinstance(layer.op, Fused) else layer.op
        if not isinstance(op, KINDS):
            return f"it has no kernel for {op.kind}"
        if op is not layer.op and isinstance(op, Elementwise | Movement | Rank):
            return f"it has no kernel for {op.kind} with an epilogue"
        tensors = (*layer.inputs, *layer.outputs)
        if any(dims.below(MOST_VALUES, dims.product(x.shape)) for x in tensors):
            return f"a tensor has more than {MOST_VALUES:,} values"
        distances = reaches(op.window, layer.inputs[0].shape) if isinstance(op, Conv | Pool) else ()
        if any(dims.below(MOST_VALUES, distance) for distance in distances):
            return f"with its padding, an axis has more than {MOST_VALUES:,} places"
        formula = op.formula if isinstance(op, Elementwise) else layer.parts.epilogue
        needs_float64 = FLOAT64 in (*formula.dtypes, *(x.dtype for x in tensors)) and not isinstance(
            op, Movement
        )
        if needs_float64 and (device := discovery.look_for(self._wanted)) and not device.has_float64:
            return "the device has no float64"
        return None

    def fuses(self, producer: Layer, consumer: Layer) -> bool:
        return len(consumer.inputs) == 1

    def fingerprint(self) -> str:
        return repr((source_digest(Path(__file__).parent), self._wanted, discovery.surroundings()))

    def compile(self, segment: Graph, options: Options) -> Program:
        from aio_armnn_gpu.lowering import lower

        return lower(segment, self._across_layers)

    def device(self) -> Device:
        """The first use opens it."""
        discovery.require_pyopencl()
        from aio_armnn_gpu.device import open_device

        return open_device(self._wanted)

    def memory(self) -> Memory:
        device = self.device()
        from aio_armnn_gpu.memory import DeviceMemory

        return DeviceMemory(device)

    def load(self, compiled: Program) -> Loaded:
        device = self.device()
        from aio_armnn_gpu.workload import Loaded

        return Loaded(device, compiled)

    def create_workload(self, loaded: Loaded, descriptor: QueueDescriptor) -> Workload:
        from aio_armnn_gpu.workload import GpuWorkload

        return GpuWorkload(loaded, descriptor)


class GpuFsa(GpuAcc):
    """It also joins elementwise layers and data movement to the kernels beside them."""

    name = "GpuFsa"
    _across_layers = True

    def __init__(self, device: str | int | None = None) -> None:
        super().__init__(device)
        self.preference = 200 if discovery.gpu_nodes() else None

    def fuses(self, producer: Layer, consumer: Layer) -> bool:
        return True

    def speed(self, options: Options) -> Speed:
        return speeds.BEST

    def found_speed(self, options: Options) -> Speed | None:
        device = discovery.look_for(self._wanted)
        return speeds.of(device) if device is not None and device.is_gpu else None
