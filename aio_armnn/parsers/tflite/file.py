"""The flatbuffer as plain records. Every offset and index in the file is checked here."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tflite
from flatbuffers import flexbuffers
from flatbuffers.number_types import Int32Flags

from aio_armnn.errors import ModelError
from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.tables import enum_names, integers, member, tables, text
from aio_armnn.parsers.tflite.tensors import Declared, declare

OMITTED = -1  # in place of an optional input

_BUILTIN_CODE_SLOT = 10
_OPERATORS = enum_names(tflite.BuiltinOperator)
_OPTIONS = enum_names(tflite.BuiltinOptions)
_OPTIONS_2 = enum_names(tflite.BuiltinOptions2)
# What the bindings raise when an offset leads nowhere.
_DAMAGE = (struct.error, IndexError, KeyError, TypeError, ValueError, OverflowError, AttributeError)


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: dict[str, Any]  # by the bindings' names, such as "StrideW"
    custom: bytes

    @property
    def callees(self) -> list[int]:
        return [value for name, value in self.options.items() if name.endswith("SubgraphIndex")]

    def custom_options(self) -> dict[str, Any]:
        try:
            return dict(flexbuffers.Loads(self.custom))
        except (*_DAMAGE, RecursionError) as error:
            raise ModelError(f"its options are damaged ({error})") from None


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[Declared, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Signature:
    """An entry point, with the names that it gives to tensors."""

    subgraph: int
    inputs: dict[int, str]
    outputs: dict[int, str]


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    signatures: dict[str, Signature]

    def entry(self, key: str | None) -> Signature:
        if key is None:
            return next((s for s in self.signatures.values() if s.subgraph == 0), Signature(0, {}, {}))
        require(
            key in self.signatures, f"expected one of the signatures {list(self.signatures)}, got {key!r}"
        )
        return self.signatures[key]

    def reachable(self, number: int, callers: tuple[int, ...] = ()) -> set[int]:
        """A subgraph and all that it calls."""
        count = len(self.subgraphs)
        require(0 <= number < count, f"expected a subgraph index below {count}, got {number}")
        require(number not in callers, f"subgraph {number} calls itself")
        called = {callee for operator in self.subgraphs[number].operators for callee in operator.callees}
        return {number}.union(*(self.reachable(callee, (*callers, number)) for callee in called))

    def operators(self, number: int) -> list[Operator]:
        """Those of a subgraph and of all that it calls."""
        return [operator for n in sorted(self.reachable(number)) for operator in self.subgraphs[n].operators]


def read(data: bytes) -> Model:
    try:
        root = tflite.Model.GetRootAs(data)
        buffers = [_contents(buffer, data) for buffer in tables(root, "Buffers")]
        names = [_operator_name(code) for code in tables(root, "OperatorCodes")]
        subgraphs = tuple(_subgraph(table, buffers, names, data) for table in tables(root, "Subgraphs"))
        require(subgraphs, "the .tflite file has no graph")
        signatures = {text(t.SignatureKey()): _signature(t) for t in tables(root, "SignatureDefs")}
        return Model(subgraphs, signatures)
    except _DAMAGE as error:
        raise ModelError(f"the .tflite file is damaged or cut short ({error}): get a new copy") from None


def _after_flatbuffer(data: bytes, offset: int, size: int) -> memoryview:
    """A flatbuffer ends at 2 GiB, so large models keep their weights behind it."""
    require(
        offset + size <= len(data), f"the file is cut short: expected {offset + size} bytes, got {len(data)}"
    )
    return memoryview(data)[offset : offset + size]


def _contents(buffer: Any, data: bytes) -> memoryview:
    if buffer.Offset() > 1:
        return _after_flatbuffer(data, buffer.Offset(), buffer.Size())
    return memoryview(buffer.DataAsNumpy() if buffer.DataLength() else b"")


def _operator_name(code: Any) -> str:
    # A file may fill in either field. The bindings' BuiltinCode() ignores the newer one below 127.
    number = max(code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return f"custom {text(code.CustomCode())}"
    return _OPERATORS.get(number, f"operator number {number}")


def _subgraph(table: Any, buffers: list[memoryview], names: list[str], data: bytes) -> Subgraph:
    tensors = tuple(declare(tensor, i, buffers) for i, tensor in enumerate(tables(table, "Tensors")))
    operators = tuple(_operator(operator, names, data) for operator in tables(table, "Operators"))
    subgraph = Subgraph(tensors, integers(table, "Inputs"), integers(table, "Outputs"), operators)
    for index in _indices(subgraph):
        require(0 <= index < len(tensors), f"expected a tensor index below {len(tensors)}, got {index}")
    return subgraph


def _indices(subgraph: Subgraph) -> Iterator[int]:
    yield from subgraph.inputs + subgraph.outputs
    for operator in subgraph.operators:
        yield from (index for index in operator.inputs if index != OMITTED)
        yield from operator.outputs + operator.intermediates


def _operator(table: Any, names: list[str], data: bytes) -> Operator:
    code = table.OpcodeIndex()
    require(code < len(names), f"expected an operator code below {len(names)}, got {code}")
    if table.LargeCustomOptionsOffset() > 1:
        custom = bytes(
            _after_flatbuffer(data, table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize())
        )
    else:
        custom = bytes(table.CustomOptionsAsNumpy()) if table.CustomOptionsLength() else b""
    options = {
        **_options(_OPTIONS.get(table.BuiltinOptionsType()), table.BuiltinOptions()),
        **_options(_OPTIONS_2.get(table.BuiltinOptions2Type()), table.BuiltinOptions2()),
    }
    inputs, outputs, intermediates = (integers(table, f) for f in ("Inputs", "Outputs", "Intermediates"))
    return Operator(names[code], inputs, outputs, intermediates, options, custom)


def _options(kind: str | None, union: Any) -> dict[str, Any]:
    """Every field of an options table, found through the accessors of its generated class."""
    if union is None or kind in (None, "NONE"):
        return {}
    table = member(str(kind), union)
    accessors = {name for name, value in vars(type(table)).items() if callable(value)} - {"Init"}
    vectors = {name for name in accessors if f"{name}Length" in accessors}
    scalars = accessors - {name + end for name in vectors for end in ("", "AsNumpy", "Length", "IsNone")}
    return {name: getattr(table, name)() for name in scalars} | {n: integers(table, n) for n in vectors}


def _signature(table: Any) -> Signature:
    return Signature(table.SubgraphIndex(), _tensor_names(table, "Inputs"), _tensor_names(table, "Outputs"))


def _tensor_names(signature: Any, field: str) -> dict[int, str]:
    return {entry.TensorIndex(): text(entry.Name()) for entry in tables(signature, field)}
