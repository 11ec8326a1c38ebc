import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.layers import Normalize
from aio_armnn.optimizer.norms import recognise_norms


def spelled_out(centred, axis=-1, power=2):
    net = ann.Network()
    x = net.input("x", ("rows", 4))
    y = net.sub(x, net.reduce("mean", x, axis, keepdims=True)) if centred else x
    variance = net.reduce("mean", net.elementwise("pow", y, power), axis, keepdims=True)
    net.output("y", net.div(y, net.elementwise("sqrt", net.add(variance, 4.0))))
    return net.graph()


@pytest.mark.parametrize(
    ("centred", "expected"), [(True, np.array([-3, -1, 1, 3]) / 3), (False, np.array([1, 3, 5, 7]) / 5)]
)
def test_a_spelled_out_norm_becomes_one_layer(centred, expected):
    graph = recognise_norms(spelled_out(centred))
    assert [layer.op for layer in graph.layers] == [Normalize(4.0, centred)]
    (y,) = graph.compute([np.array([[1, 3, 5, 7]], np.float32)], {"rows": 1})
    np.testing.assert_allclose(y[0], expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{"axis": 0}, {"power": 4}])
def test_other_arithmetic_stays(options):
    graph = spelled_out(True, **options)
    assert recognise_norms(graph).layers == graph.layers
