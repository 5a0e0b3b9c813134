"""Quantized models: the ops by themselves, and whole models as ONNX Runtime's own tools quantize them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node, make_tensor
from onnxruntime import quantization as tools

import litesmith
from litesmith.ir import rewrite
from litesmith.passes.lower.onnx.quantized_types import TYPES, leave_rounding_to_the_kernel
from support.converting import converted, run_in_litert
from support.onnx_models import (
    Const,
    assert_model,
    assert_node,
    floats,
    imported,
    integers,
    model_of,
    op_names,
    run_in_onnx_runtime,
    run_in_reference,
)

SEVEN_BITS = {"reduce_range": True}  # Without VNNI, ONNX Runtime saturates its sums of uint8 times int8.


def bytes_of(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return integers(*shape, low=limits.min, high=limits.max + 1, dtype=dtype, seed=seed)


def layers_of(module):
    """Each layer's name, with the element types of its input and of its weights."""
    layers = [op for op in module.walk() if hasattr(op, "output_axis")]
    return [(op.source_name, op.x.dtype.name, op.filter.dtype.name) for op in layers]


def snr_db(module, model, inputs):
    (want,), (got,) = run_in_onnx_runtime(model, inputs), run_in_litert(module, *inputs.values())
    return 10 * np.log10(np.sum(want**2) / max(np.sum((got - want) ** 2), 1e-30))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(("shape", "attrs"), [((), {}), ((5,), {"axis": -1}), ((4, 2), {"block_size": 3})])
def test_conversions(dtype, shape, attrs):
    parameters = [Const(np.full(shape, 0.5, np.float32)), Const(integers(*shape, low=0, dtype=dtype))]
    ties = (integers(4, 5, low=-600, high=600) / 4).astype(np.float32)
    assert_node("QuantizeLinear", [ties, *parameters], **attrs)
    assert_node("DequantizeLinear", [bytes_of(4, 5, dtype=dtype), *parameters], **attrs)
    assert_node("DequantizeLinear", [bytes_of(4, 5, dtype=dtype), *(each.data for each in parameters)], **attrs)


@pytest.mark.parametrize("x", [floats(3, 4), floats(5, low=1), np.zeros(3, np.float32)])
def test_dynamic_quantization(x):
    assert_node("DynamicQuantizeLinear", [x], outputs=3)


@pytest.mark.parametrize("depth", [4, 6000])
def test_integer_products_are_exact(depth):
    x, y = integers(2, depth, low=200, high=256, dtype=np.uint8), integers(depth, 3, low=230, high=256, dtype=np.uint8)
    assert_node("MatMulInteger", [x, Const(y), Const(np.uint8(1)), Const(np.uint8([0, 3, 255]))])


def test_integer_convolution_pads_with_the_zero_point():
    operands = [bytes_of(1, 40, 4, 4), Const(bytes_of(2, 40, 3, 3)), Const(np.uint8(9)), Const(np.uint8(200))]
    assert_node("ConvInteger", operands, pads=[1] * 4)


def test_qlinear_matmul_saturates():
    def parameters(scale, zero):
        return Const(scale), Const(np.int8(zero))

    x, y = bytes_of(4, 4, dtype=np.int8), Const(bytes_of(4, 3, dtype=np.int8))
    assert_node("QLinearMatMul", [x, *parameters(0.0066, -14), y, *parameters(0.007, -13), *parameters(0.003, -9)])


