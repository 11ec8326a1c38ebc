"""Recurrent cells against LiteRT, over several calls so that their state counts."""

import pytest

from tests.tflite_format.cases import RELU, RELU6, TANH, bias, case, f32, q8, r8, weights
from tests.tflite_format.engines import assert_as_accurate_as_litert, assert_matches_floats
from tests.tflite_format.files import T, const

BATCH, TIME, INPUTS, UNITS, PROJECTED = 2, 5, 6, 8, 4
small = f32.but(bounds=(-0.5, 0.5))
state = f32.but(variable=True)
tanh = {"fusedActivationFunction": TANH, "calls": 3}
dynamic = {"check": assert_as_accurate_as_litert}


def real(*shape):
    return const(small(*shape))


def cell(*, coupled=False, peephole=False, projection=False, matrix=real, vector=real, offsets=real):
    """The 17 weights of an LSTM. A coupled one has no input gate."""
    width = PROJECTED if projection else UNITS

    def gates(make, *shape, count=4):
        return [None if coupled and gate == 0 else make(*shape) for gate in range(count)]

    return [
        *gates(matrix, UNITS, INPUTS),
        *gates(matrix, UNITS, width),
        *(gates(vector, UNITS, count=3) if peephole else [None] * 3),
        *gates(offsets, UNITS),
        *([matrix(width, UNITS), offsets(width)] if projection else [None] * 2),
    ]


def states(projection=False, hidden=state, memory=state, **_):
    return hidden(BATCH, PROJECTED if projection else UNITS), memory(BATCH, UNITS)


def norms(make=real):
    return [make(UNITS) for _ in range(4)]


def rnn(matrix=real):
    return matrix(UNITS, INPUTS), matrix(UNITS, UNITS), real(UNITS), state(BATCH, UNITS)


def integer_lstm(*, normalised=False, **form):
    hidden = T("int8", scale=1 / 128, zero=3, variable=True)
    memory = T("int16", scale=2**-11, variable=True)
    parts = cell(
        matrix=weights,
        vector=lambda n: const(T("int16", (n,), scale=2**-16)),
        offsets=lambda n: bias(q8, weights(1), n),
        **form,
    )
    gains = norms(lambda n: const(T("int16", (n,), scale=2**-15))) if normalised else []
    gates = [T("int16", (0,), scale=2**-12)] * 4
    return case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        q8(BATCH, TIME, INPUTS),
        *parts,
        *states(hidden=hidden, memory=memory, **form),
        *gains,
        out=hidden.but(variable=False),
        intermediates=[*gates, hidden(0, variable=False)],
        **tanh,
    )


def basic_lstm():
    inputs = f32(BATCH, INPUTS), f32(BATCH, UNITS), real(4 * UNITS, INPUTS + UNITS), real(4 * UNITS)
    return case("LSTM", *inputs, f32(BATCH, UNITS), out=[f32] * 4, kernelType=1, **tanh)


def quantized_basic_lstm():
    unit, memory = T("uint8", scale=1 / 128, zero=128), T("int16", scale=2**-11)
    matrix = T("uint8", (4 * UNITS, INPUTS + UNITS), 1 / 256, 128)
    inputs = unit(BATCH, INPUTS), unit(BATCH, UNITS), const(matrix), bias(unit, matrix, 4 * UNITS)
    outputs = [unit, memory, unit, T("int16", scale=2**-12)]
    previous = memory(BATCH, UNITS, bounds=(-2048, 2048))
    return case("LSTM", *inputs, previous, out=outputs, kernelType=1, check=assert_matches_floats, **tanh)


FORMS = {}, {"coupled": True}, {"peephole": True}, {"projection": True, "peephole": True, "coupled": True}
step, sequence, by_time = f32(BATCH, INPUTS), f32(BATCH, TIME, INPUTS), f32(TIME, BATCH, INPUTS)
ORDERS = (sequence, False), (by_time, True)
SEQUENCE, BOTH_WAYS = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"
two_cells = *cell(), *cell(peephole=True), *states(), *states(), *[None] * 9
two_rnns = *rnn(), *rnn()
history = state(BATCH, 3 * UNITS * 2)

CASES = [
    *(case("LSTM", step, *cell(**form), *states(**form), **tanh) for form in FORMS),
    case("LSTM", step, *cell(), *states(), *norms(), **tanh),
    case("LSTM", step, *cell(), *states(), fusedActivationFunction=RELU, calls=3),
    basic_lstm(),
    quantized_basic_lstm(),
    *(
        case(SEQUENCE, x, *cell(**f), *states(**f), timeMajor=major, **tanh)
        for x, major in ORDERS
        for f in FORMS
    ),
    case(SEQUENCE, sequence, *cell(**FORMS[3]), *states(**FORMS[3]), cellClip=0.3, projClip=0.2, **tanh),
    case(SEQUENCE, sequence, *cell(peephole=True), *states(), *norms(), **tanh),
    case(
        SEQUENCE, sequence, *cell(matrix=weights, vector=weights, peephole=True), *states(), **tanh, **dynamic
    ),
    # LiteRT's integer peephole has the projection's length, not the cell's, so no case has both.
    *(integer_lstm(**form) for form in (*FORMS[:3], {"projection": True}, {"normalised": True})),
    # LiteRT's batch-major kernels go wrong with merged outputs or a second input, so those are time-major.
    *(case(BOTH_WAYS, x, *two_cells, timeMajor=major, out=[f32] * 2, **tanh) for x, major in ORDERS),
    case(BOTH_WAYS, by_time, *two_cells, timeMajor=True, mergeOutputs=True, **tanh),
    *(case("RNN", step, *rnn(), fusedActivationFunction=a, calls=3) for a in (0, RELU6, TANH)),
    case("RNN", step, *rnn(weights), **tanh, **dynamic),
    *(case("UNIDIRECTIONAL_SEQUENCE_RNN", x, *rnn(), timeMajor=major, **tanh) for x, major in ORDERS),
    case("BIDIRECTIONAL_SEQUENCE_RNN", sequence, *two_rnns, None, None, None, mergeOutputs=True, **tanh),
    case(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        by_time,
        *two_rnns,
        by_time,
        None,
        None,
        timeMajor=True,
        out=[f32] * 2,
        **tanh,
    ),
    case("SVDF", step, real(UNITS * 2, INPUTS), real(UNITS * 2, 3), real(UNITS), history, rank=2, **tanh),
    case(
        "SVDF",
        q8(BATCH, INPUTS),
        weights(UNITS * 2, INPUTS),
        const(T("int16", (UNITS * 2, 3), scale=2**-15, bounds=(-20000, 20000))),
        const(T("int32", (UNITS,), scale=2**-26, bounds=(-(2**26), 2**26))),
        history.but(type="int16", scale=2**-11),
        out=r8,
        rank=2,
        fusedActivationFunction=RELU,
        calls=4,
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_cell_matches_litert(run, default):
    run(default)
