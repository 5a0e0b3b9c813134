import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Quantization, Type
from litesmith.ir.dtypes import I8, I16, I32, I64
from litesmith.passes.optimize.integer_kernels import integer_forms, speed_up_integers
from litesmith.quantize.options import REPAIRS
from litesmith.targets import find_target
from support.converting import run_in_litert
from support.quantizing import model, normal_samples, quantized
from support.rules import build, rule_tests, untested

PATTERNS = integer_forms(find_target("litert"))
RANDOM = np.random.default_rng(0)
UNIT_WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
rule = rule_tests(PATTERNS)


def tensor(storage, scale, shape=None, zero_point=0):
    return Type(storage, shape, Quantization(storage, (scale,), (zero_point,)))


def constant(g, values, storage, scale, zero_point=0):
    return quantized_constant(g, Dense.of(values, storage), Quantization(storage, (scale,), (zero_point,)))


def stem(g, width=12, taps=3, stride=2, padding="VALID", channels=3, zero_point=0):
    x = g.block.add_argument(tensor(I8, 1 / 32, (2, 9, width, channels), zero_point=-7))
    filter = constant(g, RANDOM.integers(-99, 99, (4, 3, taps, channels)), I8, 1 / 256, zero_point)
    bias = constant(g, RANDOM.integers(-999, 999, 4), I32, 1 / 8192)
    return g.op(tfl.Conv2D, x, filter, bias, padding=padding, stride_h=2, stride_w=stride, type=tensor(I8, 1 / 8))


def wide_layer(g, outputs=16, depth=8, scale=1 / 64):
    x = g.block.add_argument(tensor(I16, 1 / 1024, (3, depth)))
    filter = constant(g, RANDOM.choice([-127, 127], (outputs, depth)), I8, 1 / 128)
    bias = constant(g, RANDOM.integers(-9999, 9999, outputs), I64, 1 / 1024 / 128)
    return g.op(tfl.FullyConnected, x, filter, bias, type=tensor(I16, scale))


@rule(
    "the weights have a zero point, groups or gaps",
    "the width is no multiple of the stride",
    "it would not save work",
)
def test_fold_stride_into_channels(g, miss):
    return stem(g, **[{}, {"zero_point": 1}, {"width": 13}, {"channels": 8}][miss])


@rule(
    "with so few outputs, packing the input costs more than it saves",
    "the sum could overflow, or its rescaling",
    "the sum could overflow, or its rescaling",
)
def test_sum_in_32_bits(g, miss):
    # 517 weights of 127, times 32,768, pass 2**31.
    return wide_layer(g, **[{"depth": 512}, {"outputs": 15}, {"depth": 517}, {"scale": 2**-17}][miss])


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_a_folded_convolution_gives_the_same_integers_in_litert(padding):
    folded = 0
    for taps, stride in [(taps, stride) for taps in (2, 3, 4, 5, 7, 8) for stride in (2, 3, 4)]:
        module, x = build(stem, 24, taps, stride, padding), RANDOM.integers(-128, 128, (2, 9, 24, 3), np.int8)
        want = run_in_litert(module, x)[0]
        speed_up_integers(module)
        folded += any(isinstance(op, tfl.Reshape) for op in module.walk())
        np.testing.assert_array_equal(run_in_litert(module, x)[0], want)
    assert folded >= 12


def test_the_largest_32_bit_sum_is_right_in_litert():
    module = build(lambda g: wide_layer(g, depth=512, scale=1))
    speed_up_integers(module)
    [layer] = [op for op in module.walk() if isinstance(op, tfl.FullyConnected)]
    x = (np.sign(layer.filter.array[:3]).astype(np.int16) * 32767) * np.int16([[1], [-1], [1]])
    want = (x.astype(np.int64) @ layer.filter.array.T.astype(np.int64) + layer.bias.array) / 1024 / 128
    assert layer.bias.dtype is I32
    np.testing.assert_allclose(run_in_litert(module, x)[0], want, atol=1)


WIDE_LAYERS = {
    "dense": lambda g: g.dense(g.input(2, 5, 24), 16),
    "strided": lambda g: g.conv(g.input(2, 9, 9, 4), outputs=16, stride=2, fused_activation_function="RELU6"),
    "dilated": lambda g: g.conv(g.input(1, 9, 9, 4), outputs=16, dilation_h_factor=2, dilation_w_factor=3),
    "grouped": lambda g: g.op(tfl.Conv2D, g.input(1, 6, 6, 8), g.weights(16, 3, 3, 4), g.weights(16), **UNIT_WINDOW),
}


@pytest.mark.parametrize("name", WIDE_LAYERS)
def test_each_32_bit_kernel_agrees_with_the_64_bit_one(name):
    module = quantized(source := model(WIDE_LAYERS[name]), "int16x8", skip_repairs=REPAIRS).module
    [[x]] = normal_samples(source, 1, seed=1)
    want = run_in_litert(module, x)[0]
    speed_up_integers(module)
    assert [op.bias.dtype for op in module.walk() if isinstance(op, tfl.Affine)] == [I32]
    # The 64-bit kernel rescales by a multiplier of only 16 bits.
    np.testing.assert_allclose(run_in_litert(module, x)[0], want, atol=1e-4 * np.abs(want).max())


def test_a_runtime_without_the_32_bit_kernel_keeps_its_bias():
    module = build(wide_layer)
    speed_up_integers(module, target="litert:2.14")
    assert [op.bias.dtype for op in module.walk() if isinstance(op, tfl.FullyConnected)] == [I64]


def test_every_rule_is_tested():
    assert untested(PATTERNS) == []
