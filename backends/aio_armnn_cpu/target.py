"""What kernels need to know about a processor. One source serves all of them through this."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from aio_armnn.errors import BackendError
from aio_armnn.native.machine import Machine

_AVX2 = frozenset({"avx2", "fma", "f16c", "bmi2"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_AMX = frozenset({"amx-tile", "amx-int8", "amx-bf16"})
_ARCH_PRCTL, _REQUEST_STATE, _TILE_DATA = 158, 0x1023, 18
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20


@dataclass(frozen=True)
class Target:
    machine: Machine
    vector_bytes: int
    registers: int
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    fast_math: bool = False

    @property
    def lanes(self) -> int:
        """32-bit values in a vector."""
        return self.vector_bytes // 4

    @property
    def is_avx(self) -> bool:
        return self.has("avx2")

    @property
    def is_neon(self) -> bool:
        return self.has("neon")

    def has(self, *features: str) -> bool:
        """Whether it has any of them."""
        return not self.machine.features.isdisjoint(features)

    @property
    def identity(self) -> str:
        return f"{self.machine.identity} {self.vector_bytes} {self.registers} {self.l1_bytes} {self.l2_bytes}"


def available() -> dict[str, Target]:
    """The forms of the kernels that this processor can run, best first."""
    host, caches = Machine.host(), _cache_sizes()
    targets = {}
    if host.features >= _AVX512:
        if host.features >= _AMX and _may_use_tiles():
            targets["amx"] = Target(host, 64, 32, *caches)
        targets["avx512"] = Target(replace(host, features=host.features - _AMX), 64, 32, *caches)
    if host.features >= _AVX2:
        # Beside AVX-512, "avx2" stands for a processor of the generation before.
        narrow = replace(host, features=_AVX2) if targets else host
        targets["avx2"] = Target(narrow, 32, 16, *caches)
    if host.triple.startswith(("aarch64", "arm64")):
        targets = {name: form for name, form in arm(host, *caches).items() if name == "neon" or _has_sdot()}
    targets["portable"] = Target(Machine.baseline(), 16, 16, *caches)
    return targets


def arm(
    machine: Machine, l1_bytes: int = Target.l1_bytes, l2_bytes: int = Target.l2_bytes
) -> dict[str, Target]:
    """The forms for aarch64, with `sdot` and without."""
    forms = {"neon-dot": frozenset({"neon", "dotprod"}), "neon": frozenset({"neon"})}
    return {
        name: Target(replace(machine, features=form), 16, 32, l1_bytes, l2_bytes)
        for name, form in forms.items()
    }


def choose(name: str | None) -> Target:
    """The named form, or that of `AIO_ARMNN_CPU`, or the best."""
    targets = available()
    name = name or os.environ.get("AIO_ARMNN_CPU") or next(iter(targets))
    if name not in targets:
        raise BackendError(f"expected a CPU target that this processor runs, {list(targets)}, got {name!r}")
    return targets[name]


def _may_use_tiles() -> bool:
    """Linux saves the matrix unit's registers only for a process that has asked."""
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_STATE, _TILE_DATA))
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(*request)


def _has_sdot() -> bool:
    """LLVM's list of an Arm processor's features leaves it out. All of Apple's have it."""
    if sys.platform != "linux":
        return sys.platform == "darwin"
    return bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)


def _cache_sizes() -> tuple[int, int]:
    sizes = {1: Target.l1_bytes, 2: Target.l2_bytes}
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with suppress(OSError, ValueError):
            if (cache / "type").read_text().strip() != "Instruction":
                sizes[int((cache / "level").read_text())] = (
                    int((cache / "size").read_text().strip("K\n")) << 10
                )
    return sizes[1], sizes[2]
