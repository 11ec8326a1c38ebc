"""Compiling for aarch64 on any machine, which is many times quicker than under emulation."""

from aio_armnn.backend import Options
from aio_armnn.native.machine import Machine
from aio_armnn.runtime.compiler import Request, compile_model
from aio_armnn_cpu import CpuAcc
from aio_armnn_cpu.target import arm


def backend(form):
    cpu = CpuAcc()
    cpu.target = arm(Machine("aarch64-unknown-linux-gnu"))[form]
    return cpu


def compiled(model, form):
    return compile_model(Request(model, None, [backend(form)], Options()))
