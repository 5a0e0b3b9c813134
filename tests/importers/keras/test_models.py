"""Whole models: how they are wired, named and stored, custom layers, and some of keras.applications."""

import numpy as np
import pytest

import litesmith
from litesmith.importers import InputSpec, Selection, load
from litesmith.importers.keras.registry import PLUG_INS
from support.end_to_end import assert_same, imported
from support.keras_models import check_model, randomize, saved

pytestmark = pytest.mark.slow
only_keras3 = pytest.mark.parametrize("keras", ["keras"], indirect=True)

X, Y = np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype(np.float32)


@pytest.fixture
def plug_ins():
    yield
    PLUG_INS.clear()


def test_nested_and_shared_layers(keras, check):
    L = keras.layers

    def build(x, y):
        shared, frozen = L.Dense(4), L.Dense(4, trainable=False)
        stack = keras.Sequential([L.BatchNormalization(), frozen, L.GRU(4, return_sequences=True), L.Dense(4)])
        a, b = keras.Input((3, 4)), keras.Input((3, 4))
        inner = keras.Model([a, b], [stack(shared(a)), L.BatchNormalization()(shared(b))])
        sibling = keras.Sequential([keras.Input((3, 4)), shared, L.Dense(2)])
        first, second = inner([x, y])
        return {"twice": inner([second, shared(first)]), "sibling": [sibling(x), sibling(y)], "own": L.Dense(2)(x)}

    check(build, X, Y)


def test_sequential_without_an_input_layer(keras, tmp_path):
    model = keras.Sequential([keras.layers.Dense(3), keras.layers.BatchNormalization()])
    model.build((None, 3, 4))
    check_model(randomize(model), tmp_path, [X])


def test_names_and_order(keras, tmp_path):
    b, a = keras.Input((3, 4), name="b"), keras.Input((3, 4), name="a")
    output, state = keras.layers.GRU(2, return_state=True, name="gru")(keras.layers.Add()([a, b]))
    (listed,) = load(saved(keras.Model([b, a], [state, output]), tmp_path / "listed.keras")).entries
    assert (listed.input_names, listed.output_names) == (["b", "a"], ["gru", "gru_1"])
    assert listed.arguments[0].type.sizes == (-1, 3, 4)
    (keyed,) = load(saved(keras.Model({"b": b, "a": a}, {"z": state, "y": output}), tmp_path / "keyed.keras")).entries
    assert (keyed.input_names, keyed.output_names) == (["a", "b"], ["y", "z"])


@only_keras3
def test_a_folder_and_shards(keras, tmp_path):
    model = randomize(keras.Sequential([keras.Input((3, 4)), keras.layers.Dense(50), keras.layers.Dense(4)]))
    model.save(tmp_path / "folder", zipped=False)
    assert_same(imported(tmp_path / "folder")([X]), [model(X)])
    (tmp_path / "folder/model.weights.h5").unlink()
    model.save_weights(tmp_path / "folder/model.weights.json", max_shard_size=1100 / 2**30)
    assert len(list(tmp_path.glob("folder/*.h5"))) == 2
    assert_same(imported(tmp_path / "folder")([X]), [model(X)])


@pytest.fixture
def custom_model(keras):
    L = keras.layers

    class Block(L.Layer):
        def __init__(self, limit, **kwargs):
            super().__init__(**kwargs)
            self.limit, self.attention, self.norm = limit, L.MultiHeadAttention(2, 2), L.LayerNormalization()

        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:])

        def call(self, x):
            return self.norm(x + self.attention(x, x)) * self.gain + self.limit

        def get_config(self):
            return super().get_config() | {"limit": self.limit}

    x = keras.Input((3, 4), name="x")
    y = L.Dense(4, name="middle")(L.Lambda(lambda x: x / 2, name="halve")(x))
    return randomize(keras.Model(x, Block(2.0, name="last")(Block(1.0, name="first")(y))))


def test_every_unsupported_layer_is_named_at_once(custom_model, tmp_path):
    with pytest.raises(litesmith.ConversionError) as refusal:
        load(saved(custom_model, tmp_path / "model.keras"))
    assert [(problem.message, problem.at.name) for problem in refusal.value.problems] == [
        ("the Lambda layer 'halve' holds Python code, which litesmith never runs", "halve"),
        ("the layer class Block is not supported (and 1 more like it)", "first"),
    ]
    assert "model.export" in str(refusal.value) and "litesmith.keras_layer" in str(refusal.value)


