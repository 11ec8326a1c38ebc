"""Small .tflite files, written through LiteRT's own schema classes."""

import copy
from dataclasses import dataclass, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

# Options tables whose names do not follow from their operators'.
_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_TYPE_NAMES = {value: name for name, value in vars(schema.TensorType).items() if name.isupper()}


@dataclass(frozen=True)
class T:
    """A tensor. With `value` it is a constant, unless `fed` makes it an input that is given this value."""

    type: str
    shape: tuple = ()
    scale: object = None
    zero: int = 0
    axis: int = 0
    bounds: tuple | None = None  # of random values
    value: object = None
    fed: bool = False
    random: bool = False
    signature: tuple | None = None
    variable: bool = False
    sparsity: object = None
    name: str | None = None

    @property
    def dtype(self):
        return np.dtype(
            {"int2": "int8", "int4": "int8", "uint4": "uint8", "resource": "int32"}.get(self.type, self.type)
        )

    def __call__(self, *shape, **changes):
        return replace(self, shape=shape, **changes)

    def but(self, **changes):
        return replace(self, **changes)

    def sample(self, random):
        if self.value is not None:
            return np.array(self.value, self.dtype).reshape(self.shape)
        if self.dtype.kind == "f":
            return random.uniform(*(self.bounds or (-3, 3)), self.shape).astype(self.dtype)
        if self.dtype.kind == "b":
            return np.asarray(random.random(self.shape) < 0.5)
        limits = np.iinfo(self.dtype)
        low, high = self.bounds or ((limits.min, limits.max) if limits.bits <= 16 else (-50, 50))
        return np.asarray(random.integers(low, high, self.shape, endpoint=True), self.dtype)


def const(tensor):
    """`tensor`, filled with random values that depend only on its place in the file."""
    return tensor.but(random=True)


def given(value, dtype="int32"):
    """A constant."""
    return T(dtype, np.shape(value), value=value)


def fed(value, dtype="int32"):
    """An input, with the value that the test gives it."""
    return given(value, dtype).but(fed=True)


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def new_model():
    return schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])


class Subgraph:
    """Adds a subgraph to `model`. Tensors are known by their indices."""

    def __init__(self, model=None):
        self.model = model or new_model()
        self.index = len(self.model.subgraphs)
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.table)
        self.feeds = []

    def tensor(self, t):
        index = len(self.table.tensors)
        if t.random:
            t = t.but(value=t.sample(np.random.default_rng([self.index, index])))
        table = schema.TensorT(shape=list(t.shape), name=t.name or f"t{index}", isVariable=t.variable)
        table.type, table.sparsity = getattr(schema.TensorType, t.type.upper()), t.sparsity
        table.shapeSignature = t.signature and list(t.signature)
        if t.scale is not None:
            scales = np.atleast_1d(t.scale).tolist()
            table.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[t.zero] * len(scales), quantizedDimension=t.axis
            )
        if t.value is not None and not t.fed:
            table.buffer = _add_buffer(self.model, _stored(t))
        self.table.tensors.append(table)
        return index

    def operand(self, t):
        """An index as it is, None as an omitted input, and a `T` as a new constant, variable or input."""
        if t is None or isinstance(t, int):
            return -1 if t is None else t
        index = self.tensor(t)
        if not (t.variable or t.random) and (t.value is None or t.fed):
            self.table.inputs.append(index)
            self.feeds.append(t)
        return index

    def op(self, name, *inputs, out, intermediates=(), custom=None, **options):
        """`out` is a tensor or a list of them, and so is the result. `custom` makes it a custom operator."""
        operator = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes))
        operator.inputs = [self.operand(t) for t in inputs]
        operator.outputs = [self.tensor(t) for t in (out if isinstance(out, list) else [out])]
        operator.intermediates = [self.tensor(t) for t in intermediates]
        number = getattr(schema.BuiltinOperator, name if custom is None else "CUSTOM")
        code = schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number)
        code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has dropped that one's first version
        if custom is None:
            _set_options(operator, name, options)
        else:
            code.customCode = name
            operator.customOptions = list(custom if isinstance(custom, bytes) else flexbuffers.Dumps(custom))
        self.model.operatorCodes.append(code)
        self.table.operators.append(operator)
        return operator.outputs if isinstance(out, list) else operator.outputs[0]

    def returns(self, *outputs):
        self.table.outputs = list(outputs)
        return self

    def samples(self, seed=0):
        random = np.random.default_rng(seed)
        return [t.sample(random) for t in self.feeds]


