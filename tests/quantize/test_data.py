import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.data import CalibrationData
from support.rules import build


def data_for(source, *shape, holds_out=False):
    module = build(lambda g: g.relu(g.input(*shape)))
    return CalibrationData(module, QuantizeOptions("int8", calibration=source), holds_out=holds_out)


def arrays(calls):
    return [call.inputs["input_0"] for call in calls]


@pytest.mark.parametrize(("count", "held_out"), [(1, []), (2, [1]), (7, [6]), (8, [7]), (17, [7, 15])])
def test_held_out_samples_are_never_calibrated_on(count, held_out):
    def reusing_one_buffer():
        buffer = np.zeros((1, 1), np.float32)
        for index in range(count):
            buffer[:] = index
            yield buffer

    data = data_for(reusing_one_buffer(), 1, 1, holds_out=True)
    assert [array.item() for array in arrays(data.stream())] == [n for n in range(count) if n not in held_out]
    assert [array.item() for array in arrays(data.held_out)] == held_out
    assert data_for(np.zeros((count, 1)), 1, 1, holds_out=True).expected_count() == count - len(held_out)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((64, 4)), "its 64 samples are all the same"),
        (np.tile(np.arange(4), (9, 1)), "its 9 samples are all the same"),
        (np.ones((1, 4)), "its one sample repeats a single number"),
    ],
)
def test_data_that_never_varies_is_refused(samples, message):
    with pytest.raises(ConversionError, match=message):
        data_for(samples, 1, 4, holds_out=True).read_through()


def test_the_samples_that_are_kept_come_from_all_over_the_data():
    data = data_for(np.arange(3000)[:, None], 1, 1)
    data.read_through()
    assert 128 <= len(data.kept) <= 256
    assert np.histogram(arrays(data.tuning), 4, (0, 3000))[0].tolist() == [8] * 4