def test_a_cut_gets_around_unsupported_layers(custom_model, tmp_path):
    selection = Selection([InputSpec("halve", (2, 3, 4))], ["middle"])
    (function,) = load(saved(custom_model, tmp_path / "model.keras"), selection).entries
    assert (function.input_names, function.output_names) == (["halve"], ["middle"])


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_plug_ins(custom_model, tmp_path, plug_ins, suffix):
    litesmith.keras_layer("halve")(lambda layer, x: layer.ops.divide(x, 2))

    @litesmith.keras_layer("Block")
    def block(layer, x):
        gain, *rest = layer.weights
        attention = layer.sublayer("MultiHeadAttention", rest[:8] or "attention")
        return (
            layer.sublayer("LayerNormalization", rest[8:] or "norm")(x + attention(x, x)) * gain + layer.config["limit"]
        )

    check_model(custom_model, tmp_path, [X], suffixes=[suffix])


def test_a_custom_class_is_not_taken_for_its_built_in_namesake(keras, tmp_path):
    class Dropout(keras.layers.Layer):
        def call(self, x):
            return x * 2

    with pytest.raises(litesmith.ConversionError, match="the layer class Dropout is not supported"):
        load(saved(keras.Sequential([keras.Input((4,)), Dropout()]), tmp_path / "model.keras"))


def test_models_that_cannot_be_converted_say_why(keras, is_keras3, tmp_path):
    class Subclassed(keras.Model):
        def call(self, x):
            return x

    x, subclassed = keras.Input((4,)), Subclassed()
    subclassed(X)
    refused = {
        "whose code is not in the file": subclassed,
        "called with training=True": keras.Model(x, keras.layers.Dropout(0.5)(x, training=True)),
        "the activation 'double' is not one of": keras.Model(x, keras.layers.Activation(double)(x)),
    }
    if is_keras3:
        refused["quantized by Keras"] = keras.Model(x, keras.layers.Dense(2)(x))
        refused["quantized by Keras"].quantize("float8")
    for cause, model in refused.items():
        with pytest.raises(litesmith.ConversionError, match=cause):
            load(saved(model, tmp_path / "model.keras"))
    model.save_weights(tmp_path / "only.weights.h5")
    with pytest.raises(litesmith.ConversionError, match="holds only weights"):
        load(tmp_path / "only.weights.h5")


def double(x):
    return x * 2


@only_keras3
@pytest.mark.parametrize(("name", "options"), [("MobileNetV3Small", {}), ("MobileNet", {"alpha": 0.25})])
def test_applications(keras, tmp_path, name, options):
    build = getattr(keras.applications, name)
    model = randomize(build(input_shape=(32, 32, 3), weights=None, classes=5, classifier_activation=None, **options))
    images = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3)).astype(np.float32)
    check_model(model, tmp_path, [images], suffixes=["keras"])


def test_frozen_and_thawed_layers_in_an_h5_file(keras, is_keras3, tmp_path):
    L = keras.layers

    def base():
        model = keras.Sequential([keras.Input((3, 4)), L.Dense(4, "tanh"), L.BatchNormalization(), L.Dense(4)])
        model.trainable = False
        model.layers[-1].trainable = True
        return model

    both_ways, single = L.Bidirectional(L.RNN(L.SimpleRNNCell(2), return_sequences=True)), L.LayerNormalization()
    outer = keras.Sequential([keras.Input((3, 4)), base(), L.Dense(4)])
    model = randomize(keras.Sequential([keras.Input((3, 4)), base(), outer, both_ways, single]))
    both_ways.forward_layer.trainable = False
    if is_keras3:
        single.gamma.trainable = False  # No configuration records this.
    check_model(model, tmp_path, [X], suffixes=["h5"])


def test_a_layer_that_a_wrapper_shares(keras, tmp_path):
    L, x, inner_x = keras.layers, keras.Input((3, 4)), keras.Input((3, 4))
    dense, other = L.Dense(4, "tanh"), L.Dense(4)
    inner = keras.Model(inner_x, L.Dense(4)(L.TimeDistributed(other)(other(inner_x))))
    check_model(randomize(keras.Model(x, inner(L.Dense(4)(dense(L.TimeDistributed(dense)(x)))))), tmp_path, [X])


def test_an_activation_with_weights(keras, is_keras3, tmp_path):
    model = keras.Sequential([keras.Input((3, 4)), keras.layers.Dense(4, activation=keras.layers.PReLU())])
    if is_keras3:  # It makes the slopes only in the first call.
        with pytest.raises(litesmith.ConversionError, match="by calling it once"):
            load(saved(model, tmp_path / "early.keras"))
        model(X)
    check_model(randomize(model), tmp_path, [X])


