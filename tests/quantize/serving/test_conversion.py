"""Whole quantizations for serving, through the Python interface."""

import tracemalloc
import zlib

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder, fake_quant
from litesmith.dialects.tf.xla import serialize_calls
from litesmith.errors import CheckError, ConversionError, UsageError
from litesmith.exporters.tensorflow import write_saved_model
from litesmith.importers import load
from litesmith.ir import Block, Dense, Function, Module, Return, Type, dtypes
from litesmith.ir.text import parse
from litesmith.ir.verifier import verify
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.options import METHODS
from litesmith.quantize.quantizer import Quantizer
from litesmith.quantize.serving.backend import ServingBackend
from litesmith.quantize.serving.dumps import read_dumps
from litesmith.quantize.serving.hlo_passes import wrap_in_calls
from litesmith.quantize.serving.options import ServingOptions
from litesmith.quantize.serving.xla import use_xla_products
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.metrics import snr_db
from support.serving_models import FORMS, MODELS, Net, conv_net, mlp, samples_for

TELLING_OP = {"tf": "tf.Cast", "xla": "tf.Xla", "uniform": "tf.UniformQuantized", "stablehlo": "tf.XlaCallModule"}


def quantizer(module, options, serving):
    return Quantizer(ServingBackend(module, options, serving), module)


def quantized(module, op_set="xla", mode="int8", *, serving=None, **options):
    options = {"calibration": samples_for(module, 16, 0)} | options
    return quantizer(module, QuantizeOptions(mode, **options), ServingOptions(op_set, min_weights=0, **serving or {}))


def written(module, folder):
    folder.mkdir(exist_ok=True)
    write_saved_model(module, folder)
    return folder


def closeness(module, other, batch=3):
    (sample,) = samples_for(module, 1, 1, batch)
    return snr_db(Interpreter(module).run(sample)["y"], Interpreter(other).run(sample)["y"])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("op_set", "mode"), FORMS)
def test_tensorflow_runs_each_form(tmp_path, model, op_set, mode):
    tensorflow = pytest.importorskip("tensorflow")
    module = MODELS[model]()
    result = quantized(module, op_set, mode).module
    verify(result)
    telling = TELLING_OP["tf" if (op_set, mode) == ("xla", "weights") else op_set]
    assert any(op.name.startswith(telling) for op in result.walk())
    (sample,) = samples_for(module, 1, 1, batch=3)
    loaded = tensorflow.saved_model.load(str(written(result, tmp_path)))
    got = loaded.signatures["serving_default"](x=tensorflow.constant(sample["x"]))["y"].numpy()
    assert snr_db(Interpreter(load(tmp_path)).run(sample)["y"], got) > 35
    assert snr_db(Interpreter(module).run(sample)["y"], got) > 25


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("op_set", TELLING_OP)
def test_a_quantized_output_is_within_one_step_of_tensorflow(tmp_path, model, op_set):
    tensorflow = pytest.importorskip("tensorflow")
    module, step = MODELS[model](), 1 / 16
    ending = module.entries[0].body.terminator
    limits = {"min": -128 * step, "max": 127 * step}
    ending.set_operand(0, TfBuilder.before(ending).op(fake_quant.FakeQuantWithMinMaxArgs, ending.operands[0], **limits))
    (sample,) = samples_for(module, 1, 1, batch=3)
    loaded = tensorflow.saved_model.load(str(written(quantized(module, op_set).module, tmp_path)))
    got = loaded.signatures["serving_default"](x=tensorflow.constant(sample["x"]))["y"].numpy() / step
    np.testing.assert_allclose(got, np.rint(got), atol=1e-4)
    assert np.ptp(got) > 20
    assert np.abs(np.rint(got - Interpreter(load(tmp_path)).run(sample)["y"] / step)).max() <= 1


def odd_convolutions():
    net = Net((None, None, None, 4))
    y = net.conv(net.x, 3, 8, tf.Relu, stride=2, groups=2)
    pads = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 2, 0, 1, 1, 0, 0), "strides": (1, 1, 1, 1)}
    y = net.layer(tf.Conv2D, y, net.weights(2, 2, 8, 8, fan_in=32), **pads)
    volume = net.b.expand_dims(y, 1)
    attrs = {"padding": "SAME", "strides": (1, 1, 1, 1, 1)}
    return net.finish(net.layer(tf.Conv3D, volume, net.weights(1, 3, 3, 8, 4, fan_in=72), tf.Relu6, **attrs))