@pytest.mark.parametrize(
    ("kind", "scales", "zeros", "attrs", "stored"),
    [
        (TensorProto.UINT8, (6,), True, {}, "i8"),
        (TensorProto.INT8, (), False, {}, "i8"),
        (TensorProto.INT4, (6,), False, {}, "i4"),
        (TensorProto.UINT4, (6,), True, {}, "i4"),
        (TensorProto.INT4, (3, 6), True, {"axis": 0, "block_size": 4}, "i4"),
    ],
)
def test_weights_stay_integers_and_their_layer_stays_exact(kind, scales, zeros, attrs, stored):
    nodes = [
        make_node("DequantizeLinear", ["q", "scale", "zero"][: 2 + zeros], ["w"], **attrs),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    inputs = {"x": floats(2, 10)}
    model = model_of(nodes, inputs, ["y"], {"scale": floats(*scales, low=0.1)})
    for name, shape in (("q", (10, 6)), ("zero", scales))[: 1 + zeros]:
        model.graph.initializer.append(make_tensor(name, kind, shape, integers(*shape, low=0, high=8).ravel().tolist()))
    constants = [op.result for op in assert_model(model, inputs).walk() if op.results and op.result.constant]
    assert {value.dtype.name for value in constants if value.type.size >= 60} == {stored}


def network():
    nodes = [
        make_node("Conv", ["x", "w0", "b"], ["a"], pads=[1] * 4, strides=[2, 2]),
        make_node("Relu", ["a"], ["c"]),
        make_node("MaxPool", ["c"], ["d"], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        make_node("Conv", ["d", "w1", "b"], ["e"], pads=[1] * 4, group=8),
        make_node("Add", ["d", "e"], ["f"]),
        make_node("Sigmoid", ["f"], ["g"]),
        make_node("Mul", ["f", "g"], ["h"]),
        make_node("Concat", ["h", "d"], ["i"], axis=1),
        make_node("GlobalAveragePool", ["i"], ["j"]),
        make_node("Reshape", ["j", "rows"], ["k"]),
        make_node("Gemm", ["k", "w2", "b"], ["y"], transB=1),
    ]
    constants = {"w0": floats(8, 3, 3, 3) / 4 + 0.05, "w1": floats(8, 1, 3, 3) / 4 + 0.1, "w2": floats(8, 16) + 0.3}
    inputs = {"x": floats(4, 3, 16, 16)}
    model = model_of(nodes, inputs, ["y"], constants | {"b": floats(8), "rows": [-1, 16]}, opset=17, dynamic=[0])
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 8]))
    return model, inputs


class Calibration:
    def __init__(self, inputs):
        self._calls = iter([inputs])

    def get_next(self):
        return next(self._calls, None)


@pytest.mark.parametrize("form", [tools.QuantFormat.QDQ, tools.QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("settings", "stored"),
    [
        ({"activation_type": tools.QuantType.QUInt8, "per_channel": True, **SEVEN_BITS}, "i8"),
        ({"activation_type": tools.QuantType.QUInt8, "weight_type": tools.QuantType.QUInt8}, "ui8"),
    ],
)
def test_a_statically_quantized_network_runs_on_integers(tmp_path, form, settings, stored):
    model, inputs = network()
    tools.quantize_static(model, path := tmp_path / "model.onnx", Calibration(inputs), form, **settings)
    module = converted(imported(model := onnx.load(path)))
    assert [layer[1:] for layer in layers_of(module)] == [(stored, stored)] * 3
    names = op_names(module)
    assert (names.count("transpose"), names.count("dequantize")) == (1, 1)
    assert snr_db(module, model, inputs) > 35
    assert litesmith.convert(path).report.check.status == "passed"


def test_a_layer_that_the_model_left_in_float_stays_so(tmp_path):
    model, inputs = network()
    model.graph.node[3].name = "sensitive"
    tools.quantize_static(model, path := tmp_path / "model.onnx", Calibration(inputs), nodes_to_exclude=["sensitive"])
    module = converted(imported(onnx.load(path)))
    assert [layer[1:] for layer in layers_of(module)] == [("i8", "i8"), ("f32", "f32"), ("i8", "i8")]


def test_a_fixed_output_scale_that_is_too_coarse_is_not_used():
    nodes = [
        make_node("QuantizeLinear", ["x", "wide"], ["a"]),
        make_node("DequantizeLinear", ["a", "wide"], ["b"]),
        make_node("Softmax", ["b"], ["c"]),
        make_node("QuantizeLinear", ["c", "fine"], ["d"]),
        make_node("DequantizeLinear", ["d", "fine"], ["y"]),
    ]
    inputs = {"x": floats(2, 500, low=0)}
    assert_model(model_of(nodes, inputs, ["y"], {"wide": 0.01, "fine": 2e-5}), inputs, tolerance=3e-5)


@pytest.mark.parametrize("zero", [np.uint8(7), np.int16(7)])
def test_ops_on_the_integers_between_a_pair(zero):
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["a"]),
        make_node("Clip", ["a", "", "most"], ["b"]),
        make_node("Pad", ["b", "pads"], ["c"]),
        make_node("Transpose", ["c"], ["d"]),
        make_node("DequantizeLinear", ["d", "scale", "zero"], ["y"]),
    ]
    inputs, constants = {"x": floats(3, 4)}, {"scale": 0.013, "zero": zero, "most": zero * 9, "pads": [1, 0, 0, 2]}
    assert_model(model_of(nodes, inputs, ["y"], constants), inputs, oracle=run_in_reference)


