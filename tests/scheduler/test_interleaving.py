"""Random histories of loading, calling, cancelling, batching and closing, against what each step promises."""

import os
import random
from dataclasses import dataclass, field

import numpy as np
import pytest
from anyio.lowlevel import checkpoint

import aio_armnn as ann
from tests.gpu.devices import opened
from tests.scheduler.tools import on_every_loop, until

SEEDS = range(2 * int(os.environ.get("AIO_ARMNN_TEST_STRESS", 1)))
TABLE = np.arange(5 * 64, dtype=np.float32).reshape(5, 64)
MAX_PENDING = 12


def network(gain, split):
    """Whole numbers throughout, so every way of running it gives the same bits."""
    net = ann.Network()
    x = net.gather(TABLE, net.input("x", ["n"], np.int64))
    with net.scope(backend="CpuRef" if split else None):
        x = net.mul(x, gain)
    net.output("y", net.matmul(x, np.ones((64, 2))))
    return net


@dataclass
class Served:
    model: ann.Model
    gain: int
    is_closed: bool = False
    is_aborted: bool = False
    calls: list = field(default_factory=list)


@dataclass(eq=False)
class Made:
    x: list
    out: np.ndarray | None
    may_be_closed: bool = False
    is_cancelled: bool = False
    last_seen: np.ndarray | None = None
    task: object = None


class History:
    def __init__(self, runtime, backend, rng, start):
        self.runtime, self.backend, self.rng, self.start = runtime, backend, rng, start
        self.served, self.closers = [], []

    async def load(self):
        rng, gain = self.rng, len(self.served) + 1
        options = {"max_batch": rng.choice([1, 4, 8]), "max_pending": rng.choice([None, MAX_PENDING])}
        model = await self.runtime.load(
            network(gain, rng.random() < 0.5), backends=[self.backend, "CpuRef"], **options
        )
        self.served.append(Served(model, gain))

    async def call(self):
        rng, served = self.rng, self.rng.choice(self.served[-3:])
        for _ in range(rng.randrange(1, 9)):
            x = [rng.randrange(5) if rng.random() < 0.95 else 5 for _ in range(rng.randrange(1, 3))]
            made = Made(x, np.zeros((len(x), 2), np.float32) if rng.random() < 0.3 else None)
            made.task = self.start(self._execute, served, made, rng.choice(["high", "medium", "low"]))
            served.calls.append(made)

    @staticmethod
    async def _execute(served, made, priority):
        made.may_be_closed = served.is_closed
        try:
            return await served.model.execute(made.x, priority=priority, out=made.out)
        finally:
            made.last_seen = None if made.out is None else made.out.copy()

    async def cancel(self):
        if pending := [made for served in self.served for made in served.calls if not made.task.done()]:
            made = self.rng.choice(pending)
            made.is_cancelled = True
            made.task.cancel()

    async def close(self):
        served = self.rng.choice(self.served[-3:])
        served.is_closed = True
        self.closers.append(closer := self.start(served.model.aclose))
        if self.rng.random() < 0.5:
            served.is_aborted = True
            closer.cancel()
        await self.load()

    async def verify(self, served):
        for made in served.calls:
            match await made.task:
                case None:
                    assert made.is_cancelled
                case ann.ClosedError():
                    assert made.may_be_closed or served.is_aborted
                case ann.OverloadedError():
                    assert len(served.calls) > MAX_PENDING
                case ann.InputError():
                    assert 5 in made.x
                case outputs:
                    assert outputs["y"].tolist() == [[served.gain * TABLE[x].sum()] * 2 for x in made.x]
        stats = served.model.stats()
        assert stats.in_flight == 0
        assert stats.completed + stats.failed + stats.cancelled + stats.refused == len(served.calls)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("first", ["CpuAcc", "GpuFsa"])
@on_every_loop
async def test_every_call_gets_its_own_answer_or_a_reason(first, seed, start):
    if first == "GpuFsa":
        opened()
    rng = random.Random(seed)
    async with ann.Runtime(rng.choice([1, 3])) as runtime:
        history = History(runtime, first, rng, start)
        await history.load()
        actions = [history.call, history.cancel, checkpoint, history.close, history.load]
        for action in rng.choices(actions, [30, 30, 60, 2, 1], k=250):
            await action()
        for served in history.served:
            await history.verify(served)
        for closer in history.closers:
            await closer
    await until(lambda: not runtime._workers._pool.jobs)
    for made in (made for served in history.served for made in served.calls if made.out is not None):
        assert np.array_equal(made.out, made.last_seen)
