"""Conversion scripts as the LiteRT guides teach them, with only the import changed. TensorFlow is the truth."""

import warnings

import numpy as np
import pytest

from litesmith import UsageError
from litesmith.compat import Interpreter, OpsSet, Optimize, RepresentativeDataset, TFLiteConverter
from litesmith.verify.metrics import snr_db

pytestmark = pytest.mark.slow

IMAGES = np.random.default_rng(0).random((40, 12, 12), np.float32)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="module")
def model(tf):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((12, 12), name="image"),
            layers.Reshape((12, 12, 1)),
            layers.Conv2D(12, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(10),
        ]
    )


@pytest.fixture
def representative_data_gen(tf):
    def generate():
        for input_value in tf.data.Dataset.from_tensor_slices(IMAGES).batch(1).take(100):
            yield [input_value]

    return generate


def predict(content, image):
    """The guides' way to run a model, with its inputs and outputs by index."""
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    if given["dtype"] != np.float32:
        scale, zero_point = given["quantization"]
        image = np.round(image / scale + zero_point)
    interpreter.set_tensor(given["index"], image[None].astype(given["dtype"]))
    interpreter.invoke()
    scale, zero_point = result["quantization"]
    return (interpreter.get_tensor(result["index"])[0].astype(float) - zero_point) * (scale or 1)


def fidelity(content, model):
    return snr_db(np.asarray(model(IMAGES[:4])), np.array([predict(content, image) for image in IMAGES[:4]]))


def tensor_types(content):
    return {np.dtype(tensor["dtype"]).name for tensor in Interpreter(model_content=content).get_tensor_details()}


def test_float_from_a_keras_model(model):
    tflite_model = TFLiteConverter.from_keras_model(model).convert()
    assert fidelity(tflite_model, model) > 100


def test_float_from_a_saved_model(model, tmp_path):
    model.export(str(tmp_path / "saved"), verbose=False)
    converter = TFLiteConverter.from_saved_model(str(tmp_path / "saved"))
    converter.target_spec.supported_ops = [OpsSet.TFLITE_BUILTINS, OpsSet.SELECT_TF_OPS]
    assert fidelity(converter.convert(), model) > 100
    assert converter.report.check.status == "passed"


def test_dynamic_range(model):
    converter = TFLiteConverter.from_keras_model(model)
    float_size = len(converter.convert())
    converter.optimizations = [Optimize.DEFAULT]
    tflite_quant_model = converter.convert()
    assert len(tflite_quant_model) < 0.5 * float_size
    assert fidelity(tflite_quant_model, model) > 30


def test_float16(tf, model):
    converter = TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    tflite_fp16_model = converter.convert()
    assert "float16" in tensor_types(tflite_fp16_model)
    assert fidelity(tflite_fp16_model, model) > 55


def test_integers_with_float_inputs(model):
    converter = TFLiteConverter.from_keras_model(model)
    converter.optimizations = [Optimize.DEFAULT]
    converter.representative_dataset = RepresentativeDataset(lambda: ({"image": image[None]} for image in IMAGES))
    tflite_model_quant = converter.convert()
    assert tensor_types(tflite_model_quant) == {"float32", "int8", "int32"}
    assert fidelity(tflite_model_quant, model) > 28


def test_integers_only_with_uint8_inputs(tf, model, representative_data_gen):
    converter = TFLiteConverter.from_keras_model(model)
    converter.optimizations = [Optimize.DEFAULT]
    converter.representative_dataset = representative_data_gen
    converter.target_spec.supported_ops = [OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    converter.inference_output_type = tf.uint8
    tflite_model_quant = converter.convert()
    assert tensor_types(tflite_model_quant) == {"uint8", "int8", "int32"}
    assert fidelity(tflite_model_quant, model) > 28


def test_16x8(model, representative_data_gen):
    converter = TFLiteConverter.from_keras_model(model)
    converter.optimizations = [Optimize.DEFAULT]
    converter.target_spec.supported_ops = [OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
    converter.representative_dataset = representative_data_gen
    tflite_16x8_model = converter.convert()
    assert "int16" in tensor_types(tflite_16x8_model)
    assert fidelity(tflite_16x8_model, model) > 35


@pytest.fixture(scope="module")
def codec(tf):
    class Codec(tf.Module):
        def __init__(self):
            self.scale = tf.Variable([2.0, 4.0, 8.0])

        @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32)])
        def encode(self, x):
            return {"encoded_result": x * self.scale}

        @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32)])
        def decode(self, y):
            return {"decoded_result": y / self.scale}

    return Codec()


