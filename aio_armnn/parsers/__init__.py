"""Model files into networks. The format is known from the content."""

from pathlib import Path

from aio_armnn.errors import ModelError
from aio_armnn.layers.base import require
from aio_armnn.network import Network
from aio_armnn.parsers.custom import Operators


def parse(
    data: bytes, folder: Path | None = None, operators: Operators | None = None, signature: str | None = None
) -> Network:
    """`folder` is where the file lies, for formats that keep weights beside it."""
    # Each parser's bindings take a while to import, so only the one that is needed is.
    if data[4:8] == b"TFL3":
        from aio_armnn.parsers import tflite

        return tflite.parse(data, signature, operators)
    if data[:1] == b"\x08":  # ONNX has no magic number, but starts with its first field, ir_version
        from aio_armnn.parsers import onnx

        require(signature is None, f"an ONNX model has no signatures: leave out signature={signature!r}")
        return onnx.parse(data, folder, operators)
    start = f"starts with {data[:16]!r}" if data else "is empty"
    raise ModelError(f"expected a .tflite or .onnx model, but the file {start}")
