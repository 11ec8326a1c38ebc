"""The runtime: a budget of threads, and the models that share it."""

from __future__ import annotations

import os
import weakref
from functools import cache
from typing import Any, Self, Unpack

from aio_armnn.cache import Cache
from aio_armnn.errors import BackendError, ClosedError, Error
from aio_armnn.runtime.loader import Loader, Source
from aio_armnn.runtime.model import Model, is_interruption
from aio_armnn.runtime.options import LoadOptions, Settings, require_count
from aio_armnn.threads import complete, off_loop
from aio_armnn.workers import SPARE_BYTES, Workers, default_threads, shared_workers


class Runtime:
    """Use it with `async with`, with `with`, or leave it open.

    `threads` counts every thread that computes. `cache` is the folder for compiled code, or `False`.
    `spare_bytes` is the most that a model's plans, or an arena, keeps for the sake of earlier shapes.
    """

    def __init__(
        self,
        threads: int | None = None,
        *,
        cache: str | os.PathLike[str] | bool = True,
        spare_bytes: int = SPARE_BYTES,
    ) -> None:
        if threads is not None:
            require_count("threads", threads)
        require_count("spare_bytes", spare_bytes, 0)
        self._cache = Cache.choose(cache)
        self._workers = Workers(threads or default_threads(), self._cache, spare_bytes)
        self._models: weakref.WeakSet[Model] = weakref.WeakSet()
        self._closed = False

    @property
    def threads(self) -> int:
        return self._workers.threads

    async def load(self, source: Source, **options: Unpack[LoadOptions]) -> Model:
        """Parse and compile a path, bytes or a `Network`, off the event loop."""
        loader = Loader(source, Settings(**options), self.threads)
        try:
            return await off_loop(self._load, loader, True)
        except BaseException:
            loader.cancel()
            raise

    def load_blocking(self, source: Source, **options: Unpack[LoadOptions]) -> Model:
        """`load` for scripts and threads."""
        return self._load(Loader(source, Settings(**options), self.threads), False)

    def _load(self, loader: Loader, isolate: bool) -> Model:
        self._require_open()
        try:
            compiled, backends = loader.compile(self._cache, isolate)
            self._require_open()
            if loader.cancelled:
                raise ClosedError("the load was cancelled")
            self._workers.start()
            model = Model(compiled, backends, self._workers, loader.settings)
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

    def _close_models(self, cancel: bool = False) -> list[Model]:
        self._closed = True
        models = list(self._models)
        for model in models:
            model.close(cancel=cancel)
        return models

    def close(self) -> None:
        """Close the models, and block until the workers have finished what they were given."""
        complete(self._close(blocking=True))

    async def aclose(self) -> None:
        """Close the models, wait for the calls in flight and stop the workers. A cancellation ends them."""
        await self._close(blocking=False)

    async def _close(self, blocking: bool) -> None:
        try:
            for model in self._close_models():
                await model._drain(blocking)
            if blocking:
                self._workers.stop()
            else:
                await off_loop(self._workers.stop)
        except BaseException:
            self._close_models(cancel=True)
            self._workers.stop(cancel=True, wait=False)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self._close_models(cancel=is_interruption(kind))
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self._close_models(cancel=is_interruption(kind))
        await self.aclose()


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
