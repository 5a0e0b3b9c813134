"""TensorFlow 2's SavedModels and checkpoints, held against eager TensorFlow."""

import shutil

import numpy as np
import pytest

from litesmith.dialects.nodedef.decoding import decode_dtype, decode_tensor
from litesmith.dialects.nodedef.encoding import encode_tensor
from litesmith.errors import ConversionError, UsageError
from litesmith.formats.tensorflow import op_signatures, protos
from litesmith.formats.tensorflow.checkpoint import Checkpoint
from litesmith.importers import InputSpec, Selection, load
from litesmith.ir import Dense
from litesmith.runtime.interpreter import Interpreter

pytestmark = pytest.mark.slow
X = np.array([[1, -2, 3]], np.float32)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="module")
def saved(tf, tmp_path_factory):
    """A model with three signatures, and the folder that it was saved to."""
    folder = tmp_path_factory.mktemp("saved")
    (folder / "words.txt").write_text("cat\ndog\n")
    spec = [tf.TensorSpec([None, 3], tf.float32, "x")]

    class Model(tf.Module):
        def __init__(self):
            self.w = tf.Variable(np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32))
            self.count = tf.Variable(5.0)
            source = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
            self.words = tf.lookup.StaticHashTable(source, -1)
            self.scores = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
            self.scores.insert(tf.constant([1], tf.int64), [0.5])

        @tf.function
        def layer(self, x):
            return tf.nn.relu(tf.matmul(x, self.w, name="product"), name="hidden")

        @tf.function(input_signature=spec)
        def predict(self, x):
            with tf.name_scope("block"):
                y = self.layer(x)
            y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y @ self.w), [0, y])[1]
            y = tf.switch_case(tf.cast(x[0, 0], tf.int32), [lambda: y, lambda: -y])
            return {f"output_{i}": y + i for i in (10, 2)}

        @tf.function(input_signature=spec)
        def step(self, x):
            before = self.count.read_value()
            self.count.assign_add(tf.reduce_sum(x))
            return {"y": before * 100 + self.count}

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
        def look_up(self, words):
            return {"scores": self.scores.lookup(self.words.lookup(words))}

    model = Model()
    signatures = {"serving_default": model.predict, "step": model.step, "look_up": model.look_up}
    tf.saved_model.save(model, str(folder / "model"), signatures, tf.saved_model.SaveOptions(save_debug_info=True))
    return model, folder / "model"


def test_signatures_compute_what_eager_tensorflow_does(saved):
    model, folder = saved
    module = load(folder)
    assert [entry.signature_key for entry in module.entries] == ["serving_default", "look_up", "step"]
    assert module.entries[0].output_names == ["output_2", "output_10"]
    interpreter = Interpreter(module)
    for x in (X, X * 0):
        got = interpreter.run({"x": x})
        for name, want in model.predict.python_function(x).items():
            np.testing.assert_allclose(got[name], want, rtol=1e-5)
    assert [interpreter.run({"x": X}, "step")["y"] for _ in range(2)] == [507, 709]
    words = np.array([b"dog", b"cat", b"eel"], object)
    assert interpreter.run({"words": words}, "look_up")["scores"].tolist() == [0.5, 0, 0]


def test_a_signature_takes_only_the_state_that_it_needs(saved):
    module = load(saved[1], Selection(signatures=["step"]))
    assert [function.signature_key for function in module.functions] == ["step"]
    with pytest.raises(UsageError, match="no signature named 'stop'"):
        load(saved[1], Selection(signatures=["stop"]))


def test_a_cut_reaches_into_functions(saved):
    model, folder = saved
    only = ["serving_default"]
    head = load(folder, Selection([InputSpec("x", (1, 3))], ["block/product"], only))
    assert head.entries[0].body.results[0].shape == (1, 3)
    np.testing.assert_allclose(Interpreter(head).run({"x": X})["block/product"], X @ model.w.numpy(), rtol=1e-6)
    middle = load(folder, Selection([InputSpec("block/product")], ["block/hidden"], only))
    assert middle.entries[0].input_names == ["block/product"]
    assert Interpreter(middle).run({"block/product": X})["block/hidden"].tolist() == [[1, 0, 3]]
    with pytest.raises(UsageError, match="inside a loop"):
        load(folder, Selection((), ["while/matmul"], only))
    with pytest.raises(UsageError, match="'look_up' does not compute"):
        load(folder, Selection((), ["block/product"]))


def test_nodes_know_the_line_that_made_them(saved):
    product = next(op for op in load(saved[1]).walk() if op.location.name == "block/product")
    first = product.location.frames[0]
    assert first.file == __file__
    with open(__file__) as source:
        assert 'name="product"' in source.readlines()[first.line - 1]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("saved_model.pb", lambda data: data[: len(data) // 2], "truncated or damaged"),
        ("variables/variables.index", lambda data: data[:-5], "index is truncated or damaged"),
        ("variables/variables.index", lambda data: b"\1" + data[1:], "index is truncated or damaged"),
        ("variables/variables.data-00000-of-00001", lambda data: data[:4], "truncated"),
        ("variables/variables.data-00000-of-00001", lambda data: bytes(len(data)), "does not match its checksum"),
        ("variables/variables.data-00000-of-00001", None, "weights cannot be read"),
        ("assets/words.txt", None, "cannot be read"),
    ],
)
def test_a_damaged_file_is_named(saved, tmp_path, file, damage, message):
    path = shutil.copytree(saved[1], tmp_path / "model") / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ConversionError, match=message) as caught:
        for op in load(tmp_path / "model").walk():
            (op.attrs.get("initial_value") or Dense.of(0)).array()
    assert str(tmp_path) in str(caught.value)


