"""Every built-in layer and its options, against Keras 3 and Keras 2, from .keras and .h5 files."""

import numpy as np
import pytest

from support.end_to_end import Converted, assert_same, imported
from support.keras_models import flattened, randomize, saved

pytestmark = pytest.mark.slow
only_keras3 = pytest.mark.parametrize("keras", ["keras"], indirect=True)
only_keras2 = pytest.mark.parametrize("keras", ["tf_keras"], indirect=True)

FIRST = {"data_format": "channels_first"}
PADDED_IDS = np.int32([[3, 1, 2, 0, 0], [0, 4, 0, 2, 1], [0, 0, 0, 0, 0]])
OTHER_IDS = np.int32([[1, 0, 2, 2, 0], [0, 1, 1, 0, 3], [1, 2, 3, 4, 1]])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def applied(x, *layers):
    return {f"{index} {type(layer).__name__}": layer(x) for index, layer in enumerate(layers)}


def test_activations(keras, is_keras3, check):
    L = keras.layers
    names = "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh"
    if is_keras3:
        names += " celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax relu6 soft_shrink"
        names += " sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink"
    layers = [
        *(L.ReLU(*options) for options in [(), (6,), (1.5,), (None, 0.1), (2, 0.1), (None, 0, 0.5), (2, 0.2, 0.5)]),
        *(L.LeakyReLU(), L.LeakyReLU(0.1), L.ELU(), L.ELU(0.4), L.PReLU(), L.PReLU(shared_axes=[1])),
        *(L.Softmax(), L.Softmax(1), L.Softmax([1, 2]), L.Dense(2, activation=L.LeakyReLU(0.4))),
        *([] if is_keras3 else [L.ThresholdedReLU(0.3)]),
    ]
    check(lambda x: applied(x, *layers) | {name: L.Activation(name)(x) for name in names.split()}, 3 * normal(2, 3, 4))


def test_dense_and_idle_layers(keras, is_keras3, check):
    L = keras.layers

    def build(x, ids):
        return {"embedding": L.Embedding(5, 3)(ids)} | applied(
            x,
            *(L.Dense(3, "relu"), L.Dense(2, use_bias=False), L.TimeDistributed(L.Dense(2))),
            L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d", activation="tanh"),
            L.EinsumDense("...c,cd->...d", 2),
            *([L.SpectralNormalization(L.Dense(3))] if is_keras3 else []),
            *(L.Dropout(0.5), L.SpatialDropout1D(0.5), L.AlphaDropout(0.5), L.GaussianDropout(0.5), L.GaussianNoise(1)),
            *(L.Identity(), L.ActivityRegularization(0.1)),
        )

    check(build, normal(2, 3, 4), PADDED_IDS[:2])


@only_keras3
def test_layers_of_keras3_alone(keras, check):
    L = keras.layers

    def build(x, ids):
        tied, untied = L.ReversibleEmbedding(5, 4), L.ReversibleEmbedding(5, 4, tie_weights=False, logit_soft_cap=2.0)
        return applied(
            x,
            *(L.TernaryDense(3), L.TernaryDense(3, threshold=0.2), L.RMSNormalization(), L.RMSNormalization([1, 2])),
            *(L.AdaptiveAveragePooling1D(2), L.AdaptiveMaxPooling1D(3), L.AdaptiveAveragePooling1D(3, **FIRST)),
            L.Pipeline([L.Rescaling(2.0), L.Dense(2)]),
        ) | {"reversible": [each(each(ids), reverse=True) for each in (tied, untied)]}

    check(build, normal(2, 5, 4), PADDED_IDS[:2], suffixes=["keras"])


def test_one_spatial_axis(keras, check):
    L = keras.layers
    layers = [
        *(L.Conv1D(3, 3, activation="relu"), L.Conv1D(2, 2, 2, "same"), L.Conv1D(4, 3, groups=2, use_bias=False)),
        *(
            L.Conv1D(2, 3, padding="causal", dilation_rate=2),
            L.Conv1DTranspose(2, 3, 2),
            L.Conv1DTranspose(2, 3, 2, "same"),
        ),
        *(L.DepthwiseConv1D(3, 2, "same", 2), L.SeparableConv1D(3, 2, depth_multiplier=2, dilation_rate=2)),
        *(
            L.MaxPooling1D(),
            L.MaxPooling1D(3, 2, "same"),
            L.AveragePooling1D(3, 2, "same"),
            L.AveragePooling1D(2, **FIRST),
        ),
        *(L.GlobalMaxPooling1D(), L.GlobalAveragePooling1D(keepdims=True), L.GlobalAveragePooling1D(**FIRST)),
        *(L.ZeroPadding1D((1, 2)), L.Cropping1D((1, 0)), L.Cropping1D(2), L.UpSampling1D(3)),
    ]
    check(lambda x: applied(x, *layers), normal(2, 7, 4))


@pytest.mark.parametrize("size", [(6, 7), (None, None)], ids=["static", "dynamic"])
def test_two_spatial_axes(keras, check, size):
    L = keras.layers
    layers = [
        *(L.Conv2D(3, (3, 2), (2, 1)), L.Conv2D(2, 3, padding="same", dilation_rate=2), L.Conv2D(4, 1, groups=2)),
        *(L.Conv2DTranspose(2, 3, 2), L.Conv2DTranspose(2, 1, 2), L.Conv2DTranspose(2, (4, 3), 2, "same")),
        *(L.Conv2DTranspose(2, 3, 2, "same", output_padding=0), L.Conv2DTranspose(2, 3, 3, output_padding=(1, 2))),
        *(L.DepthwiseConv2D(3, 2, "same", 2), L.SeparableConv2D(3, 2, use_bias=False, activation="tanh")),
        *(L.MaxPooling2D(), L.MaxPooling2D(3, 1, "same"), L.AveragePooling2D((3, 2), 2, "same")),
        *(L.GlobalMaxPooling2D(keepdims=True), L.GlobalAveragePooling2D(), L.GlobalMaxPooling2D(**FIRST)),
        *(
            L.ZeroPadding2D(((1, 2), (0, 1))),
            L.ZeroPadding2D(1, **FIRST),
            L.Cropping2D((1, 2)),
            L.Cropping2D(((0, 1), (1, 0)), **FIRST),
        ),
        *(L.UpSampling2D((2, 3)), L.UpSampling2D(interpolation="bilinear"), L.UpSampling2D(**FIRST)),
        *(L.Flatten(), L.Flatten(**FIRST), L.Reshape((-1, 2)), L.Permute((3, 1, 2))),
    ]
    check(lambda x: applied(x, *layers), normal(2, 6, 7, 4), shapes=[(*size, 4)], suffixes=["keras"])


@only_keras3
def test_channels_first_convolutions(keras, check):
    """Keras 2 cannot run these on a CPU."""
    L = keras.layers
    layers = [
        *(L.Conv2D(3, 3, 2, "same", activation="softmax", **FIRST), L.Conv2D(2, 1, **FIRST)),
        *(L.DepthwiseConv2D(2, **FIRST), L.SeparableConv2D(2, 2, **FIRST), L.ConvLSTM1D(2, 3, **FIRST)),
        *(L.MaxPooling2D(**FIRST), L.AveragePooling2D(3, 2, "same", **FIRST), L.AdaptiveMaxPooling2D((4, 3), **FIRST)),
        L.AdaptiveAveragePooling2D((3, 1)),
    ]
    check(lambda x: applied(x, *layers), normal(2, 3, 6, 7))


def test_three_spatial_axes(keras, check):
    L = keras.layers
    layers = [
        *(L.Conv3D(2, 2, activation="relu"), L.Conv3D(2, 3, (1, 2, 1), "same"), L.Conv3DTranspose(2, 2, 2)),
        *(
            L.MaxPooling3D(),
            L.AveragePooling3D(3, 2, "same"),
            L.GlobalMaxPooling3D(),
            L.GlobalAveragePooling3D(**FIRST),
        ),
        *(L.ZeroPadding3D((1, 0, 2)), L.Cropping3D(1), L.UpSampling3D((1, 2, 3))),
        L.TimeDistributed(keras.Sequential([L.Conv2D(2, 2), L.BatchNormalization(), L.Flatten()])),
    ]
    check(lambda x: applied(x, *layers), normal(2, 3, 4, 5, 2))


@only_keras2
def test_layers_of_keras2_alone(keras, check):
    L = keras.layers

    def build(x):
        return applied(x, L.LocallyConnected2D(2, (2, 3), (2, 1), activation="tanh"), L.Conv1D(2, 2)) | {
            "1-D": L.LocallyConnected1D(3, 2)(x[:, 0]),
            "time major": L.LSTM(2, time_major=True, return_sequences=True, go_backwards=True)(x[:, 0]),
            "renorm": L.BatchNormalization(renorm=True)(x),
            "two axes": L.BatchNormalization([1, 3])(x),
        }

    check(build, normal(2, 5, 4, 3))


def test_normalizations(keras, check):
    L = keras.layers

    def build(x):
        return {"batch statistics": L.BatchNormalization()(x, training=True)} | applied(
            x,
            *(L.BatchNormalization(), L.BatchNormalization(1, epsilon=0.1), L.BatchNormalization(center=False)),
            *(L.BatchNormalization(scale=False), L.BatchNormalization(trainable=False)),
            *(L.LayerNormalization(), L.LayerNormalization([1, 3]), L.LayerNormalization(2, 0.1, center=False)),
            *(L.GroupNormalization(2), L.GroupNormalization(-1), L.GroupNormalization(1, scale=False)),
            *(L.GroupNormalization(2, axis=1), L.UnitNormalization(), L.UnitNormalization([1, 2])),
        )

    check(build, normal(2, 4, 3, 6))


def test_merging(keras, check):
    L = keras.layers

    def build(x, y, row):
        return {
            **applied([x, y, x], L.Add(), L.Average(), L.Multiply(), L.Maximum(), L.Minimum(), L.Concatenate(1)),
            **{f"pair {k}": v for k, v in applied([x, y], L.Subtract(), L.Dot(1), L.Dot(-1, normalize=True)).items()},
            "lower rank": [L.Add()([x, row]), L.Dot((2, 1))([x, row]), L.Dot((1, 2))([row, x]), L.Dot(1)([row, row])],
            "repeated": L.RepeatVector(3)(row),
        }

    check(build, normal(2, 3, 4), normal(2, 4, 3).reshape(2, 3, 4), normal(2, 4))


def test_attention(keras, is_keras3, check):
    L, Heads = keras.layers, keras.layers.MultiHeadAttention
    allowed = normal(2, 3, 5) > -0.3
    allowed[0, 1] = False

    def build(q, v, k, mask, image):
        cases = {
            "self": Heads(2, 3)(q, q),
            "cross": Heads(2, 3, value_dim=5, use_bias=False, output_shape=(2, 3))(q, v, k),
            "by keyword": Heads(1, 2)(query=q, value=v, attention_mask=mask),
            "causal": Heads(2, 2)(q, v, use_causal_mask=True),
            "scores": Heads(2, 2)(q, v, attention_mask=mask, use_causal_mask=True, return_attention_scores=True),
            "dropout": Heads(2, 2, dropout=0.5)(q, v, attention_mask=mask),
            "all axes": Heads(2, 2)(image, image),
            "one axis": Heads(2, 2, attention_axes=1)(image, image, return_attention_scores=True),
            "dot": [L.Attention()([q, k]), L.Attention(use_scale=True)([q, v, k], use_causal_mask=True)],
            "concat": L.Attention(use_scale=True, score_mode="concat")([q, k], return_attention_scores=True),
            "additive": [L.AdditiveAttention()([q, -k, k]), L.AdditiveAttention(use_scale=False)([q, k])],
        }
        if is_keras3:
            cases["grouped"] = L.GroupQueryAttention(2, 4, 2)(q, k, attention_mask=mask)
        if is_keras3 and "sliding_window" in Heads(1, 1).get_config():
            cases["gated window"] = Heads(2, 2, use_gate=True, sliding_window=2)(q, v, use_causal_mask=True)
        return cases

    check(build, normal(2, 3, 4), normal(2, 5, 6), normal(2, 5, 4), allowed, normal(2, 3, 2, 4))


@pytest.mark.parametrize("steps", [4, None])
def test_recurrent_layers(keras, check, steps):
    L, everything = keras.layers, {"return_sequences": True, "return_state": True}

    def build(x, h):
        cases = applied(
            x,
            *(L.SimpleRNN(3, "relu"), L.LSTM(3, go_backwards=True, **everything), L.GRU(3, **everything)),
            L.Bidirectional(L.LSTM(2, **everything)),
        )
        return cases if steps is None else cases | {
            "given state": [L.LSTM(3, use_bias=False)(x, initial_state=[h, h]), L.GRU(3)(x, initial_state=h)],
            "old GRU": L.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid", go_backwards=True)(x),
            "cells": [L.RNN(L.GRUCell(2, use_bias=False))(x), L.RNN([L.LSTMCell(2), L.SimpleRNNCell(3)])(x)],
            "two ways": [L.Bidirectional(L.SimpleRNN(2, return_sequences=True), mode)(x) for mode in ("sum", "ave")],
            "unmerged": L.Bidirectional(L.SimpleRNN(3), None)(x, initial_state=[h, -h]),
            "own backward": L.Bidirectional(L.SimpleRNN(2), "mul", backward_layer=L.GRU(2, go_backwards=True))(x),
        }  # fmt: skip

    check(build, normal(2, 4, 3), normal(2, 3), shapes=[(steps, 3), (3,)])


def test_convolutional_lstms(keras, check):
    L = keras.layers

    def build(x):
        return {
            "2-D": L.ConvLSTM2D(2, 2, 2, return_sequences=True, return_state=True)(x),
            "1-D": L.ConvLSTM1D(2, 2, padding="same", dilation_rate=2, go_backwards=True)(x[:, :, 0]),
            "3-D": L.ConvLSTM3D(1, 1)(x[:, :, None]),
        }

    check(build, normal(2, 2, 4, 5, 2), suffixes=["keras"])


def test_layers_that_use_masks(keras, check):
    L = keras.layers

    def block(x):
        """Keras 3's attention takes the mask off its input, and so off the residual too."""
        return L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(2, 2)(x, x)]))

    def build(ids, other_ids, state):
        x, y = (L.Embedding(5, 4, mask_zero=True)(each) for each in (ids, other_ids))
        return {
            **applied(x, L.GlobalAveragePooling1D(), L.LSTM(3, return_sequences=True), L.GRU(2, go_backwards=True)),
            "both ways": L.Bidirectional(L.GRU(2, return_sequences=True))(x),
            "given state": L.SimpleRNN(4, return_sequences=True, return_state=True)(x, initial_state=state),
            "states and mask": [
                L.LSTM(4)(x, initial_state=[state, state]),
                L.GRU(4, return_sequences=True)(x, initial_state=state, mask=ids > 0),
            ],
            "unrolled": L.Bidirectional(L.SimpleRNN(2, return_sequences=True, unroll=True))(x),
            "zeroed": L.LSTM(2, zero_output_for_mask=True)(x),
            "heads": [L.MultiHeadAttention(2, 2, dropout=rate)(L.Dense(4)(x), L.Dense(4)(y)) for rate in (0, 0.1)],
            "two blocks": L.GlobalAveragePooling1D()(block(block(L.Dense(4)(y)))),
            "attention": [L.Attention()([y, x]), L.AdditiveAttention()([x, y], use_causal_mask=True)],
            "merged": [each([x, y]) for each in (L.Multiply(), L.Maximum(), L.Minimum(), L.Add())],
            "explicit": L.GlobalAveragePooling1D()(L.Conv1D(2, 1)(x), mask=other_ids > 0),
        }

    check(build, PADDED_IDS, OTHER_IDS, normal(3, 4))


@only_keras2
def test_a_row_that_is_masked_whole_in_float64(keras, check):
    L = keras.layers

    def build(ids):
        x = L.Embedding(5, 4, mask_zero=True)(ids)
        wide = L.Embedding(5, 4, mask_zero=True, dtype="float64")(ids)
        return {
            "not cast": L.MultiHeadAttention(1, 2, dtype="float64")(wide, wide),
            "heads": L.MultiHeadAttention(1, 2, dtype="float64")(x, x),
            "dot": L.Attention(dtype="float64")([x, x], use_causal_mask=True),
        }

    check(build, PADDED_IDS, suffixes=["keras"])


def test_which_layers_pass_masks_on(keras, check):
    L = keras.layers

    def build(ids, other_ids, zeroed):
        x, y = (L.Embedding(5, 4, mask_zero=True)(each) for each in (ids, other_ids))
        plain = L.Embedding(5, 4)(ids)
        cases = applied(
            x,
            *(L.Dense(2), L.Activation("tanh"), L.ReLU(), L.PReLU(), L.Dropout(0.1), L.BatchNormalization()),
            *(L.LayerNormalization(), L.Conv1D(2, 1), L.EinsumDense("abc,cd->abd", (5, 2)), L.Reshape((5, 4))),
            *(L.TimeDistributed(L.Dense(2)), L.SimpleRNN(2, return_sequences=True), keras.Sequential([L.Dense(2)])),
            L.Bidirectional(L.SimpleRNN(1, return_sequences=True)),
            *(L.Identity(), L.Rescaling(2.0), L.Normalization(mean=1.0, variance=2.0)),
        )
        cases |= {
            "cast": (keras.ops if keras.__name__ == "keras" else pytest.importorskip("tensorflow")).cast(x, "float32")
        }
        cases |= {f"two {k}": v for k, v in applied([x, y], L.Add(), L.Multiply(), L.Maximum(), L.Attention()).items()}
        cases |= {f"one {k}": v for k, v in applied([x, plain], L.Average(), L.Concatenate()).items()}
        cases |= {"joined": [L.Concatenate(axis)([x, y]) for axis in (1, 2)]}
        cases |= {"heads": L.MultiHeadAttention(1, 2)(L.Dense(4)(x), L.Dense(4)(y))}
        cases |= {"masking": L.Masking()(zeroed), "masking ones": L.Masking(1.0)(zeroed + 1)}
        return {name: L.GlobalAveragePooling1D()(case) for name, case in zip(*flattened(cases), strict=True)}

    check(build, PADDED_IDS[:2], OTHER_IDS[:2], normal(2, 5, 3) * (PADDED_IDS[:2, :, None] > 0), suffixes=["keras"])


