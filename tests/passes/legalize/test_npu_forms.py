"""The forms that only NPUs get. tests/targets/test_npus.py runs them on each limit of the targets, and in Vela."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.ir import Skip, rewrite
from litesmith.ir.dtypes import BOOL, I32
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms import finite, matrices, windows
from litesmith.targets import find_target
from support.npu_probes import IMAGE, PROBES, lone, pool, resize, transposed
from support.rules import assert_keeps_numbers, build

FORMS = finite.FORMS + matrices.FORMS + windows.FORMS


def squares(g):
    return g.sum(g.square(g.input(3, 4)), 1, True)


def gather(places, *shape, **options):
    return lambda g: g.gather(g.input(*shape, **options), places, 1)


MATCHES = [
    ("multiply_by_inverse_root", lambda g: g.sqrt(g.add(squares(g), 1e-3))),
    ("divide_by_inverse_roots", lambda g: g.div(g.input(3, 4), g.add(g.abs(g.input(3, 4)), 1))),
    ("divide_by_inverse_roots", lambda g: g.div(1, g.sum(g.exp(g.input(3, 4)), 1))),
    ("divide_by_inverse_roots", lambda g: g.div(g.input(3, 4), g.maximum(g.sqrt(squares(g)), 1.5))),
    ("divide_by_inverse_roots", lambda g: g.div(g.input(3, 2), [2, -3])),
    ("normalize_by_inverse_root", lambda g: g.op(tfl.L2Normalization, g.relu(g.input(9, 2)))),
    ("select_by_constant_masks", lambda g: g.where(g.constant(np.tri(3, dtype=bool)), g.input(2, 3, 3), -9)),
    ("leak_by_prelu", PROBES["leaky_relu"]),
    ("gather_by_product", gather([[3, 0], [0, 1]], 2, 4, 3)),
    *[
        (
            "accumulate_by_product",
            lambda g, e=exclusive, r=reverse: g.cumsum(g.input(2, 5, 3), 1, exclusive=e, reverse=r),
        )
        for exclusive in (False, True)
        for reverse in (False, True)
    ],
    ("interpolate_by_products", resize(tfl.ResizeBilinear, 5, 11, align_corners=True)),
    ("average_along_the_width", lambda g: g.mean(g.input(2, 3, 4, 5), [0, 2])),
    ("average_by_product", lambda g: g.mean(g.input(2, 3, 4, 5), [1, 2], True)),
    ("pad_before_convolving", PROBES["conv, stride 4"]),
    ("convolve_a_concatenation", PROBES["conv, stride 4, after a pad"]),
    ("dilate_both_axes", PROBES["depthwise, dilated along one axis"]),
    ("stride_by_slicing", pool(tfl.AveragePool2D, 3, 6, "VALID")),
    ("repeat_the_border", pool(tfl.MaxPool2D, 7, 5)),
    ("average_with_zeros", pool(tfl.AveragePool2D, 10, 3)),
    ("pool_a_whole_image", pool(tfl.AveragePool2D, 16, 1, "VALID")),
    *[
        ("convolve_each_phase", transposed(size, stride, padding, extra=extra))
        for size, stride, padding, extra in [
            (5, 3, "SAME", -2),
            (2, 4, "SAME", 0),
            (4, 3, "VALID", 2),
            (1, 3, "VALID", 0),
        ]
    ],
    ("spread_by_slices", lone(tfl.DepthToSpace, (2, 2, 3, 18), block_size=3)),
    ("gather_blocks_by_slices", lone(tfl.SpaceToDepth, (2, 3, 6, 2), block_size=3)),
    ("resize_by_gathering", resize(tfl.ResizeNearest, 5, 11, half_pixel_centers=True)),
    ("gather_by_repeating", gather([0, 0, 1, 1], 3, 2, 3)),
    ("gather_by_slices", gather([2, 3, 0, 0], 2, 4, 3)),
    ("softmax_in_parts", lambda g: g.softmax(g.input(2, 40_000, 2))),
]

OUT_OF_RANGE = "it is batched, or an index is out of range"
NEAR_MISSES = [
    ("multiply_by_inverse_root", "its operand is not known to be positive", lambda g: g.sqrt(squares(g))),
    ("divide_by_inverse_roots", "its operand is not known to be positive", lambda g: g.div(1, g.add(g.input(3), 9))),
    ("divide_by_inverse_roots", "it divides by zero", lambda g: g.div(g.input(2), [1, 0])),
    ("divide_by_inverse_roots", "it divides integers", lambda g: g.div(g.input(2, dtype=I32), 3)),
    (
        "select_by_constant_masks",
        "its condition is no constant, or its branches are no floats",
        lambda g: g.where(g.input(3, dtype=BOOL), g.input(3), 0),
    ),
    ("gather_by_product", OUT_OF_RANGE, gather([-1], 2, 4)),
    ("gather_by_product", "its elements are no real numbers", gather([1], 2, 4, dtype=I32)),
    ("accumulate_by_product", "its matrix would be too large", lambda g: g.cumsum(g.input(1000), 0)),
    ("interpolate_by_products", "its matrix would be too large", resize(tfl.ResizeBilinear, 50_000, 8)),
    ("average_along_the_width", "it reduces no axis", lambda g: g.op(tfl.Mean, g.input(3), g.ints([]))),
    ("average_by_product", "its matrix would be too large", lambda g: g.mean(g.input(100_000), 0)),
    ("pad_before_convolving", "it pads nothing", PROBES["conv, stride 4, valid"]),
    ("convolve_a_concatenation", "its input is not padded", PROBES["conv"]),
    ("stride_by_slicing", "it pads, or its strides are short", PROBES["conv, stride 4"]),
    ("dilate_both_axes", "it has several taps along both axes", PROBES["conv, dilated"]),
    ("repeat_the_border", "it pads nothing", PROBES["max, stride 4, valid"]),
    (
        "average_with_zeros",
        "it pads nothing, or has an activation",
        pool(tfl.AveragePool2D, 9, fused_activation_function="RELU6"),
    ),
    ("pool_a_whole_image", "its window is not the whole image, or it has an activation", pool(tfl.MaxPool2D, 16)),
    (
        "convolve_each_phase",
        "its weights are not float constants",
        lambda g: g.op(
            tfl.TransposeConv,
            g.ints(IMAGE),
            g.input(4, 1, 1, 4),
            g.input(*IMAGE),
            padding="SAME",
            stride_h=1,
            stride_w=1,
        ),
    ),
    ("gather_by_repeating", "it does not repeat each row equally often", gather([0, 0, 1], 3, 2)),
    ("gather_by_slices", OUT_OF_RANGE, gather([4], 2, 4)),
    ("gather_by_slices", "it would take too many slices", gather([0] * 300, 2, 4)),
    ("softmax_in_parts", "it has few rows", PROBES["softmax"]),
]


def applied(name):
    """A transform that uses the form on the ops that a module has, and not on those that it builds."""
    patterns = Forms(form for form in FORMS.forms if form.name == name).as_patterns(find_target())

    def apply(module):
        given = set(module.walk())
        return rewrite(module, patterns.unless(lambda op, _: None if op in given else Skip("new")), folding=False)

    return apply


@pytest.mark.parametrize(("name", "make"), MATCHES, ids=[case[0] for case in MATCHES])
def test_a_form_keeps_the_numbers(name, make):
    assert assert_keeps_numbers(build(make), applied(name)).fired


@pytest.mark.parametrize(("name", "reason", "make"), NEAR_MISSES, ids=[case[0] for case in NEAR_MISSES])
def test_a_form_says_why_it_does_not_apply(name, reason, make):
    done = applied(name)(build(make))
    assert not done.fired
    assert reason in done.skipped.values()


def test_every_form_is_tested():
    assert {form.name for form in FORMS.forms} == {name for name, _ in MATCHES}
