"""The special functions of several arguments, against SciPy in float64 where TensorFlow itself is too far off."""

import numpy as np
import pytest

from litesmith.ir import op_class
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.rules import TfGraph, build

RNG = np.random.default_rng(0)
COUNT = 1000


def spread(low, high):
    return np.exp(RNG.uniform(np.log(low), np.log(high), COUNT))


def gamma_operands():
    a = spread(1e-3, 1e4)
    return a, np.where(RNG.random(COUNT) < 0.5, spread(1e-4, 1e3), abs(a + RNG.normal(size=COUNT) * 2 * np.sqrt(a)))


def beta_operands():
    a, b = spread(1e-2, 1e2), spread(1e-2, 1e2)
    return a, b, np.where(RNG.random(COUNT) < 0.5, RNG.random(COUNT), RNG.beta(a, b).clip(1e-9))


CASES = {
    # SciPy's name, the operands, and the bound on the error over max(|result|, 1).
    "Igamma": ("gammainc", gamma_operands(), 1e-5),
    "Igammac": ("gammaincc", gamma_operands(), 1e-5),
    "Betainc": ("betainc", beta_operands(), 5e-5),
    "Zeta": ("zeta", (1 + spread(1e-2, 10), spread(1e-2, 1e4)), 1e-5),
    "Polygamma": ("polygamma", (RNG.integers(0, 6, COUNT), spread(1e-2, 1e4)), 1e-5),
}


@pytest.mark.parametrize("name", CASES)
def test_error_bound(name):
    function, operands, bound = CASES[name]
    operands = [each.astype(np.float32) for each in operands]
    want = getattr(pytest.importorskip("scipy.special"), function)(*(each.astype(np.float64) for each in operands))
    module = build(lambda g: g.op(op_class(f"tf.{name}"), *(g.input(None) for _ in operands)), graph=TfGraph)
    (interpreted,) = Interpreter(module).call(module.entries[0], operands)
    (run,) = run_in_litert(converted(module), *operands)
    for got, most in ((interpreted, 2e-7), (run, bound)):
        assert (abs(got - want) / np.maximum(abs(want), 1)).max() <= most
