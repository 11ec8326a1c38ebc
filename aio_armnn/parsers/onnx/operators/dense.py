"""Matrix products."""

from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, converts


@converts("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return node.net.matmul(a, b)


@converts("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    net = node.net
    a, b = (net.transpose(x, (1, 0)) if flip else x for x, flip in ((a, transA), (b, transB)))
    if alpha == beta == 1 and (c is None or c.shape == b.shape[1:]):
        return net.matmul(a, b, c)
    y = net.mul(net.matmul(a, b), alpha)
    return y if c is None or beta == 0 else net.add(y, net.mul(c, beta))
