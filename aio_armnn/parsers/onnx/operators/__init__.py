"""The converters, by family. Importing a family registers its operators."""

from aio_armnn.parsers.onnx.operators import (  # noqa: F401
    attention,
    control,
    dense,
    elementwise,
    fused,
    indexing,
    microsoft,
    movement,
    normalization,
    quantized,
    random,
    recurrent,
    reduction,
    resize,
    sampling,
    selection,
    sequences,
    signal,
    spatial,
)
from aio_armnn.parsers.onnx.operators.sizes import on_sizes

__all__ = ["on_sizes"]
