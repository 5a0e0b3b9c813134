"""Models whose inputs leave something open: their channels, sizes, NaNs, or how they depend on each other."""

import numpy as np
import pytest

import litesmith
from support.end_to_end import assert_same
from support.op_samples.sample import f32, floats, i64
from support.training import exported, in_litert, named

pytestmark = pytest.mark.slow

DENSE, GROUPED, SPREADING = floats(3, 3, 4, 2), floats(3, 3, 2, 6), floats(3, 3, 2, 4)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def assert_as_eager(tf, path, function, shapes, *calls):
    exported(path, function, [(shape, each.dtype) for shape, each in zip(shapes, calls[0], strict=True)], [])
    run, _ = in_litert(path)
    for arrays in calls:
        got, want = run(**named(arrays)), function(*map(tf.constant, arrays))
        assert_same([got[name] for name in want], list(want.values()), list(want), 1e-5)


def test_layers_on_channels_that_are_not_declared(tf, tmp_path):
    def layers(x):
        return {
            "dense": tf.nn.conv2d(x, DENSE, 1, "SAME"),
            "grouped": tf.nn.conv2d(x * 2 + 1, GROUPED, 1, "VALID"),
            "depthwise": tf.nn.max_pool(tf.nn.depthwise_conv2d(x, DENSE, [1] * 4, "SAME"), 2, 2, "VALID"),
            "transposed": tf.nn.conv2d_transpose(x, SPREADING, [1, 12, 12, 2], 2),
        }

    assert_as_eager(tf, tmp_path, layers, [(1, 6, 6, None)], [floats(1, 6, 6, 4)])


def test_sizes_that_are_computed_in_float64(tf, tmp_path):
    def crop(x):
        length = tf.cast(tf.shape(x)[0], tf.float64)
        return {
            "y": x[tf.cast((length - length * 0.8) / 2, tf.int32) : tf.cast(tf.math.ceil(length * 1.1 / 2), tf.int32)]
        }

    assert_as_eager(tf, tmp_path, crop, [(None,)], *([floats(length)] for length in (10, 20, 7, 100)))


def test_nan_in_the_extremes_of_rows_and_segments(tf, tmp_path):
    def flags(x):
        extremes = {
            "max": tf.reduce_max(x, 1),
            "min": tf.reduce_min(x, 0),
            "segment_max": tf.math.unsorted_segment_max(x, [0, 0, 2], 3),
            "segment_min": tf.math.unsorted_segment_min(x, [0, 0, 2], 3),
        }
        return {name: tf.math.is_nan(each) for name, each in extremes.items()}

    x = floats(3, 4)
    x[0, 1] = np.nan
    assert_as_eager(tf, tmp_path, flags, [(3, 4)], [x])


def test_the_check_finds_row_splits_that_fit_their_values(tf, tmp_path):
    def sums(values, splits):
        return {"y": tf.reduce_sum(tf.RaggedTensor.from_row_splits(values, splits), 1)}

    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)]
    tf.saved_model.save(tf.Module(), tmp_path, signatures=tf.function(sums, specs, autograph=False))
    assert litesmith.convert(tmp_path).report.check.status == "passed"
    got = in_litert(tmp_path)[0](values=f32([1, 2, 3, 4, 5, 6]), splits=i64([0, 2, 2, 6]))
    assert got["y"].tolist() == [3, 0, 18]
