"""Running coroutines on each kind of event loop, and side by side."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio

PATIENCE = 60  # seconds after which a wait counts as a hang


async def _watched(function):
    with anyio.fail_after(PATIENCE):
        return await function()


LOOPS = {
    "asyncio": partial(anyio.run, _watched),
    "uvloop": partial(anyio.run, _watched, backend_options={"use_uvloop": True}),
    "trio": partial(anyio.run, _watched, backend="trio"),
}


async def gather(*functions):
    """The results of async functions that run as tasks, on any loop."""
    results = [None] * len(functions)

    async def keep(number):
        results[number] = await functions[number]()

    async with anyio.create_task_group() as group:
        for number in range(len(functions)):
            group.start_soon(keep, number)
    return results


def in_tasks(*functions):
    return LOOPS["asyncio"](partial(gather, *functions))


def in_threads(*functions):
    """Each in a thread with a loop of its own, the kinds of loop taking turns."""
    runs = list(LOOPS.values())
    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(runs[n % len(runs)], function) for n, function in enumerate(functions)]
    return [future.result() for future in futures]
