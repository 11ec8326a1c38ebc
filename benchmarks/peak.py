"""This core's arithmetic peak: CpuAcc's own dot instructions, with nothing to load or store."""

import ctypes
import time
from functools import cache

from aio_armnn.native import Type
from aio_armnn.native.machine import Library
from aio_armnn_cpu.codegen import dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.target import choose

SUMS = 12
TURNS = 1_000_000


@cache
def peaks() -> dict[str, float]:
    """Exact multiply-adds a second, for "float32" and "int8"."""
    target = choose(None)
    dots = {"float32": dot.for_floats(), "int8": dot.for_bytes(target) or dot.for_words(target)}
    return {name: _measure(instruction, target) for name, instruction in dots.items()}


def _measure(instruction, target) -> float:
    k, lanes = Kernel(target), instruction.lanes(target)

    def unknown(value):
        return k.emit(value.type, f'call {value.type} asm sideeffect "", "={register},0"({value})')

    register = "v" if target.machine.is_x86 else "w"
    data = k.variable(k.constant(0, Type(instruction.data, lanes * instruction.group)))
    weights = unknown(k.constant(0, Type(instruction.weights, lanes * instruction.group)))
    sums = [k.variable(unknown(k.constant(0, Type(instruction.total, lanes)))) for _ in range(SUMS)]
    with k.loop(0, TURNS):
        for total in sums:
            data.value = unknown(data.value)
            total.value = instruction(total.value, data.value, weights)
    for total in sums:
        unknown(total.value)
    library = Library(target.machine.compile({"peak": k}), ["peak"])
    run = ctypes.CFUNCTYPE(ctypes.c_int64)(library.addresses["peak"])
    times = []
    for _ in range(10):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return TURNS * SUMS * lanes * instruction.group / min(times)
