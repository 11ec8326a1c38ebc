"""What to expect of a GPU, from the little that OpenCL says about it."""

from aio_armnn.backend import Speed
from aio_armnn_gpu.discovery import Description

# Multiply-adds a cycle that the kernels reach on one compute unit. An integrated GPU's units are smaller.
_DISCRETE, _INTEGRATED = 32, 4


def of(device: Description) -> Speed:
    cycles = device.units * device.megahertz * 1e6
    if device.shares_memory:
        return Speed(cycles * _INTEGRATED, cycles * _INTEGRATED / 2, 2e10, 20e-6, 300e-6, 1e10)
    return Speed(cycles * _DISCRETE, cycles * _DISCRETE / 2, cycles * 5, 10e-6, 200e-6, 4e9)


# No driver is asked about a model that even this card would not speed up.
BEST = of(Description("", is_gpu=True, units=200, megahertz=2500, shares_memory=False, has_float64=True))
