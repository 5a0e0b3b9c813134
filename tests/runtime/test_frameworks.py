"""With the source's own framework as its reference, the check sees a mistake of the importer."""

import json

import numpy as np
import pytest

import litesmith
from litesmith.cli.main import main
from litesmith.driver import sources
from litesmith.errors import CheckError, UsageError
from litesmith.ir import Builder, op_class
from support.small_models import EXAMPLE, model_file

slow = pytest.mark.slow
WEIGHTS = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


def negate_first_output(module):
    body = module.entries[0].body
    wrong = Builder(body, body.terminator).create(op_class("tf.Neg"), [body.results[0]], {})
    body.terminator.set_operand(0, wrong.result)
    return module


@pytest.fixture
def broken_importers(monkeypatch):
    """Every import ends in a mistake, which is in both of the check's runs unless one of them is the framework's."""
    from litesmith.importers import live

    load, import_live = sources.load, live.import_live
    monkeypatch.setattr(sources, "load", lambda *arguments: negate_first_output(load(*arguments)))
    monkeypatch.setattr(live, "import_live", lambda *arguments: negate_first_output(import_live(*arguments)))


def keras_model(package="keras", **settings):
    keras = pytest.importorskip(package)
    x = keras.Input((4,), name="x")
    return keras.Model(x, keras.layers.Dense(3, "tanh", **settings)(keras.layers.Dense(16, **settings)(x)))


def tf_function(function=lambda x: x @ WEIGHTS, *specs):
    import tensorflow as tf

    return tf.function(function, autograph=False).get_concrete_function(*specs or [tf.TensorSpec([1, 4], name="x")])


def jax_export():
    import jax

    function = jax.jit(lambda unused, x: {"y": x @ WEIGHTS})
    return jax.export.export(function)(np.zeros(2, "float32"), np.zeros((1, 4), "float32"))


def jax_function():
    import jax.numpy as jnp

    return lambda x: jnp.tanh(x @ WEIGHTS)


LIVE = {
    "Keras 3": keras_model,
    "Keras 2": lambda: keras_model("tf_keras"),
    "TensorFlow": tf_function,
    "JAX": jax_function,
    "JAX ": jax_export,
}


@slow
@pytest.mark.parametrize("framework", LIVE)
def test_a_live_object_is_checked_against_its_framework(framework, request):
    options = {"inputs": {"x": (1, 4)}} if framework == "JAX" else {}
    check = litesmith.convert(LIVE[framework](), **options).report.check
    assert check.status == "passed" and check.reference.startswith(framework)
    request.getfixturevalue("broken_importers")
    with pytest.raises(CheckError, match=f"the model as imported already differs from {framework}"):
        litesmith.convert(LIVE[framework](), **options)


def saved_file(kind, folder):
    path = folder / kind
    if kind == "saved_model":
        return EXAMPLE
    if kind == "graph.pb":
        path.write_bytes(tf_function().graph.as_graph_def().SerializeToString())
    elif kind == "jax.bin":
        path.write_bytes(jax_export().serialize())
    else:
        keras_model("tf_keras" if kind.endswith("h5") else "keras").save(str(path))
        return path.rename(folder / "no_suffix")
    return path


@slow
@pytest.mark.parametrize(
    ("kind", "framework"),
    [
        ("saved_model", "TensorFlow"),
        ("graph.pb", "TensorFlow"),
        ("a.keras", "Keras 3"),
        ("a.h5", "Keras 2"),
        ("jax.bin", "JAX"),
    ],
)
def test_against_source_runs_a_file_in_its_framework(kind, framework, tmp_path, broken_importers):
    path = saved_file(kind, tmp_path)
    assert litesmith.convert(path).report.check.reference == "the model as imported"
    with pytest.raises(CheckError, match=f"the model as imported already differs from {framework}"):
        litesmith.convert(path, against_source=True)


@slow
def test_against_source_passes_a_right_file_and_names_the_reference(tmp_path, capsys):
    assert main(["convert", str(EXAMPLE), "-o", str(tmp_path / "a.tflite"), "--against-source", "--json"]) == 0
    check = json.loads(capsys.readouterr().out)["check"]
    assert check["status"] == "passed" and check["reference"].startswith("TensorFlow 2.")


def test_a_tflite_source_is_checked_against_litert(tmp_path, request):
    litesmith.convert(model_file(tmp_path, lambda g: g.neg(g.input(4)))).save(tmp_path / "a.tflite")
    assert litesmith.convert(tmp_path / "a.tflite").report.check.reference.startswith("LiteRT")
    request.getfixturevalue("broken_importers")
    with pytest.raises(CheckError, match="already differs from LiteRT"):
        litesmith.convert(tmp_path / "a.tflite")


def test_against_source_says_what_it_cannot_do(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="no framework runs bare MLIR"):
        litesmith.convert(model_file(tmp_path, lambda g: g.neg(g.input(4))), against_source=True)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install tensorflow"):
        litesmith.convert(EXAMPLE, against_source=True)


@slow
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_the_check_leaves_the_state_of_a_live_keras_model_alone(package):
    keras = pytest.importorskip(package)
    layer = keras.layers.GRU(3, stateful=True)
    model = keras.Sequential([keras.Input((2, 4), batch_size=1), layer])
    model(np.ones((1, 2, 4), "float32"))
    before = layer.states[0].numpy()
    assert before.any() and litesmith.convert(model).report.check.status == "passed"
    assert np.array_equal(layer.states[0].numpy(), before)


@slow
def test_the_check_leaves_the_variables_of_a_live_function_alone():
    import tensorflow as tf

    total = tf.Variable(np.ones((1, 4), "float32"))
    check = litesmith.convert(tf_function(lambda x: total.assign_add(x) * 2)).report.check
    assert check.status == "passed" and check.reference.startswith("TensorFlow")
    assert (total.numpy() == 1).all()


@slow
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_framework_that_computes_in_16_bits_is_held_to_that_precision(policy, request):
    assert litesmith.convert(keras_model(dtype=policy)).report.check.status == "passed"
    request.getfixturevalue("broken_importers")
    with pytest.raises(CheckError):
        litesmith.convert(keras_model(dtype=policy))


@slow
def test_inputs_that_the_source_rejects_are_not_the_files_fault():
    import tensorflow as tf

    def row_sums(values, bounds):
        return tf.reduce_sum(tf.RaggedTensor.from_row_splits(values, bounds), 1)

    values = tf.TensorSpec([None], name="values")
    with pytest.warns(UserWarning, match="inconclusive"):
        litesmith.convert(tf_function(row_sums, values, tf.TensorSpec([None], tf.int64, "bounds")))
    named = tf_function(row_sums, values, tf.TensorSpec([None], tf.int64, "row_splits"))
    assert litesmith.convert(named).report.check.status == "passed"


@slow
def test_a_model_that_ignores_its_inputs_is_refused_but_one_that_reads_their_shape_is_not():
    import tensorflow as tf

    with pytest.raises(CheckError, match="no output depends on an input"):
        litesmith.convert(tf_function(lambda x: [tf.constant(0.0), tf.nn.relu(x)][0]))
    assert litesmith.convert(tf_function(tf.shape, tf.TensorSpec([None, 4]))).report.check.status != "failed"


@slow
def test_an_output_that_is_only_random_is_written():
    import tensorflow as tf

    with pytest.warns(UserWarning, match="is random"):
        litesmith.convert(tf_function(lambda x: x + tf.random.normal([1, 4])))
