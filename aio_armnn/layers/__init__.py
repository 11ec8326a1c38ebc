"""The layer kinds. Each is one definition: parameters, validation, a shape rule and a NumPy reference."""

from aio_armnn.layers.base import Op, Spec
from aio_armnn.layers.control import Control, If, Scan, While
from aio_armnn.layers.custom import AsyncOp
from aio_armnn.layers.dense import Conv, Dense, MatMul
from aio_armnn.layers.detection import Nms
from aio_armnn.layers.elementwise import Elementwise, Fused
from aio_armnn.layers.indexing import Gather, Scatter
from aio_armnn.layers.movement import Broadcast, Concat, Constant, Movement, Pad, Reshape, Slice, Transpose
from aio_armnn.layers.normalize import Normalize
from aio_armnn.layers.ordering import ArgReduce, Cumulative, TopK
from aio_armnn.layers.random import Random
from aio_armnn.layers.reduction import Pool, Reduce, Softmax
from aio_armnn.layers.resample import Resample, ResizeTaps
from aio_armnn.layers.shapes import Iota, Measure, Rank, SizeValues
from aio_armnn.layers.transfer import MemCopy
from aio_armnn.layers.window import Window

__all__ = [
    "ArgReduce",
    "AsyncOp",
    "Broadcast",
    "Concat",
    "Constant",
    "Control",
    "Conv",
    "Cumulative",
    "Dense",
    "Elementwise",
    "Fused",
    "Gather",
    "If",
    "Iota",
    "MatMul",
    "Measure",
    "MemCopy",
    "Movement",
    "Nms",
    "Normalize",
    "Op",
    "Pad",
    "Pool",
    "Random",
    "Rank",
    "Reduce",
    "Resample",
    "Reshape",
    "ResizeTaps",
    "Scan",
    "Scatter",
    "SizeValues",
    "Slice",
    "Softmax",
    "Spec",
    "TopK",
    "Transpose",
    "While",
    "Window",
]
