"""Float64 arithmetic in LiteRT's int64 kernels gives the very bits that NumPy does."""

import numpy as np
import pytest

from litesmith.ir.dtypes import F64
from litesmith.passes.expression import Expr
from litesmith.passes.lower.precision import soft_float as soft
from litesmith.passes.lower.tf_to_tfl import legalize_tf
from litesmith.passes.optimize.rounds import optimize
from support.converting import run_in_litert
from support.rules import TfGraph, build

COUNT = 40_000
SPECIAL = np.array(
    [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 2.0**52, 2.0**52 - 0.5, 1e308, -1e308, np.inf, -np.inf, np.nan]
)


def operands():
    """Any mantissas, short ones that tie, near misses that cancel, and every pair of special values."""
    random = np.random.default_rng(0)
    x, y = (random.normal(size=COUNT) * 2.0 ** random.integers(-70, 70, COUNT) for _ in range(2))
    whole = random.integers(-(2**28), 2**28, (2, COUNT)) * 2.0 ** random.integers(-30, 30, (2, COUNT))
    near = x * (1 + random.integers(-9, 9, COUNT) * 2.0**-52) * random.choice([-1, 1], COUNT)
    first, second = np.meshgrid(SPECIAL, SPECIAL)
    return np.concatenate([x, whole[0], x, first.ravel()]), np.concatenate([y, whole[1], near, second.ravel()])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (soft.add, np.add),
        (soft.subtract, np.subtract),
        (soft.multiply, np.multiply),
        (soft.divide, np.divide),
        (soft.floor, np.floor),
        (soft.ceil, np.ceil),
        (soft.round_to_even, np.rint),
    ],
    ids=lambda function: function.__name__,
)
def test_the_bits_are_numpys(ours, theirs):
    arrays = operands()[: theirs.nin]
    module = build(
        lambda g: soft.number_of(ours(*(soft.bits_of(Expr(g, g.input(len(x), dtype=F64))) for x in arrays))).value,
        graph=TfGraph,
    )
    legalize_tf(module)
    optimize(module)
    with np.errstate(all="ignore"):
        (got,), want = run_in_litert(module, *arrays), theirs(*arrays)
    want = np.where(np.abs(want) < np.finfo(np.float64).tiny, np.copysign(0, want), want)
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()
