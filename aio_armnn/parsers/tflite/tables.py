"""Reading fields through the generated bindings."""

from typing import Any

import tflite


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


def tables(table: Any, field: str) -> list[Any]:
    item, count = getattr(table, field), getattr(table, f"{field}Length")()
    if count:
        item(count - 1)  # a damaged length fails here, at once
    return [item(index) for index in range(count)]


def member(kind: str, union: Any) -> Any:
    """The table in a union field, as the generated class of that name."""
    table = getattr(tflite, kind)()
    table.Init(union.Bytes, union.Pos)
    return table


def integers(table: Any, field: str) -> tuple[int, ...]:
    # The bindings give 0, not an empty array, for an absent vector.
    return tuple(getattr(table, f"{field}AsNumpy")().tolist()) if getattr(table, f"{field}Length")() else ()


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
