"""The operators that ONNX Runtime's optimizer makes of several, which published files often keep."""

from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, converts

_GELUS = {"com.microsoft.BiasGelu": "gelu", "com.microsoft.FastGelu": "gelu_tanh"}


@converts(*_GELUS)
def gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return node.net.elementwise(_GELUS[node.operator], node.net.add(x, bias) if bias else x)


@converts("com.microsoft.QuickGelu")
def quick_gelu(node: Node, x: Tensor, alpha: float = 1.702) -> Tensor:
    return node.net.elementwise("swish", x, alpha=alpha)


@converts("com.microsoft.FusedMatMul")
def fused_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def turned(x: Tensor, matrix: int, batch: int) -> Tensor:
        if x.rank < 2 or not (matrix or batch):
            return x
        *lead, rows, columns = (*range(1, x.rank - 1), 0, x.rank - 1) if batch else range(x.rank)
        return node.net.transpose(x, (*lead, columns, rows) if matrix else (*lead, rows, columns))

    y = node.convert("MatMul", turned(a, transA, transBatchA), turned(b, transB, transBatchB))
    return y if alpha == 1 else node.net.mul(y, alpha)


def _skip_norm(
    node: Node, operator: str, terms: list[Tensor | None], *affine: Tensor | None, epsilon: float
) -> list[Tensor]:
    """The outputs are the result, two statistics that only training reads, and the sum of the terms."""
    if node.wants(1) or node.wants(2):
        raise UnsupportedError("the mean and variance are for training: export the model in evaluation mode")
    total = node.convert("Sum", *filter(None, terms))
    return [node.convert(operator, total, *affine, epsilon=epsilon), total, total, total]


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    return _skip_norm(node, "LayerNormalization", [x, bias, skip], scale, offset, epsilon=epsilon)


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, epsilon: float = 1e-12
) -> list[Tensor]:
    return _skip_norm(node, "RMSNormalization", [x, bias, skip], scale, epsilon=epsilon)
