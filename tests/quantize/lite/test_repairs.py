"""Each repair keeps the float model's numbers, helps where it is meant to, and leaves a near miss alone."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.ir import dtypes
from litesmith.quantize.lite.repair.channels import Channels
from litesmith.quantize.recipe import INT8, Precision, Recipe
from support.quantizing import builder_for, layer_norm, model, normal_samples, ops_named, snr_of

UNEVEN = np.geomspace(0.03, 30, 16, dtype=np.float32)
RANDOM = np.random.default_rng(0)
MIXING = RANDOM.normal(size=(64, 64)).astype(np.float32) / 8


def outcome(make, repairs, *, beside=(), precision=INT8, samples=normal_samples):
    """The SNR without the repairs and with them. They must apply, and be exact in float."""
    module = model(make)
    builder, unseen = builder_for(module, samples(module)), samples(module, 8, seed=1)
    recipe = Recipe(precision, repairs=(*repairs, *beside))
    assert snr_of(builder.plan(recipe).model.module, model(make), unseen) > 50 + 30 * ("masks" not in repairs)
    built = builder.build(recipe)
    assert set(repairs) <= set(built.recipe.repairs)
    return [snr_of(each.module, module, unseen) for each in (builder.build(Recipe(precision, repairs=beside)), built)]


def applied(make, repair, samples=normal_samples):
    module = model(make)
    return repair in builder_for(module, samples(module)).build(Recipe(INT8, repairs=(repair,))).recipe.repairs


def uneven_conv(g, x, **attrs):
    filter = g.constant(g.weights(16, 1, 1, x.shape[-1]).array * UNEVEN[:, None, None, None])
    return g.op(tfl.Conv2D, x, filter, g.constant(UNEVEN), padding="SAME", stride_h=1, stride_w=1, **attrs)


def evening_dense(g, x):
    return g.fully_connected(
        x, g.constant(g.weights(8, x.shape[-1]).array / np.resize(UNEVEN, x.shape[-1])), g.weights(8)
    )


BETWEEN = {
    "relu": lambda g, x, y: g.relu(y),
    "residual": lambda g, x, y: g.add(y, uneven_conv(g, x)),
    "concatenation": lambda g, x, y: g.concat([y, uneven_conv(g, x)], 3),
    "pad_and_mean": lambda g, x, y: g.mean(g.pad(g.relu(y), [(0, 0), (1, 1), (1, 1), (0, 0)]), 1),
    "flatten": lambda g, x, y: g.reshape(y, [1, 8, 128]),
    "gate": lambda g, x, y: g.mul(y, g.sigmoid(g.conv(x, outputs=16, size=1))),
    "shift": lambda g, x, y: g.relu(g.sub(y, g.constant(UNEVEN))),
    "depthwise": lambda g, x, y: g.depthwise(y),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_equalize(name):
    def make(g):
        x = g.input(1, 8, 8, 4)
        return evening_dense(g, BETWEEN[name](g, x, uneven_conv(g, x)))

    without, repaired = outcome(make, ["equalize"])
    assert without < 12
    assert repaired > 27


BLOCKING = {
    "relu6": lambda g, y: g.relu6(y),
    "tanh": lambda g, y: g.tanh(y),
    "square": lambda g, y: g.mul(y, y),
    "mean_of_channels": lambda g, y: g.mean(y, 3, True),
    "reversed_channels": lambda g, y: g.index(y, slice(None), slice(None), slice(None), slice(None, None, -1)),
    "transposed_channels": lambda g, y: g.transpose(y, [0, 1, 3, 2]),
    "shifted_channels": lambda g, y: g.op(tfl.Pad, y, g.ints([[0, 0], [0, 0], [0, 0], [1, 0]])),
    "padded_with_ones": lambda g, y: g.pad(y, [(0, 0), (1, 1), (0, 0), (0, 0)], 1),
}


@pytest.mark.parametrize("name", BLOCKING)
def test_channels_are_not_followed_through(name):
    module = model(lambda g: g.dense(BLOCKING[name](g, uneven_conv(g, g.input(1, 16, 16, 4)))))
    assert not Channels(module).ids


def test_an_output_keeps_its_scale():
    def make(g):
        y = uneven_conv(g, g.input(1, 8, 8, 4))
        return [evening_dense(g, y), y]

    assert not applied(make, "equalize")


def with_mask(module, count=24, seed=0):
    return [
        [x, (np.arange(16) < 9 + index % 8).astype(np.float32)]
        for index, (x, _) in enumerate(normal_samples(module, count, seed))
    ]


MASKS = {
    "added": lambda g, x, keep: g.add(x, g.mul(g.sub(1, keep), -1e4)),
    "subtracted": lambda g, x, keep: g.sub(x, g.reshape(g.mul(g.sub(1, keep), 1e9), [1, 16])),
    "selected": lambda g, x, keep: g.where(g.cast(keep, dtypes.BOOL), x, -np.inf),
    "causal": lambda g, x, keep: g.add(x, g.constant(np.triu(np.full((16, 16), -3e38, np.float32), 1))),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks(name):
    def make(g):
        return g.softmax(MASKS[name](g, g.input(16, 16), g.input(16)))

    assert outcome(make, ["masks"], samples=with_mask)[1] > 27
    assert not applied(lambda g: [y := MASKS[name](g, g.input(16, 16), g.input(16)), g.softmax(y)], "masks", with_mask)


@pytest.mark.parametrize("name", ["swish", "gelu", "tanh"])
def test_ignored_ranges(name):
    def make(g, is_read_elsewhere=False):
        y = g.add(g.input(32, 4), g.constant([0.0, 0, 0, -200]))
        z = {"swish": lambda: g.mul(y, g.sigmoid(y)), "gelu": lambda: g.op(tfl.Gelu, y), "tanh": lambda: g.tanh(y)}[
            name
        ]()
        return [z, y] if is_read_elsewhere else z

    without, repaired = outcome(make, ["ignored-ranges"])
    assert repaired > without + 3
    assert not applied(lambda g: make(g, True), "ignored-ranges")


def with_outlier_tokens(module, count=24, seed=0):
    samples = normal_samples(module, count, seed)
    for (x,) in samples:
        x[..., -1] = 0
        x[:, ::11, -1] = 1
    return samples


def transformer_stream(g):
    """A few tokens get values in the hundreds in two channels, as in a trained transformer."""
    weights = MIXING.copy()
    weights[:2] = 0
    weights[:2, -1] = (300, -200)
    stream = g.fully_connected(g.input(1, 32, 64), g.constant(weights), g.constant(np.zeros(64, np.float32)))
    return g.dense(layer_norm(g, stream), 16)


def test_a_norm_survives_8_bits_with_outliers():
    without, repaired = outcome(transformer_stream, ["forms"], beside=["equalize"], samples=with_outlier_tokens)
    assert without < 5
    assert repaired > 20


def test_a_norm_survives_16_bits_with_outliers():
    without, repaired = outcome(
        transformer_stream, ["forms"], precision=Precision("int16x8"), samples=with_outlier_tokens
    )
    assert repaired > max(without + 10, 30)


@pytest.mark.parametrize("miss", [None, "large mean", "another reader"])
def test_the_layers_after_a_16_bit_norm_take_off_its_mean(miss):
    def make(g):
        bias = np.full(64, 3 if miss == "large mean" else 0.1, np.float32)
        normal = layer_norm(g, g.fully_connected(g.input(1, 32, 64), g.constant(MIXING), g.constant(bias)))
        return g.add(g.dense(normal, 64), normal if miss == "another reader" else g.dense(normal, 64))

    assert outcome(make, ["forms"], precision=Precision("int16x8"))[1] > 35
    built = builder_for(model(make)).build(Recipe(Precision("int16x8"), repairs=("forms",)))
    assert bool(ops_named(built.module, "mean")) == bool(miss)


def attention(g, tokens=512, adj_y=False):
    """Most probabilities are under half a step of 1/256, and the values have a mean."""
    values = g.add(g.input(2, 16, tokens) if adj_y else g.input(2, tokens, 16), 2.0)
    return g.matmul(g.softmax(g.mul(g.input(2, 8, tokens), 1.5)), values, adj_y=adj_y)


@pytest.mark.parametrize("adj_y", [False, True])
def test_attention_survives_probabilities_that_round_to_zero(adj_y):
    without, repaired = outcome(lambda g: attention(g, adj_y=adj_y), ["forms"])
    assert repaired > without + 10
    assert not applied(lambda g: attention(g, 32, adj_y), "forms")


def test_an_ordinary_norm_keeps_its_short_form():
    assert not applied(lambda g: layer_norm(g, g.input(1, 32, 64)), "forms")


def test_large_channels_get_an_activation_of_their_own():
    def make(g):
        sizes = np.where(np.arange(256) % 64 == 0, 20, 1).astype(np.float32)
        first = g.fully_connected(
            g.input(32, 16), g.constant(g.weights(256, 16).array / 4 * sizes[:, None]), g.weights(256)
        )
        return g.fully_connected(g.op(tfl.Gelu, first), g.constant(g.weights(8, 256).array / sizes), g.weights(8))

    without, repaired = outcome(make, ["forms"])
    assert repaired > without + 8


def correlated(module, count=24, seed=0):
    return [[x[:, :4] @ MIXING[:4] * 8 + x / 8 + 3] for (x,) in normal_samples(module, count, seed)]


@pytest.mark.parametrize(("repair", "gain"), [("bias", 3), ("rounding", 6)])
def test_making_up_for_rounded_weights(repair, gain):
    options = {"precision": Precision("weights", 4), "samples": correlated}
    without, repaired = outcome(lambda g: g.dense(g.input(32, 64), 32), [repair], **options)
    assert repaired > without + gain


def test_outliers_are_clipped_inside_but_never_in_an_output():
    def spiked(module, count=24, seed=0):
        samples = normal_samples(module, count, seed)
        samples[0][0][0, 0] = 6 if seed else 9
        return samples

    module = model(lambda g: g.mul(g.input(30000, 16), 2))
    assignment = builder_for(module, spiked(module)).plan(Recipe(INT8, repairs=("outliers",))).assignment
    (read,), (written,) = ({q for (op, i), q in assignment.read.items() if i == 0}, assignment.stored.values())
    assert read.dequantize(np.array(127)) < 8.9
    assert written.dequantize(np.array(127)) == pytest.approx(18, abs=0.1)
