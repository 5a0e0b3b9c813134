"""What training gave the weights survives quantization: clusters, zeros, trained steps, and being one tensor."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.driver.options import Options
from litesmith.driver.stages import to_tfl
from litesmith.ir import Block, Dense, Function, Module, Quantization, Return, dtypes, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.optimize.preprocessing import is_clustered
from litesmith.quantize.options import REPAIRS
from litesmith.quantize.recipe import Precision, Recipe
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.metrics import snr_db
from support.converting import run_in_litert, tflite_bytes
from support.quantizing import builder_for, model, normal_samples, ops_named, quantized, snr_of
from support.rules import TflGraph, assert_keeps_numbers, op_names


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def with_all_repairs(kernels, activation):
    """The integer weights of a chain of dense layers whose channels are uneven."""

    def chain(g):
        x = g.input(1, kernels[0].shape[1])
        for kernel in kernels:
            x = g.op(activation, g.fully_connected(x, g.constant(kernel), g.weights(len(kernel))))
        return x

    module = model(chain)
    built = builder_for(module, normal_samples(module, 64)).build(Recipe(Precision("int8"), repairs=REPAIRS))
    return built.recipe.repairs, [op.filter.array for op in ops_named(built.module, "fully_connected")]


@pytest.mark.parametrize("activation", [tfl.Relu, tfl.Gelu])
def test_clustered_weights_keep_their_clusters(activation):
    gains = np.geomspace(0.01, 10, 256, dtype=np.float32)[:, None]  # As a folded batch norm leaves them.
    kernels = [np.rint(normal(256, 256, seed=seed) * 2).clip(-4, 3) * gains / 64 for seed in range(2)]
    _, stored = with_all_repairs(kernels, activation)
    assert max(len(set(row)) for weights in stored for row in weights) <= 8


def test_short_rows_are_known_as_clustered_by_the_values_that_they_share():
    centres, random = normal(32), np.random.default_rng(1)
    assert is_clustered(random.choice(centres, (1, 3, 3, 64)), 3)
    assert not is_clustered(normal(1, 3, 3, 64), 3)
    assert not is_clustered(normal(64, 64) * (normal(64, 64, seed=1) > 1), 0)


def test_pruned_weights_keep_their_zeros():
    kernels = [normal(64, 64, seed=seed) * (normal(64, 64, seed=seed + 9) > 0) for seed in range(3)]
    repairs, stored = with_all_repairs(kernels, tfl.Relu)
    assert "rounding" in repairs
    assert not any(weights[kernel == 0].any() for weights, kernel in zip(stored, kernels, strict=True))


def test_a_trained_filter_with_a_zero_point_stays_exact_in_each_channel_that_allows_it():
    trained = Quantization(dtypes.I8, (0.01,), (-28,))
    integers = np.random.default_rng(0).integers(-100, 60, (4, 1, 1, 8)).astype(np.int8)
    integers[0, 0, 0, 0] = 127  # 155 steps from zero.

    def convolution(g):
        filter = dequantize(g, quantized_constant(g, Dense.of(integers), trained))
        return g.op(tfl.Conv2D, g.input(1, 2, 2, 8), filter, g.weights(4), padding="SAME", stride_h=1, stride_w=1)

    (conv,) = ops_named(quantized(model(convolution), "int8").module, "conv_2d")
    np.testing.assert_array_equal(conv.filter.array[1:], integers[1:] + 28)
    np.testing.assert_allclose(conv.filter.type.quant.scales, [0.01 * 155 / 127, 0.01, 0.01, 0.01], rtol=1e-6)


TABLE = normal(512, 64)


def language_model(g):
    table = g.constant(TABLE)
    x = g.tanh(g.gather(table, g.input(4, dtype=dtypes.I32)))
    return g.matmul(g.add(g.mul(x, np.linspace(1, 2, 64, dtype="float32")), 0.5), g.transpose(table, [1, 0]))


def optimized(module):
    assert_keeps_numbers(module, lambda module: run_passes(module, to_tfl(Options())))
    return module


def test_a_tied_embedding_is_stored_once_in_float():
    assert len(tflite_bytes(optimized(model(language_model)))) < 1.05 * TABLE.nbytes


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("dynamic", {}),
        ("weights", {"weight_bits": 4, "block_size": 32}),
        ("int8", {}),
        ("int8", {"integer_only": True}),
        ("int16x8", {}),
        ("auto", {}),
    ],
)
def test_a_tied_embedding_is_stored_once_when_quantized(mode, options):
    module, samples = optimized(model(language_model)), [[ids] for ids in np.arange(512, dtype="int32").reshape(-1, 4)]
    result = quantized(module, mode, calibration=samples, **options).module
    assert len(tflite_bytes(result)) < 1.5 * TABLE.size
    assert snr_of(result, module, samples[:4]) > 25


def test_transposed_weights_are_read_where_they_are():
    def autoencoder(g):
        kernel = g.constant(TABLE)
        code = g.tanh(g.matmul(g.input(2, 512), kernel))
        return g.relu(g.add(g.matmul(code, kernel, adj_y=True), g.weights(512)))

    module = optimized(model(autoencoder))
    assert len(tflite_bytes(module)) < 1.05 * TABLE.nbytes
    x = normal(2, 512) / 16
    want = np.maximum(np.tanh(x @ TABLE) @ TABLE.T + ops_named(module, "fully_connected")[-1].bias.array, 0)
    assert snr_db(want, run_in_litert(module, x)[0]) > 80


@pytest.mark.parametrize(("second_scale", "multiplications"), [(2, 0), (3, 2)])
def test_a_scale_is_folded_into_shared_weights_only_if_all_readers_have_it(second_scale, multiplications):
    def towers(g):
        kernel = g.constant(TABLE)
        return [g.mul(g.fully_connected(g.input(1, 64), kernel), scale) for scale in (2, second_scale)]

    module = optimized(model(towers))
    assert op_names(module).count("mul") == multiplications
    assert len(tflite_bytes(module)) < 1.05 * TABLE.nbytes


def test_calibrated_signatures_share_their_weights():
    gains = np.geomspace(0.03, 3, 128, dtype=np.float32)
    kernels = [normal(128, 128) * gains[:, None] / 8, normal(128, 128, seed=1) / gains / 8]
    module, sizes = Module.create(), {"prefill": 16, "decode": 1}
    for key, size in sizes.items():
        g = TflGraph(Block())
        hidden = g.relu(g.fully_connected(g.input(size, 128), g.constant(kernels[0].copy()), g.constant(gains)))
        g.create(Return, [g.fully_connected(hidden, g.constant(kernels[1].copy()), g.constant(gains))])
        function = Function.create(key, g.block)
        function.export_as(key, ["x"], ["y"])
        module.body.insert(function)
    source = clone(module)
    run_passes(module, to_tfl(Options()))
    samples = [(key, {"x": normal(size, 128, seed=seed)}) for key, size in sizes.items() for seed in range(24)]
    outcome = quantized(module, "int8", calibration=samples)
    assert "equalize" in outcome.describe().repairs
    assert len(tflite_bytes(outcome.module)) < 1.6 * sum(kernel.size for kernel in kernels)
    want, got = (Interpreter(each).run(samples[0][1], "prefill")["y"] for each in (source, outcome.module))
    assert snr_db(want, got) > 25
