import ctypes
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.threads import complete
from aio_armnn.workers import Call, Program, Step
from aio_armnn.workers.routines.base import ASLEEP
from tests.runtime.models import cnn, pictures
from tests.scheduler.tools import on_every_loop

SHAPE = (1, 48, 48, 32)


@pytest.fixture(scope="module")
def team():
    """A runtime with three threads, a model, a picture, and what one thread alone makes of it."""
    (x,) = pictures(1, SHAPE)
    with ann.Runtime(1) as alone, ann.Runtime(3) as runtime:
        expected = alone.load_blocking(cnn(SHAPE), backends=["CpuAcc"]).execute_blocking(x)["y"]
        yield runtime._workers, runtime.load_blocking(cnn(SHAPE), backends=["CpuAcc"]), x, expected


@pytest.mark.parametrize("aside", [1, 2, 4])
@on_every_loop
async def test_calls_keep_their_bits_while_threads_stand_aside(team, aside, start):
    workers, model, x, expected = team
    with ExitStack() as stack:
        for _ in range(aside):
            stack.enter_context(workers.aside())
        for count in (1, 2, 5):
            calls = [start(model.execute, x, priority=["low", "high"][n % 2]) for n in range(count)]
            assert all([np.array_equal((await call)["y"], expected) for call in calls])


def test_and_while_a_thread_comes_and_goes(team):
    workers, model, x, expected = team
    done = threading.Event()

    def flicker():
        while not done.wait(1e-5):
            with workers.aside():
                done.wait(1e-5)

    (thread := threading.Thread(target=flicker)).start()
    try:
        assert all(np.array_equal(model.execute_blocking(x)["y"], expected) for _ in range(50))
    finally:
        done.set()
        thread.join()


def test_a_worker_that_slept_for_it_joins_a_team_again():
    """Each of the kernel's two units waits for the other, so it ends only if two threads run it."""
    barrier = threading.Barrier(2, timeout=20)
    kernel = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: barrier.wait() * 0)
    step = Step(ctypes.cast(kernel, ctypes.c_void_p).value, 0, units=2, threads=2, chunks=2)
    with ann.Runtime(2) as runtime:
        workers = runtime._workers
        with workers.aside():
            complete(workers.run_python(lambda: None, Call(workers, blocking=True)))
            while any(seat.state != ASLEEP for seat in workers.start()._seats):
                time.sleep(0)
        complete(workers.run(program := Program([step]), (), Call(workers, blocking=True)))
    assert not barrier.broken
    assert program.steps == [step]
