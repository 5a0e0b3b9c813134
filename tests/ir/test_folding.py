import numpy as np

from litesmith.dialects import tf
from litesmith.ir import Block, Dense, dtypes
from litesmith.ir.folding import MOST_DEFERRED_STEPS


def builder():
    return tf.TfBuilder(Block())


def test_large_weights_are_read_only_when_the_result_is():
    reads = []
    values = np.arange(128 * 64, dtype=np.float32).reshape(128, 64)
    b = builder()
    weights = b.constant(Dense.deferred(dtypes.F32, values.shape, lambda: reads.append(1) or values))
    folded = b.mul(b.transpose(weights, [1, 0]), 2)
    assert folded.constant is not None and not reads
    np.testing.assert_array_equal(folded.array, values.T * 2)
    assert len(reads) == 1


def test_equal_folds_of_shared_weights_are_known_to_be_equal():
    b = builder()
    weights = b.constant(np.arange(128 * 64, dtype=np.float32).reshape(128, 64))
    first, second, other = (b.mul(b.transpose(weights, [1, 0]), scale).constant.key() for scale in (2, 2, 3))
    assert first == second != other


def test_a_splat_is_never_expanded():
    b = builder()
    huge = b.full([960, 960, 3000, 512], 2, dtypes.I8)
    total = b.sum(b.transpose(b.sub(b.cast(huge, dtypes.I64), 1), [3, 0, 1, 2]), [1, 2, 3])
    assert total.constant.is_splat and total.uniform == 960 * 960 * 3000


def test_shared_parts_of_a_deferred_expression_do_not_multiply():
    b = builder()
    value = b.constant(np.linspace(0, 1, 5000, dtype=np.float32))
    for _ in range(60):
        value = b.add(value, value)
    assert value.constant.cost <= MOST_DEFERRED_STEPS
    assert value.array[-1] == 2.0**60


def test_a_result_that_would_swell_the_file_stays_an_op():
    b = builder()
    assert b.tile(b.constant(np.arange(4, dtype=np.float32)), [1 << 20]).constant is None


def test_an_elided_constant_moves_but_does_not_fold():
    b = builder()
    assert b.neg(b.constant(Dense(dtypes.F32, (2,)))).constant is None


def test_an_op_that_fails_on_its_constants_is_left_for_run_time():
    b = builder()
    assert b.gather(b.constant([1.0, 2.0]), [2]).constant is None
    assert b.floor_div(b.constant([1, 2]), [1, 0]).constant is None
