"""The open sizes of a model's inputs.

One name ought to mean one size, but many files use a name for unrelated sizes, and other runtimes run them.
So each use starts as a size of its own. Those that the graph broadcasts together are then tied, and the
model is read again: shapes stay simple, and a caller who mixes them up is told so in the file's terms.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from onnx import ValueInfoProto

from aio_armnn.dims import Shape
from aio_armnn.errors import UnsupportedError
from aio_armnn.layers.base import symbols

_PRIME = "\N{PRIME}"
_NO_NAMES = ("", "None", "-1")
_Place = tuple[str, int]  # a name and an axis


class Retied(Exception):
    """Sizes have been tied, so what was built is out of date."""


@dataclass
class OpenSizes:
    places: dict[str, _Place] = field(default_factory=dict)  # where each symbol first appears
    tied: dict[_Place, str] = field(default_factory=dict)

    def shapes(self, inputs: Iterable[ValueInfoProto]) -> dict[str, list[int | str | None]]:
        self.places.clear()
        return {value.name: self._shape(value) for value in inputs}

    def _shape(self, value: ValueInfoProto) -> list[int | str | None]:
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise UnsupportedError(f"input {value.name!r} has no known rank: export the model with a shape")
        return [
            size.dim_value
            if size.HasField("dim_value") and size.dim_value >= 0
            else self._symbol(size.dim_param, axis)
            for axis, size in enumerate(value.type.tensor_type.shape.dim)
        ]

    def _symbol(self, name: str, axis: int) -> str | None:
        if name in _NO_NAMES or name.startswith("?"):
            return None
        symbol = name
        while symbol in self.places:
            symbol += _PRIME
        self.places[symbol] = name, axis
        return self.tied.get((name, axis), symbol)

    def note_broadcast(self, inputs: Iterable[Shape], result: Shape) -> None:
        for size in set(result).difference(*inputs):
            met = sorted(symbols(size) & self.places.keys())
            for first in met:
                if namesakes := [s for s in met if s != first and self.places[s][0] == self.places[first][0]]:
                    self.tied.update({place: first for place, s in self.tied.items() if s in namesakes})
                    self.tied.update({self.places[s]: first for s in (first, *namesakes)})
                    raise Retied