def odd_products():
    net = Net((None, 5, 16))
    b = net.b
    rows = b.op(tf.MatMul, b.reshape(net.x, [-1, 16]), net.weights(12, 16, fan_in=16), transpose_b=True)
    y = b.relu(b.add(b.reshape(rows, [-1, 5, 12]), net.weights(12)))
    y = b.einsum("btd,kdh->hbtk", y, net.weights(6, 12, 2, fan_in=12))
    table = b.gather(net.weights(300, 6), b.argmax(net.x, -1))
    return net.finish(b.add(y, table))


@pytest.mark.slow
@pytest.mark.parametrize("make", [odd_convolutions, odd_products])
@pytest.mark.parametrize(("op_set", "mode"), FORMS)
def test_tensorflow_runs_the_rarer_layers(tmp_path, make, op_set, mode):
    tensorflow = pytest.importorskip("tensorflow")
    module = make()
    result = quantized(
        module, op_set, mode, calibration=samples_for(module, 16, 0, batch=7), per_channel=op_set != "tf"
    )
    assert set(result.describe().ops) - {"float"}
    (sample,) = samples_for(module, 1, 1, batch=6)
    loaded = tensorflow.saved_model.load(str(written(result.module, tmp_path)))
    got = loaded.signatures["serving_default"](x=tensorflow.constant(sample["x"]))["y"].numpy()
    assert snr_db(Interpreter(load(tmp_path)).run(sample)["y"], got) > 35
    assert snr_db(Interpreter(module).run(sample)["y"], got) > 25


@pytest.mark.parametrize("op_set", ["tf", "xla", "uniform"])
def test_weights_are_stored_in_8_bits(op_set):
    result = quantized(mlp(), op_set, "dynamic").module
    assert {
        value.dtype.bits
        for op in result.walk()
        for value in op.results
        if value.constant and value.rank == 2 and value.type.size > 64
    } == {8}


@pytest.mark.parametrize("method", METHODS)
def test_each_calibration_method_gives_a_good_model(method):
    result = quantized(mlp(), calibration=samples_for(mlp(), 8, 0, batch=64), calibration_method=method)
    assert closeness(mlp(), result.module) > 25


def test_the_bias_takes_back_the_mean_error_of_the_weights():
    net = Net((64, 400))
    module = net.finish(net.dense(net.b.add(net.x, 3.0), 50))
    (sample,) = samples_for(module, 1, 1)
    errors = [
        (
            Interpreter(quantized(module, skip_repairs=skipped).module).run(sample)["y"]
            - Interpreter(module).run(sample)["y"]
        ).mean(0)
        for skipped in ((), ("bias",))
    ]
    assert errors[0].std() < errors[1].std() / 5


def test_an_input_of_zeros_has_a_dynamic_range():
    zeros = {"x": np.zeros((1, 40), np.float32)}
    assert (
        snr_db(
            Interpreter(mlp()).run(zeros)["y"], Interpreter(quantized(mlp(), "tf", "dynamic").module).run(zeros)["y"]
        )
        > 25
    )


@pytest.mark.parametrize(
    ("serving", "left"),
    [
        ({"skip_layers": ("r1$",)}, [("layer1", "left out by name")]),
        ({"skip_ops": ("MatMul",)}, [("layer2", "MatMul was left out")]),
    ],
)
def test_the_summary_says_why_a_layer_stays_in_float(serving, left):
    findings = quantized(conv_net(), serving=serving).describe()
    assert (findings.ops, list(findings.float_ops)) == ({"int8": 2, "float": 1}, left)


def test_small_weights_stay_in_float_by_default():
    findings = quantizer(conv_net(), QuantizeOptions("weights"), ServingOptions()).describe()
    assert findings.float_ops == (("layer0", "fewer than 1024 weights"),)