def _add_buffer(model, array):
    model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
    return len(model.buffers) - 1


def _stored(t):
    values = np.array(t.value, t.dtype).ravel()
    bits = {"int2": 2, "int4": 4, "uint4": 4}.get(t.type)
    if bits is None:
        return values
    digits = np.unpackbits(values.view(np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(digits, bitorder="little")


def _set_options(operator, name, options):
    stem = next((table for table, names in _TABLES.items() if name in names.split()), name.replace("_", ""))
    for union, field in (
        (schema.BuiltinOptions, "builtinOptions"),
        (schema.BuiltinOptions2, "builtinOptions2"),
    ):
        for table, number in vars(union).items():
            if table.lower() == f"{stem.lower()}options":
                setattr(operator, field, getattr(schema, f"{table}T")(**options))
                setattr(operator, f"{field}Type", number)
                return
    assert not options, f"{name} has no options"


def operator_name(model, operator):
    code = model.operatorCodes[operator.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return next(name for name, value in vars(schema.BuiltinOperator).items() if value == number)


def is_constant(model, tensor):
    data = model.buffers[tensor.buffer].data
    return data is not None and len(data) > 0


def is_quantized(tensor):
    scales = tensor.quantization and tensor.quantization.scale
    return scales is not None and len(scales) > 0 and "INT" in _TYPE_NAMES[tensor.type]


def one_operator(model, operator):
    """A model of one of `model`'s operators, and the indices in `model` of the tensors that it takes."""
    tensors = model.subgraphs[0].tensors
    graph = Subgraph()
    graph.model.operatorCodes = [model.operatorCodes[operator.opcodeIndex]]
    places, sources = {-1: -1}, []
    alone = copy.copy(operator)
    alone.opcodeIndex = 0
    for field in ("inputs", "outputs", "intermediates"):
        indices = [] if getattr(operator, field) is None else list(getattr(operator, field))
        for index in (index for index in indices if index not in places):
            tensor, places[index] = copy.copy(tensors[index]), len(graph.table.tensors)
            tensor.buffer, tensor.shapeSignature = 0, None
            if is_constant(model, tensors[index]):
                tensor.buffer = _add_buffer(graph.model, model.buffers[tensors[index].buffer].data)
            elif field == "inputs" and not tensor.isVariable:
                graph.table.inputs.append(places[index])
                sources.append(index)
            graph.table.tensors.append(tensor)
        setattr(alone, field, [places[index] for index in indices])
    graph.table.operators.append(alone)
    return graph.returns(*alone.outputs).model, sources


def real_values(tensor, stored):
    if not is_quantized(tensor):
        return stored
    scaling = tensor.quantization
    shape = [-1 if axis == scaling.quantizedDimension else 1 for axis in range(stored.ndim)]
    shape = shape if len(scaling.scale) > 1 else ()
    zeros, scales = np.reshape(scaling.zeroPoint, shape), np.reshape(scaling.scale, shape)
    return np.asarray((stored.astype(np.int64) - zeros) * scales, np.float32)


def in_floats(model):
    """The same model with every quantized tensor as float32."""
    model = copy.deepcopy(model)
    for tensor in filter(is_quantized, model.subgraphs[0].tensors):
        if is_constant(model, tensor):
            stored = np.asarray(model.buffers[tensor.buffer].data, np.uint8)
            if _TYPE_NAMES[tensor.type] == "INT4":
                nibbles = np.stack([stored & 15, stored >> 4], 1).ravel()[: np.prod(tensor.shape)]
                stored = (nibbles.astype(np.int8) + 8) % 16 - 8
            else:
                stored = stored.view(_TYPE_NAMES[tensor.type].lower())
            tensor.buffer = _add_buffer(model, real_values(tensor, stored.reshape(tensor.shape)))
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return model
