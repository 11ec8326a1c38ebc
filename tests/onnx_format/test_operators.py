"""What the node suite leaves out: open sizes, shape arithmetic, old opsets, functions and control flow."""

import itertools

import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.parsers import parse
from tests.onnx_format.oracle import assert_matches, model, normal, session

NUMBERS = {f"n{n}".replace("-", "_"): np.array([n]) for n in range(-3, 6)} | {"end": np.array([2**63 - 1])}
NUMBERS |= {f"s{n}": np.array(n) for n in range(4)} | {"yes": np.array(True), "half": np.float32(0.5)}


def case(body, opset=21, functions="", **weights):
    """`body` makes `y` from an image `x` with an open batch, height and width."""
    used = {name: value for name, value in NUMBERS.items() if name in body}
    text = f"(float[n, 4, h, w] x) => (y) {{ {body.replace(';', ' ')} }} {functions}"
    return model(text, opset, **used, **weights)


def floats(*values):
    return np.array(values, np.float32)


HEIGHT = "s = Shape(x); h = Gather(s, n2);"
SEQUENCE = "m = ReduceMean<keepdims=0>(x, n3); t = Transpose<perm=[2, 0, 1]>(m);"
LENGTHS = "s = Shape(x); b = Gather(s, n0); e = Expand(n3, b); lengths = Cast<to=6>(e);"

