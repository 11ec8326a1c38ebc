"""The reference's data movement, indexing and data-dependent shapes, against outside oracles."""

import itertools

import numpy as np
import pytest

from aio_armnn import InputError, Network, Quantization
from tests.layers.oracle import assert_close, first, integers, last, normal, onnx_runtime, ours
from tests.layers.sketch import reference

X = normal(3, 4, 5)
TIES = integers(0, 3, 4, 9).astype(np.float32)


def test_permute_and_transpose_are_inverses():
    x = normal(1, 2, 3, 4)
    permuted, transposed = ours(
        lambda net, a: [net.permute(a, (0, 2, 3, 1)), net.transpose(a, (0, 2, 3, 1))], x
    )
    assert (permuted.shape, transposed.shape) == ((1, 4, 2, 3), (1, 3, 4, 2))
    assert permuted[0, 3, 1, 2] == transposed[0, 2, 3, 1] == x[0, 1, 2, 3]


def test_channel_scales_follow_their_axis():
    net = Network()
    x = net.input("x", (2, 3, 4), np.int8, Quantization([1, 2, 3], [4, 5, 6], axis=1))
    assert net.permute(x, (1, 2, 0)).quantization.axis == 2
    assert net.transpose(x, (1, 2, 0)).quantization.axis == 0
    assert net.reshape(x, (1, 2, 3, 2, 2)).quantization.axis == 2
    assert net.gather(x, [[0, 1]]).quantization.axis == 2
    assert net.reverse(x, 1).quantization == Quantization([3, 2, 1], [6, 5, 4], axis=1)


def test_slices_follow_python_at_every_size():
    ends = (None, -9, -3, -1, 0, 2, 9)
    parts = [slice(*part) for part in itertools.product(ends, ends, (1, 2, -1, -3))]
    net = Network()
    x = net.input("x", ("n",), np.int64)
    for part in parts:
        net.output(str(part), net.slice(x, part))
    for n in range(7):
        results = reference(net, {"x": np.arange(n)}, {"n": n})
        assert [y.tolist() for y in results.values()] == [list(range(n))[part] for part in parts]


@pytest.mark.parametrize(
    "start, stop, step", [(1, -1, 1), (-9, 9, 2), (9, -9, -2), (3, 1, 1), (-2, 0, -1), (0, 2**63 - 1, 3)]
)
def test_dynamic_slice(start, stop, step):
    actual = ours(lambda net, x, *bounds: net.dynamic_slice(x, 2, *bounds), X, start, stop, step)
    assert_close(actual, X[..., start:stop:step])


@pytest.mark.parametrize("padding", [((0, 0), (2, 1), (0, 3)), ((7, 0), (3, 9), (5, 5))])
@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
def test_pad(mode, padding):
    assert_close(ours(lambda net, x: net.pad(x, padding, mode), X), np.pad(X, padding, mode))


def test_negative_padding_crops():
    expected = onnx_runtime("Pad", X, np.array([0, -1, 2, -2, 1, -1]), np.float32(7))
    assert_close(ours(lambda net, x: net.pad(x, ((0, -2), (-1, 1), (2, -1)), value=7), X), expected)


@pytest.mark.parametrize(
    "build, expected",
    [
        (lambda net, x: net.tile(x, (2, 1, 3)), np.tile(X, (2, 1, 3))),
        (lambda net, x: net.reverse(x, (0, -1)), X[::-1, :, ::-1]),
        (lambda net, x: net.stack(net.unstack(x, 1), -1), X.swapaxes(1, 2)),
        (lambda net, x: net.split(x, (1, -1, 2), -1), np.split(X, (1, 3), -1)),
        (lambda net, x: net.expand_dims(x, (0, -2)), np.expand_dims(X, (0, -2))),
        (lambda net, x: net.channel_shuffle(x, 2, 1), X[:, [0, 2, 1, 3]]),
        (lambda net, x: net.fill((2, 3), net.reduce("max", x)), np.full((2, 3), X.max())),
    ],
)
def test_rearranging(build, expected):
    assert_close(ours(build, X), expected)


