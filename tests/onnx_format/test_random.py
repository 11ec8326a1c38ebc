"""Random operators, whose values cannot be compared: their distributions can."""

import numpy as np
import pytest

from tests.onnx_format.oracle import model

COUNT = 40_000
CHANCES = np.full(COUNT, 0.2, np.float32)


def load(runtime, body, **options):
    proto = model(f"(float[n] x) => (y) {{ {body} }}", logits=np.float32([[0, -np.inf, np.log(3)]]))
    return runtime.load_blocking(proto.SerializeToString(), **options)


@pytest.mark.parametrize(
    ("call", "dtype", "mean", "deviation"),
    [
        ("RandomNormalLike<mean=3.0, scale=2.0>(x)", "float32", 3, 2),
        (f"RandomNormal<shape=[{COUNT}], dtype=11>()", "float64", 0, 1),
        ("RandomUniformLike<low=-1.0, high=5.0>(x)", "float32", 2, 3**0.5),
        (f"RandomUniform<shape=[{COUNT}]>()", "float32", 0.5, 12**-0.5),
        ("Bernoulli<dtype=9>(x)", "bool", 0.2, 0.4),
        (f"Multinomial<sample_size={COUNT}>(logits)", "int32", 1.5, 0.75**0.5),
    ],
)
def test_each_call_draws_anew_from_the_distribution(runtime, call, dtype, mean, deviation):
    loaded = load(runtime, f"y = {call}")
    first, second = (loaded.execute_blocking(CHANCES)["y"] for _ in range(2))
    assert (first.size, first.dtype) == (COUNT, dtype)
    assert (first != second).any()
    # Ten standard errors.
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=deviation / 20)


def test_a_seed_gives_every_call_the_same_values(runtime):
    loaded = load(runtime, "y = RandomNormalLike<seed=7.0>(x)")
    np.testing.assert_array_equal(*(loaded.execute_blocking(CHANCES)["y"] for _ in range(2)))


def test_each_step_of_a_loop_and_each_call_draws_its_own(runtime):
    step = "step (float row) => (noise) { noise = RandomUniformLike(row) }"
    loaded = load(runtime, f"y = Scan<num_scan_inputs=1, body={step}>(x)")
    assert len({value for _ in range(2) for value in loaded.execute_blocking(CHANCES[:3])["y"]}) > 4
    fixed = load(
        runtime, f"k = Constant<value_floats=[1.0, 2.0]>() y = Scan<num_scan_inputs=1, body={step}>(k)"
    )
    assert len({value for _ in range(3) for value in fixed.execute_blocking(CHANCES)["y"]}) > 4


def test_calls_that_draw_are_not_run_as_one(runtime):
    loaded = load(runtime, "r = RandomNormal<shape=[1]>() y = Add(x, r)", max_batch=4)
    assert "random numbers" in loaded.batching
