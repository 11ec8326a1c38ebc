"""How many threads this process may keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path

from aio_armnn.errors import InputError


def default_threads() -> int:
    """`AIO_ARMNN_THREADS`, or the cores that affinity and the cgroup's quota leave to this process."""
    if setting := os.environ.get("AIO_ARMNN_THREADS"):
        if not setting.strip().isdecimal() or int(setting) < 1:
            raise InputError(f"expected AIO_ARMNN_THREADS to be a number from 1 up, got {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """The quota, in whole cores, of each control group above this process that has one."""
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                place = root / controllers / folder.relative_to("/")
                quota, period = map(int, " ".join((place / name).read_text() for name in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas
