"""Control flow, resource variables, signatures and open shapes, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from aio_armnn import ModelError, Runtime
from aio_armnn.parsers.tflite import parse
from tests.tflite_format.cases import SAME, f32, flag, i32
from tests.tflite_format.engines import assert_matches_litert
from tests.tflite_format.files import Subgraph, T, const, given, pack

ROW = f32(3)
ONE_STEP = {"padding": SAME, "strideH": 1, "strideW": 1}
random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def child(main, *inputs):
    graph = Subgraph(main.model)
    return graph, *map(graph.operand, inputs)


def handle(graph):
    return graph.op("VAR_HANDLE", out=T("resource"), container="", sharedName="total")


def accumulate(graph, x):
    """Add `x` to the variable, and give its new value."""
    variable = handle(graph)
    total = graph.op("ADD", graph.op("READ_VARIABLE", variable, out=ROW), x, out=ROW)
    graph.op("ASSIGN_VARIABLE", variable, total, out=[])
    return total


def with_variable():
    main = Subgraph()
    (setup,) = child(main)
    setup.op("ASSIGN_VARIABLE", handle(setup), const(ROW), out=[])
    main.op("CALL_ONCE", out=[], initSubgraphIndex=setup.index)
    return main


def branch(main, then, otherwise, out=ROW):
    bodies = [child(main, ROW) for _ in range(2)]
    for (graph, x), build in zip(bodies, (then, otherwise), strict=True):
        graph.returns(build(graph, x))
    indices = {"thenSubgraphIndex": bodies[0][0].index, "elseSubgraphIndex": bodies[1][0].index}
    return main.op("IF", flag(1), ROW, out=out, **indices)


def loop(main, step, start=ROW, shared=ROW):
    """`x = step(graph, i, x, shared)` for `i` up to a count, which is an input."""
    kinds = i32(), i32(), start, shared.but(random=False)
    condition, i, count, _, _ = child(main, *kinds)
    condition.returns(condition.op("LESS", i, count, out=flag))
    body, i, count, x, kept = child(main, *kinds)
    body.returns(body.op("ADD", i, given(1), out=i32), count, step(body, i, x, kept), kept)
    indices = {"condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}
    return main.op("WHILE", given(0), i32(), start, shared, out=list(kinds), **indices)[2]


def negate(graph, x):
    return graph.op("NEG", x, out=ROW)


def both_branches():
    return [[np.array([taken]), floats(3)] for taken in (True, False, True)]


def trips(*shapes):
    return [[np.array(count, np.int32), *(floats(*shape) for shape in shapes)] for count in (3, 0, 4)]


def test_if(default):
    main = Subgraph()
    main.returns(branch(main, lambda graph, x: graph.op("MUL", x, const(ROW), out=ROW), negate))
    assert_matches_litert(main.model, both_branches(), default)


def test_if_with_branches_of_different_shapes(default):
    main = Subgraph()
    main.returns(branch(main, lambda graph, x: graph.op("TILE", x, given([2]), out=f32(6)), negate))
    assert_matches_litert(main.model, both_branches(), default)


def test_while_keeps_its_weights_constant(default):
    def step(graph, i, x, matrix):
        return graph.op("TANH", graph.op("FULLY_CONNECTED", x, matrix, None, out=f32(1, 3)), out=f32(1, 3))

    main = Subgraph()
    main.returns(loop(main, step, f32(1, 3), const(f32(3, 3))))
    assert_matches_litert(main.model, trips((1, 3)), default)
    (layer,) = [layer for layer in parse(pack(main.model)).layers if layer.op.kind == "While"]
    assert (3, 3) not in [tensor.shape for tensor in layer.outputs]


def test_while_reads_a_row_each_step(default):
    def step(graph, i, x, rows):
        start = graph.op("PACK", i, out=i32(1), valuesCount=1)
        stop = graph.op("ADD", start, given(1), out=i32(1))
        row = graph.op("STRIDED_SLICE", rows, start, stop, given([1]), out=ROW, shrinkAxisMask=1)
        return graph.op("SUB", row, x, out=ROW)

    main = Subgraph()
    main.returns(loop(main, step, ROW, f32(4, 3)))
    assert_matches_litert(main.model, trips((3,), (4, 3)), default)


def test_while_grows_a_tensor(default):
    main = Subgraph()
    main.returns(loop(main, lambda graph, i, x, row: graph.op("CONCATENATION", x, row, out=ROW)))
    assert_matches_litert(main.model, trips((3,), (3,)), default)


def test_variable_carries_over_between_calls(default):
    main = with_variable()
    main.returns(accumulate(main, ROW))
    assert_matches_litert(main.model, [[floats(3)] for _ in range(3)], default)


def test_variable_that_is_only_read_is_no_state(default):
    main = with_variable()
    main.returns(main.op("MUL", main.op("READ_VARIABLE", handle(main), out=ROW), ROW, out=ROW))
    assert_matches_litert(main.model, [[floats(3)]], default)
    assert not parse(pack(main.model)).variables


def test_variable_changes_in_one_branch(default):
    main = with_variable()
    main.returns(branch(main, accumulate, negate), main.op("READ_VARIABLE", handle(main), out=ROW))
    assert_matches_litert(main.model, both_branches(), default)


def test_variable_changes_in_a_loop(default):
    main = with_variable()
    last = loop(main, lambda graph, i, x, row: accumulate(graph, row))
    main.returns(last, main.op("READ_VARIABLE", handle(main), out=ROW))
    assert_matches_litert(main.model, trips((3,), (3,)), default)


def test_composite_runs_its_decomposition(default):
    main = Subgraph()
    body, x = child(main, ROW)
    body.returns(negate(body, x))
    options = {"decompositionSubgraphIndex": body.index, "compositeAttributes": [0, 0, 0]}
    main.returns(main.op("STABLEHLO_COMPOSITE", ROW, out=ROW, **options))
    main.table.operators[0].builtinOptions2.name = "example.negate"
    assert_matches_litert(main.model, [[floats(3)]], default)


def sign(graph, key, inputs, outputs):
    names = ([schema.TensorMapT(*entry) for entry in side.items()] for side in (inputs, outputs))
    graph.model.signatureDefs = [
        *(graph.model.signatureDefs or []),
        schema.SignatureDefT(*names, key, graph.index),
    ]


def test_signatures_name_tensors_in_the_graphs_order(tmp_path):
    main = Subgraph()
    left, right = main.operand(ROW.but(name="serving:0")), main.operand(ROW.but(name="serving:1"))
    main.returns(main.op("SUB", left, right, out=ROW), negate(main, left))
    other, x = child(main, f32(5))
    other.returns(other.op("ABS", x, out=f32(5)))
    sign(other, "absolute", {"x": x}, {"y": other.table.outputs[0]})
    sign(main, "serve", {"a": right, "b": left}, dict(zip("zy", main.table.outputs, strict=True)))
    data = pack(main.model)

    net = parse(data)
    assert (list(net.inputs), list(net.outputs)) == (["b", "a"], ["z", "y"])
    assert net.aliases == {"serving:0": "b", "serving:1": "a"}
    with Runtime(threads=1, cache=tmp_path / "cache") as runtime:
        assert list(runtime.load_blocking(data).inputs) == ["b", "a"]
        absolute = runtime.load_blocking(data, signature="absolute")
        assert absolute.execute_blocking({"x": [-2, -1, 0, 1, 2]})["y"].tolist() == [2, 1, 0, 1, 2]
        with pytest.raises(ModelError, match=r"\['absolute', 'serve'\], got 'train'"):
            runtime.load_blocking(data, signature="train")


def test_tensors_that_share_a_name_stay_apart():
    main = Subgraph()
    main.returns(main.op("SUB", ROW.but(name="x"), ROW.but(name="x"), out=ROW))
    assert list(parse(pack(main.model)).inputs) == ["x", "x:1"]


def test_shape_arithmetic_is_done_before_the_call(default):
    main = Subgraph()
    x = main.operand(f32(1, 4, 4, 2, signature=(-1, -1, -1, 2)))
    shape = main.op("SHAPE", x, out=i32(4), outType=2)
    batch = main.op("STRIDED_SLICE", shape, given([0]), given([1]), given([1]), out=i32, shrinkAxisMask=1)
    size = main.op("MUL", main.op("GATHER", shape, given([1, 2]), out=i32(2)), given(2), out=i32(2))
    larger = main.op("RESIZE_NEAREST_NEIGHBOR", x, size, out=f32(1, 8, 8, 2), halfPixelCenters=True)
    y = main.op("CONV_2D", larger, const(f32(3, 3, 3, 2)), const(f32(3)), out=f32(1, 8, 8, 3), **ONE_STEP)
    pixels = main.op("REDUCE_PROD", size, given([0]), out=i32)
    flat = main.op("PACK", batch, pixels, given(-1), out=i32(3), valuesCount=3)
    main.returns(main.op("RESHAPE", y, flat, out=f32(1, 64, 3)), flat)

    assert_matches_litert(main.model, [[floats(*shape)] for shape in ((1, 4, 4, 2), (3, 5, 2, 2))], default)
    net = parse(pack(main.model))
    n, height, width, _ = net.inputs["t0"].shape
    assert net.inputs["t0"].info.shape == (None, None, None, 2)
    assert next(iter(net.outputs.values())).shape == (n, 4 * height * width, 3)


def test_slice_from_the_end_by_an_open_size(default):
    main = Subgraph()
    x, other = (main.operand(f32(3, signature=(-1,))) for _ in range(2))
    start = main.op("SUB", given([2]), main.op("SHAPE", other, out=i32(1), outType=2), out=i32(1))
    main.returns(main.op("STRIDED_SLICE", x, start, given([0]), given([1]), out=ROW, endMask=1))
    assert_matches_litert(main.model, [[floats(5), floats(n)] for n in (1, 2, 4, 9)], default)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.op("RESHAPE", x, given([6]), out=f32(6)),
        lambda g, x: g.op("SQUEEZE", x, out=f32(3, 2)),
        lambda g, x: g.op("UNPACK", x, out=[f32(1, 3, 2)], num=1)[0],
        lambda g, x: g.op(
            "CONV_2D", x, const(f32(3, 1, 1, 2)), const(f32(3)), out=f32(1, 1, 3, 3), **ONE_STEP
        ),
    ],
)
def test_file_with_open_dimensions_runs_at_its_stored_shape(build, default):
    main = Subgraph()
    main.returns(build(main, main.operand(f32(1, 1, 3, 2, signature=(-1,) * 4))))
    assert_matches_litert(main.model, [main.samples()], default)
