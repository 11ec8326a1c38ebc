"""What a model computes: how many multiply-adds, and in which precision."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from aio_armnn import dims
from aio_armnn.graph import Graph, Layer
from aio_armnn.layers import Conv, MatMul
from aio_armnn.parsers import parse
from aio_armnn.runtime.inputs import Signature


def read(path: Path, inputs: Mapping[str, np.ndarray]) -> tuple[Graph, dict[str, int]]:
    """The model before any optimization, and the sizes that these inputs give its open dimensions."""
    network = parse(path.read_bytes(), path.parent)
    return network.graph(), Signature(network.inputs, {}).sizes([x.shape for x in inputs.values()])


def multiply_adds(layer: Layer, sizes: Mapping[str, int]) -> Counter[str]:
    """By direct convolution. Layers that control flow holds, or whose size depends on data, count as none."""
    op = layer.parts.op if len(layer.outputs) == 1 else layer.op
    if not isinstance(op, Conv | MatMul) or not layer.uses <= sizes.keys():
        return Counter()
    weights, output = (dims.evaluate_shape(x.shape, sizes) for x in (layer.inputs[1], layer.output))
    depth = math.prod(weights[1:]) if isinstance(op, Conv) else weights[-2]
    return Counter({"int8" if layer.inputs[0].dtype.itemsize == 1 else "float32": depth * math.prod(output)})


def is_quantized(graph: Graph) -> bool:
    """Whether any layer reads 8-bit integers, as those of dynamically quantized models do too."""
    return any(x.dtype in (np.int8, np.uint8) for layer in graph.layers for x in layer.inputs)
