import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from litesmith.ir import dtypes
from litesmith.quantize import parameters


def test_a_range_gives_the_scale_and_zero_point_of_the_spec():
    quant = parameters.from_range(-1, 3)
    assert (quant.scales, quant.zero_points) == ((4 / 255,), (-64,))
    assert parameters.from_range(-1, 1, dtypes.U8).zero_points == (128,)


@pytest.mark.parametrize(("low", "high", "span", "zero_point"), [(2, 5, 5, -128), (-5, -2, 5, 127), (0, 0, 1e-6, -1)])
def test_a_range_is_widened_to_hold_zero(low, high, span, zero_point):
    quant = parameters.from_range(low, high)
    assert quant.scales == pytest.approx((span / 255,))
    assert quant.zero_points == (zero_point,)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.floats(0, 1))
def test_any_value_in_the_range_comes_back_within_a_step_and_zero_exactly(low, width, share):
    quant = parameters.from_range(low, low + width)
    values = np.array([low + share * width, 0], np.float32)
    back = quant.dequantize(quant.quantize(values))
    assert abs(back[0] - values[0]) <= quant.scales[0] * 1.01
    assert back[1] == 0


def test_weights_are_symmetric_in_each_channel():
    quant = parameters.for_weights(np.array([[1, -254], [127, 0]], np.float32), 0)
    assert (quant.scales, quant.zero_points, quant.limits) == ((2, 1), (0, 0), (-127, 127))


def test_a_large_bias_enlarges_only_its_own_channel():
    x, weights = parameters.symmetric(127e-6), parameters.symmetric([127e-6, 127e-6], axis=0)
    roomy = parameters.with_room_for_bias(weights, x, np.array([1e-9, 5.0]))
    assert roomy.scales == pytest.approx((1e-6, 5 / (2**30 - 1) / 1e-6))
    assert parameters.for_bias(x, roomy).quantize(np.array([0, 5.0]))[1] == 2**30 - 1


def test_block_scales_survive_float16_and_bfloat16_and_clip_nothing():
    weights = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32) * [[1], [1e-3], [1e-6], [100]]
    scales = np.array(parameters.for_blocks(weights, 32, dtypes.I4).scales, np.float32)
    assert np.array_equal(scales.astype(np.float16), scales)
    assert not (scales.view(np.uint32) & 0xFFFF).any()
    assert (scales * 7 >= np.abs(weights).reshape(-1, 32).max(1)).all()


def test_signedness_keeps_the_real_numbers():
    unsigned = parameters.from_range(-1, 3, dtypes.U8, narrow=True)
    signed = parameters.with_signedness(unsigned, signed=True)
    assert signed.limits == (-127, 127)
    assert parameters.range_of(signed) == parameters.range_of(unsigned)