@pytest.mark.parametrize(("weight_type", "stored"), [(tools.QuantType.QInt8, "i8"), (tools.QuantType.QUInt8, "f32")])
def test_a_dynamically_quantized_network(tmp_path, weight_type, stored):
    """Symmetric weights go to the hybrid kernels. The others are dequantized, and the input is not rounded at all."""
    model, inputs = network()
    tools.quantize_dynamic(model, path := tmp_path / "model.onnx", weight_type=weight_type, **SEVEN_BITS)
    module = converted(imported(model := onnx.load(path)))
    assert [layer[1:] for layer in layers_of(module)] == [("f32", stored), ("f32", "f32"), ("f32", stored)]
    assert "round" not in op_names(module)
    assert snr_db(module, model, inputs) > 30
    assert litesmith.convert(path).report.check.status == "passed"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"x_zero": "zero"}, "the weights or their scale are not constant, or the input has other parameters"),
        ({"scale": floats(1, 1, 4, 1, low=0.1)}, "the weights have neither one scale nor one for each output channel"),
        ({"bias_scale": "other"}, "the integers that are added are no constant over the same scales"),
    ],
)
def test_a_dynamic_convolution_with_its_bias_in_integers(change, reason):
    """Older releases of ONNX Runtime wrote this. A near miss keeps its rounding, and so its exact results."""
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "x_scale", "x_zero"]),
        make_node("ConvInteger", ["q", "w", change.get("x_zero", "x_zero"), "zero"], ["sums"]),
        make_node("Mul", ["x_scale", change.get("bias_scale", "scale")], ["step"]),
        make_node("Div", ["bias", "step"], ["steps"]),
        make_node("Floor", ["steps"], ["whole"]),
        make_node("Cast", ["whole"], ["stored"], to=TensorProto.INT32),
        make_node("Add", ["sums", "stored"], ["total"]),
        make_node("Cast", ["total"], ["real"], to=TensorProto.FLOAT),
        make_node("Mul", ["x_scale", "scale"], ["scales"]),
        make_node("Mul", ["real", "scales"], ["y"]),
    ]
    constants = {"w": bytes_of(2, 3, 1, 1), "zero": np.uint8(99), "bias": floats(2, 1, 1), "other": 0.03}
    inputs = {"x": floats(1, 3, 4, 4)}
    model = model_of(nodes, inputs, ["y"], constants | {"scale": change.get("scale", 0.01)})
    done = rewrite(imported(model), TYPES.only(leave_rounding_to_the_kernel))
    assert [*done.skipped.values()] == [reason] * bool(reason)
    assert ("round" in op_names(assert_model(model, inputs, tolerance=1e-5 if reason else 0.03))) == bool(reason)


