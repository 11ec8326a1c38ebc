"""Carrying a model's variables from call to call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self, Unpack

from aio_armnn.runtime.options import CallOptions, Inputs
from aio_armnn.tensor import Array
from aio_armnn.threads import Gate, complete

if TYPE_CHECKING:
    from aio_armnn.runtime.model import Model


class Stream:
    """One caller's state. Its calls run in the order they were made; one that fails leaves it as it was."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._turn = Gate()
        self._state: list[Array] = []  # empty at the start

    def reset(self) -> None:
        """Have the next call start from the initial state."""
        self._state = []

    async def execute(self, inputs: Inputs, **options: Unpack[CallOptions]) -> dict[str, Array]:
        """`Model.execute`, from the state that the last call left."""
        return await self._model._call(inputs, False, stream=self, **options)

    def execute_blocking(self, inputs: Inputs, **options: Unpack[CallOptions]) -> dict[str, Array]:
        return complete(self._model._call(inputs, True, stream=self, **options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.reset()
