"""The standard `onnx.backend` interface.

    outputs = aio_armnn.onnx_backend.prepare(model, backends=["CpuAcc"]).run([image])

Unlike `Runtime.load`, this also takes models in which an input decides ranks, axes or resize scales: such
an input is compiled in as a constant, and the model is compiled again whenever it changes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper
from onnx.backend import base

from aio_armnn.errors import BackendError, InputError
from aio_armnn.parsers.onnx.model import convert, true_inputs
from aio_armnn.parsers.onnx.node import NeedsConstant
from aio_armnn.runtime import Model, Runtime, load_blocking
from aio_armnn.runtime.options import LoadOptions

_VERSIONS_KEPT = 16


class PreparedModel(base.BackendRep):
    def __init__(self, proto: ModelProto, runtime: Runtime | None, options: dict[str, Any]) -> None:
        self._proto, self._options = proto, options
        self._load = load_blocking if runtime is None else runtime.load_blocking
        self._inputs = [value.name for value in true_inputs(proto)]
        self._outputs = [value.name for value in proto.graph.output]
        self._bound: frozenset[str] = frozenset()
        self._version = lru_cache(_VERSIONS_KEPT)(self._compile)
        try:
            self._version(())
        except NeedsConstant as error:
            self._bind(error)

    def _compile(self, constants: tuple[bytes, ...]) -> Model:
        bound = [TensorProto.FromString(data) for data in constants]
        return self._load(convert(self._proto, bound=bound), **self._options)

    def _bind(self, error: NeedsConstant) -> None:
        if error.inputs <= self._bound:
            raise error
        self._bound |= error.inputs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the graph's order, a mapping, or one array. Outputs are a named tuple."""
        given = self._named(inputs)
        while True:
            constants = [
                numpy_helper.from_array(np.asarray(given[name]), name) for name in sorted(self._bound)
            ]
            try:
                model = self._version(tuple(proto.SerializeToString() for proto in constants))
                break
            except NeedsConstant as error:
                self._bind(error)
        outputs = model.execute_blocking({name: given[name] for name in model.inputs})
        return base.namedtupledict("Outputs", self._outputs)(*(outputs[name] for name in self._outputs))

    def _named(self, inputs: Any) -> Mapping[str, Any]:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise InputError(f"expected the inputs {self._inputs}, got {len(values)} values")
            return dict(zip(self._inputs, values, strict=True))
        if inputs.keys() != set(self._inputs):
            raise InputError(f"expected the inputs {self._inputs}, got {list(inputs)}")
        return inputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Arrays come and go in the CPU's memory; `backends=` says where the work is done."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(
        cls, model: ModelProto, device: str = "CPU", runtime: Runtime | None = None, **kwargs: Any
    ) -> PreparedModel:
        """Takes the options of `Runtime.load`. Others, such as a test runner's tolerances, are ignored."""
        if not cls.supports_device(device):
            raise BackendError(f"expected the device 'CPU', got {device!r}: choose a GPU with backends=")
        return PreparedModel(
            model, runtime, {k: v for k, v in kwargs.items() if k in LoadOptions.__annotations__}
        )

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.run_model(model, arrays, device, **kwargs)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
