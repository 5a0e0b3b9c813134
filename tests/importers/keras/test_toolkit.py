"""Models of the model-optimization toolkit, from every format, against the toolkit's own eager results."""

import os
import warnings
from unittest import mock

import numpy as np
import pytest

import litesmith
from litesmith.compat import Optimize, TFLiteConverter
from litesmith.importers import load
from support.end_to_end import Converted, assert_same, imported
from support.keras_models import check_model, randomize, saved
from support.quantizing import ops_named
from support.runtimes import run_all

pytestmark = pytest.mark.slow

IMAGES = np.random.default_rng(0).normal(size=(4, 6, 6, 3)).astype(np.float32)
SEQUENCES = IMAGES[..., 0]


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("tf_keras")


@pytest.fixture(scope="module")
def toolkit():
    with mock.patch.dict(os.environ):  # It sets TF_USE_LEGACY_KERAS.
        return pytest.importorskip("tensorflow_model_optimization")


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


def convolutional(keras):
    L, x = keras.layers, keras.Input(IMAGES.shape[1:], name="x")
    y = L.ReLU()(L.BatchNormalization()(L.Conv2D(8, 3)(x)))
    y = L.Flatten()(L.Add()([y, L.DepthwiseConv2D(3, padding="same", activation="relu")(y)]))
    y = L.ReLU()(L.BatchNormalization()(L.Dense(16, use_bias=False)(y)))
    return randomize(keras.Model(x, L.Dense(4, activation="softmax", name="y")(y)))


def recurrent(keras, *more):
    L, x = keras.layers, keras.Input(SEQUENCES.shape[1:], name="x")
    y = L.LSTM(4, return_sequences=True)(x)
    y = L.MultiHeadAttention(2, 3)(y, y)
    for layer in (*more, L.RNN([L.SimpleRNNCell(4), L.GRUCell(5)])):
        y = layer(y)
    return randomize(keras.Model(x, y))


def nested(keras):
    inner = keras.Sequential([keras.layers.Dense(8, input_shape=(6, 6)), keras.layers.SeparableConv1D(8, 3)])
    return randomize(keras.Sequential([keras.Input((6, 6)), inner, keras.layers.Dense(4)]))


