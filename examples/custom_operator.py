"""Three ways to give a model an operator of your own: composed, in NumPy, and awaited."""

import asyncio
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

import aio_armnn as ann
from aio_armnn.layers import AsyncOp, Op, Spec


def scaled_tanh(net, inputs, attributes):
    """Composed of built-in layers, so it is fused and runs on every backend."""
    return net.mul(net.elementwise("tanh", inputs[0]), attributes["scale"])


@dataclass(frozen=True)
class Median(Op):
    """A new kind of layer. CpuRef runs it, on the runtime's threads."""

    def infer(self, x):
        if not x.shape:
            raise ann.ModelError("expected rows, got a scalar")
        return (Spec(x.shape[:-1], x.dtype),)

    def compute(self, x):
        return (np.median(x, axis=-1),)


@dataclass(frozen=True)
class FetchProfile(AsyncOp):
    """Awaited on the caller's loop, so other calls go on while it waits."""

    width: int

    def infer(self, users):
        return (Spec((*users.shape, self.width), np.dtype(np.float32)),)

    async def compute_async(self, users):
        await asyncio.sleep(0.01)  # where a real one would ask its feature store
        return (np.add.outer(users, np.arange(self.width)) / 10,)


OPERATORS = {
    "example.FetchProfile": lambda net, inputs, options: net.apply(FetchProfile(options["width"]), *inputs),
    "example.ScaledTanh": scaled_tanh,
    "example.Median": lambda net, inputs, _: net.apply(Median(), *inputs),
}


def onnx_file() -> bytes:
    """A model as an exporter would write it, with three operators in a domain of its own."""
    nodes = [
        helper.make_node("FetchProfile", ["users"], ["profiles"], domain="example", width=3),
        helper.make_node("ScaledTanh", ["profiles"], ["features"], domain="example", scale=10.0),
        helper.make_node("Median", ["features"], ["scores"], domain="example"),
    ]
    users = helper.make_tensor_value_info("users", TensorProto.INT64, ["batch"])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch"])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("example", 1)]
    model = helper.make_model(helper.make_graph(nodes, "scores", [users], [scores]), opset_imports=opsets)
    return model.SerializeToString()


async def main() -> None:
    model = await ann.load(onnx_file(), operators=OPERATORS)
    for record in model.placement:
        print(f"{record.layer} runs on {record.backend}")
    results = await asyncio.gather(*(model.execute([user]) for user in range(3)))
    print("scores:", *(f"{outputs['scores'][0]:.3f}" for outputs in results))


if __name__ == "__main__":
    asyncio.run(main())
