"""Compiling: a pure function from a model to plain data, so that a cache or another process can stand in."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from aio_armnn import dims
from aio_armnn.backend import Backend, Options
from aio_armnn.errors import BackendError, Error
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import MemCopy, Op, Spec
from aio_armnn.network import Network
from aio_armnn.optimizer import Placement, Segment, optimize
from aio_armnn.parsers import parse


@dataclass(frozen=True)
class Request:
    model: bytes | Network
    folder: Path | None
    backends: Sequence[Backend]
    options: Options


class Check(NamedTuple):
    """A layer with open dimensions, without its weights. Each plan validates it again."""

    name: str
    op: Op
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]


class CompiledSegment(NamedTuple):
    backend: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    is_copy: bool
    data: Any  # from `Backend.compile`


@dataclass(frozen=True)
class CompiledModel:
    inputs: dict[str, Tensor]
    aliases: dict[str, str]
    outputs: dict[str, Tensor]
    checks: tuple[Check, ...]
    planned: Graph
    segments: tuple[CompiledSegment, ...]
    memories: dict[Tensor, str]
    placement: tuple[Placement, ...]
    beside: dict[str, bytes]  # the digest of each file of weights, by its path from the model's folder

    def is_current(self, folder: Path | None) -> bool:
        """The model's own bytes, by which the cache finds it, say nothing of the weights beside it."""
        try:
            return all(folder and _digest(folder / name) == digest for name, digest in self.beside.items())
        except OSError:
            return False


def compile_model(request: Request) -> CompiledModel:
    network = request.model if isinstance(request.model, Network) else parse(request.model, request.folder)
    partition = optimize(network.graph(), request.backends, request.options)
    backends = {backend.name: backend for backend in request.backends}
    graphs = (partition.planned, *(segment.graph for segment in partition.segments))
    return CompiledModel(
        dict(zip(network.inputs, partition.inputs, strict=True)),
        dict(network.aliases),
        dict(zip(network.outputs, partition.outputs, strict=True)),
        tuple(_check(layer) for graph in graphs for layer in graph.layers if _is_open(layer)),
        partition.planned,
        tuple(
            _compile(segment, backends[segment.backend], request.options) for segment in partition.segments
        ),
        partition.memories,
        partition.placement,
        {os.path.relpath(path, request.folder): _digest(path) for path in network.files if request.folder},
    )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_open(layer: Layer) -> bool:
    return layer.op.is_open or not all(dims.is_fixed(tensor.shape) for tensor in layer.inputs)


def _check(layer: Layer) -> Check:
    return Check(
        layer.name, layer.op, tuple(x.spec for x in layer.inputs), tuple(x.spec for x in layer.outputs)
    )


def _compile(segment: Segment, backend: Backend, options: Options) -> CompiledSegment:
    graph = segment.graph
    is_copy = isinstance(graph.layers[0].op, MemCopy)
    try:
        data = None if is_copy else backend.compile(graph, options)
    except Error:
        raise
    except Exception as error:
        raise BackendError(f"{backend.name} failed to compile the model: {error!r}") from error
    return CompiledSegment(backend.name, graph.inputs, graph.outputs, is_copy, data)
