import pytest

from aio_armnn import Network, UnsupportedError
from tests.optimizer.fakes import Fake, checked, optimized


def wired(description, outputs):
    """A network from words such as "sum:B:left,right": a layer's name, its hint and what it adds up."""
    net = Network()
    tensors = {"x": net.input("x", (2, 3))}
    for word in description.split():
        name, hint, sources = word.split(":")
        with net.scope(name, backend=hint):
            operands = [tensors[source] for source in sources.split(",")]
            tensors[name] = net.elementwise(lambda *values: sum(values) * 0.5, *operands)
    for name in outputs.split():
        net.output(name, tensors[name])
    return net


def segments(partition):
    return [
        f"{segment.backend}: {' '.join(layer.name for layer in segment.graph.layers)}"
        for segment in partition.segments
    ]


def test_reasons_give_hints_and_refusals():
    net = Network()
    y = net.softmax(net.input("x", (2, 3)))
    for hint in ("B", "Absent"):
        with net.scope(hint, backend=hint):
            y = net.relu(y)
    with net.scope("refused", backend="A"):
        net.output("y", net.softmax(y))
    first = "the first backend that accepts it"
    assert optimized(net, Fake("A", lacks=["Softmax"]), Fake("B")).placement == (
        ("softmax", "B", f"{first}; A declines: no Softmax here"),
        ("B", "B", "the layer's hint"),
        ("Absent", "A", f"{first}; the hint Absent is not among the backends"),
        ("refused", "B", f"{first}; the hint A is not followed; A declines: no Softmax here"),
    )


def test_one_error_lists_every_layer_that_nobody_accepts():
    net = Network()
    net.output("y", net.reduce("max", net.softmax(net.relu(net.softmax(net.input("x", (2, 3)))))))
    with pytest.raises(UnsupportedError) as caught:
        optimized(net, Fake("A", lacks=["Softmax", "Reduce"]), Fake("B", lacks=["Softmax", "Reduce"]))
    assert str(caught.value).splitlines()[1:] == [
        "  Softmax 'softmax', 'softmax#1'",
        "    A declines: no Softmax here",
        "    B declines: no Softmax here",
        "  Reduce 'reduce'",
        "    A declines: no Reduce here",
        "    B declines: no Reduce here",
    ]


@pytest.mark.parametrize(
    ("description", "outputs", "expected"),
    [
        ("a:A:x b:A:x", "a b", ["A: a b"]),
        ("a:A:x b:A:a c:B:b d:B:c e:A:d,a", "e", ["A: a b", "B: c d", "A: e"]),
        ("a:A:x b:A:a c:B:a,b d:B:c e:A:c,d", "e", ["A: a b", "B: c d", "A: e"]),
        ("a:A:x b:B:x c:A:a d:B:b", "c d", ["A: a c", "B: b d"]),
    ],
)
def test_segments_are_few(description, outputs, expected):
    assert segments(checked(wired(description, outputs), Fake("A"), Fake("B"))) == expected


@pytest.mark.parametrize("fusing", [False, True])
def test_branches_on_two_backends_wait_only_for_the_stem(fusing):
    net = wired("stem:A:x left:A:stem right:B:stem join:A:left,right", "join")
    partition = checked(net, Fake("A", fusing=fusing), Fake("B", fusing=fusing))
    assert segments(partition) == ["A: stem", "A: left", "B: right", "A: join"]
    stem, left, right, _ = (segment.graph for segment in partition.segments)
    assert left.inputs == right.inputs == stem.outputs


def test_tensors_that_go_the_same_way_share_a_copy():
    net = wired("a:A:x b:A:a c:B:a,b d:B:c e:A:c,d", "e d")
    partition = checked(net, Fake("A"), Fake("B", memory="card"))
    assert segments(partition) == ["A: a b", "B: a:to_card", "B: c d", "B: c:to_host", "A: e"]
    assert [len(segment.graph.outputs) for segment in partition.segments] == [2, 2, 2, 2, 1]


def test_a_tensor_is_copied_to_a_memory_once():
    partition = checked(wired("a:B:x b:A:a c:B:b,x,a", "c"), Fake("A"), Fake("B", memory="card"))
    copies = [record.layer for record in partition.placement if record.reason.startswith("copies")]
    assert copies == ["x:to_card", "a:to_host", "b:to_card", "c:to_host"]


@pytest.mark.parametrize(
    ("memory", "between"), [("first", []), ("second", ["A: a:to_host", "B: a:to_second"])]
)
def test_devices_share_a_memory_or_go_through_the_host(memory, between):
    partition = checked(wired("a:A:x b:B:a", "b"), Fake("A", memory="first"), Fake("B", memory=memory))
    assert segments(partition) == ["A: x:to_first", "A: a", *between, "B: b", "B: b:to_host"]
