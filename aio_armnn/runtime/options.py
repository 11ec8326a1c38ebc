"""What a user may say to `load` and to a call."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from aio_armnn.backend import Backend
from aio_armnn.errors import InputError
from aio_armnn.parsers.custom import Operator
from aio_armnn.profiling import Profile
from aio_armnn.tensor import Array

Inputs: TypeAlias = Mapping[str, ArrayLike] | ArrayLike
Out: TypeAlias = Mapping[str, Array] | Array
Priority: TypeAlias = Literal["high", "medium", "low"]
LayerCallback: TypeAlias = Callable[[str, int, Array], object]  # the layer, which of its outputs, the values


class CallOptions(TypedDict, total=False):
    priority: Priority
    dequantize: bool
    out: Out | None
    profile: Profile | None


class LoadOptions(TypedDict, total=False):
    backends: Sequence[str | Backend] | None  # in order of preference; left out, the runtime chooses
    fast_math: bool  # allow arithmetic of lower precision than float32
    optimize: bool  # False runs the layers as they were built, for debugging
    max_batch: int  # the most rows that waiting calls run as one
    max_delay: float  # seconds that a call may wait for a batch to fill
    max_pending: int | None  # the most calls in flight; more raise OverloadedError
    operators: Mapping[str, Operator]  # what the file's custom operators mean
    signature: str | None  # which of a TFLite file's entry points; left out, its first graph
    debug: LayerCallback | None  # sees every layer's output


@dataclass(frozen=True)
class Settings:
    """`LoadOptions`, checked and with their defaults."""

    backends: Sequence[str | Backend] | None = None
    fast_math: bool = False
    optimize: bool = True
    max_batch: int = 1
    max_delay: float = 0.0
    max_pending: int | None = None
    operators: Mapping[str, Operator] = field(default_factory=dict)
    signature: str | None = None
    debug: LayerCallback | None = None

    def __post_init__(self) -> None:
        require_count("max_batch", self.max_batch)
        if self.max_pending is not None:
            require_count("max_pending", self.max_pending)
        if not isinstance(self.max_delay, int | float) or not 0 <= self.max_delay < math.inf:
            raise InputError(f"expected max_delay= to be seconds from 0 up, got {self.max_delay!r}")
        if self.debug is not None and not callable(self.debug):
            raise InputError(f"expected debug= to be a function of (layer, slot, array), got {self.debug!r}")


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"expected {name}= to be a number from {least} up, got {value!r}")
