"""Element types that kernels lack."""

import numpy as np
import pytest

from litesmith.dialects import tf
from litesmith.dialects.tf import scattering
from litesmith.ir import dtypes
from litesmith.passes.legalize.stages import fit_kernels
from litesmith.passes.lower.precision import compute_in_float32
from litesmith.targets import find_target
from litesmith.targets.target import Kernel
from support.converting import converted, run_in_litert
from support.rules import TfGraph, build, op_names

I64 = dtypes.I64


def run(make, *inputs):
    def graph(g):
        return make(g, *(g.input(*x.shape, dtype=dtypes.from_numpy(x.dtype)) for x in inputs))

    return run_in_litert(converted(build(graph, graph=TfGraph)), *inputs)


def test_int64_division_is_exact_at_every_size():
    random = np.random.default_rng(0)
    x, y = random.integers(-(2**63) // 2, 2**63 // 2, (2, 20_000)) >> random.integers(0, 62, (2, 20_000))
    x[:4], y[:4], y[y == 0] = (2**63 - 1, -(2**63), 2**63 - 1, -(2**63)), (1, 1, -3, 7), 1
    floored, truncated = run(lambda g, x, y: [g.floor_div(x, y), g.div(x, y)], x, y)
    np.testing.assert_array_equal(floored, x // y)
    np.testing.assert_array_equal(truncated, (x - np.fmod(x, y)) // y)


def test_int64_ops_without_kernels():
    x = np.array([[2**40 + 1, 2**40, 2**40 + 2], [-(2**50), -1, -(2**50) - 1]])
    got = run(
        lambda g, x, ids: [
            g.argmax(x, 1),
            g.argmin(x, 1),
            g.pow(g.floor_mod(x, 5), [0, 27, 3]),
            g.op(scattering.UnsortedSegmentSum, x, ids, g.ints(2)),
        ],
        x,
        np.int32([1, -1]),
    )
    for ours, want in zip(got, [[2, 1], [1, 2], (x % 5) ** [0, 27, 3], [[0, 0, 0], x[0]]], strict=True):
        np.testing.assert_array_equal(ours, want)


def test_sizes_are_divided_in_int32():
    module = build(lambda g: g.floor_div(g.cast(g.shape(g.input(None, 4)), I64), 2))
    fit_kernels(module)
    assert "floor_div" in op_names(module)
    assert "round" not in op_names(module)


def widened(g, dtype):
    return g.cast(g.input(3, dtype=dtype), I64)


@pytest.mark.parametrize(
    ("make", "narrows"),
    [
        (lambda g: g.add(g.mul(widened(g, dtypes.I16), 1000), 1), True),
        (lambda g: g.add(g.clip(g.input(3, dtype=I64), -5, 5), 1), True),
        (lambda g: g.add(g.input(3, dtype=I64), 1), False),
        (lambda g: g.add(widened(g, dtypes.I32), 1), False),
        (lambda g: g.mul(widened(g, dtypes.I16), 100_000), False),
    ],
    ids=["small", "clamped", "any input", "the sum overflows", "the product overflows"],
)
def test_a_target_that_only_casts_int64_narrows_what_cannot_overflow(make, narrows):
    micro = find_target("micro")
    target = micro._replace(kernels={**micro.kernels, "tfl.cast": Kernel()})
    module = build(make)
    fit_kernels(module, target=target)
    assert all(target.accepts(op) for op in module.walk() if op.dialect == "tfl") == narrows
    dtype = module.entries[0].arguments[0].dtype
    x = np.array([*dtype.limits, 3], dtype.numpy)
    np.testing.assert_array_equal(run_in_litert(module, x), run_in_litert(build(make), x))


def test_a_huge_index_is_no_class_of_a_one_hot():
    ids = np.array([2**32 + 1, 1, -(2**32), 2**63 - 1])
    (got,) = run(lambda g, ids: g.one_hot(ids, 3), ids)
    np.testing.assert_array_equal(got, ids[:, None] == np.arange(3))


@pytest.mark.parametrize("target", ["litert", "litert:2.14"])
def test_a_huge_start_of_an_update_is_the_last_that_fits(target):
    def make(g):
        return g.op(scattering.XlaDynamicUpdateSlice, g.constant([0.0] * 3), g.constant([1.0]), g.input(1, dtype=I64))

    (got,) = run_in_litert(converted(build(make, graph=TfGraph), target), np.array([2**32]))
    assert got.tolist() == [0, 0, 1]


def test_an_index_that_cannot_be_huge_is_not_clamped():
    module = build(lambda g: g.one_hot(g.argmax(g.input(2, 3), 1, I64), 3), graph=TfGraph)
    assert op_names(converted(module)) == ["arg_max", "one_hot"]


def test_uint64_is_exact_over_the_whole_range():
    edges = np.array([1, 2, 7, 2**32, 2**62 + 3, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], np.uint64)
    x, y = np.meshgrid(np.append(edges, np.uint64(0)), edges)

    def make(g, x, y):
        return [g.div(x, y), g.floor_mod(x, y), g.mul(x, y), g.sub(x, y), g.less(x, y), g.maximum(x, y), g.min(x, 1)]

    for got, want in zip(
        run(make, x, y), [x // y, x % y, x * y, x - y, x < y, np.maximum(x, y), x.min(1)], strict=True
    ):
        np.testing.assert_array_equal(got, want, strict=True)


def test_half_precision_computes_in_float32_between_its_inputs_and_outputs():
    module = build(lambda g: g.exp(g.mul(g.input(3, dtype=dtypes.F16), [1, 2, 3])), graph=TfGraph)
    compute_in_float32(module)
    assert op_names(module) == ["Cast", "Mul", "Exp", "Cast"]
    entry = module.entries[0]
    assert entry.arguments[0].dtype is entry.body.results[0].dtype is dtypes.F16


def test_a_cast_that_only_feeds_arithmetic_goes():
    module = build(lambda g: g.cast(g.exp(g.cast(g.input(3), dtypes.BF16)), dtypes.F32), graph=TfGraph)
    compute_in_float32(module)
    assert op_names(module) == ["Exp"]


def test_a_rounding_that_shows_is_kept():
    x = np.float32([[1.0001, 2.9999, 70000]])

    def make(g, x):
        half = g.transpose(g.cast(x, dtypes.F16), [1, 0])
        return [g.cast(half, dtypes.F32), g.op(tf.Bitcast, half, type=half.type.with_dtype(dtypes.I16))]

    rounded, bits = run(make, x)
    np.testing.assert_array_equal(rounded, [[1], [3], [np.inf]])
    np.testing.assert_array_equal(bits, [[0x3C00], [0x4200], [0x7C00]])


def test_float64_is_narrowed_with_a_warning():
    module = build(lambda g: g.exp(g.input(3, dtype=dtypes.F64)), graph=TfGraph)
    with pytest.warns(UserWarning, match="no float64"):
        compute_in_float32(module)


@pytest.mark.parametrize(("source", "result"), [(dtypes.F64, dtypes.I32), (I64, dtypes.F64)], ids=str)
def test_a_cast_between_float64_and_integers_is_exact(source, result):
    (got,) = run(lambda g, x: g.cast(x, result), np.array([2**24 + 1], source.numpy))
    assert got == 2**24 + 1


def test_a_rounding_that_shows_is_kept_though_its_shape_is_read_first():
    def make(g):
        half = g.cast(g.input(None), dtypes.F16)
        return [g.shape(half), g.cast(half, dtypes.F32)]

    _, rounded = run_in_litert(converted(build(make, graph=TfGraph)), np.float32([1.0001, 2.9999]))
    np.testing.assert_array_equal(rounded, [1, 3])