def test_training_in_one_call_and_the_calls_after_it(keras, check):
    """From Keras 3.16 it holds for those too."""
    L = keras.layers
    check(lambda x: {"y": L.BatchNormalization()(L.Dense(4)(L.BatchNormalization()(x, training=True)))}, X)


def test_layers_whose_calls_share_a_changing_state_are_refused(keras, tmp_path):
    x, norm = keras.Input((3, 4), batch_size=2), keras.layers.BatchNormalization()
    stateful = keras.layers.SimpleRNN(4, return_sequences=True, stateful=True)
    for y, cause in [
        (norm(norm(x), training=True), "changes the statistics that another of its calls uses"),
        (keras.Sequential([stateful])(stateful(x)), "is in several models"),
    ]:
        with pytest.raises(litesmith.ConversionError, match=cause):
            load(saved(keras.Model(x, y), tmp_path / "model.keras"))


def test_a_live_model_with_random_results_is_refused(keras):
    x = keras.Input((4,))
    with pytest.raises(litesmith.ConversionError, match="Dropout is called with training=True"):
        litesmith.convert(keras.Model(x, keras.layers.Dropout(0.5)(x, training=True)))


def test_integer_policies(keras, check):
    L = keras.layers
    check(
        lambda x: {kind.__name__: kind(*args, dtype="int32")(x) for kind, *args in [(L.Rescaling, 3.0), (L.Flatten,)]},
        3 * X,
    )


def test_nested_models_that_are_called_with_a_dict(keras, check):
    L = keras.layers

    def inner(as_dict, suffix):
        b, a = keras.Input((3,), name=f"b{suffix}"), keras.Input((3,), name=f"a{suffix}")
        y = L.Subtract()([L.Dense(2)(a), L.Dense(2)(b)])
        return keras.Model({"b": b, "args": a}, {"y": y, "a": L.ReLU()(y)}) if as_dict else keras.Model([b, a], y)

    def build(x, y):
        by_key = inner(True, 1)({"b": x, "args": y})
        return {"by key": [by_key["y"], by_key["a"]], "by name": inner(False, 2)({"a2": x, "b2": y})}

    check(build, *np.random.default_rng(0).normal(size=(2, 2, 3)).astype(np.float32))


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_lora(keras, check):
    L = keras.layers

    def build(ids):
        inner = keras.Sequential([keras.Input((3,), dtype="int32"), L.Embedding(5, 4), L.Conv1D(3, 2)])
        last = [L.Dense(2), L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="e")]
        features = inner(ids)
        outputs = [layer(features) for layer in last]
        for alpha, layer in zip((None, 3, 8, 1), (*inner.layers, *last), strict=True):
            layer.enable_lora(2, alpha)
        return {"adapted": outputs}

    check(build, np.int32([[0, 4, 2]]))


@pytest.mark.parametrize("keras", ["tf_keras"], indirect=True)
def test_batch_normalization_in_virtual_batches(keras, check):
    def build(x):
        def ghost(axis):
            return keras.layers.BatchNormalization(axis, virtual_batch_size=2)

        return {"moving": [ghost(axis)(x) for axis in (-1, 1, [1, 3])], "flat": ghost(-1)(x[:, 0, 0]),
                "batch": [ghost(axis)(x, training=True) for axis in (-1, 1)]}  # fmt: skip

    check(build, np.random.default_rng(0).normal(size=(6, 3, 2, 4)).astype(np.float32))


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_adaptive_equalization_and_box_counts(keras, check):
    L, rng = keras.layers, np.random.default_rng(0)
    equalization = L.ContrastLimitedAdaptiveHistogramEqualization

    def build(images, boxes):
        data = {"images": images, "bounding_boxes": {"boxes": boxes, "labels": boxes[:, :, 0]}}
        limited = [L.MaxNumBoundingBoxes(n, bounding_box_format="xyxy")(data)["bounding_boxes"] for n in (2, 5)]
        return {
            "equalized": [equalization(tile_grid_size=(3, 4))(images), equalization((0, 300), 0, (2, 2))(images)],
            "boxes": [each[key] for each in limited for key in ("boxes", "labels")],
        }

    check(build, rng.uniform(0, 255, (2, 10, 12, 3)).astype(np.float32), rng.uniform(size=(2, 3, 4)).astype(np.float32))
