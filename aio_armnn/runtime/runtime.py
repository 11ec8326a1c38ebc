"""The runtime: a budget of threads, and the models that share it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any, Self, TypedDict, Unpack

from aio_armnn.backend import Backend, Options
from aio_armnn.cache import Cache
from aio_armnn.errors import BackendError, ClosedError, Error, InputError
from aio_armnn.runtime.loader import Loader, Source
from aio_armnn.runtime.model import Model
from aio_armnn.threads import off_loop
from aio_armnn.workers import Workers, default_threads, shared_workers


class LoadOptions(TypedDict, total=False):
    backends: Sequence[str | Backend] | None  # in order of preference; left out, the runtime chooses
    fast_math: bool  # allow arithmetic of lower precision than float32
    optimize: bool  # False runs the layers as they were built, for debugging


class Runtime:
    """Use it with `async with`, with `with`, or leave it open.

    `threads` counts every thread that computes. `cache` is the folder for compiled code, or `False`.
    """

    def __init__(self, threads: int | None = None, *, cache: str | os.PathLike[str] | bool = True) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"expected threads= to be a number from 1 up, got {threads!r}")
        self._cache = Cache.choose(cache)
        self._workers = Workers(threads or default_threads(), self._cache)
        self._models: weakref.WeakSet[Model] = weakref.WeakSet()
        self._closed = False

    @property
    def threads(self) -> int:
        return self._workers.threads

    async def load(self, source: Source, **options: Unpack[LoadOptions]) -> Model:
        """Parse and compile a path, bytes or a `Network`, off the event loop."""
        loader = _loader(source, self.threads, **options)
        try:
            return await off_loop(self._load, loader, True)
        except BaseException:
            loader.cancel()
            raise

    def load_blocking(self, source: Source, **options: Unpack[LoadOptions]) -> Model:
        """`load` for scripts and threads."""
        return self._load(_loader(source, self.threads, **options), False)

    def _load(self, loader: Loader, isolate: bool) -> Model:
        self._require_open()
        try:
            compiled, backends = loader.compile(self._cache, isolate)
            self._require_open()
            self._workers.start()
            model = Model(compiled, backends, self._workers)
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"could not prepare the model: {error!r}") from error
        self._models.add(model)
        self._require_open()
        return model

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError("the runtime is closed: make a new Runtime")

    def _close_models(self) -> list[Model]:
        self._closed = True
        models = list(self._models)
        for model in models:
            model.close()
        return models

    def close(self) -> None:
        """Close the models, and block until the workers have finished what they were given."""
        self._close_models()
        self._workers.stop()

    async def aclose(self) -> None:
        """Close the models, wait for the calls in flight, and stop the workers."""
        try:
            for model in self._close_models():
                await model.aclose()
            await off_loop(self._workers.stop)
        except BaseException:
            self._workers.stop(cancel=True, wait=False)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await self.aclose()


def _loader(
    source: Source,
    threads: int,
    backends: Sequence[str | Backend] | None = None,
    fast_math: bool = False,
    optimize: bool = True,
) -> Loader:
    return Loader(source, backends, Options(fast_math, optimize, threads if backends is None else None))


@cache
def _default_runtime() -> Runtime:
    runtime = Runtime()
    runtime._workers = shared_workers()
    return runtime


async def load(source: Source, **options: Unpack[LoadOptions]) -> Model:
    """`Runtime.load` on the process's default runtime."""
    return await _default_runtime().load(source, **options)


def load_blocking(source: Source, **options: Unpack[LoadOptions]) -> Model:
    """`Runtime.load_blocking` on the process's default runtime."""
    return _default_runtime().load_blocking(source, **options)
