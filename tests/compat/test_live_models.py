"""`litesmith.convert` on objects in this process. Each is held against its own framework."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request, tf):
    return pytest.importorskip(request.param)


def assert_computes(result, inputs, outputs):
    """Names, their order, and values."""
    [signature] = result.report.signatures
    assert [[tensor.name for tensor in side] for side in signature[1:]] == [list(inputs), list(outputs)]
    got = Interpreter(model_content=bytes(result)).get_signature_runner("serving_default")(**inputs)
    for name, want in outputs.items():
        np.testing.assert_allclose(got[name], want, rtol=1e-4, atol=1e-5)


def test_a_custom_layer_is_traced_and_names_keep_their_order(keras, tf):
    class Dense(keras.layers.Dense):  # A built-in layer's name, but not its meaning.
        def call(self, x):
            return tf.sin(super().call(x))

    zeta, alpha = keras.Input((4,), name="Zeta"), keras.Input((4,), name="alpha")
    hidden = keras.layers.Dropout(0.5)(keras.layers.Subtract()([zeta, alpha]))
    model = keras.Model([zeta, alpha], [Dense(3, name="wave")(hidden), keras.layers.Dense(2, name="line")(hidden)])
    wave, line = model([X, X[::-1]])
    assert_computes(litesmith.convert(model), {"Zeta": X, "alpha": X[::-1].copy()}, {"wave": wave, "line": line})


def test_a_lambda_layer_is_traced(keras):
    model = keras.Sequential([keras.Input((4,), name="x"), keras.layers.Lambda(lambda x: x * x + 1)])
    result = litesmith.convert(model, inputs={"x": (2, 4)})
    assert result.report.signatures[0].inputs[0].shape == (2, 4)
    assert_computes(result, {"x": X}, {result.report.signatures[0].outputs[0].name: X * X + 1})


def test_a_subclassed_model_takes_the_shape_that_it_was_built_with(keras):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(3)

        def call(self, x):
            return {"logits": self.dense(x)}

    with pytest.raises(litesmith.UsageError, match="does not know its inputs"):
        litesmith.convert(model := Net())
    want = model(X)
    assert_computes(litesmith.convert(model), {"inputs": X}, want)


def test_a_tf_function_gets_its_shapes_from_the_caller(tf):
    scale = tf.Variable(3.0)
    function = tf.function(lambda b, a: (b * scale, {"difference": b - a}))
    with pytest.raises(litesmith.UsageError, match="no input_signature"):
        litesmith.convert(function)
    result = litesmith.convert(function, inputs={"b": (None, 4), "a": X[0]})
    assert_computes(result, {"b": X, "a": X[0]}, {"output_0": X * 3, "1/difference": X - X[0]})


def test_a_module_keeps_its_state(tf):
    class Total(tf.Module):
        def __init__(self):
            self.total = tf.Variable(tf.zeros(4))

        @tf.function(input_signature=[tf.TensorSpec([4])])
        def __call__(self, step):
            return self.total.assign_add(step)

    run = Interpreter(model_content=bytes(litesmith.convert(Total(), require_check=True))).get_signature_runner()
    np.testing.assert_allclose([run(step=step)["output_0"] for step in X], X.cumsum(0), rtol=1e-6)


def test_a_loaded_saved_model(tf, tmp_path):
    root = tf.Module()
    root.f = tf.function(lambda x: {"y": tf.tanh(x)}, input_signature=[tf.TensorSpec([None, 4])])
    tf.saved_model.save(root, str(tmp_path), root.f)
    assert_computes(litesmith.convert(tf.saved_model.load(str(tmp_path))), {"x": X}, {"y": np.tanh(X)})


def test_an_error_in_the_users_code_is_a_conversion_error(tf):
    with pytest.raises(litesmith.ConversionError, match="cannot be traced"):
        litesmith.convert(tf.function(lambda x: tf.matmul(x, x)), inputs={"x": (2, 3)})


def test_a_jax_function_with_a_dynamic_batch():
    jax = pytest.importorskip("jax")
    weights = np.random.default_rng(1).normal(size=(4, 3)).astype(np.float32)

    def predict(x, unused):
        return {"scores": jax.nn.softmax(x @ weights)}

    result = litesmith.convert(predict, inputs={"x": (None, 4), "unused": (1,)}, require_check=True)
    assert_computes(result, {"x": X, "unused": X[0, :1]}, predict(X, None))


def test_what_is_no_model_is_named():
    with pytest.raises(litesmith.UsageError, match="a list is not a model"):
        litesmith.convert([1, 2])


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_custom_object_with_a_built_in_name_is_the_callers(package, tmp_path):
    from litesmith.compat import Interpreter, TFLiteConverter

    keras = pytest.importorskip(package)
    keras.Sequential([keras.Input((2,), batch_size=1), keras.layers.Activation("softsign")]).save(tmp_path / "m.h5")
    objects = {"softsign": lambda x: x * 3, "unused_loss": None}
    converted = TFLiteConverter.from_keras_model_file(tmp_path / "m.h5", custom_objects=objects).convert()
    runner = Interpreter(model_content=converted).get_signature_runner()
    [output] = runner(**dict.fromkeys(runner.get_input_details(), np.float32([[1, -2]]))).values()
    assert output.tolist() == [[3, -6]]
