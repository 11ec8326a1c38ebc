"""CpuAcc: vector code, generated for each model and for this processor."""

from dataclasses import replace
from pathlib import Path

from aio_armnn.backend import Backend, Options, QueueDescriptor, Speed, Workload
from aio_armnn.cache import source_digest
from aio_armnn.graph import Graph, Layer
from aio_armnn_cpu import lowering, rules
from aio_armnn_cpu.assembly import Compiled
from aio_armnn_cpu.target import choose
from aio_armnn_cpu.workload import CpuWorkload, Linked


class CpuAcc(Backend):
    name = "CpuAcc"
    preference = 10

    def __init__(self, target: str | None = None) -> None:
        """`target` is "amx", "avx512", "avx2", "neon-dot", "neon" or "portable"; by default the best."""
        self.target = choose(target)

    def declines(self, layer: Layer) -> str | None:
        return rules.refusal(layer)

    def fuses(self, producer: Layer, consumer: Layer) -> bool:
        return True

    def speed(self, options: Options) -> Speed:
        threads, floats = options.threads or 1, self.target.lanes * 2.5e9
        # Threads share cores and caches, and wait for each other after every kernel.
        return Speed(floats, 2.5 * floats, 3e10, 1e-6, team=threads**0.7, sharing=4e-6 * threads**0.5)

    def fingerprint(self) -> str:
        return f"{source_digest(Path(__file__).parent)} {self.target.identity}"

    def compile(self, segment: Graph, options: Options) -> Compiled:
        target = replace(self.target, fast_math=options.fast_math)
        return lowering.lower(segment, target, rules.apply).finish(segment)

    def load(self, compiled: Compiled) -> Linked:
        return Linked(compiled)

    def create_workload(self, loaded: Linked, descriptor: QueueDescriptor) -> Workload:
        return CpuWorkload(loaded, descriptor)
