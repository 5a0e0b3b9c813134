import numpy as np

from litesmith.ir import Quantization, dtypes


def test_only_a_whole_half_rounds_away_from_zero():
    halves = np.arange(127, dtype=np.float32) + 0.5
    quantize = Quantization(dtypes.I8, (1.0,), (0,)).quantize
    for sign in (1, -1):
        assert quantize(sign * halves).tolist() == [sign * whole for whole in range(1, 128)]
        assert quantize(sign * np.nextafter(halves, 0)).tolist() == [sign * whole for whole in range(127)]
