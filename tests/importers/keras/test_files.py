"""Files that no Keras of today writes: old versions, other back ends, and damaged ones. They are made by hand."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from litesmith import ConversionError
from litesmith.importers import InputSpec, Selection, load
from support.end_to_end import assert_same, imported

RNG = np.random.default_rng(0)
DENSE = {"units": 2, "activation": "linear"}
KERNEL = np.float32([[1, 2], [3, 4], [5, 6]])


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def write_h5(path, layers, weights, *, version="2.2.4", backend="tensorflow", ending=":0", **storage):
    """A Sequential of `(class, config)` pairs, whose layers are named l0, l1 and so on."""
    entries = [{"class_name": kind, "config": {"name": f"l{i}", **config}} for i, (kind, config) in enumerate(layers)]
    with h5py.File(path, "w") as file:
        file.attrs.update(
            model_config=json.dumps({"class_name": "Sequential", "config": entries}), keras_version=version
        )
        if backend:
            file.attrs["backend"] = backend
        for index, arrays in enumerate(weights):
            group = file.create_group(f"model_weights/l{index}")
            group.attrs["weight_names"] = [f"w{number}{ending}" for number in range(len(arrays))]
            for number, array in enumerate(arrays):
                group.create_dataset(f"w{number}{ending}", data=array, **storage)
    return path


def dense_h5(path, kernel=KERNEL, shape=(None, 3), **storage):
    return write_h5(path, [("Dense", DENSE | {"batch_input_shape": shape, "use_bias": False})], [[kernel]], **storage)


def dense_archive(path, compression=zipfile.ZIP_STORED, config=None):
    inputs = {"class_name": "InputLayer", "config": {"name": "x", "batch_shape": [None, 3]}}
    dense = {"module": "keras.layers", "class_name": "Dense", "config": {"name": "y", "use_bias": False}}
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["layers\\dense/vars/0"] = KERNEL
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(
            "config.json", config or json.dumps({"class_name": "Sequential", "config": {"layers": [inputs, dense]}})
        )
        archive.write(path.with_suffix(".h5"), "model.weights.h5")
    return path


@pytest.mark.parametrize(
    "write",
    [
        dense_archive,
        lambda path: dense_archive(path, zipfile.ZIP_DEFLATED),
        lambda path: dense_h5(path, compression="gzip"),
        lambda path: dense_h5(path, KERNEL.astype(">f4")),
        lambda path: dense_h5(path, KERNEL.astype(np.float16)),
    ],
    ids=["backslashes", "deflated", "gzip", "big-endian", "float16"],
)
def test_ways_to_store_weights(tmp_path, write):
    assert_same(imported(write(tmp_path / "model.keras"))([np.float32([[1, 0, -1]])]), [np.float32([[-4, -4]])])


def test_a_flipped_bit_in_the_weights_is_noticed(tmp_path):
    path = dense_archive(tmp_path / "model.keras")
    path.write_bytes(path.read_bytes().replace(KERNEL.tobytes(), (KERNEL * 2).tobytes()))
    with pytest.raises(ConversionError, match="do not match their checksum"):
        load(path)


@pytest.mark.parametrize("write", [dense_archive, dense_h5])
def test_every_truncation_is_refused_cleanly(tmp_path, write):
    path = write(tmp_path / "model.keras")
    data = path.read_bytes()
    for length in range(8, len(data), len(data) // 20):
        path.write_bytes(data[:length])
        with pytest.raises(ConversionError):
            load(path)


@pytest.mark.parametrize(
    "config", ["{", "[]", '{"class_name": "Functional", "config": {}}', '{"class_name": "Sequential", "config": []}']
)
def test_a_damaged_configuration(tmp_path, config):
    with pytest.raises(ConversionError, match="the Keras file cannot be read"):
        load(dense_archive(tmp_path / "model.keras", config=config))


@pytest.mark.parametrize(
    "value", [{"class_name": "__tuple__"}, {"class_name": "__numpy__", "config": {"value": 300, "dtype": "int8"}}]
)
def test_a_damaged_value_names_its_layer(tmp_path, value):
    with pytest.raises(ConversionError, match="at node 'l0'"):
        load(write_h5(tmp_path / "model.h5", [("ReLU", {"batch_input_shape": (None, 3), "max_value": value})], []))


@pytest.mark.parametrize(
    ("kind", "config", "cause"),
    [
        ("Split", {"indices_or_sections": 2**63 - 1}, "results of one op"),
        ("ArraySplit", {"indices_or_sections": 2**40}, "results of one op"),
        ("Unstack", {"num": 2**31 - 1}, "results of one op"),
        ("Diff", {"n": 65536}, "repetitions of one op"),
        ("Diff", {"axis": 2**31 - 1}, "out of range"),
        ("Repeat", {"repeats": [1, 2**31, 1], "axis": 1}, "elements in a table"),
    ],
)
def test_a_number_that_would_take_all_the_memory_is_refused(tmp_path, kind, config, cause):
    with pytest.raises(ConversionError, match=f"{cause}.*\n  at node 'y'"):
        load(archive_of_one_op(tmp_path, kind, config, {}))


def test_a_keyword_that_is_no_name(tmp_path):
    with pytest.raises(ConversionError, match="a keyword that is no name"):
        load(archive_of_one_op(tmp_path, "Diff", {}, [[1, 2]]))


def archive_of_one_op(folder, kind, config, kwargs):
    inputs = {"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_shape": [2, 3]}}
    x = {"class_name": "__keras_tensor__", "config": {"keras_history": ["x", 0, 0]}}
    op = {"module": "keras.src.ops.numpy", "class_name": kind, "name": "y", "config": {"name": "y", **config}}
    layers = [inputs | {"inbound_nodes": []}, op | {"inbound_nodes": [{"args": [x], "kwargs": kwargs}]}]
    model = {"layers": layers, "input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0]}
    return dense_archive(folder / "model.keras", config=json.dumps({"class_name": "Functional", "config": model}))


def test_an_input_that_is_no_layer(tmp_path):
    ref = {"class_name": "__keras_tensor__", "config": {"keras_history": ["x", 0, 0]}}
    config = {"class_name": "Functional", "config": {"layers": [], "input_layers": ref, "output_layers": ref}}
    with pytest.raises(ConversionError, match="are none of its layers"):
        load(dense_archive(tmp_path / "model.keras", config=json.dumps(config)))


def test_weights_that_do_not_fit_name_their_layer(tmp_path):
    with pytest.raises(ConversionError, match="at node 'l0'"):
        load(dense_h5(tmp_path / "model.h5", shape=(None, 4)))
    with pytest.raises(ConversionError, match="has 1 weights for this layer, where its configuration needs 2"):
        load(write_h5(tmp_path / "model.h5", [("Dense", DENSE | {"batch_input_shape": (None, 3)})], [[KERNEL]]))


def test_namesakes_of_built_in_classes_and_functions_are_refused(tmp_path):
    first = {"batch_input_shape": (None, 3)}
    with pytest.raises(ConversionError, match="the layer class Attention is not supported"):
        load(write_h5(tmp_path / "model.h5", [("Attention", first)], [[KERNEL]]))
    with pytest.raises(ConversionError, match="the activation 'Addons>gelu' is not one of Keras's own"):
        load(write_h5(tmp_path / "model.h5", [("Activation", first | {"activation": "Addons>gelu"})], []))


def test_an_input_shape_that_the_file_lacks_is_asked_for(tmp_path):
    path = dense_h5(tmp_path / "model.h5", shape=None)
    with pytest.raises(ConversionError, match="--input l0_input="):
        load(path)
    (function,) = load(path, Selection([InputSpec("l0_input", (5, 3))])).entries
    assert function.body.results[0].shape == (5, 2)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_weights_in_other_files_are_refused(tmp_path, way):
    other, path, name = dense_h5(tmp_path / "other.h5"), dense_h5(tmp_path / "model.h5"), "model_weights/l0/w0:0"
    with h5py.File(path, "a") as file:
        del file[name]
        if way == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif way == "storage":
            file.create_dataset(name, (3, 2), np.float32, external=[(str(other), 0, 24)])
        else:
            layout = h5py.VirtualLayout((3, 2), np.float32)
            layout[:] = h5py.VirtualSource(other, name, (3, 2))
            file.create_virtual_dataset(name, layout)
    with pytest.raises(ConversionError, match="refers to data in another file"):
        load(path)


@pytest.mark.slow
@pytest.mark.parametrize("theano", [False, True])
def test_keras1_convolutions(tmp_path, theano):
    """Theano convolves where TensorFlow correlates, and "th" ordering puts a kernel's filters first."""
    tf = pytest.importorskip("tensorflow")
    kernel, bias, x = normal(3, 2, 2, 4), normal(4), normal(1, 2, 6, 5)
    config = {"batch_input_shape": (None, 2, 6, 5), "dim_ordering": "th", "activation": "relu"}
    layers = [
        ("Convolution2D", config | {"nb_filter": 4, "border_mode": "valid", "subsample": (2, 1), "bias": True}),
        ("MaxPooling2D", {"pool_size": (2, 2), "strides": (1, 1), "border_mode": "valid", "dim_ordering": "th"}),
    ]
    stored = (kernel[::-1, ::-1] if theano else kernel).transpose(3, 2, 0, 1)
    path = write_h5(
        tmp_path / "m.h5", layers, [[stored, bias]], version="1.2.2", backend=None, ending="" if theano else ":0"
    )
    wanted = tf.nn.max_pool(
        tf.nn.relu(tf.nn.conv2d(x.transpose(0, 2, 3, 1), kernel, (2, 1), "VALID") + bias), 2, 1, "VALID"
    )
    assert_same(imported(path)([x]), [tf.transpose(wanted, (0, 3, 1, 2))])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "CuDNNLSTM", "CuDNNGRU"])
