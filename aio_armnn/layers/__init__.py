"""The layer kinds. Each is one definition: parameters, validation with a shape rule, and a NumPy reference."""

from aio_armnn.layers.base import Op, Spec
from aio_armnn.layers.dense import Conv, Dense, MatMul
from aio_armnn.layers.elementwise import Elementwise, Fused
from aio_armnn.layers.movement import Broadcast, Concat, Constant, Movement, Pad, Reshape, Slice, Transpose
from aio_armnn.layers.reduction import Pool, Reduce, Softmax
from aio_armnn.layers.resample import Resample, ResizeTaps
from aio_armnn.layers.shapes import Rank, SizeValues
from aio_armnn.layers.transfer import MemCopy
from aio_armnn.layers.window import Window

__all__ = [
    "Broadcast",
    "Concat",
    "Constant",
    "Conv",
    "Dense",
    "Elementwise",
    "Fused",
    "MatMul",
    "MemCopy",
    "Movement",
    "Op",
    "Pad",
    "Pool",
    "Rank",
    "Reduce",
    "Resample",
    "Reshape",
    "ResizeTaps",
    "SizeValues",
    "Slice",
    "Softmax",
    "Spec",
    "Transpose",
    "Window",
]
