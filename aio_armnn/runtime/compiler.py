"""Compiling: a pure function from a model to plain data, so that a cache or another process can stand in."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from aio_armnn.backend import Backend, Options
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Graph, Tensor
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.optimizer import Placement
from aio_armnn.optimizer.stacking import stack
from aio_armnn.parsers import parse
from aio_armnn.parsers.custom import Operators
from aio_armnn.runtime.stages import CompiledGraph, GraphCompiler
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class Request:
    model: bytes | Network
    folder: Path | None
    backends: Sequence[Backend]
    options: Options
    operators: Operators = field(default_factory=dict)
    stacks: bool = False  # whether calls should be able to run as one
    watches: bool = False  # whether every layer's output is wanted
    signature: str | None = None
    made: int = field(default_factory=time.time_ns)


@dataclass(frozen=True)
class CompiledModel:
    inputs: dict[str, Tensor]
    aliases: dict[str, str]
    outputs: dict[str, Tensor]
    state: tuple[Array, ...]  # the initial values of the variables: the graph's last inputs and outputs
    graph: CompiledGraph
    placement: tuple[Placement, ...]
    dot: str
    weight_bytes: int
    row_axes: tuple[int, ...]  # if the graph runs several calls as one: where each output has their rows
    batching: str
    beside: dict[str, bytes]  # the digest of each file of weights, by its path from the model's folder

    def is_current(self, folder: Path | None) -> bool:
        """The model's own bytes, by which the cache finds it, say nothing of the weights beside it."""
        try:
            return all(folder and _digest(folder / name) == digest for name, digest in self.beside.items())
        except OSError:
            return False


def compile_model(request: Request) -> CompiledModel:
    model = request.model
    if isinstance(model, Network):
        require(request.signature is None, "a Network has no signatures: leave out signature=")
        network = model
    else:
        network = parse(model, request.folder, request.operators, request.signature)
    if not request.stacks:
        return _compile(request, network, network.graph(), (), "off: load with max_batch= to turn it on")
    try:
        if network.variables or request.watches:
            raise UnsupportedError("it has variables" if network.variables else "debug= shows one call")
        return _compile(request, network, *stack(network.graph()), "on: the rows of a batch are independent")
    except UnsupportedError as error:
        reason = f"off: {error}"
    return _compile(request, network, network.graph(), (), reason)


def _compile(
    request: Request, network: Network, graph: Graph, row_axes: tuple[int, ...], batching: str
) -> CompiledModel:
    compiler = GraphCompiler(request.backends, request.options, request.watches)
    compiled = compiler.compile(graph)
    return CompiledModel(
        dict(network.inputs),
        dict(network.aliases),
        {name: replace(y, value=None) for name, y in network.outputs.items()},
        tuple(variable.initial.copy(order="C") for variable in network.variables.values()),
        compiled,
        tuple(compiler.placement),
        str(compiler.drawing),
        sum(x.value.nbytes for x in compiler.constants if x.value is not None),
        row_axes,
        batching,
        {os.path.relpath(x, request.folder): _as_read(x, request) for x in network.files if request.folder},
    )


def _as_read(path: Path, request: Request) -> bytes:
    """A file that has changed since the load began may not be what the parser saw, so it matches nothing."""
    digest = _digest(path)
    return digest if path.stat().st_ctime_ns < request.made else b""


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