def test_old_recurrent_weights(tmp_path, kind):
    """Keras 2 still has the code that turns these into its own."""
    keras = pytest.importorskip("tf_keras")
    from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading

    x, gates, is_cudnn = normal(2, 4, 3), 4 if "LSTM" in kind else 3, "CuDNN" in kind
    if is_cudnn:
        weights = [normal(3, 2 * gates), normal(2, 2 * gates), normal(4 * gates)]
        config, options = {"units": 2, "return_sequences": False}, {}
    else:
        weights = [normal(*shape) for _ in range(gates) for shape in ((3, 2), (2, 2), (2,))]
        config = {"output_dim": 2, "activation": "tanh", "inner_activation": "hard_sigmoid"}
        options = {"recurrent_activation": "hard_sigmoid"} | ({"reset_after": False} if kind == "GRU" else {})
    version = "2.2.4" if is_cudnn else "1.2.2"
    path = write_h5(
        tmp_path / "m.h5", [(kind, config | {"batch_input_shape": (None, 4, 3)})], [weights], version=version
    )
    layer = getattr(keras.layers, kind.removeprefix("CuDNN"))(2, **options)
    layer.build(x.shape)
    layer.set_weights(preprocess_weights_for_loading(layer, weights, version[0]))
    assert_same(imported(path)([x]), [layer(x)])


