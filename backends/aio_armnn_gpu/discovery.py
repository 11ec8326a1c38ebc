"""Finding OpenCL devices. Listing them loads their drivers, so nothing here does that until it is asked."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from glob import glob
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from aio_armnn.errors import BackendError

if TYPE_CHECKING:
    import pyopencl as cl

SETTING = "AIO_ARMNN_OPENCL_DEVICE"

_NODES = ("/dev/nvidia[0-9]*", "/dev/dri/renderD*", "/dev/mali*", "/dev/kgsl*", "/dev/dxg")
_FRAMEWORK = "/System/Library/Frameworks/OpenCL.framework"
_SETTINGS = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


class Description(NamedTuple):
    name: str
    is_gpu: bool
    units: int
    megahertz: int
    shares_memory: bool
    has_float64: bool


def require_pyopencl() -> None:
    try:
        import_module("pyopencl")
    except ImportError as error:
        raise BackendError(f"GPU backends need PyOpenCL: pip install pyopencl ({error})") from error


def devices() -> list[cl.Device]:
    require_pyopencl()
    import pyopencl as cl

    found: list[cl.Device] = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # a broken driver must not hide the others
                found += platform.get_devices()
    if not found:
        raise BackendError(
            "there is no OpenCL device: install your GPU's OpenCL driver (on Debian nvidia-opencl-icd,"
            " intel-opencl-icd or mesa-opencl-icd), or pocl-opencl-icd to run the kernels on the CPU"
        )
    return found


def describe(device: cl.Device) -> Description:
    import pyopencl as cl

    return Description(
        f"{device.name} ({device.platform.name})",
        bool(device.type & cl.device_type.GPU),
        device.max_compute_units,
        device.max_clock_frequency,
        bool(device.host_unified_memory),
        "cl_khr_fp64" in device.extensions,
    )


def pick(found: list[Description], wanted: str | None) -> int:
    """The device with that number or that text in its name. By default a discrete GPU, then any GPU."""
    matches = [
        number
        for number, device in enumerate(found)
        if wanted is None
        or (wanted == str(number) if wanted.isdecimal() else wanted.lower() in device.name.lower())
    ]
    if not matches:
        listing = "; ".join(f"{number}: {device.name}" for number, device in enumerate(found))
        raise BackendError(
            f"expected an OpenCL device's number or a part of its name, got {wanted!r}: {listing}"
        )
    return max(matches, key=lambda number: (found[number].is_gpu, not found[number].shares_memory))


def gpu_nodes() -> list[str]:
    """The files through which drivers reach a GPU. With none, there is no need to ask them."""
    return sorted(path for pattern in (*_NODES, _FRAMEWORK) for path in glob(pattern))


def surroundings() -> str:
    """Text that changes when the devices may have, found without loading a driver."""
    drivers = sorted(glob("/etc/OpenCL/vendors/*"))
    return repr(
        (gpu_nodes(), drivers, bool(find_spec("pyopencl")), [os.environ.get(name) for name in _SETTINGS])
    )


@cache
def described_apart() -> list[Description]:
    """The devices, as another process sees them. This one stays small, and may still fork."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", "aio_armnn_gpu"]
    child = subprocess.run(command, capture_output=True, env=environment, check=False)
    # Drivers may print lines of their own.
    lines = [line for line in child.stdout.splitlines() if line.startswith(b'{"name"')]
    return [] if child.returncode else [Description(**json.loads(line)) for line in lines]


def look_for(wanted: str | None) -> Description | None:
    """What `pick` would give, if anything, without loading a driver into this process."""
    found = described_apart()
    try:
        return found[pick(found, wanted)]
    except BackendError:
        return None
