"""Training steps in LiteRT, with builtin operators alone, against the same steps in eager TensorFlow."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects.tf.optimizers import Apply
from litesmith.ir import registry
from support import training
from support.end_to_end import assert_same
from support.op_samples.sample import f32, floats, i32, positive
from support.training import exported, in_interpreter, in_litert, named

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def adam(kind):
    keras = pytest.importorskip("keras" if kind == "keras" else "tf_keras")
    return keras, (keras.optimizers.legacy if kind == "legacy" else keras.optimizers).Adam(3e-3)


@pytest.mark.parametrize("kind", ["keras", "tf_keras", "legacy"])
def test_a_convolutional_network_trains_for_50_steps(kind, tmp_path):
    keras, optimizer = adam(kind)
    got, want = training.losses(keras, training.classifier, optimizer, 50, tmp_path)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)
    assert got[48] < got[0] / 4  # The same batch.


@pytest.mark.parametrize(
    ("network", "kind"), [("encoder_decoder", "tf_keras"), ("volumes", "keras"), ("text", "keras")]
)
def test_other_networks_train(network, kind, tmp_path):
    keras, optimizer = adam(kind)
    got, want = training.losses(keras, getattr(training, network), optimizer, 5, tmp_path)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-5)


def assert_follows(tf, path, function, specs, calls, state=(), tolerance=1e-5):
    """Makes the calls in the interpreter, in LiteRT and eagerly, and returns the names of the file's operators."""
    exported(path, function, specs, list(state))
    interpreted, (converted, ops) = in_interpreter(path), in_litert(path)
    for arrays in calls:
        want = function(*map(tf.constant, arrays))
        for got in (interpreted(**named(arrays)), converted(**named(arrays))):
            assert_same([got[name] for name in want], list(want.values()), list(want), tolerance)
    return ops


SCALARS = {"lr_power": -0.4, "global_step": np.int64(3), "l1": 0.3, "epsilon": 0.01, "beta1_power": 0.6, "rho": 0.9}


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_every_optimizer_op(tf, is_sparse, tmp_path):
    from tensorflow.python.framework import op_def_registry

    steps = {}
    for kind in registry.defined_ops("tf"):
        if issubclass(kind, Apply) and kind.is_sparse == is_sparse:
            op = op_def_registry.get(kind.name.removeprefix("tf."))
            flags = {a.name: not a.default_value.b for a in op.attr if a.type == "bool" and a.name != "use_locking"}
            for attrs in [{}, flags][: 1 + bool(flags)]:
                slots = {a.name: positive(5, 3) for a in op.input_arg if a.type == tf.resource.as_datatype_enum}
                slots |= {name: floats(5, 3) / 9 for name in ("var", "m", "mg", "linear") if name in slots}
                steps[op.name + "_flipped" * bool(attrs)] = op, attrs, {n: tf.Variable(v) for n, v in slots.items()}
    assert {op.name for op, _, _ in steps.values()} == {
        name for name in dir(tf.raw_ops) if name.startswith("ResourceSparseApply" if is_sparse else "ResourceApply")
    }

    def step(gradient, indices):
        for op, attrs, slots in steps.values():
            given = {"grad": gradient, "delta": gradient, "indices": indices} | {n: v.handle for n, v in slots.items()}
            scalars = {a.name: SCALARS.get(a.name, 0.2 + 0.05 * i) for i, a in enumerate(op.input_arg)}
            getattr(tf.raw_ops, op.name)(**{name: given.get(name, scalars[name]) for name in scalars}, **attrs)
        return {f"{key}_{name}": v.read_value() for key, (_, _, slots) in steps.items() for name, v in slots.items()}

    rows = [[3, 0], [4, 1, 4, 4, 0, 1], [2]] if is_sparse else [range(5)] * 2
    state = [variable for _, _, slots in steps.values() for variable in slots.values()]
    specs = [((None, 3), "float32"), ((None,), "int32")]
    ops = assert_follows(tf, tmp_path, step, specs, [(floats(len(each), 3), i32(each)) for each in rows], state)
    assert ("WHILE" in ops) == is_sparse


def test_updates_of_distinct_rows_need_no_loop(tf, tmp_path):
    table, squares = tf.Variable(floats(5, 3)), tf.Variable(positive(5, 3))

    def step(ids, values):
        rows, places = tf.unique(ids)
        gradient = tf.math.unsorted_segment_sum(values, places, tf.size(rows))
        tf.raw_ops.ResourceSparseApplyAdagrad(
            var=table.handle, accum=squares.handle, lr=0.1, grad=gradient, indices=rows
        )
        table.scatter_mul(tf.IndexedSlices(values, ids))
        squares.scatter_div(tf.IndexedSlices(tf.abs(values), ids))
        return {"table": table.read_value(), "squares": squares.read_value()}

    calls = [(i32([4, 1, 4]), floats(3, 3)), (i32([0]), floats(1, 3))]
    specs = [((None,), "int32"), ((None, 3), "float32")]
    assert "WHILE" not in assert_follows(tf, tmp_path, step, specs, calls, [table, squares])


def gradients_of(tf, function):
    def gradients(*arrays):
        with tf.GradientTape() as tape:
            tape.watch(arrays)
            y = tf.sin(function(*arrays))
        return {f"d{index}": tf.convert_to_tensor(each) for index, each in enumerate(tape.gradient(y, arrays))}

    return gradients


