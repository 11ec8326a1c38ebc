"""Building a graph in Python. Both parsers build through this, too."""

from aio_armnn.network.detection import DetectionLayers
from aio_armnn.network.dynamic import DynamicLayers
from aio_armnn.network.lstm import LstmLayers
from aio_armnn.network.recurrent import Gate
from aio_armnn.network.resize import ResizeLayers
from aio_armnn.network.transposed import TransposedLayers
from aio_armnn.network.unique import UniqueLayers

__all__ = ["Gate", "Network"]


class Network(LstmLayers, UniqueLayers, DetectionLayers, TransposedLayers, DynamicLayers, ResizeLayers):
    """A model under construction. Images are channels-last.

        net = Network()
        x = net.input("image", ("batch", 8, 8, 1))
        x = net.conv(x, weights, bias, padding="same", activation="relu")
        net.output("features", net.reduce("mean", x, axes=(1, 2)))

    Arrays and numbers are accepted wherever a tensor is. A layer with quantized inputs takes its
    output's scale as `quantization=`.
    """
