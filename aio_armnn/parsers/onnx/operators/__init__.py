"""The converters, by family. Importing a family registers its operators."""

from aio_armnn.parsers.onnx.operators import dense, elementwise, movement, normalization, spatial
from aio_armnn.parsers.onnx.operators.sizes import on_sizes

__all__ = ["dense", "elementwise", "movement", "normalization", "on_sizes", "spatial"]
