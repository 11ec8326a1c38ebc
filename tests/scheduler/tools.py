"""Starting, cancelling and watching calls in the same way on every kind of loop."""

import inspect
import time
from functools import partial, wraps

import anyio
import numpy as np
import pytest
from anyio.lowlevel import checkpoint

import aio_armnn as ann
from tests.loops import LOOPS


def on_every_loop(test):
    """Run an async test on asyncio, uvloop and trio. Its `start` argument begins a `Running`."""
    parameters = inspect.signature(test).parameters

    async def main(arguments):
        async with anyio.create_task_group() as group:
            await test(**arguments, **({"start": partial(Running, group)} if "start" in parameters else {}))
            group.cancel_scope.cancel()

    @wraps(test)
    def run(loop, **arguments):
        LOOPS[loop](partial(main, arguments))

    names = ["loop", *(name for name in parameters if name != "start")]
    run.__signature__ = inspect.Signature(
        [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names]
    )
    del run.__wrapped__
    return pytest.mark.parametrize("loop", LOOPS)(run)


class Running:
    """A task. Awaiting it gives its result, the `ann.Error` that it raised, or `None` if it was cancelled."""

    def __init__(self, group, function, *arguments, **options):
        self._scope, self._ended, self._outcome = anyio.CancelScope(), anyio.Event(), None
        self.cancel, self.done = self._scope.cancel, self._ended.is_set
        group.start_soon(self._run, partial(function, *arguments, **options))

    async def _run(self, call):
        with self._scope:
            try:
                self._outcome = await call()
            except ann.Error as error:
                self._outcome = error
        self._ended.set()

    def __await__(self):
        yield from self._ended.wait().__await__()
        return self._outcome


async def until(condition):
    """For a change that another thread makes."""
    while not condition():
        time.sleep(0)
        await checkpoint()


async def running(model, count=1):
    """Until so many calls are in flight, and none of them is queued."""
    await anyio.wait_all_tasks_blocked()
    await until(lambda: (model.stats().in_flight, model.stats().queued) == (count, 0))


def counter(kind="scan"):
    """`y` counts the rows of `x`, in a loop. They are empty, so `ENDLESS` takes no memory."""
    net = ann.Network()
    x = net.input("x", ["n", 0])
    if kind == "scan":
        (y,) = net.scan(lambda total, _: [net.add(total, 1)], [np.int64(0)], [x])
    else:
        count = net.scalar(x.shape[0])
        (y,) = net.while_loop(
            lambda i: net.elementwise("less", i, count), lambda i: [net.add(i, 1)], [np.int64(0)]
        )
    net.output("y", y)
    return net


def rows(count):
    return np.empty((count, 0), np.float32)


ENDLESS = rows(1 << 40)


def two_steps():
    """`(x + 100) * 2`, in two workloads when the first backend declines what asks for CpuRef."""
    net = ann.Network()
    with net.scope(backend="CpuRef"):
        x = net.add(net.input("x", [1]), 100)
    net.output("y", net.mul(x, 2))
    return net


def lookup():
    """`y` is 10, 20 or 30 for each index. Any other is bad input."""
    net = ann.Network()
    net.output("y", net.gather(np.float32([10, 20, 30]), net.input("x", ["n"], np.int64)))
    return net
