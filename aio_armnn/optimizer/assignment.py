"""Chooses a backend for each layer, and says why."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from aio_armnn.backend import Backend
from aio_armnn.backend.own import OWN
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Graph, Layer


class Choice(NamedTuple):
    backend: Backend
    reason: str


def assign(graph: Graph, backends: Sequence[Backend]) -> dict[Layer, Choice]:
    choices = {}
    refused: dict[tuple[str, ...], list[str]] = defaultdict(list)
    names = [backend.name for backend in backends]
    for layer in graph.layers:
        if OWN.declines(layer) is None:
            choices[layer] = Choice(OWN, "the runtime runs such layers itself")
            continue
        refusals: list[str] = []
        for backend in sorted(backends, key=lambda backend: backend.name != layer.hint):
            if (why := backend.declines(layer)) is None:
                choices[layer] = Choice(backend, _reason(layer.hint, backend.name, names, refusals))
                break
            refusals.append(f"{backend.name} declines: {why}")
        else:
            refused[layer.op.kind, *refusals].append(layer.name)
    if refused:
        lines = [f"no backend among {names} can run these layers; add one that can to `backends=`:"]
        for (kind, *reasons), layers in refused.items():
            lines.append(f"  {kind} {', '.join(map(repr, layers))}")
            lines.extend(f"    {reason}" for reason in reasons)
        raise UnsupportedError("\n".join(lines))
    return choices


def _reason(hint: str | None, chosen: str, names: list[str], refusals: list[str]) -> str:
    if hint == chosen:
        return "the layer's hint"
    notes = ["the first backend that accepts it"]
    if hint is not None:
        notes.append(f"the hint {hint} is " + ("not followed" if hint in names else "not among the backends"))
    return "; ".join(notes + refusals)