@pytest.mark.parametrize("op_set", ["tf", "xla", "uniform", "stablehlo"])
def test_a_quantization_aware_graph_needs_no_calibration(op_set):
    if op_set == "stablehlo":
        pytest.importorskip("jaxlib")
    net = Net((None, 40))

    def trained(x, low, high, **attrs):
        return net.b.create(fake_quant.FakeQuantWithMinMaxArgs, [x], {"min": low, "max": high, **attrs}).result

    y = trained(net.x, -1.0, 1.5)
    for narrow in (False, True):
        y = net.layer(tf.MatMul, y, trained(net.weights(40, 40, fan_in=40), -0.4, 0.5), tf.Relu)
        y = trained(y, 0.0, 3.0, narrow_range=narrow)
    module = net.finish(y)
    result = quantizer(module, QuantizeOptions("int8"), ServingOptions(op_set))
    assert result.describe().ops == {"int8": 2}
    (sample,) = samples_for(module, 1, 1, 3)
    if op_set != "stablehlo":
        want, got = (Interpreter(each).run(sample)["y"] for each in (module, result.module))
        assert np.abs(want - got).max() < 1.01 * 3 / 254


def test_statistics_can_be_saved_and_used_again(tmp_path):
    first = quantized(mlp(), save_statistics=tmp_path / "ranges.npz")
    first.save_extras()
    second = quantized(mlp(), calibration=None, statistics=tmp_path / "ranges.npz")
    assert closeness(first.module, second.module) == np.inf


def test_calibration_fills_the_gaps_of_stored_statistics(tmp_path):
    path = tmp_path / "ranges.npz"
    quantized(mlp(), serving={"skip_layers": ("layer0",)}, save_statistics=path).save_extras()
    with pytest.warns(UserWarning, match="the statistics lack"):
        assert "float" in quantized(mlp(), calibration=None, statistics=path).describe().ops
    assert set(quantized(mlp(), statistics=path).describe().ops) == {"int8"}


def test_statistics_of_a_retrained_model_are_refused(tmp_path):
    quantized(mlp(), save_statistics=tmp_path / "ranges.npz").save_extras()
    retrained = mlp()
    weights = next(op for op in retrained.walk() if op.results and op.result.constant and op.result.rank == 2)
    weights.attrs["value"] = weights.result.constant = Dense.of(weights.result.array * np.float32(1.01))
    with pytest.raises(ConversionError, match="another model: its weights differ"):
        quantized(retrained, calibration=None, statistics=tmp_path / "ranges.npz")