# None of these may need a size to be measured while the model runs.
PLANNED = {
    "reshape from sizes": case(
        HEIGHT + "k = Mul(h, n2); to = Concat<axis=0>(n0, k, n_1); y = Reshape(x, to)"
    ),
    "slice the last h - 2": case(HEIGHT + "k = Sub(n2, h); y = Slice(x, k, end, n3)"),
    "slice to half": case(HEIGHT + "k = Div(h, n2); y = Slice(x, n1, k, n2)"),
    "slice backwards": case(HEIGHT + "k = Sub(n4, h); y = Slice(x, n_1, k, n3, n_2)"),
    "slice backwards from before the start": case("y = Slice(x, far, far, n2, n_1)", far=[-9]),
    "slice backwards to the end": case("y = Slice(x, n_2, end, n2, n_1)"),
    "negative sizes divide towards zero": case(
        HEIGHT + "k = Sub(n0, h); a = Div(k, n2); b = Mod(k, n3); y = Concat<axis=0>(a, b)"
    ),
    "expand as PyTorch writes it": case(
        HEIGHT
        + "to = Concat<axis=0>(h, n_1, n_1, n_1, n_1); keep = Equal(to, n_1); sizes = Where(keep, n1, to);"
        "y = Expand(x, sizes)"
    ),
    "pad to a multiple": case(
        HEIGHT + "r = Mod(h, n4); k = Sub(n4, r); p = Concat<axis=0>(n_1, k); y = Pad(x, p, half, n2)"
    ),
    "reflect": case('y = Pad<mode="reflect">(x, p)', p=[0, 0, 2, 1, 0, 0, 1, 3]),
    "sizes as data": case("s = Shape<start=2>(x); a = ReduceProd(s); f = Cast<to=1>(a); y = Div(x, f)"),
    "range": case("s = Shape(x); h = Gather(s, s2); y = Range(s1, h, s2)"),
    "fill": case("s = Shape<end=-1>(x); y = ConstantOfShape<value=int32[1] {7}>(s)"),
    "tile": case(HEIGHT + "r = Concat<axis=0>(n1, h, n1, n2); y = Tile(x, r)"),
    "uneven split": case("a, y = Split<axis=2, num_outputs=2>(x)"),
    "triangle": case("y = Trilu<upper=0>(x, s1)"),
    "same convolution": case(
        'y = Conv<auto_pad="SAME_LOWER", strides=[2, 3], group=2>(x, k)', k=normal(6, 2, 2, 3)
    ),
    "transposed convolution": case(
        "y = ConvTranspose<strides=[2, 3], pads=[1, 0, 0, 2], output_padding=[1, 0], group=2>(x, k, b)",
        k=normal(4, 3, 3, 4),
        b=normal(6),
    ),
    "same transposed convolution": case(
        'y = ConvTranspose<strides=[2, 2], auto_pad="SAME_LOWER">(x, k)', k=normal(4, 3, 3, 5)
    ),
    "partial windows": case(
        "y = AveragePool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1],"
        "ceil_mode=1, count_include_pad=1>(x)"
    ),
    "pool indices": case(
        "m, y = MaxPool<kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 0, 1], ceil_mode=1>(x)"
    ),
    "column-major pool indices": case("m, y = MaxPool<kernel_shape=[2, 2], storage_order=1>(x)"),
    "unpool": case(
        "m, i = MaxPool<kernel_shape=[1, 2], strides=[1, 2]>(x); s = Shape(x);"
        "y = MaxUnpool<kernel_shape=[1, 2], strides=[1, 2]>(m, i)"
    ),
    "lp pool": case("y = LpPool<kernel_shape=[2, 3], p=3, pads=[1, 1, 0, 0]>(x)"),
    "resize by scales": case('y = Resize<mode="linear">(x, , k)', k=floats(1, 1, 0.7, 1.5)),
    "resize to sizes": case(
        HEIGHT + 'to = Concat<axis=0>(n5, h); y = Resize<mode="cubic", axes=[2, 3]>(x, , , to)'
    ),
    "einsum": case('y = Einsum<equation="bchw,bdhv,cd->bvw">(x, x, k)', k=normal(4, 4)),
    "einsum with a diagonal": case('y = Einsum<equation="...chw,ccd">(x, k)', k=normal(4, 4, 3)),
    "group norm": case("y = GroupNormalization<num_groups=2>(x, a, b)", a=normal(4), b=normal(4, seed=1)),
    "attention": case("y = Attention<is_causal=1>(x, x, x)", 23),
    "sample a grid": case(
        "s = Shape(x); b = Gather(s, n0); to = Concat<axis=0>(b, n2, n3); t = Expand(theta, to);"
        'g = AffineGrid(t, s); y = GridSample<mode="cubic", padding_mode="reflection">(x, g)',
        theta=normal(2, 3),
    ),
    "spectrum": case("c = Unsqueeze(x, n4); y = DFT<onesided=1>(c)"),
    "sequences": case(
        "q = SplitToSequence<axis=1, keepdims=0>(x); a = SequenceAt(q, s2); r = SequenceErase(q, s0);"
        "u = SequenceInsert(r, a, s1); y = ConcatFromSequence<axis=-1, new_axis=1>(u)"
    ),
    "lstm": case(
        SEQUENCE + LENGTHS + 'y = LSTM<hidden_size=3, direction="bidirectional", clip=1.5>'
        "(t, k, r, bias, lengths, , , p)",
        k=normal(2, 12, 4),
        r=normal(2, 12, 3),
        bias=normal(2, 24),
        p=normal(2, 9),
    ),
    "coupled lstm": case(
        SEQUENCE + "a, b, y = LSTM<hidden_size=3, input_forget=1>(t, k, r)",
        k=normal(1, 12, 4),
        r=normal(1, 12, 3),
    ),
    "gru": case(
        SEQUENCE + 'y = GRU<hidden_size=3, direction="reverse", linear_before_reset=1,'
        'activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.1], activation_beta=[0.4]>'
        "(t, k, r, b)",
        k=normal(1, 9, 4),
        r=normal(1, 9, 3),
        b=normal(1, 18),
    ),
    "scan": case(
        "z = ReduceMax<keepdims=0>(x, n2); last, y = Scan<num_scan_inputs=1, scan_input_axes=[2],"
        "scan_input_directions=[1], scan_output_axes=[-1],"
        "body=step (a, row) => (b, c) { b = Add(a, row); c = Mul(b, z) }>(z, x)"
    ),
    "local functions": case(
        "a = local.Leak<slope=0.3>(x); y = local.Leak(a, half)",
        functions='<domain: "local", opset_import: ["": 21]> Leak <slope: float = 0.5> (v, top) => (r)'
        "{ u = LeakyRelu<alpha: float = @slope>(v) r = Clip(u, , top) }",
    ),
    "nodes out of order": case("y = Neg(a); a = Exp(x)"),
    "old softmax": case("y = Softmax<axis=2>(x)", 11),
    "old attributes": case(
        "a = Slice<starts=[1], ends=[-1], axes=[2]>(x); b = Clip<min=-0.5>(a); c = Unsqueeze<axes=[0]>(b);"
        "d = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 0, 2, 0], value=3.0>(c); e, f = Split<axis=2, split=[2, 3]>(d);"
        "g, i = TopK<k=2>(f); y = ReduceL2<axes=[1, 2]>(g)",
        9,
    ),
    "old upsample": case('y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x)', 7),
    "fused gelus": case(
        "t = Transpose<perm=[0, 2, 3, 1]>(x); a = com.microsoft.FastGelu(t, k);"
        "b = com.microsoft.BiasGelu(a, k); y = com.microsoft.QuickGelu(b)",
        k=normal(4),
    ),
    "fused products": case(
        "a = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, x); t = Transpose<perm=[2, 0, 1, 3]>(x);"
        "y = com.microsoft.FusedMatMul<transA=1, transBatchA=1>(t, a)"
    ),
    "fused norms": case(
        SEQUENCE + "u = Abs(t); a, , , s = com.microsoft.SkipLayerNormalization(t, u, k, k, k);"
        "b = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(a, s, k, k);"
        "y = SimplifiedLayerNormalization(b, k)",
        k=normal(4),
    ),
    "old resize": case("y = Resize(x, k)", 10, k=floats(1, 1, 0.6, 2.5)),
}
MEASURED = {
    "sizes through floats": case(
        HEIGHT + "f = Cast<to=1>(h); g = Mul(f, half); k = Cast<to=7>(g); y = Slice(x, n0, k, n2)"
    ),
    "scales from sizes": case(
        HEIGHT + "f = Cast<to=1>(h); g = Div(ten, f); k = Concat<axis=0>(ones, g, most);"
        'a = Resize<mode="linear">(x, , k); b = Resize(x, , k); y = Sub(a, b)',
        ten=floats(10),
        ones=floats(1, 1),
        most=floats(0.9),
    ),
    "old scales from sizes": case(
        HEIGHT + "f = Cast<to=1>(h); g = Div(ten, f); k = Concat<axis=0>(ones, g, g); y = Upsample(x, k)",
        9,
        ten=floats(10),
        ones=floats(1, 1),
    ),
    "squeeze without axes": case("a = ReduceMax(x, n1); b = ReduceMax(a, n0); y = Squeeze(b)"),
    "selection": case("m = Greater(x, half); i = NonZero(m); t = Transpose(i); y = GatherND(x, t)"),
    "nothing selected": case("m = IsNaN(x); y = NonZero(m)"),
    "branch on a size": case(
        HEIGHT + "c = Greater(h, n5); y = If<then_branch=a () => (p) { p = Slice(x, n0, n2, n2) },"
        "else_branch=b () => (q) { q = Neg(x) }>(c)"
    ),
    "loop with a growing state": case(
        "s = Shape(x); trips = Gather(s, s2); y, all = Loop<body=step (int64 i, bool on, a) => (still, b, c)"
        "{ still = Less(i, s3); row = Gather<axis=2>(x, i); u = Unsqueeze(row, n2); b = Concat<axis=2>(a, u);"
        "c = Neg(row) }>(trips, yes, x)"
    ),
    "largest in regions": case(
        "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)",
        r=floats([0, 1, 0, 9, 14], [0, -3, 2, 4, 3], [0, 5, 5, 5, 5], [0, 8, 8, 40, 40]),
    ),
    "slice from the data": case(
        "k = ArgMax(x); j = ReduceMax<keepdims=0>(k); u = Sub(j, far); y = Slice(x, u, ends, n2, n_1)",
        far=[9],
        ends=[-99],
    ),
    "regions": case(
        "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5>(x, r, i)",
        r=floats([1, 0, 9, 14], [-3, 2, 4, 3], [5, 5, 5, 5]),
        i=[0, 0, 0],
    ),
}
CALLS = [{"x": normal(2, 4, 7, 6)}, {"x": normal(1, 4, 5, 10)}]