def test_stateful_layers(keras, tmp_path):
    L, x = keras.layers, keras.Input((2, 3), batch_size=2)
    layers = [L.LSTM(2, stateful=True), L.Bidirectional(L.GRU(2, stateful=True, return_sequences=True))]
    model = randomize(keras.Model(x, [layer(x) for layer in layers]))
    path = saved(model, tmp_path / "model.keras")
    runs = imported(path), Converted(path)
    for frames in normal(3, 2, 2, 3):
        wanted = model(frames)
        for run in runs:
            assert_same(run([frames]), wanted)


def test_image_preprocessing(keras, is_keras3, check):
    L, methods = keras.layers, ("bilinear", "nearest", "bicubic", "lanczos3")
    random = [L.RandomFlip(), L.RandomRotation(0.1), L.RandomZoom(0.1), L.RandomTranslation(0.1, 0.1)]
    layers = [
        *(L.Rescaling(0.5, -1), L.Rescaling([1.0, 2.0, 3.0]), L.CenterCrop(3, 4), L.CenterCrop(9, 4)),
        *(L.Normalization(mean=[1, 2, 3], variance=[1, 4, 0.5]), L.Normalization(None, 3.0, 2.0, invert=True)),
        *(L.Resizing(4, 9, method) for method in methods),
        *(L.Resizing(4, 4, crop_to_aspect_ratio=True), L.RandomContrast(0.1), L.RandomBrightness(0.1), *random),
    ]
    if is_keras3:
        layers += [L.Resizing(4, 4, pad_to_aspect_ratio=True, fill_value=9), L.Resizing(3, 3, antialias=True)]
        layers += [L.AutoContrast(), L.Solarization(), L.RandomHue(0.1), L.RandAugment(), L.MixUp()]
    else:
        layers += [L.RandomCrop(3, 3), L.Resizing(3, 3, "area"), L.RandomHeight(0.1)]
    check(lambda x: applied(x, *layers), 50 * np.abs(normal(2, 6, 9, 3)), suffixes=["keras"])


def test_encodings(keras, check):
    L = keras.layers

    def build(x, ids):
        adapted = L.Normalization()
        adapted.adapt(normal(9, 5))
        lookups = [{}, {"mask_token": 0}, {"num_oov_indices": 2}, {"invert": True}, {"output_mode": "count"}]
        return {
            "adapted": adapted(x),
            "bins": [L.Discretization([-1, 0, 0.5], output_mode=mode)(x) for mode in ("int", "multi_hot")],
            "categories": [L.CategoryEncoding(5, mode)(ids) for mode in ("multi_hot", "count")],
            "one hot": L.CategoryEncoding(5, "one_hot")(ids[:, :1]),
            "lookup": [L.IntegerLookup(vocabulary=[4, 2, 9], **options)(ids) for options in lookups],
        }

    check(build, normal(3, 5), PADDED_IDS.astype(np.int64), suffixes=["keras"])


@only_keras3
def test_spectrograms(keras, check):
    L = keras.layers

    def build(x):
        return {
            "mel": L.MelSpectrogram(32, 8, num_mel_bins=5)(x[..., 0]),
            "short window": L.MelSpectrogram(32, 16, 21, "hamming", num_mel_bins=4, power_to_db=False)(x[..., 1]),
            **{mode: L.STFTSpectrogram(mode, 16, 8)(x) for mode in ("log", "psd", "stft", "imag")},
            "images": L.STFTSpectrogram("magnitude", 16, padding="same", expand_dims=True)(x),
        }

    check(build, normal(2, 64, 2), suffixes=["keras"])


def test_mixed_precision_computes_in_float32(keras, check):
    def build(x):
        half = keras.layers.Dense(4, "tanh", dtype="mixed_float16")(x)
        return applied(half, keras.layers.LayerNormalization(dtype="mixed_float16"), keras.layers.Dense(2))

    check(build, normal(2, 3), tolerance=5e-3)  # Keras's own rounding to 11 bits.
