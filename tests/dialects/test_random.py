"""Random ops have the right distribution, both as interpreted and as converted."""

import numpy as np
import pytest

from litesmith.dialects.tf import randomness as tf
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.rules import TfGraph, build

COUNT = 40_000
CASES = {
    # The operands, then the least value, the greatest, the mean and the variance.
    tf.RandomUniform: ([[2, COUNT // 2]], 0, 1, 1 / 2, 1 / 12),
    tf.RandomStandardNormal: ([[COUNT]], -np.inf, np.inf, 0, 1),
    tf.TruncatedNormal: ([[COUNT]], -2, 2, 0, 0.7737),
    tf.RandomUniformInt: ([[COUNT], -1, 3], -1, 2, 1 / 2, 15 / 12),
    tf.Multinomial: ([np.log(np.float32([[0.5, 0.2, 0.3]])), COUNT], 0, 2, 0.8, 0.76),
}


@pytest.mark.parametrize("op", CASES, ids=lambda op: op.name)
def test_distribution(op):
    operands, least, greatest, mean, variance = CASES[op]
    module = build(lambda g: g.op(op, *map(g.constant, operands)), graph=TfGraph)
    (interpreted,) = Interpreter(module).call(module.entries[0], [])
    (run,) = run_in_litert(converted(module))
    assert (run.shape, run.dtype) == (interpreted.shape, interpreted.dtype)
    for drawn in (interpreted, run):
        assert drawn.size == COUNT
        assert least <= drawn.min() <= drawn.max() <= greatest
        # Eight standard errors or more, so chance never fails it.
        assert (drawn.mean(), drawn.var()) == pytest.approx((mean, variance), abs=0.06 * variance**0.5)