@pytest.mark.parametrize("name", [*PLANNED, *MEASURED])
def test_matches_onnx_runtime(runtime, backend, name):
    assert_matches(runtime, [backend, "CpuRef"], (PLANNED | MEASURED)[name], *CALLS)


@pytest.mark.parametrize("name", PLANNED)
def test_shapes_follow_from_the_inputs_shapes(name):
    assert not any(layer.binds for layer in parse(PLANNED[name].SerializeToString()).layers)


def test_shape_arithmetic_leaves_no_layers():
    network = parse(PLANNED["reshape from sizes"].SerializeToString())
    assert [layer.op.kind for layer in network.layers] == ["Reshape"]


def test_squeeze_without_axes_refuses_to_guess_the_rank(runtime):
    loaded = runtime.load_blocking(MEASURED["squeeze without axes"].SerializeToString())
    with pytest.raises(ann.InputError, match="export it with axes"):
        loaded.execute_blocking(normal(2, 4, 1, 3))


def test_squeeze_without_axes_follows_the_declared_rank(runtime):
    proto = model("(float[n, 1, 3] x) => (float[3] y) { y = Squeeze(x) }")
    loaded = assert_matches(runtime, None, proto, {"x": normal(1, 1, 3)})
    with pytest.raises(ann.InputError, match="layer 'y'"):
        loaded.execute_blocking(normal(2, 1, 3))


@pytest.mark.parametrize("nearest", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_nearest_resizing_breaks_ties_as_onnx_runtime_does(runtime, coordinates, nearest):
    options = f'coordinate_transformation_mode="{coordinates}", nearest_mode="{nearest}"'
    proto = model(f"(float[n] x, float[m] like) => (y) {{ s = Shape(like) y = Resize<{options}>(x, , , s) }}")
    peer, loaded = session(proto), runtime.load_blocking(proto.SerializeToString(), backends=["CpuRef"])
    for source, target in itertools.product((1, 7, 14, 18, 23), (1, 2, 6, 19, 21, 26, 39)):
        inputs = {"x": normal(source), "like": normal(target)}
        np.testing.assert_array_equal(loaded.execute_blocking(inputs)["y"], peer.run(None, inputs)[0])


def test_float16_is_computed_in_float32(runtime, backend):
    proto = model("(float16[1] x) => (float16[1] y) { a = Mul(x, x) y = Div(a, x) }")
    loaded = runtime.load_blocking(proto.SerializeToString(), backends=[backend, "CpuRef"])
    y = loaded.execute_blocking(np.float16([1000]))["y"]  # the square is beyond float16
    assert (y.dtype, y.tolist()) == (np.float16, [1000])