def test_dumps_replace_only_dumps_and_leave_no_path_in_the_model(tmp_path):
    dumps = tmp_path / "dumps"
    for _ in range(2):
        result = quantized(mlp(), serving={"dump_tensors": dumps})
        result.save_extras()
    files = [file for folder in (written(result.module, tmp_path / "model"), dumps) for file in folder.rglob("*.*")]
    assert files
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in files)
    (dumps / "notes.txt").write_text("mine")
    with pytest.raises(ConversionError, match=r"it holds notes\.txt"):
        quantized(mlp(), serving={"dump_tensors": dumps})
    assert (dumps / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("debugger", ["whole-model", "int-per-layer", "float-per-layer"])
def test_dumps_hold_each_layer_in_float_and_quantized(tmp_path, debugger):
    quantized(mlp(), serving={"dump_tensors": tmp_path / "dumps", "debugger": debugger}).save_extras()
    dumps = {dump.layer: list(dump.pairs()) for dump in read_dumps(tmp_path / "dumps")}
    assert sorted(dumps) == ["layer0", "layer1", "layer2"]
    assert all(len(pairs) == 2 and all(25 < snr_db(*pair) < 60 for pair in pairs) for pairs in dumps.values())
    first = read_dumps(tmp_path / "dumps")[0].folder / "quantized_tensor_data.pb"
    assert int.from_bytes(zlib.decompress(first.read_bytes())[:8], "little") > 80  # As TensorFlow packs them.
    exact = Interpreter(mlp()).run(samples_for(mlp(), 16, 0)[7])["y"]
    assert np.allclose(dumps["layer2"][0][0], exact, atol=1e-5) == (debugger != "int-per-layer")


def test_the_guard_refuses_a_collapse_and_names_the_layer(tmp_path):
    net = Net((1, 40))
    spike = net.b.mul(net.dense(net.x, 40), np.array([3000] + [1] * 39))
    hidden = net.b.tanh(spike)  # Keeps the factor out of the first layer.
    weights = net.b.mul(net.weights(40, 40), np.array([0] + [1] * 39)[:, None])
    module = net.finish(net.layer(tf.MatMul, net.b.add(spike, hidden), weights))
    source, samples = written(module, tmp_path / "float"), samples_for(module, 16, 0)
    with pytest.raises(CheckError, match=r"collapsed(.|\n)*own rounding:\n.*MatMul  layer1"):
        litesmith.convert(source, to="saved-model", quantize="int8", calibration=samples)
    litesmith.convert(source, to="saved-model", quantize="int8", calibration=samples, skip_layers=["layer1"])


@pytest.mark.parametrize(
    ("options", "serving", "message"),
    [
        ({"mode": "int8"}, {}, "needs the ranges"),
        ({"mode": "fp16"}, {}, "--quantize cannot be 'fp16'"),
        ({"mode": "weights"}, {"op_set": "uniform"}, "--quantize cannot be 'weights'"),
        ({"mode": "int8", "io_type": "int8"}, {}, "--io-type is for .tflite files"),
        ({"mode": "weights"}, {"skip_layers": ("(",)}, "no regular expression"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, serving, message):
    with pytest.raises(UsageError, match=message):
        quantizer(mlp(), QuantizeOptions(**options), ServingOptions(**serving))


@pytest.mark.parametrize("model", ["conv_net", "depthwise_net", "mlp"])
def test_uniform_ops_lower_to_integer_tflite_ops(tmp_path, model):
    module = MODELS[model]()
    litesmith.convert(written(quantized(module, "uniform").module, tmp_path / "uniform")).save(
        tmp_path / "model.tflite"
    )
    result = load(tmp_path / "model.tflite")
    layers = [op for op in result.walk() if "conv" in op.name or op.name == "tfl.fully_connected"]
    assert len(layers) == 3
    assert all(op.operands[0].dtype is dtypes.I8 for op in layers[:2])
    assert closeness(module, result, batch=1) > 25


@pytest.mark.slow
def test_the_input_may_be_an_xla_call_module(tmp_path):
    pytest.importorskip("jaxlib")
    text = """func.func @main(%x: tensor<1x8xf32> {tf_saved_model.index_path = ["x"]})
        -> (tensor<1x4xf32> {tf_saved_model.index_path = ["y"]}) {
      %w = stablehlo.constant dense<0.3> : tensor<8x4xf32>
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
        : (tensor<1x8xf32>, tensor<8x4xf32>) -> tensor<1x4xf32>
      return %y : tensor<1x4xf32>
    }"""
    module = parse(text, "test")
    wrap_in_calls(module)
    serialize_calls(module)
    source, samples = written(module, tmp_path / "float"), samples_for(module, 16, 0)
    result = litesmith.convert(source, to="saved-model", op_set="stablehlo", quantize="int8", calibration=samples)
    result.save(tmp_path / "int8")
    (product,) = (op for op in load(tmp_path / "int8").walk() if op.name == "stablehlo.dot_general")
    assert [value.dtype for value in product.operands] == [dtypes.I8, dtypes.I8]
    assert closeness(parse(text, "test"), load(tmp_path / "int8")) > 25


def test_a_huge_splat_is_never_expanded():
    block = Block([Type(dtypes.I8, (1, 2240, 2240, 3))])
    b = TfBuilder(block)
    filter = b.create(tf.Identity, [b.constant(Dense.splat(2, dtypes.I8, (960, 960, 3, 512)))]).result
    operands = b.sub(b.cast(block.arguments[0], dtypes.I32), -43), b.cast(filter, dtypes.I32)
    block.insert(Return([b.op(tf.Conv2D, *operands, strides=(1, 1, 2, 1), padding="SAME")]))
    module = Module.create([Function.create("main", block)])
    tracemalloc.start()
    use_xla_products(module)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    offset = block.results[0].producer.y
    assert (offset.uniform, offset.shape) == (-43 * 2 * 960 * 960 * 3, (1, 1, 1, 512))
    assert next(op for op in block if isinstance(op, tf.PadV2)).paddings.ints == (0, 0, 479, 480, 479, 479, 0, 0)
