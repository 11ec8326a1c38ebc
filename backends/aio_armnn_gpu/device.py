"""An open OpenCL device: its context, its memory and its built kernels."""

from __future__ import annotations

import mmap
import os
import threading
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from aio_armnn import dims
from aio_armnn.cache import digest
from aio_armnn.errors import BackendError
from aio_armnn.tensor import UINT8, Array
from aio_armnn_gpu import discovery
from aio_armnn_gpu.kernels.source import GROUP, PRELUDE, Launch, Number, render, unrolling

ALIGNMENT = 256  # of tensors in a buffer, in bytes
_KERNELS = 4096  # beyond this many, the device forgets the oldest

_lock = threading.Lock()
_open: dict[int, Device] = {}
_first_process: int | None = None


class Region(NamedTuple):
    """A tensor's bytes in a buffer, and where they pass through the host's memory, if they do."""

    buffer: cl.Buffer
    offset: int
    nbytes: int
    host: Array | None


class Block:
    """Device memory. A `staged` block has a side on the host, through which it is written and read.

    That side is pinned memory. Where the device shares the host's memory, it is the block itself, and the
    driver then copies nothing.
    """

    def __init__(self, device: Device, nbytes: int, *, staged: bool = False) -> None:
        size, flags = nbytes + -nbytes % mmap.PAGESIZE or mmap.PAGESIZE, cl.mem_flags
        self.nbytes = nbytes
        self.host: Array | None = None
        if staged and device.shares_memory:
            self.host = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
            self.buffer = cl.Buffer(device.context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=self.host)
            return
        self.buffer = cl.Buffer(device.context, flags.READ_WRITE, size)
        if staged:
            pinned = cl.Buffer(device.context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, size)
            access = cast(cl.map_flags, cl.map_flags.READ | cl.map_flags.WRITE)
            self.host = cl.enqueue_map_buffer(device.chores, pinned, access, 0, (size,), UINT8)[0]

    def region(self, offset: int, nbytes: int) -> Region:
        return Region(
            self.buffer, offset, nbytes, None if self.host is None else self.host[offset : offset + nbytes]
        )


class Code(NamedTuple):
    """A built kernel, and the numbers that it takes as arguments."""

    program: cl._cl._Program
    name: str
    numbers: Sequence[Number]

    def bind(self, groups: int, regions: Sequence[Region | None], numbers: Sequence[np.generic]) -> cl.Kernel:
        kernel = cl.Kernel(self.program, self.name)
        places = [(None, 0) if region is None else region[:2] for region in regions]
        tensors = [part for buffer, offset in places for part in (buffer, np.uint64(offset))]
        for slot, argument in enumerate([np.int32(groups), *tensors, *numbers]):
            kernel.set_arg(slot, argument)
        return kernel


class Device:
    def __init__(self, handle: cl.Device) -> None:
        self.description = discovery.describe(handle)
        self.shares_memory = self.description.shares_memory
        # A GPU gains much from constant sizes. A CPU's driver builds slowly, and gains more from sharing.
        self.specialises = self.description.is_gpu
        self.context = cl.Context([handle])
        self.chores = self.new_queue()  # for what belongs to no call
        self._options = ["-cl-std=CL1.2", "-w"]
        if handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._programs: dict[str, cl._cl._Program] = {}
        self._building = threading.Lock()

    def new_queue(self, *, timed: bool = False) -> cl.CommandQueue:
        properties = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        return cl.CommandQueue(self.context, properties=cast(cl.command_queue_properties, properties))

    def build(self, launches: Sequence[Launch]) -> list[Code]:
        """The kernels that are new to the device become one program."""
        rendered = [render(x.body, len(x.tensors), x.numbers, self.specialises) for x in launches]
        names = [f"{x.family}_{digest(text)[:16]}" for x, (text, _) in zip(launches, rendered, strict=True)]
        with self._building:
            new = {name: number for number, name in enumerate(names) if name not in self._programs}
            if new:
                program = self._compile({name: rendered[number][0] for name, number in new.items()})
                for name, number in new.items():
                    self._warm(Code(program, name, rendered[number][1]), len(launches[number].tensors))
                self.chores.finish()
                self._programs.update(dict.fromkeys(new, program))
            codes = [
                Code(self._programs[name], name, text[1]) for name, text in zip(names, rendered, strict=True)
            ]
            for name in list(self._programs)[:-_KERNELS]:
                del self._programs[name]
        return codes

    def _compile(self, kernels: dict[str, str]) -> cl._cl._Program:
        head = f"kernel __attribute__((reqd_work_group_size({GROUP}, 1, 1))) void"
        texts = [f"{head} {name}{text}\n" for name, text in kernels.items()]
        source = "".join([PRELUDE, unrolling(self.specialises), *texts])
        # PyOpenCL's public `build` warns of any line in the log, and NVIDIA's always has one.
        program = cl._cl._Program(self.context, source)
        try:
            program._build(" ".join(self._options).encode())
        except cl.Error as error:
            log = program.get_build_info(self.context.devices[0], cl.program_build_info.LOG)
            raise BackendError(
                f"{self.description.name} failed to build the kernels: {error}: {log}"
            ) from error
        return program

    def _warm(self, code: Code, tensors: int) -> None:
        """Drivers leave a part of compiling to the first launch. With 0 groups, a kernel touches nothing."""
        numbers = [np.int32(0) if isinstance(number, dims.Open) else number for number in code.numbers]
        cl.enqueue_nd_range_kernel(
            self.chores, code.bind(0, [None] * tensors, numbers), (GROUP, 1), (GROUP, 1)
        )


def require_same_process() -> None:
    """A driver that was loaded before a fork hangs in the child."""
    if _first_process not in (None, os.getpid()):
        raise BackendError("OpenCL does not survive a fork: fork before any model is loaded on a GPU")


def open_device(wanted: str | None) -> Device:
    """Each device is opened once, and stays open."""
    global _first_process
    require_same_process()
    with _lock:
        _first_process = os.getpid()
        found = discovery.devices()
        number = discovery.pick([discovery.describe(device) for device in found], wanted)
        if number not in _open:
            _open[number] = Device(found[number])
        return _open[number]