def test_a_dynamic_size_may_turn_out_to_broadcast(tf, tmp_path):
    def function(x, y):
        return tf.where(x > y, x * y, y) + tf.maximum(x, y[0]) - tf.math.squared_difference(y, x) / (2 + y * y)

    shapes = [((2, 3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((1, 3, 1), (1, 4)), ((1, 1, 1), (1, 1))]
    specs = [((None,) * 3, "float32"), ((None,) * 2, "float32")]
    calls = [(floats(*x), floats(*y)) for x, y in shapes]
    assert "WHERE" not in assert_follows(tf, tmp_path, gradients_of(tf, function), specs, calls)


def test_gradients_of_moves_with_dynamic_sizes(tf, tmp_path):
    def function(x):
        x = tf.pad(tf.concat([x[:, ::-2], x[:, 1:], tf.tile(x, [1, 2, 1])], 1), [[0, 0], [2, 1], [1, 0]], "REFLECT")
        x = tf.image.resize(tf.gather(x, [3, 0, 3], axis=1)[..., None], [5, 2], antialias=True)
        return tf.broadcast_to(tf.reduce_mean(x, [0, 2])[-1], [2]) * tf.reduce_max(tf.cumsum(x, 1))

    calls = [(floats(2, 5, 3),), (floats(1, 2, 4),)]
    assert_follows(tf, tmp_path, gradients_of(tf, function), [((None,) * 3, "float32")], calls)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_gradients_of_convolutions_with_every_size_dynamic(tf, padding, tmp_path):
    def function(x, depthwise, filter):
        x = tf.nn.depthwise_conv2d(x, depthwise, [1, 2, 2, 1], padding)
        return tf.nn.conv2d(x, filter, [1, 2], padding) / 9

    filters = floats(3, 2, 2, 2), floats(2, 3, 4, 3)
    specs = [((None,) * 4, "float32"), *((each.shape, "float32") for each in filters)]
    calls = [(floats(2, 7, 8, 2), *filters), (floats(1, 6, 11, 2), *filters)]
    assert_follows(tf, tmp_path, gradients_of(tf, function), specs, calls)


def test_gradients_of_channels_first_layers(tf, tmp_path):
    """TensorFlow's CPU kernels are channels-last, so the reference transposes."""

    def layers(layout):
        def function(x, filter, scale):
            x = tf.transpose(x, [0, 3, 1, 2]) if layout == "NCHW" else x
            x = tf.nn.conv2d(x, filter, 2, "SAME", layout)
            x = tf.compat.v1.nn.fused_batch_norm(x, scale, scale, data_format=layout)[0]
            return tf.nn.avg_pool2d(tf.nn.max_pool2d(x, (2, 3), 1, "SAME", layout), (3, 2), 2, "SAME", layout)

        return gradients_of(tf, function)

    arrays = floats(2, 7, 9, 2), floats(3, 2, 2, 3), floats(3)
    specs = [((None, 7, 9, 2), "float32"), *((each.shape, "float32") for each in arrays[1:])]
    want, path = layers("NHWC")(*map(tf.constant, arrays)), exported(tmp_path, layers("NCHW"), specs, [])
    for got in (in_interpreter(path)(**named(arrays)), in_litert(path)[0](**named(arrays))):
        assert_same([got[name] for name in want], list(want.values()), list(want), 2e-5)


def test_gradients_of_nested_branches(tf, tmp_path):
    def function(x):
        def inner():
            return tf.cond(x[0, 1] > 0, lambda: tf.exp(x) * x, lambda: tf.cos(x * 2)[::-1])

        return tf.cond(x[0, 0] > 0, lambda: tf.tanh(x * x) * x, inner)

    calls = [(f32([[1, 0.5]]),), (f32([[-1, 0.5], [2, 1]]),), (f32([[-1, -0.5], [2, 1], [0, 3]]),), (f32([[2, 1]]),)]
    assert "IF" in assert_follows(tf, tmp_path, gradients_of(tf, function), [((None, 2), "float32")], calls)


def test_save_and_restore_name_the_signatures_to_leave_out(tf, tmp_path):
    module, path = tf.Module(), [tf.TensorSpec([], tf.string)]
    module.weights = weights = [tf.Variable(1.0), tf.Variable(2.0)]

    @tf.function(input_signature=path, autograph=False)
    def save(file):
        tf.raw_ops.Save(filename=file, tensor_names=["0", "1"], data=[each.read_value() for each in weights])
        return file

    @tf.function(input_signature=path, autograph=False)
    def restore(file):
        for index, each in enumerate(weights):
            each.assign(tf.raw_ops.Restore(file_pattern=file, tensor_name=str(index), dt=tf.float32))
        return file

    train = tf.function(lambda x: weights[0].assign_add(x) * weights[1], [tf.TensorSpec([])], autograph=False)
    tf.saved_model.save(module, tmp_path, signatures={"save": save, "restore": restore, "train": train})
    with pytest.raises(litesmith.ConversionError) as refusal:
        litesmith.convert(tmp_path)
    [problem] = refusal.value.problems
    assert problem.message.startswith("Restore and Save in the signatures 'restore' and 'save' cannot be converted")
    assert problem.hint.startswith("leave out 'restore' and 'save' with --signature train, and read and set")
    assert litesmith.convert(tmp_path, signatures=["train"]).report.check.status == "passed"