def test_space_and_depth():
    x = normal(2, 4, 6, 8)
    expected = onnx_runtime("SpaceToDepth", first(x), blocksize=2)
    assert_close(ours(lambda net, a: net.space_to_depth(a, 2), x), last(expected))
    for order in ("dcr", "crd"):
        expected = onnx_runtime("DepthToSpace", first(x), blocksize=2, mode=order.upper())
        assert_close(ours(lambda net, a, order=order: net.depth_to_space(a, 2, order), x), last(expected))


def test_space_and_batch():
    x, padding = np.arange(1, 17).reshape(2, 2, 4, 1), ((0, 0), (2, 0))
    images = ours(lambda net, a: net.space_to_batch(a, (2, 2), padding), x)
    rows = [[0, 1, 3], [0, 9, 11], [0, 2, 4], [0, 10, 12], [0, 5, 7], [0, 13, 15], [0, 6, 8], [0, 14, 16]]
    assert_close(images, np.reshape(rows, (8, 1, 3, 1)))
    assert_close(ours(lambda net, a: net.batch_to_space(a, (2, 2), padding), images), x)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_and_scatter_along_an_axis(axis):
    indices = integers(-3, 3, 3, 4, 2)
    assert_close(
        ours(lambda net, *a: net.gather(*a, axis), X, indices), onnx_runtime("Gather", X, indices, axis=axis)
    )
    expected = onnx_runtime("GatherElements", X, indices, axis=axis)
    assert_close(ours(lambda net, *a: net.gather_elements(*a, axis), X, indices), expected)
    operands = X, indices, normal(3, 4, 2)
    expected = onnx_runtime("ScatterElements", *operands, axis=axis, reduction="add")
    assert_close(ours(lambda net, *a: net.scatter_elements(*a, axis, "add"), *operands), expected)


@pytest.mark.parametrize("batch_dims, depth", [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2)])
def test_gather_nd(batch_dims, depth):
    indices = integers(-3, 3, 3, 6, depth)
    expected = onnx_runtime("GatherND", X, indices, batch_dims=batch_dims)
    assert_close(ours(lambda net, *a: net.gather_nd(*a, batch_dims=batch_dims), X, indices), expected)


@pytest.mark.parametrize("reduction", ["update", "add", "mul", "max", "min"])
def test_scatter_nd(reduction):
    operands = X, integers(-3, 3, 2, 7, 2), normal(2, 7, 5)
    expected = onnx_runtime("ScatterND", *operands, reduction=reduction.replace("update", "none"))
    assert_close(ours(lambda net, *a: net.scatter_nd(*a, reduction), *operands), expected)


@pytest.mark.parametrize(
    "build, indices",
    [
        (lambda net, x, i: net.gather(x, i), [0, 3]),
        (lambda net, x, i: net.gather(x, i), [-4]),
        (lambda net, x, i: net.gather(x, i), np.array([2**64 - 1], np.uint64)),
        (lambda net, x, i: net.gather_nd(x, i), [[0, 4]]),  # its flat position would be inside
        (lambda net, x, i: net.gather_nd(x, i), [[1, -5]]),
        (lambda net, x, i: net.gather_elements(x, i, 1), [[[4]]]),
        (lambda net, x, i: net.scatter_nd(x, i, [1.0]), [[0, 0, 5]]),
    ],
)
def test_an_index_out_of_range_is_an_input_error(build, indices):
    with pytest.raises(InputError, match=r"layer '(gather|scatter)'.*expected indices from"):
        ours(build, X, indices)


def test_update_slice_stays_inside():
    expected = X.copy()
    expected[1:, :2] = 0
    assert_close(
        ours(lambda net, *a: net.update_slice(*a), X, np.zeros((2, 2, 5), "f4"), [9, -1, 3]), expected
    )


