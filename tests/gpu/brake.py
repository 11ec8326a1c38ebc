"""Holding a device's queues on an OpenCL user event."""

import threading

import anyio
import pyopencl as cl

from aio_armnn_gpu.launcher import LaunchList
from tests.loops import PATIENCE


class Brake:
    """Once applied, each segment's kernels wait on the device until it is released."""

    def __init__(self, device, monkeypatch):
        self._device, self._event, self._lock = device, None, threading.Lock()
        self._applies = False
        self.queues = []  # one entry for each segment that was held
        enqueue = LaunchList.enqueue

        def held(launches, queue, pause):
            with self._lock:
                if self._applies:
                    cl.enqueue_barrier(queue, wait_for=[self._event])
                enqueue(launches, queue, pause)
                self.queues += [queue] if self._applies else []

        monkeypatch.setattr(LaunchList, "enqueue", held)

    def apply(self):
        self._event, self._applies = cl.UserEvent(self._device.context), True

    def spare_later_ones(self):
        self._applies = False

    def release(self):
        with self._lock:
            event, self._event, self._applies = self._event, None, False
        if event is not None:
            event.set_status(cl.command_execution_status.COMPLETE)

    async def holds(self, count):
        await self.until(lambda: len(self.queues) >= count)

    async def until(self, condition):
        with anyio.fail_after(PATIENCE):
            while not condition():
                await anyio.sleep(0.001)
