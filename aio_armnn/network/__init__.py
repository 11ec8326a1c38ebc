"""Building a graph in Python. Both parsers build through this, too."""

from aio_armnn.network.dense import DenseLayers
from aio_armnn.network.resize import ResizeLayers


class Network(DenseLayers, ResizeLayers):
    """A model under construction. Images are channels-last.

        net = Network()
        x = net.input("image", ("batch", 8, 8, 1))
        x = net.conv(x, weights, bias, padding="same", activation="relu")
        net.output("features", net.reduce("mean", x, axes=(1, 2)))

    Arrays and numbers are accepted wherever a tensor is. A layer with quantized inputs takes its
    output's scale as `quantization=`.
    """
