"""How finished jobs get back to those who wait for them."""

from __future__ import annotations

import ctypes
import os
import select
import weakref
from collections.abc import Callable

import anyio

from aio_armnn.threads import NAP_SECONDS
from aio_armnn.workers.call import Call
from aio_armnn.workers.records import JobRecord, MailboxRecord


class Job(JobRecord):
    done = False
    call: Call
    keep: object  # what the native record points to: the work,
    route: object  # and the way there and back
    wake: Callable[[], object] | None = None


class Mailbox:
    """Belongs to one event loop or one thread. Workers ring its doorbell, a pipe, without the GIL."""

    def __init__(self, collect: Callable[[int], int], jobs: dict[int, Job]) -> None:
        self._collect, self._jobs = collect, jobs
        self._bell, doorbell = os.pipe()
        for end in (self._bell, doorbell):
            weakref.finalize(self, os.close, end).atexit = False
        self._record = MailboxRecord(0, doorbell)
        self.address = ctypes.addressof(self._record)
        self.waiters = 0
        self.expected = 0  # jobs; more than the waiters if one was cancelled just as it finished
        self._sleepers: dict[int, anyio.Event] = {}
        self._listening = False

    def block(self, job: Job) -> None:
        """`wait`, for a thread with no loop."""
        door = select.poll()
        door.register(self._bell, select.POLLIN)
        while not job.done:
            if door.poll(1000 * NAP_SECONDS):
                self.receive()

    def receive(self) -> None:
        """Block until the doorbell rings, and hand out what came."""
        os.read(self._bell, 1)
        address, batch = self._collect(self.address), []
        while address:
            batch.append(address)
            address = self._jobs[address].next
        for address in reversed(batch):
            job = self._jobs.pop(address)
            job.done = True
            self.expected -= 1
            if (event := self._sleepers.pop(address, None)) is not None:
                event.set()
            if job.wake is not None:
                job.wake()

    async def wait(self, job: Job, address: int) -> None:
        """One of the waiting tasks listens at the door for all of them."""
        while not job.done:
            if self._listening:
                event = self._sleepers[address] = anyio.Event()
                try:
                    await event.wait()
                finally:
                    self._sleepers.pop(address, None)
            else:
                self._listening = True
                try:
                    await anyio.wait_readable(self._bell)
                finally:
                    self._listening = False
                self.receive()

    def hand_over(self) -> None:
        """A waiter has left. Another takes over the listening; the last one takes in what is on its way."""
        self.waiters -= 1
        while self.expected and not self.waiters:
            self.receive()
        if self._sleepers and not self._listening:
            next(iter(self._sleepers.values())).set()
