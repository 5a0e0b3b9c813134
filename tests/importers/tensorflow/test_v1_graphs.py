"""TensorFlow 1's control flow, reference variables and SavedModels, held against a Session."""

import contextlib

import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.importers import Selection, load
from litesmith.ir.builtin import UnknownOp
from litesmith.ir.verifier import verify
from litesmith.runtime.interpreter import Interpreter

pytestmark = pytest.mark.slow
INPUTS = [np.array(values, np.float32) for values in ([1, 2, 3], [-1, -2, 0.5], [40, 50, 60])]


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow").compat.v1


@contextlib.contextmanager
def v1_session(tf):
    tf.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), tf.Session() as session:
            yield session
    finally:
        tf.enable_control_flow_v2()


def positive(tf, x):
    return tf.reduce_sum(x) > 0


def cond_with_shared_work(tf, x):
    def then():
        shared = tf.exp(x / 50)
        return shared + 1, shared * 2

    return tf.add_n(tf.cond(positive(tf, x), then, lambda: (x, tf.ones(3))))


def conds_in_a_row_on_one_predicate(tf, x):
    predicate = positive(tf, x)
    first = tf.cond(predicate, lambda: x * 2, lambda: -x)
    return tf.cond(predicate, lambda: first + 1, lambda: first * x)


def nested_conds(tf, x):
    return tf.cond(positive(tf, x), lambda: tf.cond(x[0] > 10, lambda: x - 1, lambda: x * x), lambda: x / 2)


def cond_on_a_constant(tf, x):
    is_training = tf.placeholder_with_default(False, ())
    return tf.cond(is_training, lambda: tf.nn.dropout(x, rate=0.5), lambda: x + 1)


def loop_with_an_invariant(tf, x):
    return tf.while_loop(lambda i, y: i < 4, lambda i, y: (i + 1, y * 0.5 + x), [0, x])[1]


def loop_that_grows(tf, x):
    shapes = [tf.TensorShape([None])]
    grown = tf.while_loop(lambda y: tf.size(y) < 10, lambda y: tf.concat([y, x], 0), [x], shapes)
    return tf.nest.flatten(grown)[0]


def cond_in_nested_loops(tf, x):
    def inner(j, y):
        return j + 1, tf.cond(positive(tf, y), lambda: y - x * 0.7, lambda: y + tf.cast(j, tf.float32))

    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, _: j <= i, inner, [0, y])[1]

    return tf.while_loop(lambda i, _: i < 3, outer, [0, x])[1]


def loop_in_a_cond(tf, x):
    return tf.cond(positive(tf, x), lambda: loop_with_an_invariant(tf, x), lambda: x)


def scan_with_tensor_arrays(tf, x):
    return tf.scan(lambda total, item: total * 0.5 + item, x)


def guarded_by_an_assertion(tf, x):
    with tf.control_dependencies([tf.assert_less(x, 100.0)]):
        return x * 2


@pytest.mark.parametrize(
    ("build", "regions"),
    [
        (cond_with_shared_work, 1),
        (conds_in_a_row_on_one_predicate, 2),
        (nested_conds, 2),
        (cond_on_a_constant, 0),
        (loop_with_an_invariant, 1),
        (loop_that_grows, 1),
        (cond_in_nested_loops, 3),
        (loop_in_a_cond, 2),
        (scan_with_tensor_arrays, 1),
        (guarded_by_an_assertion, 0),
    ],
)
def test_control_flow_becomes_regions(tf, tmp_path, build, regions):
    with v1_session(tf) as session:
        x = tf.placeholder(tf.float32, [3], "x")
        y = tf.identity(build(tf, x), "y")
        wanted = [session.run(y, {x: value}) for value in INPUTS]
        assert any(node.op == "Merge" for node in session.graph_def.node)
        (tmp_path / "model.pb").write_bytes(session.graph_def.SerializeToString())
    module = load(tmp_path / "model.pb", Selection(outputs=["y"]))
    verify(module)
    assert not any(isinstance(op, UnknownOp) for op in module.walk())
    assert sum(bool(op.regions) for op in module.entries[0].walk()) == regions
    for value, want in zip(INPUTS, wanted, strict=True):
        np.testing.assert_allclose(Interpreter(module).run({"x": value})["y"], want, rtol=1e-6)


def test_an_output_inside_a_loop_is_refused(tf, tmp_path):
    with v1_session(tf) as session:
        loop_with_an_invariant(tf, tf.placeholder(tf.float32, [3], "x"))
        (tmp_path / "model.pb").write_bytes(session.graph_def.SerializeToString())
    with pytest.raises(ConversionError, match="outside the loop"):
        load(tmp_path / "model.pb", Selection(outputs=["while/mul"]))


def save(tf, session, folder, inputs, outputs, **keywords):
    builder = tf.saved_model.Builder(str(folder))
    signatures = {"serving_default": tf.saved_model.predict_signature_def(inputs, outputs)}
    builder.add_meta_graph_and_variables(session, ["train"])
    builder.add_meta_graph(["serve"], signatures, **keywords)
    builder.save(as_text=folder.name == "text")


@pytest.mark.parametrize("name", ["binary", "text"])
def test_reference_variables_keep_their_state_and_their_order(tf, tmp_path, name):
    with v1_session(tf) as session:
        x = tf.placeholder(tf.float32, [3], "x")
        total = tf.get_variable("total", initializer=[1.0, 2.0, 3.0], use_resource=False)
        table = tf.get_variable("table", [200, 3], partitioner=tf.fixed_size_partitioner(3), use_resource=False)
        before = total * 1
        with tf.control_dependencies([before]):
            update = tf.cond(positive(tf, x), lambda: tf.assign_add(total, x), lambda: tf.assign(total, x))
        with tf.control_dependencies([update]):
            y = before * 100 + total.read_value() + tf.convert_to_tensor(table)[150]
        session.run(tf.global_variables_initializer())
        save(tf, session, tmp_path / name, {"x": x}, {"y": y})
        wanted = [session.run(y, {x: value}) for value in INPUTS]
    interpreter = Interpreter(load(tmp_path / name))
    np.testing.assert_allclose([interpreter.run({"x": value})["y"] for value in INPUTS], wanted, rtol=1e-6)


def test_the_init_op_fills_a_table_from_an_asset(tf, tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("cat\t7\ndog\t9\n")
    with v1_session(tf) as session:
        words = tf.placeholder(tf.string, [None])
        source = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, 0, tf.int64, 1)
        ids = tf.lookup.StaticHashTable(source, -1).lookup(words)
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["unused"], [1]), -1)
        assets = tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS)
        save(
            tf,
            session,
            tmp_path / "model",
            {"w": words},
            {"ids": ids},
            main_op=tf.tables_initializer(),
            assets_collection=assets,
        )
    vocabulary.unlink()
    module = load(tmp_path / "model")
    assert sum(op.name == "tf.LookupTableImportV2" for op in module.walk()) == 1
    assert Interpreter(module).run({"w": np.array([b"dog", b"eel", b"cat"], object)})["ids"].tolist() == [9, -1, 7]
