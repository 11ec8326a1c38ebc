"""The disk cache of compiled code. Entries are executable, so only their owner's folder is trusted."""

from __future__ import annotations

import hashlib
import os
import pickle
import struct
import sys
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import platformdirs

from aio_armnn.tensor import ALIGNMENT, aligned_bytes

LIMIT = 2 << 30  # bytes; the entries that were used longest ago make room
_HEADER = struct.Struct("<QQ")  # the checksum, and the number of parts


def dump(value: Any, file: IO[bytes]) -> None:
    """Pickle, with arrays stored apart and aligned, so that `load` copies nothing while it holds the GIL."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append)), *(b.raw() for b in buffers)]
    parts.insert(0, memoryview(struct.pack(f"<{len(parts)}Q", *map(len, parts))))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    for part in (memoryview(_HEADER.pack(checksum, len(parts) - 1)), *parts):
        file.writelines([part, bytes(-len(part) % ALIGNMENT)])
    file.flush()


def load(file: IO[bytes]) -> Any:
    """What `dump` wrote. Raises `ValueError` or `struct.error` if it is damaged."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    data = aligned_bytes(size).data
    file.readinto(data)  # type: ignore[attr-defined]
    expected, count = _HEADER.unpack_from(data)
    start, checksum, parts = ALIGNMENT, 0, []
    for length in (8 * count, *struct.unpack_from(f"<{count}Q", data, start)):
        parts.append(data[start : start + length])
        checksum = zlib.crc32(parts[-1], checksum)
        start += length + -length % ALIGNMENT
    if checksum != expected or not count:
        raise ValueError("the checksum does not match")
    return pickle.loads(parts[1], buffers=parts[2:])


@cache
def source_digest(package: Path) -> str:
    """Changes with any source file of a package."""
    return digest(*(path.read_bytes() for path in sorted(package.rglob("*.py"))))


def digest(*parts: bytes | str) -> str:
    hashes = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


class Cache:
    """A folder that is missing, full, read-only or open to others only makes every lookup a miss."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    @staticmethod
    def choose(setting: str | os.PathLike[str] | bool) -> Cache:
        """`True` is `AIO_ARMNN_CACHE` or else the user's cache folder; `False`, or "0" there, is none."""
        if setting is True:
            setting = os.environ.get("AIO_ARMNN_CACHE") or platformdirs.user_cache_path("aio_armnn") / "code"
        return Cache(None if setting is False or setting == "0" else Path(setting))

    def _path(self, key: str) -> Path:
        if self.folder is None:
            raise FileNotFoundError
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError
        name = digest(key, source_digest(Path(__file__).parent), sys.version, np.__version__)
        return self.folder / f"{name}.aio-armnn"

    def get(self, key: str) -> Any:
        """The stored value, or `None`."""
        with suppress(OSError, ValueError, struct.error), self._path(key).open("rb") as file:
            with suppress(OSError):
                os.utime(file.fileno())
            return load(file)
        return None

    def put(self, key: str, value: Any) -> None:
        with suppress(OSError):
            path = self._path(key)
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=path.suffix) as file:
                dump(value, file)
                os.replace(file.name, path)
                Path(file.name).touch()  # for the temporary file's own clean-up to remove
            entries = [(entry.stat(), entry) for entry in path.parent.glob(f"*{path.suffix}")]
            total = 0
            for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
                total += status.st_size
                if total > LIMIT:
                    entry.unlink()
