"""What runs as aarch64: `serve` makes the pickled calls that come on its standard input."""

import asyncio
import pickle
import sys
import traceback
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import aio_armnn as ann
from aio_armnn_cpu import target
from tests.sentinels import guard_cpu


@cache
def _runtime():
    return ann.Runtime(threads=2, cache=False)


def targets():
    return list(target.available())


def run(compiled, feeds):
    """Link and run what the host compiled."""
    with patch("aio_armnn.runtime.loader.compile_model", return_value=compiled):
        model = _runtime().load_blocking(b"", backends=["CpuAcc"])
    return [model.execute_blocking(inputs) for inputs in feeds]


def load_and_run(source, feeds):
    """Parse and compile here too, and await all the calls at once."""
    model = _runtime().load_blocking(source, backends=["CpuAcc"])

    async def calls():
        return await asyncio.gather(*map(model.execute, feeds))

    return asyncio.run(calls())


def serve():
    guard_cpu(SimpleNamespace(setattr=setattr))
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = function(*arguments), None
        except Exception:
            answer = None, traceback.format_exc()
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
