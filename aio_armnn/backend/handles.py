"""Tensors as workloads see them, wherever their memory is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property

import anyio
import numpy as np

from aio_armnn.tensor import Array, Quantization, TensorInfo


class TensorHandle(ABC):
    __slots__ = ()

    @property
    @abstractmethod
    def info(self) -> TensorInfo:
        """Its shape has no open dimension."""

    @property
    @abstractmethod
    def strides(self) -> tuple[int, ...]:
        """In bytes. They may leave padding between rows."""

    @abstractmethod
    async def map(self) -> Array:
        """The contents as an array, to read and write until `unmap`."""

    @abstractmethod
    async def unmap(self) -> None:
        """Hand the contents back, with what was written."""

    @asynccontextmanager
    async def mapped(self) -> AsyncIterator[Array]:
        array = await self.map()
        try:
            yield array
        finally:
            with anyio.CancelScope(shield=True):
                await self.unmap()


class HostHandle(TensorHandle):
    """An array in ordinary memory, with any strides. It is shared, not copied."""

    __slots__ = ("_quantization", "array")

    def __init__(self, array: Array, quantization: Quantization | None = None) -> None:
        self.array, self._quantization = array, quantization

    @staticmethod
    def allocate(info: TensorInfo) -> HostHandle:
        """Zeros. Large ones take no memory until they are touched."""
        return HostHandle(np.zeros(info.fixed_shape, info.dtype), info.quantization)

    @property
    def info(self) -> TensorInfo:
        return TensorInfo(self.array.shape, self.array.dtype, self._quantization)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.array.strides

    async def map(self) -> Array:
        return self.array

    async def unmap(self) -> None:
        pass

    @asynccontextmanager
    async def mapped(self) -> AsyncIterator[Array]:
        yield self.array  # with no cancel scope, which a blocking call could not enter


class Placeholder(HostHandle):
    """Zeros that are allocated when they are first touched."""

    def __init__(self, info: TensorInfo) -> None:
        self._info = info

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        return np.zeros(self._info.fixed_shape, self._info.dtype)

    @property
    def info(self) -> TensorInfo:
        return self._info