def round_trip(content, x):
    interpreter = Interpreter(model_content=content)
    assert set(interpreter.get_signature_list()) == {"encode", "decode"}
    encoded = interpreter.get_signature_runner("encode")(x=x)["encoded_result"]
    return encoded, interpreter.get_signature_runner("decode")(y=encoded)["decoded_result"]


def test_signatures_from_concrete_functions(codec):
    functions = [codec.encode.get_concrete_function(), codec.decode.get_concrete_function()]
    encoded, decoded = round_trip(
        TFLiteConverter.from_concrete_functions(functions, codec).convert(), np.ones((2, 3), "f")
    )
    assert (encoded.tolist(), decoded.tolist()) == ([[2, 4, 8]] * 2, [[1, 1, 1]] * 2)


def test_signatures_with_a_dataset_for_each(tf, codec, tmp_path):
    def representative_dataset():
        for x in np.random.default_rng(0).random((30, 1, 3), np.float32):
            yield "encode", {"x": x}
            yield "decode", {"y": x * [2, 4, 8]}

    tf.saved_model.save(codec, str(tmp_path), signatures={"encode": codec.encode, "decode": codec.decode})
    converter = TFLiteConverter.from_saved_model(tmp_path, signature_keys=["encode", "decode"])
    converter.optimizations = [Optimize.DEFAULT]
    converter.representative_dataset = representative_dataset
    x = np.float32([[0.2, 0.5, 0.7]])
    np.testing.assert_allclose(round_trip(converter.convert(), x)[1], x, atol=0.04)


def test_a_session_and_its_frozen_graph_with_input_statistics(tf, tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as sess:
        image = tf.compat.v1.placeholder(tf.float32, (None, 4), name="image")
        offset = tf.compat.v1.get_variable("offset", initializer=[0.0, 0.5, 1.0, 1.5])
        out = tf.quantization.fake_quant_with_min_max_args(image + offset, min=-1, max=3, name="out")
        sess.run(tf.compat.v1.global_variables_initializer())
        x = np.float32([-0.5, 0.25, 0.75, 0])
        want = sess.run(out, {image: [x]})[0]
        np.testing.assert_allclose(
            predict(TFLiteConverter.from_session(sess, [image], [out]).convert(), x), want, atol=1e-6
        )
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["out"])
    (tmp_path / "frozen.pb").write_bytes(frozen.SerializeToString())
    converter = TFLiteConverter.from_frozen_graph(tmp_path / "frozen.pb", ["image"], ["out"], {"image": [1, 4]})
    converter.inference_type = tf.uint8
    converter.quantized_input_stats = {converter.get_input_arrays()[0]: (128.0, 127.0)}
    content = converter.convert()
    assert Interpreter(model_content=content).get_input_details()[0]["quantization"] == (pytest.approx(1 / 127), 128)
    np.testing.assert_allclose(predict(content, x), want, atol=0.03)


def test_an_attribute_with_no_effect_warns_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            converter = TFLiteConverter.from_saved_model("unread")
            converter._experimental_lower_tensor_list_ops = False
            converter.allow_custom_ops = True
    assert [str(each.message) for each in caught] == ["_experimental_lower_tensor_list_ops has no effect in litesmith"]
    assert caught[0].filename == __file__


def test_integer_inputs_need_a_dataset(model):
    converter = TFLiteConverter.from_keras_model(model)
    converter.optimizations = [Optimize.DEFAULT]
    converter.inference_input_type = np.int8
    with pytest.raises(UsageError, match="representative_dataset"):
        converter.convert()
