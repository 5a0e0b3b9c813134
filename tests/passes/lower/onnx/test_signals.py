import numpy as np
import pytest

from support.onnx_models import Const, assert_model, assert_node, floats, node_model, op_names, run_in_reference


@pytest.mark.parametrize("length", [None, Const(4), Const(11)])
@pytest.mark.parametrize(
    ("parts", "attrs"),
    [(1, {}), (2, {}), (2, {"inverse": 1}), (1, {"onesided": 1}), (2, {"inverse": 1, "onesided": 1})],
)
def test_dft(parts, attrs, length):
    if len(attrs) == 2 and length == Const(4):  # ONNX Runtime does not cut a half spectrum that is too long.
        attrs = attrs | {"oracle": run_in_reference}
    assert_node("DFT", [floats(2, 6, 3, parts), length, Const(1)], dynamic=[0], tolerance=1e-4, **attrs)


@pytest.mark.parametrize("opset", [17, 20])
def test_the_default_axis_of_a_dft(opset):
    assert_node("DFT", [floats(2, 8, 4, 1)], opset=opset, tolerance=1e-4)


@pytest.mark.parametrize(("parts", "onesided", "length"), [(1, 1, 16), (1, 1, 10), (1, 0, 8), (2, 0, 8)])
def test_stft(parts, onesided, length):
    operands = [floats(2, 40, parts), Const(3), Const(floats(length))]
    model, inputs = node_model("STFT", operands, onesided=onesided, dynamic=[0, 1])
    oracle = {"oracle": run_in_reference} if parts == 2 else {}
    module = assert_model(model, inputs, {"x0": floats(1, 23, parts)}, tolerance=1e-4, **oracle)
    assert ("rfft2d" in op_names(module)) == (length != 10)


def test_stft_without_a_window_and_with_a_computed_step():
    assert_node("STFT", [floats(1, 40, 1), np.array(5), None, Const(8)], tolerance=1e-4)


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_window(op_type, periodic):
    assert_node(op_type, [np.array(10)], periodic=periodic)


@pytest.mark.parametrize("settings", [(8, 16, 8192, 0.0, 4096.0), (40, 400, 16000, 20.0, 7600.0)])
def test_mel_filters(settings):
    assert_node("MelWeightMatrix", [np.array(settings[0]), *map(Const, settings[1:])])
