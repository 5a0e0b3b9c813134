"""The passes for models that bring their quantized types along: what each does, and what it leaves."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.other.quant import Statistics
from litesmith.dialects.stablehlo import Composite
from litesmith.dialects.tfl import control
from litesmith.dialects.tfl.control import CustomTf
from litesmith.dialects.tfl.quantization import dequantize, quantize
from litesmith.dialects.tfl.recurrent import Svdf
from litesmith.ir import Block, Dense, Function, Quantization, Return, Type, dtypes, op_class
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone
from litesmith.ir.verifier import verify
from litesmith.quantize.lite import passes
from litesmith.quantize.lite.given_types import fuse_pairs, propagate_types, quantize_variables
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.equivalence import Equivalence, compare_function
from support.converting import run_in_litert
from support.rules import TflGraph, assert_keeps_numbers, build, op_names

STEPS = Quantization(dtypes.I8, (0.125,), (3,))
WEIGHTS = Quantization(dtypes.I8, (0.02, 0.03, 0.025), (0, 0, 0), axis=0)


def rounded(g, x, quant=STEPS):
    return dequantize(g, quantize(g, x, quant))


def first(module, kind):
    return next(op for op in module.function("main").walk() if isinstance(op, kind))


def test_types_spread_through_copies_and_no_further():
    module = build(lambda g: g.exp(g.reshape(g.transpose(rounded(g, g.input(2, 3)), [1, 0]), [6])))
    assert_keeps_numbers(module, propagate_types)
    assert op_names(module)[2:] == ["transpose", "quantize", "dequantize", "reshape", "quantize", "dequantize", "exp"]
    assert_keeps_numbers(module, fuse_pairs)
    assert op_names(module) == ["quantize", "transpose", "reshape", "dequantize", "exp"]


@pytest.mark.parametrize(("shape", "axis"), [((1, 3, 2, 2), 1), ((2, 6), None)])
def test_scales_follow_their_axis_if_it_survives(shape, axis):
    module = build(lambda g: g.create(tfl.Reshape, [rounded(g, g.weights(3, 4), WEIGHTS), g.ints(shape)]).result)
    assert_keeps_numbers(module, propagate_types)
    assert [user.result.type.quant.axis for user in first(module, tfl.Reshape).result.users if user.results] == (
        [axis] if axis else []
    )


def test_fusing_adds_no_type():
    module = build(lambda g: g.transpose(rounded(g, g.input(2, 3)), [1, 0]))
    fuse_pairs(module)
    assert op_names(module) == ["quantize", "dequantize", "transpose"]


@pytest.mark.parametrize("scales", [[], [0.5]], ids=["at run time", "fixed"])
def test_a_layer_whose_input_is_rounded_at_run_time_becomes_hybrid(scales):
    inner = TflGraph(Block())
    x = inner.input(2, 4)
    step = inner.div(inner.max(inner.abs(x), [0, 1]), 127)
    inner.create(Return, [inner.mul(inner.op(tfl.Round, inner.div(x, inner.maximum(step, 1e-9))), step)])

    def make(g):
        options = {"dtype": "i8", "scale": Dense.of(np.array(scales))}
        attrs = {"name": "quant.fake_quant", "decomposition": SymbolRef("rounding"), "composite_attributes": options}
        marked = g.create(Composite, [g.input(2, 4)], attrs, types=[x.type]).result
        return g.fully_connected(marked, rounded(g, g.weights(3, 4), WEIGHTS))

    module = build(make)
    module.body.insert(Function.create("rounding", inner.block, private=True))
    before = clone(module)
    fuse_pairs(module)
    assert op_names(module) == ["composite", "dequantize"] * len(scales) + ["fully_connected"]
    assert compare_function(before, module, "main", 0.03).verdict is Equivalence.SAME


@pytest.mark.parametrize("is_rounded", [True, False])
def test_a_variable_takes_the_type_of_its_writes(is_rounded):
    def make(g):
        handle = g.op(control.VarHandle, type=Type(dtypes.RESOURCE, ()), shared_name="state")
        x = g.input(4)
        g.create(control.AssignVariable, [handle, rounded(g, x) if is_rounded else x])
        return g.exp(g.op(control.ReadVariable, handle, type=x.type))

    assert_keeps_numbers(module := build(make), quantize_variables)
    assert first(module, control.ReadVariable).result.type.quant == (STEPS if is_rounded else None)


@pytest.mark.parametrize("trait", ["fully_quantizable", "not_quantizable"])
def test_a_wrapped_op_gets_integers_if_it_says_that_it_takes_them(trait):
    def make(g):
        inner = TflGraph(Block())
        inner.create(control.Yield, [inner.op(op_class("tf.Tanh"), inner.input(4))])
        x = rounded(g, g.input(4))
        return rounded(
            g, g.create(CustomTf, [x], {"_tfl_quant_trait": trait}, types=[x.type], regions=[inner.block]).result
        )

    assert_keeps_numbers(module := build(make), fuse_pairs)
    assert bool(first(module, CustomTf).result.type.quant) == (trait == "fully_quantizable")


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_a_value_that_is_also_rounded_is_returned_rounded_unless_it_was_calibrated(is_calibrated):
    def make(g):
        y = g.sin(g.input(4))
        return [y, rounded(g, y)]

    passes.prepare_quantize(module := build(make), post_training_quantize=is_calibrated, input_ranges=("-9|9",))
    assert len(set(module.function("main").body.results)) == 1 + is_calibrated


def measured(g, x, low, high):
    kind = next(kind for kind in Statistics.__subclasses__() if kind.name == "quantfork.stats")
    return g.create(kind, [x], {"layerStats": Dense.of([low, high], dtypes.F32)}, types=[x.type]).result


def quantized_by_statistics(module):
    passes.prepare_quantize(module, quantize_signed=True, post_training_quantize=True)
    passes.quantize_ops(module)
    passes.post_quantize(module, emit_quant_adaptor_ops=True)
    verify(module)
    return module


@pytest.mark.parametrize(("activation", "low"), [("RELU", 0), ("NONE", 0), ("RELU", -8)])
def test_an_svd_filter_runs_on_integers_if_its_range_does_the_activation(activation, low):
    def make(g):
        x, state = measured(g, g.input(1, 6), -1, 1), measured(g, g.full([1, 12], 0, dtypes.F32), -8, 8)
        operands = x, g.weights(4, 6), g.weights(4, 3), g.weights(2), state
        return measured(g, g.op(Svdf, *operands, rank=2, fused_activation_function=activation), low, 8)

    source = build(make)
    module = quantized_by_statistics(clone(source))
    is_integer = (activation, low) == ("RELU", 0)
    assert bool(first(module, Svdf).result.type.quant) == is_integer
    if is_integer:
        for x in np.random.default_rng(0).uniform(-1, 1, (4, 1, 6)).astype(np.float32):
            (want,) = Interpreter(source).call(source.entries[0], [x])
            np.testing.assert_allclose(run_in_litert(module, x)[0], want, atol=0.1)


def test_weights_with_statistics_leave_room_for_a_large_bias():
    def make(g):
        x, weights = measured(g, g.input(1, 2), -1e-5, 1e-5), measured(g, g.constant([[0.0, 1], [3, 2]]), 0, 3)
        return measured(g, g.fully_connected(x, weights, g.constant([900.0, -900.0])), -1000, 1000)

    (got,) = run_in_litert(quantized_by_statistics(build(make)), np.zeros((1, 2), np.float32))
    np.testing.assert_allclose(got, [[900, -900]], atol=8)


@pytest.mark.parametrize("legacy", [False, True])
def test_a_legacy_scale_is_rounded_to_float32(legacy):
    module = build(lambda g: g.reshape(g.input(2, 3), [6]))
    passes.prepare_quantize(module, input_ranges=("0|1",), legacy_float_scale=legacy)
    scale = float(np.float32(1 / 255)) if legacy else 1 / 255
    assert module.entries[0].body.first.result.type.quant.scales[0] == pytest.approx(scale, rel=1e-12)
