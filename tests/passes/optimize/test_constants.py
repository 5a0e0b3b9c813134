from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantize
from litesmith.ir import Quantization, dtypes, rewrite
from litesmith.passes.optimize.constants import CONSTANTS
from support.rules import build, rule_tests, untested

rule = rule_tests(CONSTANTS)


@rule("the rounding of the first sum may matter")
def test_merge_shifts(g, miss):
    shift = 2.0**23 if miss else 2.0  # The large one is a way to round.
    return g.sub(g.add(g.input(4), shift), shift - 1)


@rule("the rounding of the first product may matter")
def test_merge_scales(g, miss):
    scaled = g.mul(g.div(g.input(4), 10), 3)
    return g.floor(scaled) if miss else scaled


@rule("the merged constant would be larger than both")
def test_merge_scales__around_a_shift(g, miss):
    shifted = g.add(g.mul(g.input(64, 64), 2), g.weights(64, 1) if miss else g.weights(64))
    return g.op(tfl.Mul, shifted, g.weights(64), fused_activation_function="RELU6")


@rule("the rounding of the reciprocal may matter")
def test_multiply_by_reciprocal(g, miss):
    quotient = g.div(g.input(4), 255)
    return g.floor(quotient) if miss else quotient


@rule("the rounding of the reciprocal may matter")
def test_multiply_by_reciprocal__before_a_step(g, miss):
    return g.floor(g.div(g.input(4), 0.1 if miss else 0.125))


@rule("it is quantized")
def test_add_in_pairs(g, miss):
    terms = [g.input(2, 3) for _ in range(3)]
    if miss:
        terms = [quantize(g, term, Quantization(dtypes.I8, (0.1,), (0,))) for term in terms]
    return g.op(tfl.AddN, *terms, type=terms[0].type)


@rule("no other operand has the full shape")
def test_shrink_uniform_constant(g, miss):
    return g.sub(g.full([32, 32], 2, dtypes.F32), g.input(1 if miss else 32, 32))


@rule("implicit broadcasting would not do the same")
def test_broadcast_implicitly(g, miss):
    return g.add(g.input(4, 3), g.tile(g.input(1 + miss, 3), [4 // (1 + miss), 1]))


@rule("implicit broadcasting would not do the same")
def test_broadcast_implicitly__result_would_shrink(g, miss):
    return g.mul(g.input(1 if miss else 4, 3), g.broadcast_to(g.input(3), [4, 3]))


def test_a_fused_activation_keeps_two_scales_apart():
    def make(g):
        shifted = g.op(tfl.Add, g.mul(g.input(2, 3), 2), g.weights(3), fused_activation_function="RELU")
        return g.mul(shifted, g.weights(3))

    assert not rewrite(build(make), CONSTANTS).fired


def test_every_rule_has_a_test():
    assert untested(CONSTANTS) == []
