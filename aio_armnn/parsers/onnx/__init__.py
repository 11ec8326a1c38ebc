"""ONNX files into networks."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from aio_armnn.errors import ModelError
from aio_armnn.network import Network
from aio_armnn.parsers.custom import Operators
from aio_armnn.parsers.onnx.model import convert


def parse(data: bytes, folder: Path | None = None, operators: Operators | None = None) -> Network:
    """`folder` is where the file lies; weights that are stored outside the file are read from there."""
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"the ONNX file is damaged or cut short ({error}): get a new copy") from None
    return convert(model, folder, operators=operators)
