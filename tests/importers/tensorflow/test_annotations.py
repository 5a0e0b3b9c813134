"""Functions that say what they implement, and the attributes of nodes: each is read, harmless or refused."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import litesmith
from litesmith.formats.tensorflow.op_signatures import signature_of
from litesmith.importers import load
from litesmith.importers.tensorflow import annotations, attributes
from litesmith.importers.tensorflow.op_creation import declared_attrs
from litesmith.importers.tensorflow.schedule import BRANCHES, CALLS, LOOPS
from litesmith.ir import registry
from litesmith.runtime.interpreter import Interpreter

pytestmark = pytest.mark.slow
tf = pytest.importorskip("tensorflow")

SETTINGS = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": False}
SETTINGS |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6}
SETTINGS |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
ANCHORS = np.float32([[(row + 0.5) / 4, (column + 0.5) / 4, 0.4, 0.4] for row in range(4) for column in range(4)])
X = np.random.default_rng(0).normal(size=(1, 16, 8)).astype(np.float32)


def spelled(value):
    return f"{type(value).__name__[0]}: {str(value).lower()}"


def implementing(name, body, **attrs):
    listed = " ".join(f'attr {{ key: "{key}" value {{ {spelled(value)} }} }}' for key, value in attrs.items())
    return tf.function(body, experimental_implements=f'name: "{name}" {listed}', autograph=False)


def saved(function, folder):
    concrete = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(X.shape, name="x"))
    tf.saved_model.save(tf.Module(), str(folder), concrete)
    return folder


def detector(folder, **settings):
    stand_in = implementing("TFLite_Detection_PostProcess", lambda *_: (tf.constant(0.0),) * 4, **settings)
    return saved(lambda x: stand_in(x[..., :4], tf.sigmoid(x[..., 4:]), tf.constant(ANCHORS)), folder)


def run(model):
    return LiteRT(model_content=bytes(model)).get_signature_runner()(x=X)


@pytest.mark.parametrize("regular", [False, True])
def test_a_detector_keeps_its_postprocessing(tmp_path, regular):
    path = detector(tmp_path, **SETTINGS | {"use_regular_nms": regular})
    want = run(tf.lite.TFLiteConverter.from_saved_model(str(path)).convert())
    for got in (run(litesmith.convert(path)), Interpreter(load(path)).run({"x": X})):
        assert got.keys() == want.keys()
        for name in want:
            np.testing.assert_allclose(got[name], want[name], atol=1e-6, strict=True)


def test_the_check_passes_over_the_rows_that_the_kernel_does_not_write(tmp_path):
    result = litesmith.convert(detector(tmp_path, **SETTINGS | {"nms_score_threshold": 0.8}))
    assert result.report.check.status == "passed"
    assert 0 < run(result)["output_3"][0] < SETTINGS["max_detections"]


def test_a_detector_without_its_settings_is_refused(tmp_path):
    with pytest.raises(litesmith.ConversionError, match="option 'max_detections'"):
        litesmith.convert(detector(tmp_path, num_classes=3))


def frozen(tmp_path, change):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, X.shape, "x")
        tf.identity(x[..., :4], "boxes"), tf.sigmoid(x[..., 4:], "scores"), tf.constant(ANCHORS, name="anchors")
    graph_def = graph.as_graph_def()
    change(graph_def)
    (tmp_path / "graph.pb").write_bytes(graph_def.SerializeToString())
    return tmp_path / "graph.pb"


def test_a_tensorflow_1_detector_has_four_outputs(tmp_path):
    def append(graph_def):
        node = graph_def.node.add(name="post", op="TFLite_Detection_PostProcess", input=["boxes", "scores", "anchors"])
        node.attr["_output_quantized"].b = True
        for name, value in SETTINGS.items():
            setattr(node.attr[name], type(value).__name__[0], value)

    got = run(litesmith.convert(frozen(tmp_path, append)))
    want = run(litesmith.convert(detector(tmp_path / "second", **SETTINGS), verify=False))
    assert list(got) == ["post", "post:1", "post:2", "post:3"]
    for index, output in enumerate(got.values()):
        np.testing.assert_array_equal(output, want[f"output_{index}"])


@pytest.mark.parametrize(("body", "attrs"), [(lambda x: x + 0, {"tfl_fusable_op": True}), (tf.zeros_like, {})])
def test_a_stand_in_is_never_converted(tmp_path, body, attrs):
    stand_in = implementing("Mine", lambda x: body(x), level=3, **attrs)
    path = saved(lambda x: stand_in(x * 2), tmp_path / "model")
    with pytest.raises(litesmith.ConversionError, match=r"(?s)Mine has no builtin.*--allow-custom"):
        litesmith.convert(path)
    with pytest.warns(UserWarning, match="custom ops Mine"):
        litesmith.convert(path, allow_custom=True, verify=False).save(tmp_path / "mine.tflite")
    (op,) = (op for op in load(tmp_path / "mine.tflite").walk() if op.name == "tfl.custom")
    assert (op.custom_code, op.result.shape, b"level" in op.custom_option) == ("Mine", X.shape, True)


@pytest.mark.parametrize("name", ["embedding_matmul", "addons:MaxUnpooling2D", "some.library.op"])
def test_a_true_body_is_inlined(tmp_path, name):
    function = implementing(name, lambda x: x * 3)
    np.testing.assert_array_equal(run(litesmith.convert(saved(function, tmp_path), verify=False))["output_0"], X * 3)


def test_every_function_attribute_of_tensorflow_is_known():
    from tensorflow.python.eager.polymorphic_function import attributes as theirs

    names = {name for value in vars(theirs).values() if isinstance(value, frozenset) for name in value}
    assert annotations.IMPLEMENTS in names
    assert {name for name in names if not name.startswith("_")} == annotations.HARMLESS


def test_every_attribute_of_every_op_is_known():
    from tensorflow.python.framework import op_def_registry

    ops = {kind.name.removeprefix("tf.") for kind in registry.defined_ops("tf")}.union(CALLS, BRANCHES, LOOPS)
    unknown = [
        f"{op}.{attr.name}"
        for op in sorted(ops)
        if (definition := op_def_registry.get(op))
        for attr in definition.attr
        if attr.name not in declared_attrs(op, getattr(signature_of(op), "derived_attrs", frozenset()))
        and not attributes.is_listed(op, attr.name)
    ]
    assert not unknown, "declare each on its op, or list it in importers/tensorflow/attributes.py"


def test_an_unknown_attribute_is_refused_where_it_is_needed(tmp_path):
    def change(graph_def):
        next(node for node in graph_def.node if node.op == "Sigmoid").attr["temperature"].f = 2

    with pytest.raises(litesmith.ConversionError, match="Sigmoid has the attribute 'temperature'"):
        litesmith.convert(frozen(tmp_path, change), outputs="scores")
    assert litesmith.convert(frozen(tmp_path, change), outputs="boxes", verify=False).report.size


def test_an_attribute_that_changes_the_result_is_refused(tmp_path):
    path = saved(lambda x: tf.gather_nd(x, [[7]], bad_indices_policy="IGNORE"), tmp_path)
    with pytest.raises(litesmith.ConversionError, match="bad_indices_policy='IGNORE'"):
        litesmith.convert(path)