@pytest.mark.parametrize(("outputs", "rounds"), [(["y"], False), (["y", "rounded"], True)])
def test_a_dynamic_pair_is_dropped_only_before_layers(outputs, rounds):
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "x_scale", "x_zero"]),
        make_node("DequantizeLinear", ["q", "x_scale", "x_zero"], ["rounded"]),
        make_node("DequantizeLinear", ["stored", "scale"], ["w"]),
        make_node("MatMul", ["rounded", "w"], ["y"]),
    ]
    inputs, constants = {"x": floats(2, 4)}, {"stored": bytes_of(4, 3, dtype=np.int8), "scale": 0.01}
    module = assert_model(model_of(nodes, inputs, outputs, constants), inputs, tolerance=1e-5 if rounds else 0.03)
    assert layers_of(module) == [("fully_connected", "f32", "f32" if rounds else "i8")]


def test_a_layer_on_an_integer_input_runs_on_integers():
    nodes = [
        make_node("QLinearConv", ["x", "step", "zero", "w", "step", "none", "step", "zero"], ["a"]),
        make_node("DequantizeLinear", ["a", "step", "zero"], ["y"]),
    ]
    inputs = {"x": bytes_of(1, 2, 3, 3)}
    constants = {"w": bytes_of(2, 2, 1, 1, dtype=np.int8) // 2, "step": 0.01, "zero": np.uint8(99), "none": np.int8(0)}
    module = assert_model(model_of(nodes, inputs, ["y"], constants), inputs, tolerance=0.011)
    assert layers_of(module) == [("conv_2d", "i8", "i8")]


def test_a_dynamically_quantized_lstm(tmp_path):
    nodes = [make_node("LSTM", ["x", "w", "r", "b"], ["y"], hidden_size=8, direction="bidirectional")]
    inputs, constants = {"x": floats(6, 2, 5)}, {"w": floats(2, 32, 5), "r": floats(2, 32, 8) / 4, "b": floats(2, 64)}
    model = model_of(nodes, inputs, ["y"], constants, opset=17, dynamic=[0])
    tools.quantize_dynamic(model, path := tmp_path / "model.onnx", per_channel=True, **SEVEN_BITS)
    module = converted(imported(model := onnx.load(path)))
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    assert layers_of(module) == [("fully_connected", "f32", "i8")] * 4
    assert snr_db(module, model, inputs) > 30
    assert litesmith.convert(path).report.check.status == "passed"


@pytest.mark.parametrize(
    ("bits", "depth", "zeros"), [(4, 64, None), (4, 40, "packed"), (4, 48, "float"), (8, 32, "packed")]
)
def test_blockwise_matmul(bits, depth, zeros):
    blocks = -(-depth // 16)
    given = {"packed": Const(bytes_of(6, -(-blocks * bits // 8))), "float": Const(floats(6, blocks) + 8)}.get(zeros)
    operands = [floats(2, 3, depth), Const(bytes_of(6, blocks, 2 * bits)), Const(floats(6, blocks) / 50), given]
    attrs = {"K": depth, "N": 6, "bits": bits, "block_size": 16, "domain": "com.microsoft", "tolerance": 1e-4}
    module = assert_node("MatMulNBits", [*operands, None, Const(floats(6))], dynamic=[0, 1], **attrs)
    assert [op.x.dtype.bits for op in module.walk() if op.name == "tfl.dequantize"] == [bits]


@pytest.mark.parametrize("zeros", [None, Const(bytes_of(9, 1))])
def test_blockwise_embedding(zeros):
    operands = [Const(bytes_of(9, 16)), np.array([[3, 8], [0, 3]]), Const(floats(9, 2)), zeros]
    assert_node("GatherBlockQuantized", operands, block_size=16, domain="com.microsoft")


def test_the_fused_dynamic_products():
    weights = [Const(bytes_of(8, 3, dtype=np.int8) // 2), Const(floats(3, low=0.1) / 50), Const(np.int8([0, 3, -2]))]
    bias, settings = Const(floats(3)), {"domain": "com.microsoft"}
    operands = [bytes_of(2, 8), weights[0], np.float32([0.02]), weights[1], np.uint8([9]), weights[2], bias]
    assert_node("MatMulIntegerToFloat", operands, **settings)
    assert_node("DynamicQuantizeMatMul", [floats(2, 8), *weights, bias], tolerance=0.05, **settings)
