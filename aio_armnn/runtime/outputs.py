"""The caller's own buffers for a call's results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from aio_armnn.errors import InputError
from aio_armnn.tensor import FLOAT32, Array, TensorInfo


class Destinations:
    """Kernels write straight to the buffers in `direct`. The others get a copy once the call succeeds."""

    def __init__(
        self, out: Any, infos: Mapping[str, TensorInfo], inputs: Sequence[Array], dequantize: bool
    ) -> None:
        self._names = list(infos)
        if not isinstance(out, Mapping):
            if len(infos) > 1:
                raise InputError(f"expected out= to be a mapping with some of {self._names}, got one value")
            out = {self._names[0]: out}
        if not out.keys() <= infos.keys():
            raise InputError(f"expected out= to name outputs among {self._names}, got {list(out)}")
        self._arrays: dict[int, Array] = {}
        self.direct: dict[int, Array] = {}
        for name, array in out.items():
            info, slot = infos[name], self._names.index(name)
            is_converted = dequantize and info.quantization is not None
            _check(name, array, TensorInfo(info.shape, FLOAT32 if is_converted else info.dtype))
            self._arrays[slot] = array
            is_plain = array.flags.c_contiguous and array.flags.aligned and not is_converted
            if is_plain and not any(np.may_share_memory(array, x) for x in inputs):
                self.direct[slot] = array
        for (first, a), (second, b) in combinations(out.items(), 2):
            if np.shares_memory(a, b):
                raise InputError(f"expected separate buffers for {first!r} and {second!r}, but they overlap")

    def deliver(self, results: list[Array]) -> None:
        """Put the caller's buffers in the place of the results."""
        for slot, array in self._arrays.items():
            _check(self._names[slot], array, TensorInfo(results[slot].shape, array.dtype))
        for slot, array in self._arrays.items():
            if results[slot] is not array:
                array[...] = results[slot]
                results[slot] = array


def _check(name: str, array: Any, wanted: TensorInfo) -> None:
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        given = "a read-only one" if isinstance(array, np.ndarray) else type(array).__name__
        raise InputError(f"out[{name!r}]: expected a writable NumPy array, got {given}")
    differs = any(isinstance(a, int) and a != b for a, b in zip(wanted.shape, array.shape, strict=False))
    if differs or array.ndim != len(wanted.shape) or array.dtype != wanted.dtype:
        raise InputError(
            f"out[{name!r}]: expected {wanted.dtype} {wanted.shape}, got {array.dtype} {array.shape}"
        )
