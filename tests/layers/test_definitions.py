"""The parts of each kind's definition agree with each other, on every row of the tables."""

from contextlib import suppress

import numpy as np
import pytest

from aio_armnn import InputError, dims
from aio_armnn.layers import Movement, Spec
from tests.layers.cases import CASES
from tests.layers.more_cases import MORE_CASES


def moved(op, arrays, shape):
    """The result of an op's strided copies, which must write each element once."""
    result = np.zeros(shape, arrays[0].dtype)
    writes = np.zeros(result.size, int)
    for source, box, read, write in op.moves(*(array.shape for array in arrays)):
        index = np.indices(box).reshape(len(box), int(np.prod(box)))
        origin, target = (view.offset + np.array(view.strides, int) @ index for view in (read, write))
        assert (origin >= 0).all() and (target >= 0).all()
        result.reshape(-1)[target] = arrays[source].ravel()[origin]
        np.add.at(writes, target, 1)
    assert (writes == 1).all()
    return result


def check_each_layer(net, *all_sizes):
    initial = [variable.initial for variable in net.variables.values()]
    for inputs, sizes in net.feeds(*all_sizes):
        for layer, values in net.graph().run([*inputs.values(), *initial], sizes):
            sizes = sizes | layer.measured([values[y] for y in layer.outputs])
            op = layer.op.bind(sizes)
            arrays = [values.get(x, x.value) for x in layer.inputs]
            results = tuple(Spec.of(values[y]) for y in layer.outputs)
            assert results == tuple((dims.evaluate_shape(y.shape, sizes), y.dtype) for y in layer.outputs)
            inferred = op.infer(*map(Spec.of, arrays))
            assert results == tuple((dims.evaluate_shape(shape, sizes), dtype) for shape, dtype in inferred)
            if isinstance(op, Movement):
                np.testing.assert_array_equal(moved(op, arrays, results[0].shape), values[layer.output])


@pytest.mark.parametrize("case", CASES + MORE_CASES, ids=str)
def test_shape_rule_and_moves_match_the_reference(case):
    net = case.network()
    check_each_layer(net)
    for batch, length in ((0, 6), (1, 0), (1, 1)) if net.graph().uses else ():
        with suppress(InputError):  # a window may not fit, say
            check_each_layer(net, {"n": batch, "h": length, "w": length, "t": length})
