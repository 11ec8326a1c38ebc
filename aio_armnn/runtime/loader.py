"""From what a user passed to a compiled model: through the cache, this process or a child."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from aio_armnn import cache
from aio_armnn.backend import Backend, Options, registry
from aio_armnn.errors import BackendError, Error, ModelError
from aio_armnn.graph import Layer
from aio_armnn.layers import Control
from aio_armnn.network import Network
from aio_armnn.runtime.compiler import CompiledModel, Request, compile_model
from aio_armnn.runtime.options import Settings
from aio_armnn.runtime.stages import is_ours

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Network

# Below these, compiling takes about as long as starting a process.
_LARGE_BYTES = 1 << 16
_LARGE_LAYERS = 32


class Loader:
    """One load. Its methods block, and `cancel` may come from another thread."""

    def __init__(self, source: Source, settings: Settings, threads: int) -> None:
        self._source, self.settings, self._threads = source, settings, threads
        self._child: subprocess.Popen[bytes] | None = None
        self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
        if self._child is not None:
            self._child.kill()

    def compile(self, store: cache.Cache, isolate: bool) -> tuple[CompiledModel, Sequence[Backend]]:
        """With `isolate`, large work goes to a child process."""
        settings = self.settings
        options = Options(
            settings.fast_math, settings.optimize, self._threads if settings.backends is None else None
        )
        request = Request(
            *self._read(),
            registry.find(settings.backends),
            options,
            settings.operators,
            stacks=settings.max_batch > 1,
            watches=settings.debug is not None,
            signature=settings.signature,
        )
        key = _key(request)
        compiled = None if key is None else store.get(key)
        if compiled is None or not compiled.is_current(request.folder):
            apart = isolate and key is not None and _is_large(request.model) and sys.executable
            try:
                compiled = self._in_child(request) if apart else compile_model(request)
            except Error as error:
                if request.folder is not None:
                    error.args = (f"{self._source!s}: {error}",)
                raise
            if key is not None:
                store.put(key, compiled)
        return compiled, request.backends

    def _read(self) -> tuple[bytes | Network, Path | None]:
        source = self._source
        if isinstance(source, Network):
            return source, None
        if isinstance(source, bytes | bytearray | memoryview):
            return bytes(source), None
        if not isinstance(source, str | os.PathLike):
            raise ModelError(f"expected a path, bytes or a Network, got {type(source).__name__}")
        try:
            return Path(source).read_bytes(), Path(source).absolute().parent
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot read the model file: {error}") from None

    def _in_child(self, request: Request) -> CompiledModel:
        # -P: a file in the current folder must not stand in for a module. The path is this process's.
        command = [sys.executable, "-P", "-m", "aio_armnn.runtime.child"]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with tempfile.TemporaryFile() as question, tempfile.TemporaryFile() as answer:
            # As an array, the file is written out without a copy that would hold the GIL.
            model = (
                np.frombuffer(request.model, np.uint8) if isinstance(request.model, bytes) else request.model
            )
            cache.dump((replace(request, model=b""), model), question)
            self._child = subprocess.Popen(
                command, stdin=question, stdout=answer, stderr=subprocess.PIPE, env=environment
            )
            if self.cancelled:
                self._child.kill()
            complaint = self._child.communicate()[1].decode(errors="replace")
            if self._child.returncode:
                raise BackendError(f"the compiler ended with status {self._child.returncode}: {complaint}")
            result: CompiledModel | Error = cache.load(answer)
        if isinstance(result, Error):
            raise result
        return result


def _key(request: Request) -> str | None:
    """What the result depends on, or `None` where some of the code behind it is not ours to vouch for."""
    fingerprints = [backend.fingerprint() for backend in request.backends]
    model = request.model
    if request.operators:
        return None
    if isinstance(model, Network):
        if not _is_ours(model.layers):
            return None
        model = pickle.dumps((model.inputs, model.aliases, model.outputs, model.variables, model.graph()))
    names = [backend.name for backend in request.backends]
    choices = names, fingerprints, request.options, request.stacks, request.watches, request.signature
    return None if None in fingerprints else cache.digest(model, repr(choices))


def _is_ours(layers: Sequence[Layer]) -> bool:
    bodies = (body for layer in layers if isinstance(layer.op, Control) for body in layer.op.graphs)
    own = all(is_ours(layer.op) for layer in layers)
    return own and all(_is_ours(body.layers) for body in bodies)


def _is_large(model: bytes | Network) -> bool:
    return len(model.layers) > _LARGE_LAYERS if isinstance(model, Network) else len(model) > _LARGE_BYTES