def with_ranges(model):
    """Gives each range the values that training might have, and no two the same."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name.endswith("_max:0"):
            high = random.uniform(0.5, 1, weight.shape) * (1 if "kernel" in weight.name else 4)
            weight.assign(high)
            low = next(each for each in model.weights if each.name == weight.name.replace("_max:", "_min:"))
            low.assign(-high if "kernel" in weight.name else -high / 2)
    return model


def pruned(toolkit, model):
    """With masks that have not been applied to the kernels yet, as after a step of training."""
    model, random = toolkit.sparsity.keras.prune_low_magnitude(model), np.random.default_rng(0)
    for weight in model.weights:
        if weight.name.endswith("mask:0"):
            weight.assign(np.float32(random.random(weight.shape) < 0.3))
    return model


def clustered(toolkit, model, **options):
    """With centroids that have moved since the weights were assigned to them, as after a step of training."""
    from tensorflow_model_optimization.python.core.clustering.keras.experimental.cluster import cluster_weights

    model = cluster_weights(model, 5, toolkit.clustering.keras.CentroidInitialization.LINEAR, **options)
    for weight in model.weights:
        if "cluster_centroids" in weight.name and not options.get("preserve_sparsity"):
            weight.assign(weight * 0.8)
    return model


def check_files(model, folder, x, suffixes=("keras", "h5")):
    """Saves the model before its first call, which would bring its weights up to date."""
    paths = [saved(model, folder / f"model.{suffix}") for suffix in suffixes]
    for path in paths:
        assert_same(imported(path)([x]), [model(x)])
    assert_same(Converted(paths[0])([x]), [model(x)])


def layers_of(result, folder):
    result.save(path := folder / "model.tflite")
    module = load(path)
    return ops_named(module, "conv_2d") + ops_named(module, "fully_connected")


@pytest.mark.parametrize("bits", [8, 4])
def test_quantization_aware_files(keras, toolkit, tmp_path, bits):
    quantization = toolkit.quantization.keras
    scheme = [quantization.experimental.default_n_bit.DefaultNBitQuantizeScheme(num_bits_weight=4)] * (bits == 4)
    model = with_ranges(
        quantization.quantize_apply(quantization.quantize_annotate_model(convolutional(keras)), *scheme)
    )
    check_files(model, tmp_path, IMAGES)
    last = layers_of(litesmith.convert(tmp_path / "model.h5", quantize="int8", integer_only=True), tmp_path)[-1]
    ends = {weight.name.split("/")[-1]: weight.numpy() for weight in model.layers[-1].weights}
    assert last.filter.type.quant.scales == pytest.approx([ends["kernel_max:0"] / (2 ** (bits - 1) - 1)])
    assert last.result.type.quant.scales == pytest.approx([1.5 * ends["pre_activation_max:0"] / 255])


def test_annotated_and_partly_quantized_models(keras, toolkit, tmp_path):
    L, quantization = keras.layers, toolkit.quantization.keras
    layers = [L.Conv2D(4, 3), quantization.quantize_annotate_layer(L.Conv2DTranspose(4, 3, activation="relu"))]
    model = randomize(keras.Sequential([keras.Input(IMAGES.shape[1:]), *layers, L.Dense(3, activation="tanh")]))
    check_model(model, tmp_path, [IMAGES])
    check_files(model := with_ranges(quantization.quantize_apply(model)), tmp_path, IMAGES)
    result = litesmith.convert(tmp_path / "model.h5", quantize="int8")
    assert {reason for _, reason in result.report.quantization.float_ops} == {"training gave it no range"}
    assert_same(run_all("litert", [(bytes(result), [[IMAGES]])])[0][0], [model(IMAGES)], tolerance=0.03)


def test_fixed_ranges_of_the_input_and_the_output(keras, toolkit, tmp_path):
    from tensorflow_model_optimization.python.core.quantization.keras.quantize import fix_input_output_range

    for last in (keras.layers.Dense(3), keras.layers.GlobalAveragePooling2D()):
        x = keras.Input(IMAGES.shape[1:])
        model = toolkit.quantization.keras.quantize_model(keras.Model(x, last(x)))
        with toolkit.quantization.keras.quantize_scope():
            model = fix_input_output_range(model, 8, -2, 2, -1, 1)
        check_files(model, tmp_path, IMAGES, ["h5"])


def test_a_quantize_config_of_the_user_is_refused_by_name(keras, toolkit, tmp_path):
    quantization = toolkit.quantization.keras
    registry = quantization.default_8bit.Default8BitQuantizeRegistry()
    own = type("OwnConfig", (type(registry.get_quantize_config(keras.layers.Dense(1))),), {})
    wrapper = quantization.QuantizeWrapperV2(keras.layers.Dense(2), own(["kernel"], [], False))
    with pytest.raises(litesmith.ConversionError, match=r"(?s)class OwnConfig.*SavedModel"):
        load(saved(keras.Sequential([keras.Input((3,)), wrapper]), tmp_path / "model.h5"))


def test_pruned_files(keras, toolkit, tmp_path):
    check_files(pruned(toolkit, convolutional(keras)), tmp_path, IMAGES)
    check_files(pruned(toolkit, nested(keras)), tmp_path, SEQUENCES)
    check_files(pruned(toolkit, recurrent(keras)), tmp_path, SEQUENCES, ["keras"])  # The masks have one name in .h5.


def test_a_wrapper_ends_the_mask_of_its_layer(keras, toolkit, tmp_path):
    L, prune = keras.layers, toolkit.sparsity.keras.prune_low_magnitude
    for first, second in ((prune, lambda layer: layer), (lambda layer: layer, prune)):
        layers = [first(L.Embedding(5, 4, mask_zero=True)), second(L.GRU(3, return_sequences=True)), L.SimpleRNN(2)]
        model = keras.Sequential([keras.Input((4,), dtype="int32"), *layers])
        check_files(model, tmp_path, np.int32([[1, 2, 0, 0], [0, 3, 4, 0]]), ["keras"])


def test_clustered_files(keras, toolkit, tmp_path):
    check_files(clustered(toolkit, convolutional(keras), cluster_per_channel=True), tmp_path, IMAGES)
    check_files(clustered(toolkit, nested(keras)), tmp_path, SEQUENCES)
    both_ways = keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True))
    check_files(clustered(toolkit, recurrent(keras, both_ways)), tmp_path, SEQUENCES)


def test_zeros_and_clusters_survive_all_three_kinds_of_training(keras, toolkit, tmp_path):
    model = pruned(toolkit, convolutional(keras))
    model(IMAGES)
    model = clustered(toolkit, toolkit.sparsity.keras.strip_pruning(model), preserve_sparsity=True)
    check_files(model, tmp_path, IMAGES)
    model = toolkit.clustering.keras.strip_clustering(model)
    kernels = [layer.kernel.numpy() for layer in model.layers if type(layer).__name__ in ("Conv2D", "Dense")]
    quantization = toolkit.quantization.keras
    scheme = toolkit.experimental.combine.Default8BitClusterPreserveQuantizeScheme(preserve_sparsity=True)
    check_files(
        with_ranges(quantization.quantize_apply(quantization.quantize_annotate_model(model), scheme)), tmp_path, IMAGES
    )
    layers = layers_of(litesmith.convert(tmp_path / "model.keras", quantize="int8"), tmp_path)
    for layer, kernel in zip(layers, kernels, strict=True):
        assert (kernel == 0).mean() > 0.6 and not layer.filter.array[np.moveaxis(kernel, -1, 0) == 0].any()
        assert len(np.unique(np.abs(layer.filter.array))) <= 5 * len(set(layer.filter.type.quant.scales))


@pytest.mark.parametrize("kind", ["quantized", "pruned", "clustered", "clustered by channel", "clustered with zeros"])
def test_saved_and_live_models_get_constant_weights(keras, toolkit, tmp_path, kind):
    model = randomize(keras.Sequential([keras.Input(IMAGES.shape[1:]), keras.layers.Conv2D(2, 3, activation="relu")]))
    if kind == "quantized":
        model = with_ranges(toolkit.quantization.keras.quantize_model(model))
    elif kind == "pruned":
        model = pruned(toolkit, model)
    else:
        model = clustered(toolkit, model, cluster_per_channel="channel" in kind, preserve_sparsity="zeros" in kind)
    model.export(tmp_path / "saved")
    for source in (tmp_path / "saved", model):
        result = litesmith.convert(source, require_check=True)
        assert not {"READ_VARIABLE", "ASSIGN_VARIABLE", "MUL", "GATHER"} & result.report.ops.keys()
        assert_same(run_all("litert", [(bytes(result), [[IMAGES]])])[0][0], [model(IMAGES)])


def test_the_converter_class_writes_sparse_weights(keras, toolkit):
    converter = TFLiteConverter.from_keras_model(pruned(toolkit, convolutional(keras)))
    dense = converter.convert()
    converter.optimizations = [Optimize.EXPERIMENTAL_SPARSITY]
    assert len(converter.convert()) < 0.7 * len(dense)
