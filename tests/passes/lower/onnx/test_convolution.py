import numpy as np
import pytest
from onnx.helper import make_node

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_images import assert_on_images
from support.onnx_models import Const, assert_model, assert_node, floats, imported, model_of, node_model, op_names


@pytest.mark.parametrize(
    ("shape", "filter", "attrs"),
    [
        ((1, 3, 7, 8), (4, 3, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 3, 8, 7), (4, 3, 3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 3]}),
        ((1, 4, 9, 8), (6, 2, 3, 3), {"group": 2, "dilations": [2, 1], "pads": [2, 1, 2, 1]}),
        ((1, 4, 6, 6), (8, 1, 3, 3), {"group": 4, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 6, 7), (3, 2, 4, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 6, 7), (3, 2, 2, 3), {"auto_pad": "VALID", "kernel_shape": [2, 3]}),
        ((2, 3, 11), (4, 3, 5), {"pads": [4, 0], "strides": [2]}),
        ((1, 4, 11), (4, 1, 3), {"pads": [3, 3], "dilations": [3], "group": 4}),
        ((1, 4, 4, 5, 6), (2, 2, 2, 3, 3), {"pads": [0, 1, 1, 1, 1, 0], "group": 2}),
    ],
)
def test_convolution(shape, filter, attrs):
    assert_on_images("Conv", shape, Const(floats(*filter)), Const(floats(filter[0])), **attrs)


@pytest.mark.parametrize(
    ("shape", "filter", "attrs"),
    [
        ((1, 3, 4, 5), (3, 2, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((1, 3, 4, 5), (3, 2, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((2, 3, 4, 5), (3, 2, 2, 3), {"strides": [3, 2], "output_padding": [2, 1]}),
        ((1, 3, 4, 5), (3, 2, 3, 3), {"pads": [1, 0, 2, 1]}),
        ((1, 4, 4, 5), (4, 3, 3, 3), {"group": 2, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((1, 4, 4, 5), (4, 1, 4, 4), {"group": 4, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((1, 2, 4, 5), (2, 2, 3, 2), {"dilations": [2, 3], "strides": [2, 1]}),
        ((1, 2, 4, 5), (2, 2, 3, 4), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 5), (2, 2, 3, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 3, 6), (3, 2, 16), {"strides": [8], "pads": [4, 4]}),
        ((1, 2, 3, 3, 4), (2, 3, 2, 3, 2), {"strides": [2, 2, 1], "pads": [0, 1, 0, 0, 1, 1]}),
    ],
)
def test_transposed_convolution(shape, filter, attrs):
    bias = floats(filter[1] * attrs.get("group", 1))
    assert_on_images("ConvTranspose", shape, Const(floats(*filter)), Const(bias), **attrs)


@pytest.mark.parametrize("sizes", [[10, 8], [8, 6]])
def test_transposed_convolution_to_a_given_shape(sizes):
    assert_node("ConvTranspose", [floats(1, 1, 3, 3), Const(floats(1, 2, 3, 3))], strides=[3, 2], output_shape=sizes)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_weights_computed_at_run_time(op_type):
    assert_node(op_type, [floats(1, 2, 5, 5), floats(2, 2, 3, 3), floats(2)], strides=[2, 2])


def test_same_padding_is_refused_where_it_would_be_negative():
    settings = {"strides": [4], "auto_pad": "SAME_UPPER"}
    assert_node("Conv", [floats(1, 1, 6), Const(floats(1, 1, 1))], **settings)
    with pytest.raises(ConversionError, match="runtimes disagree on SAME padding"):
        converted(imported(node_model("Conv", [floats(1, 1, 7), Const(floats(1, 1, 1))], **settings)[0]))


@pytest.mark.parametrize("as_operand", [Const, np.array])
def test_col2im(as_operand):
    operands = [floats(2, 12, 12), as_operand([5, 6]), Const([2, 3])]
    assert_node("Col2Im", operands, strides=[2, 1], dilations=[2, 2], pads=[1, 1, 1, 1], dynamic=[0])


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_a_network_is_transposed_only_at_its_edges(dynamic):
    def conv(x, weights, y, **attrs):
        return make_node("Conv", [x, weights], [y], pads=[1] * 4, **attrs)

    nodes = [
        conv("x", "w0", "a"),
        make_node("BatchNormalization", ["a", "v", "v", "v", "v"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        conv("c", "w1", "d"),
        make_node("PRelu", ["d", "slopes"], ["e"]),
        make_node("Add", ["c", "e"], ["f"]),
        make_node("GroupNormalization", ["f", "v", "v"], ["g"], num_groups=2),
        make_node("HardSwish", ["g"], ["h"]),
        make_node("Pad", ["h", "pads"], ["i"], mode="edge"),
        make_node("MaxPool", ["i"], ["j"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Resize", ["j", "", "scales"], ["k"], mode="linear"),
        make_node("ConvTranspose", ["k", "w1", "v"], ["l"], pads=[1] * 4),
        make_node("DepthToSpace", ["l"], ["y"], blocksize=2, mode="CRD"),
    ]
    constants = {"w0": floats(8, 3, 3, 3), "w1": floats(8, 8, 3, 3) / 8, "v": floats(8, low=0.5)}
    constants |= {"slopes": floats(8, 1, 1), "pads": [0, 0, 2, 0, 0, 0, 0, 2], "scales": [1.0, 1, 2, 2]}
    inputs = {"x": floats(1, 3, 6, 8)}
    names = op_names(assert_model(model_of(nodes, inputs, ["y"], constants, dynamic=dynamic), inputs, tolerance=1e-4))
    assert (names.count("transpose"), names.count("prelu"), names.count("hard_swish")) == (2, 1, 1)
    assert names[1:3] == ["conv_2d", "conv_2d"]


def test_a_squeeze_and_excite_block_has_no_reshapes():
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("GlobalAveragePool", ["a"], ["b"]),
        make_node("Conv", ["b", "w"], ["c"]),
        make_node("Swish", ["c"], ["d"]),
        make_node("Conv", ["d", "w"], ["e"]),
        make_node("Mul", ["a", "e"], ["y"]),
    ]
    inputs = {"x": floats(1, 3, 4, 4)}
    names = op_names(assert_model(model_of(nodes, inputs, ["y"], {"w": floats(3, 3, 1, 1)}, opset=24), inputs))
    assert (names.count("transpose"), names.count("reshape")) == (2, 0)


@pytest.mark.parametrize(
    ("filter", "attrs", "message"),
    [
        ((4, 2, 3, 3), {}, "cannot apply a filter"),
        ((4, 3, 3, 3), {"strides": [0, 1]}, "positive"),
        ((4, 3, 3, 3), {"pads": [1, 1]}, "two pads"),
        ((4, 3, 9, 9), {}, "larger than its input"),
    ],
)
def test_a_malformed_convolution_is_refused(filter, attrs, message):
    with pytest.raises(ConversionError, match=message):
        imported(node_model("Conv", [floats(1, 3, 5, 5), Const(floats(*filter))], **attrs)[0])