def test_one_hot():
    assert ours(lambda net, i: net.one_hot(i, 3, 5, 2), [2, -1, 3]).tolist() == [
        [2, 2, 5],
        [2, 2, 2],
        [2, 2, 2],
    ]
    assert ours(lambda net, i: net.one_hot(i, 3, axis=0), [2, 0]).tolist() == [[0, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("axis, flag", list(itertools.product((0, 1), (0, 1))))
def test_ordering(axis, flag):
    for reduction in ("max", "min"):
        expected = onnx_runtime(
            f"Arg{reduction.title()}", TIES, axis=axis, select_last_index=flag, keepdims=0
        )
        assert_close(ours(lambda net, x, r=reduction: net.arg_reduce(r, x, axis, last=flag), TIES), expected)
    expected = onnx_runtime("TopK", TIES, np.array([3]), axis=axis, largest=flag, outputs=2)
    assert_close(ours(lambda net, x: net.top_k(x, 3, axis, largest=flag), TIES), expected)
    for reverse in (0, 1):
        expected = onnx_runtime("CumSum", X, np.int64(axis), exclusive=flag, reverse=reverse)
        actual = ours(lambda net, x, r=reverse: net.cumulative("sum", x, axis, exclusive=flag, reverse=r), X)
        assert_close(actual, expected)


def test_cumulative_product():
    assert ours(lambda net, x: net.cumulative("prod", x, exclusive=True), [2, 3, 4]).tolist() == [1, 2, 6]


@pytest.mark.parametrize("bounds", [(1, 10, 3), (10, 1, -4), (3, 3, 1), (5, 1, 2), (0.5, 2.1, 0.25)])
@pytest.mark.parametrize("constant", [True, False])
def test_range(bounds, constant):
    arrays = np.array(bounds, np.float32 if isinstance(bounds[0], float) else np.int32)
    actual = ours(lambda net, *given: net.range(*(arrays if constant else given)), *arrays)
    assert actual.dtype == arrays.dtype
    assert_close(actual, onnx_runtime("Range", *arrays))


def test_nonzero_and_compress():
    assert_close(ours(lambda net, x: net.nonzero(x), TIES), onnx_runtime("NonZero", TIES).T)
    assert ours(lambda net, x: net.nonzero(x), TIES * 0).shape == (0, 2)
    flags = np.array([False, True, True])
    assert_close(
        ours(lambda net, *a: net.compress(*a, 1), X, flags), onnx_runtime("Compress", X, flags, axis=1)
    )


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("ordered", [0, 1])
def test_unique(axis, ordered):
    x = integers(0, 2, 9, 3).astype(np.float32) * np.float32([1, 5, 1])
    expected = onnx_runtime("Unique", x, sorted=ordered, axis=axis, outputs=4)
    assert_close(ours(lambda net, a: net.unique(a, axis=axis, ordered=ordered), x), expected)


def test_dynamic_reshape():
    assert_close(ours(lambda net, *a: net.dynamic_reshape(*a, copy_zeros=True), X, [-1, 0]), X.reshape(15, 4))
    with pytest.raises(InputError, match=r"cannot reshape \(3, 4, 5\) to \(7, 8\)"):
        ours(lambda net, *a: net.dynamic_reshape(*a), X, [7, -1])
    with pytest.raises(InputError, match="expected sizes of 0 or more"):
        ours(lambda net, *a: net.dynamic_reshape(*a), X, [-2, 30])


def test_measuring_what_is_known_adds_no_layer():
    net = Network()
    x = net.input("x", ("n", 3))
    assert net.measure(net.sizes(x.shape)) == x.shape
    assert net.measure([2, 5]) == (2, 5)
    assert not any(layer.binds for layer in net.layers)


def test_layers_tell_which_sizes_they_bind_and_use():
    net = Network()
    (count,) = net.measure(net.input("count", (1,), np.int32))
    net.output("y", net.slice_axis(net.input("x", ("n",)), 0, 0, count))
    measure, cut = net.layers[-2:]
    assert (measure.binds, measure.uses) == ((count.symbol,), set())
    assert (cut.binds, cut.uses) == ((), {count.symbol, "n"})
    assert net.graph().uses == {"n"}