def test_a_second_key_for_the_same_endpoint_is_dropped(tf, tmp_path):
    model = tf.Module()
    model.w = tf.Variable(2.0)
    spec = [tf.TensorSpec([1], tf.float32, "x")]
    double, triple = (tf.function(lambda x, k=k: x * model.w + k, input_signature=spec) for k in (0.0, 1.0))
    for name, serve, keys in (("same", double, ["serving_default"]), ("other", triple, ["serving_default", "serve"])):
        tf.saved_model.save(model, str(tmp_path / name), {"serving_default": double, "serve": serve})
        assert [entry.signature_key for entry in load(tmp_path / name).entries] == keys
    assert load(tmp_path / "same", Selection(signatures=["serve"])).entries[0].signature_key == "serve"


def arrays_of_each_type(tf):
    types = (
        "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool complex64 complex128"
    )
    arrays = {name: tf.cast([[0, 1, 2], [3, 100, 5]], name).numpy() for name in types.split()}
    return arrays | {"strings": np.array([b"", b"a\0b", b"x" * 300], object), "empty": np.zeros((0, 2), np.float32)}


def test_a_checkpoint_of_several_shards_is_read(tf, tmp_path):
    arrays = arrays_of_each_type(tf) | {f"filler/{i:04}" + "x" * 300: np.float32(i) for i in range(1000)}
    shards = [str(tmp_path / f"part{i}") for i in range(2)]
    for index, shard in enumerate(shards):
        names = list(arrays)[index::2]
        tensors = [tf.constant(arrays[name]) for name in names]
        tf.raw_ops.SaveV2(prefix=shard, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors)
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=shards, destination_prefix=str(tmp_path / "all"))
    checkpoint = Checkpoint(tmp_path / "all")
    for name, want in arrays.items():
        stored = checkpoint.tensor(name)
        np.testing.assert_array_equal(stored.read(decode_dtype(stored.data_type).numpy), want, strict=True)


def test_tensors_are_decoded_and_encoded_as_tensorflow_does(tf):
    for array in arrays_of_each_type(tf).values():
        for want in (array, np.broadcast_to(array.ravel()[-1:], (4,))) if array.size else (array,):
            given = tf.make_tensor_proto(want[:1] if 0 in want.strides else want, shape=want.shape)
            dense = decode_tensor(protos.parse("TensorProto", given.SerializeToString()))
            np.testing.assert_array_equal(dense.array(), want, strict=True)
            encoded = protos.new("TensorProto", **encode_tensor(dense)).SerializeToString()
            np.testing.assert_array_equal(tf.io.parse_tensor(encoded, tf.as_dtype(want.dtype)), want)


def test_the_table_of_op_signatures_is_tensorflows(tf):
    from tensorflow.python.framework import op_def_registry

    with open(op_signatures.TABLE_PATH) as table:
        names = [line.partition(";")[0] for line in table if not line.startswith("#")]
    assert len(names) > 1000
    for name in names:
        want = op_signatures.from_op_def(op_def_registry.get(name))
        assert op_signatures.signature_of(name)._replace(derived_attrs=frozenset()) == want


@pytest.mark.slow
def test_the_graph_with_the_given_tags_is_converted(tmp_path):
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter as LiteRT

    from litesmith.compat.converter import TFLiteConverter

    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(tmp_path / "model"))
    for tags, factor in ((["serve"], 2), (["serve", "gpu"], 3)):
        with v1.Session(graph=tf.Graph()) as session:
            x = v1.placeholder(tf.float32, [1])
            signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": x * factor})}
            if factor == 2:
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save()

    def factor_for(tags):
        model = TFLiteConverter.from_saved_model(str(tmp_path / "model"), tags=tags).convert()
        return LiteRT(model_content=model).get_signature_runner()(x=np.ones(1, "f4"))["y"]

    assert (factor_for(None), factor_for(["gpu", "serve"])) == (2, 3)
    with pytest.raises(UsageError, match="gpu,serve"):
        factor_for(["train"])


def test_a_model_without_a_saver_finds_its_values_by_the_object_graph(tf, tmp_path):
    model = tf.Module()
    model.unused = tf.Variable(9.0)
    model.layers = [{"w": tf.Variable(X * n, name="same")} for n in (2, 3)]
    model.scores = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    model.scores.insert(tf.constant([1], tf.int64), [0.5])
    offset = tf.constant([4.0, 5.0, 6.0])

    @tf.function(input_signature=[tf.TensorSpec([1, 3], tf.float32, "x")])
    def predict(x):
        return {"y": x * model.layers[1]["w"] + offset - model.layers[0]["w"] + model.scores[tf.cast(x, tf.int64)]}

    tf.saved_model.save(model, str(tmp_path), predict, tf.saved_model.SaveOptions(experimental_skip_saver=True))
    assert b"RestoreV2" not in (tmp_path / "saved_model.pb").read_bytes()
    np.testing.assert_allclose(Interpreter(load(tmp_path)).run({"x": X})["y"], predict(X)["y"])
