"""Compiling: a pure function from a model to plain data, so that a cache or another process can stand in."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aio_armnn.backend import Backend, Options
from aio_armnn.graph import Tensor
from aio_armnn.network import Network
from aio_armnn.optimizer import Placement
from aio_armnn.parsers import parse
from aio_armnn.runtime.stages import CompiledGraph, GraphCompiler
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class Request:
    model: bytes | Network
    folder: Path | None
    backends: Sequence[Backend]
    options: Options


@dataclass(frozen=True)
class CompiledModel:
    inputs: dict[str, Tensor]
    aliases: dict[str, str]
    outputs: dict[str, Tensor]
    state: tuple[Array, ...]  # the initial values of the variables: the graph's last inputs and outputs
    graph: CompiledGraph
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
    compiler = GraphCompiler(request.backends, request.options)
    graph = compiler.compile(network.graph())
    return CompiledModel(
        dict(zip(network.inputs, graph.inputs, strict=False)),
        dict(network.aliases),
        dict(zip(network.outputs, graph.outputs, strict=False)),
        tuple(variable.initial.copy(order="C") for variable in network.variables.values()),
        graph,
        tuple(compiler.placement),
        {os.path.relpath(path, request.folder): _digest(path) for path in network.files if request.folder},
    )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
