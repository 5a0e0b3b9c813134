"""Forms that TensorFlow has no CPU kernel for, or too many of to list. `tests/dialects` has the others."""

import itertools

import pytest

from litesmith.dialects import tf
from litesmith.ir import dtypes, op_class, rewrite
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.tf_to_tfl import LEGALIZATION, legalize_tf
from support.rules import TfGraph, assert_keeps_numbers, build, op_names


def legalized(make):
    module = build(make, graph=TfGraph)
    assert_keeps_numbers(module, legalize_tf)
    assert not [op for op in module.walk() if op.dialect == "tf" and not isinstance(op, tf.Const)]
    return module


def laid_out(channels_first, batch, spatial, channels):
    return (batch, channels, *spatial) if channels_first else (batch, *spatial, channels)


def window_attrs(count, channels_first, stride, dilation, padding):
    attrs = {
        "data_format": "".join(laid_out(channels_first, "N", "DHW"[-count:], "C")),
        "strides": laid_out(channels_first, 1, [stride] * count, 1),
        "dilations": laid_out(channels_first, 1, [dilation] * count, 1),
        "padding": padding,
    }
    pairs = laid_out(channels_first, (0, 0), [(2, 0), (1, 3)], (0, 0))
    return attrs | ({"explicit_paddings": sum(pairs, ())} if padding == "EXPLICIT" else {})


FORMS = [
    form
    for form in itertools.product([2, 3], [False, True], [1, 2], [1, 2], ["SAME", "VALID", "EXPLICIT"], [1, 2, 4])
    if not (form[0] == 3 and form[4] == "EXPLICIT")
]


@pytest.mark.parametrize(("count", "channels_first", "stride", "dilation", "padding", "groups"), FORMS)
def test_convolution_and_its_transpose(count, channels_first, stride, dilation, padding, groups):
    def both(g):
        attrs = window_attrs(count, channels_first, stride, dilation, padding)
        shape = laid_out(channels_first, 2, (5, 6, 7)[-count:], 4)
        filter = g.weights(*(2, 3, 2)[-count:], 4 // groups, 8)
        y = g.op(tf.Conv2D if count == 2 else tf.Conv3D, g.input(*shape), filter, **attrs)
        transposed = tf.Conv2DBackpropInput if count == 2 else tf.Conv3DBackpropInputV2
        return [y, g.op(transposed, g.ints(shape), filter, y, **attrs)]

    legalized(both)


EQUATIONS = {
    "abc,cde->abde": [(2, 3, 4), (4, 2, 5)],
    "aecd,abcd->acbe": [(2, 3, 4, 5), (2, 6, 4, 5)],
    "abcd,cde->abe": [(None, None, 2, 3), (2, 3, 4)],
    "...ij,...kj->...ik": [(2, 1, 3, 4), (5, 2, 4)],
    "i,i->": [(3,), (3,)],
    "ij,j->i": [(2, 3), (3,)],
    "i,j->ji": [(2,), (3,)],
    "iji->j": [(3, 2, 3)],
    "ab,bc->": [(2, 3), (3, 4)],
    "abcdij,abcdjk->abcdki": [(2, 2, 2, 2, 3, 4), (2, 2, 2, 2, 4, 5)],
}


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum(equation):
    legalized(lambda g: g.einsum(equation, *(g.input(*shape) for shape in EQUATIONS[equation])))


def test_strided_slice_with_run_time_bounds_an_ellipsis_and_a_new_axis():
    def sliced(g):
        x = g.input(3, None, 4, 5)
        return g.index(x, g.sub(g.minimum(g.dim(x, 1), 1), 1), ..., None, slice(g.minimum(g.dim(x, 1), 2), None))

    module = legalized(sliced)
    assert not any(op.attrs.get("ellipsis_mask") or op.attrs.get("new_axis_mask") for op in module.walk())


def test_layer_norm_spelled_as_batch_norm_needs_no_reshape():
    def layer_norm(g):
        rows = g.reshape(g.input(2, 3, 8), [1, 6, 8, 1])
        ones, zeros, empty = g.full([6], 1, dtypes.F32), g.full([6], 0, dtypes.F32), g.full([0], 0, dtypes.F32)
        return g.reshape(g.op(tf.FusedBatchNormV3, rows, ones, zeros, empty, empty, data_format="NCHW"), [2, 3, 8])

    assert "reshape" not in op_names(legalized(layer_norm))


def test_an_op_that_stays_says_why():
    def strided_batch(g):
        return g.op(tf.Conv2D, g.input(2, 4, 4, 1), g.weights(1, 1, 1, 1), strides=(2, 1, 1, 1), padding="SAME")

    module = build(strided_batch, graph=TfGraph)
    legalize_tf(module, explain=True)
    (conv,) = (op for op in module.walk() if isinstance(op, tf.Conv2D))
    assert "along the batch" in conv.attrs[REFUSAL]


@pytest.mark.parametrize("name", ["Softplus", "Tan", "IsNan", "Log1p", "Erf"])
def test_an_op_is_decomposed_though_it_is_the_only_one_that_needs_it(name):
    module = build(lambda g: g.op(op_class(f"tf.{name}"), g.input(4)), graph=TfGraph)
    legalize_tf(module)
    assert {op.name for op in module.walk() if op.dialect == "tf"} <= {"tf.Const"}


def test_a_missed_simplification_is_not_given_as_the_reason_for_a_refusal():
    module = build(lambda g: g.op(op_class("tf.EuclideanNorm"), g.input(2, 3), g.ints([1])), graph=TfGraph)
    (norm,) = (op for op in module.walk() if op.name == "tf.EuclideanNorm")
    assert norm in rewrite(module, LEGALIZATION).skipped
    legalize_tf(module, explain=True, long_tail=False)
    assert norm.block is not None
    assert REFUSAL not in norm.attrs
