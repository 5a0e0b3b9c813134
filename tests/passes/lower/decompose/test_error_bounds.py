"""Each approximation, as converted and run in LiteRT, against SciPy in float64 over the whole range of float32."""

import numpy as np
import pytest

from litesmith.dialects import tf
from litesmith.passes.lower.decompose import rules  # noqa: F401 - it states the bounds
from litesmith.passes.lower.decompose.bounds import BOUNDS, LARGEST
from litesmith.targets import find_target
from support.converting import converted, run_in_litert
from support.rules import TfGraph, build

special = pytest.importorskip("scipy.special")

TRUTH = {
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Lgamma": special.gammaln,
    "BesselI0": special.i0,
    "BesselI1": special.i1,
    "BesselI0e": special.i0e,
    "BesselI1e": special.i1e,
}
TINY = 1e-36  # Kernels may flush what is smaller to zero.

_sizes = np.geomspace(1e-30, 3e38, 20_000)
_near_one = 1 + np.geomspace(1e-7, 1, 2000) * [[1], [-1]]
_positive = np.concatenate([_sizes, np.linspace(0, 12, 20_001), np.linspace(12, 100, 2001), *_near_one])
POINTS = np.concatenate([_positive, -_positive]).astype(np.float32)


def truth(name):
    return TRUTH.get(name) or getattr(np, name.lower(), None) or getattr(special, name.lower())


def assert_within(bound, got, want):
    is_finite = np.abs(want) <= LARGEST
    np.testing.assert_array_equal(
        got[~is_finite].clip(-LARGEST / 2, LARGEST / 2), want[~is_finite].clip(-LARGEST / 2, LARGEST / 2).astype("f4")
    )
    scale = np.maximum(np.abs(want[is_finite]), max(bound.floor, TINY / bound.relative))
    errors = np.abs(got - want)[is_finite] / scale
    assert errors.max() <= bound.relative, f"where the result is {want[is_finite][errors.argmax()]}"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("reference_kernels", [False, True], ids=["xnnpack", "reference"])
@pytest.mark.parametrize("op", [op for op in BOUNDS if op is not tf.Atan2], ids=lambda op: op.name)
def test_bound_holds(op, reference_kernels):
    bound = BOUNDS[op]
    x = POINTS[(bound.within[0] <= POINTS) & (bound.within[1] >= POINTS)]
    want = truth(op.name.removeprefix("tf."))(x.astype(np.float64))
    if op is tf.Digamma:
        want[x == 0] = np.nan  # As TensorFlow has it.
    module = converted(build(lambda g: g.op(op, g.input(len(x))), graph=TfGraph))
    assert_within(bound, run_in_litert(module, x, reference_kernels=reference_kernels)[0], want)


def test_atan2_without_its_builtin():
    litert = find_target("litert")
    target = litert._replace(kernels={name: kernel for name, kernel in litert.kernels.items() if name != "tfl.atan2"})
    y, x = (
        each.ravel() for each in np.meshgrid(*[np.append(POINTS[::211], [0, np.inf, -np.inf]).astype("f4") + 0] * 2)
    )
    module = converted(build(lambda g: g.op(tf.Atan2, g.input(len(x)), g.input(len(x))), graph=TfGraph), target)
    assert_within(BOUNDS[tf.Atan2], run_in_litert(module, y, x)[0], np.arctan2(y.astype(np.float64), x))


def test_softplus_stays_positive_and_close_in_its_tail():
    x = np.linspace(-80, 0, 4001, dtype=np.float32)
    module = converted(build(lambda g: g.op(tf.Softplus, g.input(len(x))), graph=TfGraph))
    np.testing.assert_allclose(run_in_litert(module, x)[0], np.logaddexp(x.astype(np.float64), 0), rtol=4e-4)
