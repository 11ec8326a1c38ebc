"""How tensors are stored, and what a damaged or unsupported file gives."""

from contextlib import suppress

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from aio_armnn import ModelError, UnsupportedError
from aio_armnn.parsers.tflite import parse
from tests.data import shared
from tests.tflite_format.cases import case, f32, q8, r8, weights
from tests.tflite_format.engines import LiteRT, assert_close, assert_matches_litert
from tests.tflite_format.files import Subgraph, T, const, given, pack


def dense(size):
    return schema.DimensionMetadataT(schema.DimensionType.DENSE, size)


def listed(segments, indices, kind="Int32Vector"):
    code, table = getattr(schema.SparseIndexVector, kind), getattr(schema, f"{kind}T")
    return schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR, 0, code, table(segments), code, table(indices)
    )


def sparse(shape, count, order, blocked, *levels, dtype="float32"):
    layout = schema.SparsityParametersT(order, blocked, list(levels))
    return T(dtype, shape, value=np.arange(1, count + 1), sparsity=layout)


BY_ROW = sparse((3, 4), 3, [0, 1], [], dense(3), listed([0, 2, 2, 3], [0, 3, 1]))
BLOCKS = sparse((3, 8), 12, [0, 1, 2], [1], dense(3), listed([0, 1, 3, 3], [1, 0, 1]), dense(4))


@pytest.mark.parametrize(
    "run",
    [
        case("DENSIFY", BY_ROW),
        case("DENSIFY", BLOCKS),
        case(
            "DENSIFY",
            sparse(
                (3, 2), 3, [1, 0], [], dense(2), listed([0, 1, 3], [2, 0, 1], "Uint8Vector"), dtype="int8"
            ),
        ),
        case(
            "DENSIFY",
            sparse((3, 4), 2, [0, 1], [], listed([0, 1], [2]), listed([0, 2], [1, 3], "Uint16Vector")),
        ),
        case(
            "DENSIFY",
            sparse((4, 4), 8, [0, 1, 2, 3], [0, 1], dense(2), listed([0, 1, 2], [1, 0]), dense(2), dense(2)),
        ),
        case("FULLY_CONNECTED", f32(2, 4), BY_ROW, const(f32(3))),
        case("FULLY_CONNECTED", f32(2, 8), BLOCKS, const(f32(3))),
    ],
)
def test_sparse_weights(run, default):
    run(default)


def small_model():
    graph = Subgraph()
    y = graph.op("FULLY_CONNECTED", q8(2, 4), weights(3, 4, axis=0).but(name="w"), None, out=r8(2, 3))
    return graph.returns(graph.op("TRANSPOSE", y, given([1, 0]), out=r8(3, 2)))


def with_buffers_behind(model, start=4096):
    tail = b""
    for buffer in model.buffers[1:]:
        buffer.offset, buffer.size, data, buffer.data = start + len(tail), buffer.data.size, buffer.data, None
        tail += data.tobytes().ljust(64, b"\0")
    return pack(model).ljust(start, b"\0") + tail


def test_buffers_after_the_flatbuffer(default):
    graph = small_model()
    expected = default(pack(graph.model))(graph.samples())
    data = with_buffers_behind(graph.model)
    assert_close(default(data)(graph.samples())[0], expected[0])
    assert_close(LiteRT(data)(graph.samples())[0], expected[0])
    with pytest.raises(ModelError, match="cut short"):
        parse(data[:4100])


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_names_the_operator(field, default):
    graph = Subgraph()
    graph.returns(graph.op("MUL", f32(3), f32(3), out=f32(3)))
    setattr(graph.model.operatorCodes[0], field, 0)
    assert_matches_litert(graph.model, [graph.samples()], default)


def test_layers_have_the_names_of_their_tensors():
    assert [layer.name for layer in parse(pack(small_model().model)).layers] == ["t2", "t4"]


def test_all_missing_operators_are_listed_at_once():
    main = Subgraph()
    body = Subgraph(main.model)
    body.returns(body.op("RFFT2D", f32(2, 2), out=f32))
    y = main.op("FlexErf", main.op("SKIP_GRAM", f32(2), out=f32), out=f32, custom=b"")
    main.returns(main.op("WHILE", y, out=f32, condSubgraphIndex=1, bodySubgraphIndex=1))
    with pytest.raises(UnsupportedError, match=r"missing: RFFT2D, SKIP_GRAM, custom FlexErf$"):
        parse(pack(main.model))


def test_strings_are_unsupported():
    graph = Subgraph()
    graph.returns(graph.op("RESHAPE", T("string", (2,), name="words"), given([2]), out=T("string")))
    with pytest.raises(UnsupportedError, match=r"'words'.*STRING"):
        parse(pack(graph.model))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda g: g.model, "subgraphs", [], "no graph"),
        (lambda g: g.table, "outputs", [99], "tensor index below 5, got 99"),
        (lambda g: g.table, "inputs", [], "'t0' is read but never written"),
        (lambda g: g.table.operators[0], "inputs", [0, -2], "tensor index below 5, got -2"),
        (lambda g: g.table.operators[0], "inputs", [0], "FULLY_CONNECTED 't2': input 1 is missing"),
        (lambda g: g.table.operators[0], "outputs", [2, 4], "expected 1 outputs, got 2"),
        (lambda g: g.table.operators[0], "opcodeIndex", 7, "operator code below 2, got 7"),
        (lambda g: g.table.tensors[1], "buffer", 9, "'w': expected a buffer below 3, got 9"),
        (lambda g: g.table.tensors[1], "shape", [3, 5], "'w': expected 15 bytes for 15 INT8, got 12"),
        (lambda g: g.table.tensors[1], "shape", [-3, -4], "'w': expected sizes of 0 or more"),
        (lambda g: g.table.tensors[1], "sparsity", BLOCKS.sparsity, "'w': a sparse index is outside"),
        (lambda g: g.table.tensors[1].quantization, "quantizedDimension", 1, "3 scales do not fit axis 1"),
        (lambda g: g.table.tensors[2].quantization, "scale", [-1.0], "'t2': .* must be positive"),
        (lambda g: g.table.tensors[4], "type", 0, "it gives int8, but the file says float32"),
    ],
)
def test_inconsistent_file(part, field, value, message):
    graph = small_model()
    setattr(part(graph), field, value)
    with pytest.raises(ModelError, match=message):
        parse(pack(graph.model))


def test_subgraph_that_calls_itself():
    graph = Subgraph()
    graph.returns(graph.op("WHILE", f32(2), out=f32(2), condSubgraphIndex=0, bodySubgraphIndex=0))
    with pytest.raises(ModelError, match="calls itself"):
        parse(pack(graph.model))


def test_truncated_file():
    data = shared("models/mlperf_kws_int8.tflite").read_bytes()
    for length in np.linspace(8, len(data) - 8, 40, dtype=int):
        with pytest.raises(ModelError):
            parse(data[:length])


def test_any_changed_byte_gives_one_of_our_errors_or_none():
    data, refused = pack(small_model().model), 0
    for position in range(len(data)):
        for byte in (0x01, 0xFF):
            refused += 1
            with suppress(ModelError, UnsupportedError):
                parse(data[:position] + bytes([byte]) + data[position + 1 :])
                refused -= 1
    assert refused > len(data) / 2