def test_raw_ops_with_constants(tmp_path):
    node = {"name": "mean", "op": "Mean", "attr": {"T": {"type": "DT_FLOAT"}, "keep_dims": {"b": True}}}
    layers = [
        ("InputLayer", {"batch_input_shape": (None, 2)}),
        ("TensorFlowOpLayer", {"node_def": node, "constants": {"1": [0]}}),
    ]
    assert_same(imported(write_h5(tmp_path / "m.h5", layers, []))([KERNEL]), [np.float32([[3, 4]])])


def up_sampling_h5(path, version, *first_layers):
    """Doubles the width of a 1 x 2 image. A convolution before it changes nothing."""
    size = {"batch_input_shape": (None, 1, 2, 1), "size": (1, 2), "interpolation": "bilinear"}
    weights = [[np.ones((1, 1, 1, 1), np.float32)] * (kind == "Conv2D") for kind, _ in first_layers]
    return write_h5(path, [*first_layers, ("UpSampling2D", size)], weights, version=version)


def old_input(**config):
    return "InputLayer", {"batch_input_shape": (None, 1, 2, 1), "sparse": False, **config}


def old_convolution(**initializer):
    config = {"filters": 1, "kernel_size": (1, 1), "strides": (1, 1), "padding": "valid", "activation": "linear"}
    return "Conv2D", config | {"use_bias": False, "kernel_initializer": {"class_name": "Ones", "config": initializer}}


