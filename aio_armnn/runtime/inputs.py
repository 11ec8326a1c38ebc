"""Checking a call's inputs, and converting them where that cannot be silently wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from aio_armnn import dims
from aio_armnn.errors import InputError
from aio_armnn.graph import Tensor
from aio_armnn.tensor import Array


class Signature:
    def __init__(self, tensors: Mapping[str, Tensor], aliases: Mapping[str, str]) -> None:
        self._tensors, self._aliases = dict(tensors), aliases
        self._only = next(iter(tensors.items())) if len(tensors) == 1 else None

    def arrays(self, inputs: Any) -> tuple[list[Array], tuple[tuple[int, ...], ...]]:
        """The inputs in the model's order, contiguous, aligned and of the model's types; and their shapes."""
        kind = type(inputs)
        if kind is dict or (kind is not ndarray and isinstance(inputs, Mapping)):
            given = inputs if inputs.keys() == self._tensors.keys() else self._renamed(inputs)
            if self._only is None:
                arrays = [_array(given[name], name, tensor) for name, tensor in self._tensors.items()]
                return arrays, tuple([array.shape for array in arrays])
            inputs = given[self._only[0]]
        elif self._only is None:
            raise InputError(f"expected a mapping with the inputs {list(self._tensors)}, got one value")
        name, tensor = self._only
        array = _array(inputs, name, tensor)
        return [array], (array.shape,)

    def _renamed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        given = {
            name if name in self._tensors else self._aliases.get(name, name): x for name, x in inputs.items()
        }
        if given.keys() != self._tensors.keys() or len(given) != len(inputs):
            raise InputError(f"expected the inputs {list(self._tensors)}, got {list(inputs)}")
        return given

    def sizes(self, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
        """The size of each open dimension."""
        sizes: dict[str, int] = {}
        for (name, tensor), shape in zip(self._tensors.items(), shapes, strict=True):
            wanted = tensor.info.shape
            if len(shape) != tensor.rank or any(map(dims.differ, shape, _fixed_only(tensor, shape))):
                lacks_batch = len(shape) + 1 == tensor.rank and not (
                    isinstance(wanted[0], int) and wanted[0] > 1
                )
                fix = ": add the batch axis with x[None]" if lacks_batch else ""
                raise InputError(f"input {name!r}: expected shape {wanted}, got {shape}{fix}")
            for dim, size in zip(tensor.shape, shape, strict=True):
                if isinstance(dim, dims.Open) and dim.symbol:
                    sizes.setdefault(dim.symbol, size)
        for (name, tensor), shape in zip(self._tensors.items(), shapes, strict=True):
            if (agreed := dims.evaluate_shape(tensor.shape, sizes)) != shape:
                raise InputError(
                    f"input {name!r}: expected shape {tensor.info.shape}, which in this call is {agreed},"
                    f" got {shape}"
                )
        return sizes


def _fixed_only(tensor: Tensor, shape: tuple[int, ...]) -> list[int]:
    return [dim if isinstance(dim, int) else size for dim, size in zip(tensor.shape, shape, strict=True)]


def _array(value: Any, name: str, tensor: Tensor) -> Array:
    if type(value) is ndarray and value.dtype == tensor.dtype:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    try:
        foreign = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if foreign else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise InputError(f"input {name!r}: cannot make an array of {type(value).__name__}: {error}") from None
    if fix := _refusal(array, _is_python(value), name, tensor):
        raise InputError(f"input {name!r}: expected {tensor.dtype}, got {array.dtype}: {fix}")
    with np.errstate(over="ignore"):
        return np.require(array, tensor.dtype, ["C", "A", "E"])


def _is_python(value: Any) -> bool:
    """Python's numbers have no width or sign to go by. A list of arrays has its arrays' type."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, int | float | list | tuple)


def _refusal(array: Array, python: bool, name: str, tensor: Tensor) -> str | None:
    """What to do instead, if converting would be a guess."""
    given, wanted = array.dtype, tensor.dtype
    if given.newbyteorder("=") == wanted or (python and not array.size):
        return None
    if given.kind not in "bfiu":
        return "pass an array of numbers"
    if wanted.kind == "f":
        exact = given.kind == "f" or (python and given.kind != "b")
        return (
            None if exact else f"scale the values as the model needs, and convert with x.astype('{wanted}')"
        )
    if tensor.quantization is not None and not (python and given.kind in "iu"):
        return f"the input is quantized, so pass real values through model.inputs[{name!r}].quantize(x)"
    if given.kind not in "iu" or wanted.kind == "b":
        return f"convert with x.astype('{wanted}')"
    limits = np.iinfo(wanted)
    fits = not array.size or limits.min <= int(array.min()) <= int(array.max()) <= limits.max
    return None if fits else f"its values must be from {limits.min} to {limits.max}"
