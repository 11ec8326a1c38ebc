"""Running a file here and on LiteRT, and how close the two must be."""

import copy

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from aio_armnn.dims import Open
from aio_armnn.parsers.tflite import parse
from tests.gpu.devices import alone
from tests.tflite_format import files

REFERENCE = OpResolverType.BUILTIN_REF
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.BUILTIN
KERNEL_SETS = REFERENCE, OPTIMIZED, XNNPACK


class LiteRT:
    """Calls carry state from one to the next."""

    def __init__(self, data, kernels=OPTIMIZED, *, keep_tensors=False):
        self.interpreter = Interpreter(
            model_content=data,
            num_threads=1,
            experimental_op_resolver_type=kernels,
            experimental_preserve_all_tensors=keep_tensors,
        )
        self.allocated = False

    def __call__(self, inputs):
        interpreter = self.interpreter
        details = interpreter.get_input_details()
        for detail, x in zip(details, inputs, strict=True):
            if tuple(detail["shape"]) != x.shape:
                interpreter.resize_tensor_input(detail["index"], x.shape)
                self.allocated = False
        if not self.allocated:
            interpreter.allocate_tensors()
            self.allocated = True
        for detail, x in zip(details, inputs, strict=True):
            interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        return list(map(self._output, interpreter.get_output_details()))

    def _output(self, detail):
        """The interpreter cannot hand over an empty tensor."""
        empty = 0 in detail["shape"]
        return (
            np.empty(detail["shape"], detail["dtype"])
            if empty
            else self.interpreter.get_tensor(detail["index"])
        )


class Defined:
    """The same, for a file's contents or a `Network`, by the layers' own definitions."""

    def __init__(self, source):
        self.net = parse(source) if isinstance(source, bytes) else source
        self.state = [variable.initial for variable in self.net.variables.values()]

    def __call__(self, inputs):
        results = self.compute([*inputs, *self.state])
        outputs, self.state = results[: len(self.net.outputs)], results[len(self.net.outputs) :]
        return outputs

    def compute(self, arrays):
        graph = self.net.graph()
        pairs = (
            pair
            for t, x in zip(graph.inputs, arrays, strict=True)
            for pair in zip(t.shape, x.shape, strict=True)
        )
        return graph.compute(arrays, {dim.symbol: size for dim, size in pairs if isinstance(dim, Open)})


class Loaded(Defined):
    """Through the runtime, on one backend alone. The state goes in and out like any other tensor."""

    def __init__(self, runtime, backend, source):
        super().__init__(source)
        net = copy.copy(self.net)
        net.inputs = net.inputs | {name: variable.input for name, variable in net.variables.items()}
        net.outputs = net.outputs | {name: variable.output for name, variable in net.variables.items()}
        net.variables = {}
        self.model = runtime.load_blocking(net, backends=alone(backend, net))

    def compute(self, arrays):
        return list(self.model.execute_blocking(dict(zip(self.model.inputs, arrays, strict=True))).values())


class Streamed:
    """Through the public interface alone."""

    def __init__(self, runtime, source, backends=None):
        self.model = runtime.load_blocking(source, backends=backends)
        self.stream = self.model.stream()

    def __call__(self, inputs):
        return list(self.stream.execute_blocking(dict(zip(self.model.inputs, inputs, strict=True))).values())


def on_kernel_sets(data, calls):
    """For each of LiteRT's kernel sets that takes the file, the outputs of all the calls in turn."""
    results, refusal = [], None
    for kernels in KERNEL_SETS:
        try:
            results.append(in_turn(LiteRT(data, kernels), calls))
        except (RuntimeError, ValueError) as error:
            refusal = error
    if not results:
        raise refusal
    return results


def in_turn(engine, calls):
    return [output for inputs in calls for output in engine(inputs)]


def distance(a, b):
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    a, b = a.astype(np.float64), b.astype(np.float64)
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    return np.abs(a[differs] - b[differs]).max(initial=0)


def assert_close(actual, expected, tolerance=1e-4):
    """Floats are within `tolerance` of the largest value; all else is equal."""
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0) if expected.dtype.kind == "f" else 0
    assert distance(actual, expected) <= tolerance * largest


def assert_matches_litert(model, calls, engine):
    """Quantized outputs are within one step of the nearest kernel set."""
    data, graph = files.pack(model), model.subgraphs[0]
    actual, sets = in_turn(engine(data), calls), on_kernel_sets(data, calls)
    for index, ours, *theirs in zip(list(graph.outputs) * len(calls), actual, *sets, strict=True):
        nearest = min(theirs, key=lambda other: distance(ours, other))
        if files.is_quantized(graph.tensors[index]):
            assert distance(ours, nearest) <= 1, graph.tensors[index].name
        else:
            assert_close(ours, nearest, 1e-3 if ours.dtype == np.float16 else 1e-4)


def assert_matches_floats(model, calls, engine):
    """Within one step of the real result: for int16 functions and resizing, where LiteRT is further off."""
    graph = model.subgraphs[0]
    for inputs in calls:
        real = [files.real_values(graph.tensors[i], x) for i, x in zip(graph.inputs, inputs, strict=True)]
        expected = LiteRT(files.pack(files.in_floats(model)))(real)
        for index, ours, exact in zip(
            graph.outputs, engine(files.pack(model))(inputs), expected, strict=True
        ):
            scaling, limits = graph.tensors[index].quantization, np.iinfo(ours.dtype)
            steps = exact.astype(np.float64) / scaling.scale[0] + scaling.zeroPoint[0]
            assert distance(ours.astype(np.float64), steps.clip(limits.min, limits.max)) <= 1


def assert_as_accurate_as_litert(model, calls, engine):
    """Dynamic range: at most 1.5 times as far from the result with float activations as LiteRT is."""
    data, count = files.pack(model), len(model.subgraphs[0].outputs)
    exact = in_turn(LiteRT(files.pack(files.in_floats(model))), calls)
    ours, theirs = in_turn(engine(data), calls), in_turn(LiteRT(data, XNNPACK), calls)
    for slot in range(count):
        our_error, their_error = (
            max(map(distance, y[slot::count], exact[slot::count])) for y in (ours, theirs)
        )
        assert our_error <= max(1.5 * their_error, 1e-4 * np.abs(exact[slot]).max())