@pytest.mark.parametrize(
    ("version", "first_layers", "wanted"),
    [
        ("2.2.4", [], [0, 2, 4, 4]),
        ("2.3.1", [], [0, 2, 4, 4]),
        ("2.2.4-tf", [old_input(), old_convolution(dtype="float32")], [0, 2, 4, 4]),
        ("2.2.4-tf", [old_input(ragged=False), old_convolution(dtype="float32")], [0, 1, 3, 4]),
        ("2.2.4-tf", [old_input(), old_convolution()], [0, 1, 3, 4]),
        ("2.3.0-tf", [], [0, 1, 3, 4]),
    ],
    ids=["Keras 2.2.4", "Keras 2.3.1", "TensorFlow 1.14", "TensorFlow 1.15", "TensorFlow 2.0", "TensorFlow 2.2"],
)
def test_bilinear_up_sampling_follows_the_release(tmp_path, version, first_layers, wanted):
    run = imported(up_sampling_h5(tmp_path / "m.h5", version, *first_layers))
    assert_same(run([np.float32([0, 4]).reshape(1, 1, 2, 1)]), [np.float32(wanted).reshape(1, 1, 4, 1)])


def test_bilinear_up_sampling_of_an_unknown_release_is_refused(tmp_path):
    with pytest.raises(ConversionError, match="does not say which side of that it is from"):
        load(up_sampling_h5(tmp_path / "m.h5", "2.2.4-tf"))


MASKING = "Masking", {"batch_input_shape": (None, 3, 1), "mask_value": 0.0}
PADDED = np.float32([[[1], [0], [2]]])


@pytest.mark.parametrize(("version", "wanted"), [("2.2.4", 3), ("2.3.1", 3), ("2.2.4-tf", 0)])
def test_masked_steps_of_a_bidirectional_follow_the_release(tmp_path, version, wanted):
    """Each half adds up its inputs. Standalone Keras repeats the last output, and tf.keras gives 0."""
    config = {"name": "rnn", "units": 1, "activation": "linear", "use_bias": False, "return_sequences": True}
    both = "Bidirectional", {"layer": {"class_name": "SimpleRNN", "config": config}, "merge_mode": "sum"}
    path = write_h5(tmp_path / "m.h5", [MASKING, both], [[], [np.ones((1, 1), np.float32)] * 4], version=version)
    assert imported(path)([PADDED])[0].ravel().tolist() == [4, wanted, 5]


@pytest.mark.parametrize(("version", "wanted"), [("2.3.1", 1.5), ("2.3.0-tf", 1), ("2.4.0", None), ("2.6.0", 1.5)])
def test_the_mask_through_a_relu_follows_the_release(tmp_path, version, wanted):
    layers = [MASKING, ("ReLU", {"max_value": None}), ("GlobalAveragePooling1D", {})]
    path = write_h5(tmp_path / "m.h5", layers, [], version=version)
    if wanted is None:
        with pytest.raises(ConversionError, match="both call their Keras"):
            load(path)
    else:
        assert imported(path)([PADDED])[0].item() == wanted


def test_an_activation_that_its_keras_did_not_have_is_the_users(tmp_path):
    layers = [("Activation", {"batch_input_shape": (None, 3), "activation": "gelu"})]
    with pytest.raises(ConversionError, match="the activation 'gelu' is not one of Keras's own"):
        load(write_h5(tmp_path / "m.h5", layers, [], version="2.3.1"))


def test_a_window_that_theano_pads_in_its_own_way_is_refused(tmp_path):
    kind, config = old_convolution()
    config |= {"batch_input_shape": (None, 4, 4, 1), "kernel_size": (3, 3), "strides": (2, 2), "padding": "same"}
    with pytest.raises(ConversionError, match="Theano pads this window"):
        load(write_h5(tmp_path / "m.h5", [(kind, config)], [[normal(3, 3, 1, 1)]], backend="theano"))


@pytest.mark.parametrize(("version", "wanted"), [("3.13.2", 1), ("3.14.0", 1.5)])
@pytest.mark.parametrize("dtype", ["float64", "mixed_float16"])
def test_the_mask_through_a_cast_follows_the_release(tmp_path, version, wanted, dtype):
    layers = [MASKING, ("ELU", {"alpha": 1.0, "dtype": dtype}), ("GlobalAveragePooling1D", {"dtype": dtype})]
    layers = [(kind, config | {"trainable": True}) for kind, config in layers]
    assert imported(write_h5(tmp_path / "m.h5", layers, [], version=version))([PADDED])[0].item() == wanted
