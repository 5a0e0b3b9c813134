"""Each rule, on a target that lacks its op and on one that has it."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl.control import If, Yield
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.ir import Block, Dense, Quantization, Type, rewrite
from litesmith.ir.dtypes import BOOL, F16, F32, I4, I8, I32, U8
from litesmith.passes.legalize.blockers import blockers
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms import FORMS, accelerators, arithmetic, layers, movement, searches
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.legalize.stages import fix_batch_size, substitute_ops
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import Kernel, find_target
from support.rules import assert_keeps_numbers, build, op_names

LITERT = find_target()
EVERYTHING = LITERT._replace(kernels=dict.fromkeys(LITERT.kernels, Kernel()))
QUANT = Quantization(I8, (0.05,), (3,))
FINER = Quantization(I8, (0.025,), (-128,))


def lacking(*names):
    return LITERT._replace(kernels={op: kernel for op, kernel in LITERT.kernels.items() if op[4:] not in names})


def limited(name, **limits):
    return LITERT._replace(kernels={**LITERT.kernels, f"tfl.{name}": Kernel(**limits)})


def unary(kind, **attrs):
    return lambda g: g.op(kind, g.mul(g.input(3, 5), 4), **attrs)


def positive(g, *shape):
    return g.add(g.exp(g.input(*shape)), 0.1)


def indices(g, *shape, below):
    return g.cast(g.floor_mod(g.mul(g.input(*shape), 100), below), I32)


def quantized(g, *shape):
    return g.block.add_argument(Type(I8, shape, QUANT))


def dense_in_4_bits(g):
    weights = Dense.of(np.arange(-6, 6).reshape(3, 4), I4)
    filter = quantized_constant(g, weights, Quantization(I4, (0.1, 0.02, 0.05), (0, 0, 0), 0))
    return g.op(tfl.FullyConnected, quantized(g, 2, 4), filter, None, type=Type(I8, None, QUANT))


def conv_3d(g, activation="RELU"):
    attrs = {"padding": "SAME", "stride_d": 2, "stride_h": 1, "stride_w": 2, "fused_activation_function": activation}
    return g.op(tfl.Conv3D, g.input(2, 6, 4, 5, 2), g.weights(3, 2, 3, 2, 4), g.weights(4), **attrs)


def convolution(bias, channels):
    attrs = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    return lambda g: g.op(tfl.Conv2D, g.input(1, 4, 4, 4), g.weights(6, 2, 2, channels), bias and g.weights(6), **attrs)


def dividing(kind):
    return lambda g: g.op(kind, g.sub(indices(g, 40, 1, below=20), 10), g.ints([-3, 1, 4]))


def segments(kind):
    return lambda g: g.op(kind, g.input(5, 2), indices(g, 5, below=3), g.ints(4))


RELU = {"fused_activation_function": "RELU"}
MICRO, GPU = find_target("micro"), find_target("gpu")
CASES = [
    ("add_a_zero_bias", LITERT, convolution(None, 4)),
    ("convolve_each_group", find_target("2.8"), convolution(True, 2)),
    ("pad_explicitly", find_target("2.14"), lambda g: g.depthwise(g.input(1, 6, 6, 2), (1, 3), stride=2)),
    ("pad_explicitly", find_target("2.14"), lambda g: g.conv(g.input(1, None, None, 2), 2, stride=3)),
    ("broadcast_the_batches", find_target("nnapi"), lambda g: g.matmul(g.input(2, 1, 3, 2), g.input(3, 2, 4))),
    ("convolve_each_depth", MICRO, conv_3d),
    ("apply_activation_apart", LITERT, lambda g: g.op(tfl.Concat, g.input(2), g.input(3), axis=0, **RELU)),
    ("clamp_with_bounds", MICRO, unary(tfl.ReluN1To1)),
    ("clamp_with_bounds", lacking("relu"), unary(tfl.Relu)),
    ("rescale_after_clamping", MICRO, lambda g: g.op(tfl.Relu6, quantized(g, 99), type=Type(I8, None, FINER))),
    ("spell_gelu", MICRO, unary(tfl.Gelu)),
    ("spell_gelu", find_target("2.8"), unary(tfl.Gelu, approximate=True)),
    ("spell_hard_swish", lacking("hard_swish", "relu6"), unary(tfl.HardSwish)),
    ("spell_leaky_relu", lacking("leaky_relu"), unary(tfl.LeakyRelu, alpha=1.5)),
    ("spell_leaky_relu", lacking("prelu"), lambda g: g.op(tfl.Prelu, g.input(2, 3), g.weights(3))),
    ("negate_by_product", lacking("neg"), unary(tfl.Neg)),
    ("add_the_negative", lacking("sub"), lambda g: g.op(tfl.Sub, g.input(2, 3), g.input(3), **RELU)),
    ("fully_connected_as_convolution", lacking("fully_connected"), lambda g: g.dense(g.input(2, 3, 4))),
    ("integer_fully_connected_as_convolution", MICRO, dense_in_4_bits),
    ("spatial_mean_as_pooling", lacking("mean"), lambda g: g.mean(g.input(1, 3, 4, 2), [-2, 1])),
    (
        "requantize_after_mean",
        limited("mean", without=("rescaling",)),
        lambda g: g.op(tfl.Mean, quantized(g, 2, 8), g.ints([1]), type=Type(I8, None, FINER)),
    ),
    ("spell_abs", lacking("abs"), unary(tfl.Abs)),
    ("spell_sign", MICRO, lambda g: g.sign(g.round(g.input(20)))),
    ("ceil_by_floor", lacking("ceil"), unary(tfl.Ceil)),
    ("square_by_product", lacking("square"), unary(tfl.Square)),
    ("square_the_difference", lacking("squared_difference"), lambda g: g.squared_difference(g.input(2, 1), g.input(3))),
    ("divide_by_root", lacking("rsqrt"), lambda g: g.rsqrt(positive(g, 4))),
    ("add_in_turn", GPU, lambda g: g.op(tfl.AddN, g.input(2), g.input(2), g.input(2))),
    ("spell_power", MICRO, lambda g: g.pow(g.input(4), 5)),
    ("spell_power", MICRO, lambda g: g.pow(positive(g, 4), -2)),
    ("spell_power", MICRO, lambda g: g.pow(positive(g, 4), 0.3)),
    ("spell_power", MICRO, lambda g: g.pow([2, 0.5], g.input(3, 1))),
    ("power_of_the_magnitude", MICRO, lambda g: g.pow(g.round(g.input(30)), g.round(g.abs(g.input(30))))),
    ("power_of_the_magnitude", MICRO, lambda g: g.pow([-2, 3], g.mul(g.round(g.input(20, 2)), 0.5))),
    ("spell_atan2", GPU, lambda g: g.op(tfl.Atan2, g.input(20), g.input(20))),
    ("round_by_floor", lacking("round"), lambda g: g.round(g.mul(g.floor(g.mul(g.input(50), 9)), 0.25))),
    ("find_the_extreme", GPU, lambda g: g.argmax(g.round(g.input(3, 9, 2)), 1)),
    ("find_the_extreme", GPU, lambda g: g.argmin(g.round(g.input(3, 9)), -1)),
    ("divide_integers_downwards", lacking("floor_div"), dividing(tfl.FloorDiv)),
    ("divide_integers_downwards", limited("floor_mod", types={"f32": ()}), dividing(tfl.FloorMod)),
    ("scale_before_softmax", GPU, unary(tfl.Softmax, beta=0.5)),
    ("spell_log_softmax", GPU, unary(tfl.LogSoftmax)),
    ("spell_l2_normalization", GPU, unary(tfl.L2Normalization)),
    (
        "spell_local_response_normalization",
        MICRO,
        lambda g: g.op(tfl.LocalResponseNormalization, g.input(1, 2, 2, 7), radius=2, bias=2.0, alpha=0.3, beta=0.75),
    ),
    ("reshape_instead", GPU, lambda g: g.expand_dims(g.squeeze(quantized(g, 1, 3), 0), 1)),
    ("index_every_axis", MICRO, lambda g: g.index(g.input(3, 4, 5), ..., None, slice(1, -1))),
    ("index_every_axis", MICRO, lambda g: g.index(quantized(g, 3, 4, 5), -1, slice(None, None, -2))),
    ("gather_at_computed_index", MICRO, lambda g: g.index(g.input(4, 2), g.sub(indices(g, below=3), 3))),
    ("reverse_axis_by_axis", LITERT, lambda g: g.reverse(g.input(2, 3, 4), [0, 2])),
    ("concatenate_in_halves", MICRO, lambda g: g.concat([g.input(2, 1) for _ in range(25)], 1)),
    ("pack_by_concatenation", lacking("pack"), lambda g: g.pack([g.input(2, 3), g.input(2, 3)], -2)),
    ("unpack_by_slices", GPU, lambda g: g.unpack(g.input(2, 3, 2), 1)),
    ("split_by_slices", lacking("split_v"), lambda g: g.split(quantized(g, 2, 6), [1, -1, 2], -1)),
    ("tile_by_broadcasting", MICRO, lambda g: g.tile(g.input(2, 3, 2), [70, 1, 3])),
    ("tile_by_concatenation", lacking("tile", "broadcast_to"), lambda g: g.tile(g.input(2, 3), [2, 3])),
    ("broadcast_by_tiling", GPU, lambda g: g.broadcast_to(g.input(3, 1), [2, 3, 4])),
    ("gather_with_a_vector", GPU, lambda g: g.gather(g.input(2, 4, 3), [[3, 0], [1, 1]], 1)),
    ("select_by_broadcasting", MICRO, lambda g: g.op(tfl.Select, g.input(3, dtype=BOOL), g.input(3, 3), g.input(3, 3))),
    ("select_among_equal_shapes", find_target("nnapi"), lambda g: g.where(g.input(3, dtype=BOOL), g.input(3), 2)),
    ("select_the_diagonal", MICRO, lambda g: g.op(tfl.MatrixDiag, g.input(2, 3))),
    ("select_the_diagonal", MICRO, lambda g: g.op(tfl.MatrixSetDiag, g.input(2, 3, 3), g.input(2, 3))),
    ("compare_with_every_class", MICRO, lambda g: g.one_hot(indices(g, 2, 3, below=5), 4, 2.0, -1.0, axis=1)),
    ("reduce_by_de_morgan", MICRO, lambda g: g.any(g.greater(g.input(9, 2), 0), 1)),
    ("reduce_by_de_morgan", lacking("reduce_all"), lambda g: g.all(g.greater(g.input(9, 2), 0), 1, True)),
    ("combine_halves", MICRO, lambda g: g.prod(g.input(2, 7, 3), [1, -1])),
    ("combine_halves", MICRO, lambda g: g.max(indices(g, 5, 3, below=99), 0, True)),
    ("select_integers_by_products", MICRO, lambda g: g.where(g.input(9, 1, dtype=BOOL), indices(g, 3, below=99), -7)),
    ("store_in_float", MICRO, lambda g: g.add(g.input(2), dequantize(g, g.constant([0.5, 3], F16)))),
    ("take_the_greatest_in_turn", MICRO, lambda g: g.results(tfl.TopK, g.round(g.input(3, 6)), g.ints(5))),
    ("reduce_each_segment", MICRO, segments(tfl.UnsortedSegmentSum)),
    ("reduce_each_segment", MICRO, segments(tfl.UnsortedSegmentMax)),
    ("reduce_each_segment", MICRO, segments(tfl.UnsortedSegmentMin)),
    (
        "sum_at_each_place",
        MICRO,
        lambda g: g.op(tfl.ScatterNd, indices(g, 7, 2, below=2), g.input(7, 2), g.ints([2, 3, 2])),
    ),
    ("count_passed_boundaries", MICRO, lambda g: g.op(tfl.Bucketize, g.round(g.input(4, 4)), boundaries=(-1.0, 0.0))),
    ("compute_in_float", MICRO, lambda g: g.op(tfl.Exp, quantized(g, 9), type=Type(I8, None, QUANT))),
]


@pytest.mark.filterwarnings("ignore:micro")
@pytest.mark.parametrize(("rule", "target", "make"), CASES, ids=[case[0] for case in CASES])
def test_the_target_gets_the_same_numbers_from_ops_that_it_has(rule, target, make):
    module = build(make)
    assert assert_keeps_numbers(module, lambda module: legalize(module, target, FORMS))[rule]
    assert list(blockers(module, target)) == []


@pytest.mark.parametrize("make", [case[2] for case in CASES], ids=[case[0] for case in CASES])
def test_a_target_that_has_the_op_keeps_it(make):
    assert not legalize(build(make), EVERYTHING, FORMS)


def test_every_rule_is_tested():
    forms = layers.FORMS + arithmetic.FORMS + movement.FORMS + searches.FORMS + accelerators.FORMS
    assert {form.name for form in forms.forms} == {case[0] for case in CASES}


def lone(kind, *shapes, **attrs):
    return lambda g: g.results(kind, *(g.input(*shape) for shape in shapes), **attrs)


NEAR_MISSES = [
    (
        "apply_activation_apart",
        "it has no activation that is an op of its own",
        lone(tfl.Add, [2], [2], fused_activation_function="TANH"),
    ),
    (
        "rescale_after_clamping",
        "it keeps the scale",
        lambda g: g.op(tfl.Relu6, quantized(g, 9), type=Type(I8, None, QUANT)),
    ),
    ("negate_by_product", "the type is unsigned", lambda g: g.neg(g.input(2, dtype=U8))),
    ("spell_power", "an integer power needs a positive constant exponent", lambda g: g.pow(g.input(4, dtype=I32), -1)),
    ("spell_power", "the base may be negative, and the exponent is not one finite number", lone(tfl.Pow, [4], [4])),
    ("spell_power", "the exponent is too large to multiply out", lambda g: g.pow(g.input(4), 65)),
    ("divide_integers_downwards", "the operands are not signed integers", lone(tfl.FloorDiv, [2], [2])),
    ("power_of_the_magnitude", "the operands are not floats", lambda g: g.pow(g.input(4, dtype=I32), -1)),
    ("spell_atan2", "it is not on float32", lambda g: g.op(tfl.Atan2, g.input(2, dtype=F16), g.input(2, dtype=F16))),
    ("scale_before_softmax", "it has no temperature", lone(tfl.Softmax, [2, 3], beta=1.0)),
    ("spell_l2_normalization", "it has an activation", lone(tfl.L2Normalization, [2, 3], **RELU)),
    ("add_a_zero_bias", "it has a bias", convolution(True, 4)),
    ("convolve_each_group", "it has one group, or no bias", convolution(None, 2)),
    ("pad_explicitly", "its padding is not negative", convolution(True, 4)),
    ("convolve_each_depth", "its activation has no op of its own", lambda g: conv_3d(g, "TANH")),
    (
        "index_every_axis",
        "the slice is empty",
        lambda g: g.create(tfl.StridedSlice, [g.input(3), *map(g.ints, ([2], [1], [1]))]).result,
    ),
    (
        "gather_at_computed_index",
        "it does more than index the first axis at run time",
        lambda g: g.index(g.input(4, 2), slice(None), g.input(dtype=I32)),
    ),
    ("concatenate_in_halves", "it has too few operands to halve", lone(tfl.Concat, [2], [2], [2], axis=0)),
    ("tile_by_concatenation", "it makes no copies, or too many", lambda g: g.tile(g.input(2), [65])),
    (
        "gather_with_a_vector",
        "it is batched, or its indices are a vector already",
        lambda g: g.gather(g.input(2, 4), [[3, 0], [1, 1]], 1, 1),
    ),
    (
        "select_among_equal_shapes",
        "an operand that is no constant would have to be broadcast",
        lambda g: g.where(g.input(3, dtype=BOOL), g.input(2, 3), 2),
    ),
    (
        "select_integers_by_products",
        "the operands are not signed integers",
        lambda g: g.where(g.input(2, dtype=BOOL), g.input(2), g.input(2)),
    ),
    ("select_the_diagonal", "the matrices are not square", lone(tfl.MatrixSetDiag, [2, 3], [2])),
    ("combine_halves", "it is empty, or its type is narrower than 32 bits", lambda g: g.sum(g.input(4, dtype=I8), 0)),
    (
        "take_the_greatest_in_turn",
        "it is not on floats, or k is 0 or too large",
        lambda g: g.results(tfl.TopK, g.input(500), g.ints(65)),
    ),
    (
        "reduce_each_segment",
        "it would compare no pairs, or too many",
        lambda g: g.op(tfl.UnsortedSegmentSum, g.input(2000), g.input(2000, dtype=I32), g.ints(2000)),
    ),
    (
        "count_passed_boundaries",
        "it is not on float32, or has no boundaries",
        lambda g: g.op(tfl.Bucketize, g.input(4, dtype=I32), boundaries=(0.0,)),
    ),
    (
        "spatial_mean_as_pooling",
        "pooling takes floats, or quantized tensors whose scale it keeps",
        lambda g: g.mean(g.input(1, 3, 4, 2, dtype=I32), [1, 2]),
    ),
]


@pytest.mark.parametrize(("name", "reason", "make"), NEAR_MISSES, ids=[case[0] for case in NEAR_MISSES])
def test_a_form_says_why_it_does_not_apply(name, reason, make):
    patterns = Forms(form for form in FORMS.forms if form.name == name).as_patterns(LITERT)
    done = rewrite(build(make), patterns, folding=False)
    assert not done.fired
    assert reason in done.skipped.values()


def test_forms_that_undo_each_other_end():
    target = lacking("tile", "broadcast_to", "concatenation")
    assert not legalize(build(lambda g: g.tile(g.input(2, 3), [2, 3])), target, FORMS)


def test_the_cheapest_legal_form_is_chosen():
    def forms_for(copies):
        return legalize(build(lambda g: g.tile(g.input(2, 3), copies)), lacking("tile"), FORMS)

    assert forms_for([2, 1]) == {"tile_by_concatenation": 1}
    assert forms_for([100, 1]) == {"tile_by_broadcasting": 1}


@pytest.mark.parametrize(
    ("target", "make"),
    [
        (MICRO, lambda g: g.pow(g.input(4, dtype=I32), g.input(4, dtype=I32))),
        (MICRO, lambda g: g.results(tfl.TopK, g.input(500), g.ints(100))),
        (MICRO, lambda g: g.op(tfl.UnsortedSegmentSum, g.input(2000), g.input(2000, dtype=I32), g.ints(2000))),
        (MICRO, lambda g: g.op(tfl.MatrixSetDiag, g.input(2, 3), g.input(2))),
        (lacking("hard_swish", "mul"), lambda g: g.op(tfl.HardSwish, g.input(2))),
        (lacking("reduce_all", "reduce_any"), lambda g: g.any(g.input(2, dtype=BOOL), 0)),
        (lacking("select", "select_v2"), lambda g: g.where(g.input(2, dtype=BOOL), g.input(2), g.input(2))),
    ],
)
def test_an_op_with_no_right_substitute_stays_and_is_named(target, make):
    module = build(make)
    (name,) = op_names(module)
    substitute_ops(module, target=target)
    (problem,) = blockers(module, target)
    assert name.upper() in problem.message


def test_the_greatest_among_ties_and_infinities():
    module = build(lambda g: g.results(tfl.TopK, g.input(5), g.ints(5)))
    substitute_ops(module, target=MICRO)
    values, places = Interpreter(module).call(module.entries[0], [np.array([-np.inf, 2, -np.inf, 2, np.inf], "f")])
    assert (values.tolist(), places.tolist()) == ([np.inf, 2, 2, -np.inf, -np.inf], [4, 1, 3, 0, 2])


@pytest.mark.parametrize(("target", "size", "added"), [("2.14", None, 3), ("2.14", 2, 0), ("litert", None, 0)])
def test_an_old_delegate_is_kept_from_branches_whose_sizes_change(target, size, added):
    def make(g):
        x, branches = g.input(size, 3), [g.at(Block()), g.at(Block())]
        for branch, kind in zip(branches, (tfl.Tanh, tfl.Neg), strict=True):
            branch.create(Yield, [branch.op(kind, x)])
        return g.create(If, [g.input(dtype=BOOL)], regions=[branch.block for branch in branches]).results

    module = build(make)
    before = op_names(module)
    for _ in range(2):
        assert_keeps_numbers(module, substitute_ops.with_options(target=target))
    assert op_names(module) == ["shape", "maximum", "reshape"][:added] + before + ["transpose"] * (size is None)


def test_an_open_batch_becomes_one_only_where_sizes_are_fixed():
    module = build(lambda g: g.dense(g.input(None, 4)))
    fix_batch_size(module, target=LITERT)
    assert module.entries[0].body.results[0].type.sizes == (-1, 3)
    with pytest.warns(UserWarning, match="batch size of 'input_0' is now 1"):
        fix_batch_size(module, target=MICRO)
    assert module.entries[0].body.results[0].type == Type(F32, (1, 3))
