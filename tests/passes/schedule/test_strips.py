"""Strips compute what the whole ops do: in the interpreter, and bit for bit in LiteRT Micro."""

import itertools
import random

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.tflite.schema import OFFLINE_PLAN_ATTR
from litesmith.ir.cloning import clone
from litesmith.ir.verifier import verify
from litesmith.passes.legalize.blockers import blockers
from litesmith.passes.schedule.ram import fit_arena
from litesmith.passes.schedule.strips import Schedule, Stage
from litesmith.quantize.options import REPAIRS
from litesmith.report.describe import total_multiply_adds
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import find_target
from litesmith.targets.arena import safe_arena_bytes
from support.quantizing import model, normal_samples, quantized
from support.rules import build, op_names
from support.runtimes import run_all

MICRO = find_target("micro")


def image(g):
    return g.input(1, 13, 12, 4)


def pool(g, kind, x, size=3, stride=2, padding="SAME"):
    return g.op(kind, x, filter_height=size, filter_width=size, stride_h=stride, stride_w=stride, padding=padding)


def transposed(g, x, size, stride, padding):
    extra = max(size - stride, 0) * (padding == "VALID")
    shape = g.ints([1, x.shape[1] * stride + extra, x.shape[2] * stride + extra, 3])
    filter = g.weights(3, size, size, x.shape[3])
    return g.op(tfl.TransposeConv, shape, filter, x, g.weights(3), padding=padding, stride_h=stride, stride_w=stride)


def resized(g, kind, factor=2, **attrs):
    return g.op(kind, image(g), g.ints([13 * factor, 12 * factor]), **attrs)


def inverted_residual(g, x, wide=24):
    return g.add(x, g.conv(g.depthwise(g.conv(x, 1, wide)), 1, x.shape[-1]))


def sequence(g):
    x = g.reshape(g.pad(g.input(1, 30, 4), [(0, 0), (4, 0), (0, 0)]), [1, 1, 34, 4])
    y = g.op(tfl.Conv2D, x, g.weights(5, 1, 3, 4), g.weights(5), padding="VALID", stride_h=1, stride_w=1)
    return g.softmax(g.dense(g.reshape(y, [1, 32, 5])))


def cropped(g):
    x = g.index(g.conv(image(g)), slice(None), slice(-11, -1), slice(None), slice(None))
    return g.slice(x, [0, 1, 2, 1], [1, 8, -1, 2])


def with_a_skip(g):
    skip = g.conv(g.input(1, 12, 12, 2))
    return g.conv(g.concat([skip, transposed(g, pool(g, tfl.MaxPool2D, skip, 2), 2, 2, "SAME")], 3))


GRAPHS = {
    "residual": lambda g: inverted_residual(g, g.conv(image(g), outputs=4)),
    "strided": lambda g: g.depthwise(g.conv(image(g), stride=2), (5, 3), stride=2),
    "valid": lambda g: g.conv(g.conv(image(g), 2, stride=3, padding="VALID"), 1, padding="VALID"),
    "dilated": lambda g: g.conv(image(g), dilation_h_factor=7, dilation_w_factor=2),
    "pools": lambda g: pool(g, tfl.MaxPool2D, pool(g, tfl.AveragePool2D, image(g), 4, 1)),
    "padded": lambda g: g.conv(g.pad(image(g), [(0, 0), (9, 8), (1, 7), (0, 1)]), padding="VALID"),
    "cropped": cropped,
    "two outputs": lambda g: [x := g.conv(image(g)), g.conv(x, stride=2)],
    "broadcast": lambda g: g.mul(g.add(g.tanh(image(g)), g.weights(13, 12, 1)), g.input(1, 1, 1, 4)),
    "normalized": lambda g: g.sub(x := g.conv(image(g)), g.mean(x, [3], True)),
    "transposed": lambda g: g.conv(g.transpose(g.conv(image(g)), [0, 2, 1, 3])),
    "transposed convolution": lambda g: transposed(g, g.input(1, 8, 6, 2), 3, 2, "SAME"),
    "nearest": lambda g: g.conv(resized(g, tfl.ResizeNearest, 4, half_pixel_centers=True)),
    "bilinear": lambda g: resized(g, tfl.ResizeBilinear),
    "centred bilinear": lambda g: resized(g, tfl.ResizeBilinear, half_pixel_centers=True),
    "blocks": lambda g: g.op(tfl.SpaceToDepth, g.conv(g.op(tfl.DepthToSpace, image(g), block_size=2)), block_size=2),
    "sequence": sequence,
    "skip": with_a_skip,
}


def reach(module, axis, target=MICRO):
    """How many ops, from the last one back, can be computed in strips."""
    schedule = Schedule(module.entries[0].body, target)
    return sum(1 for _ in schedule.steps_before(len(schedule.ops) - 1, axis, [2]))


def in_strips(module, axis, strips, ops=None, in_place=False):
    copy = clone(module)
    schedule = Schedule(copy.entries[0].body, MICRO)
    count = len(schedule.ops)
    schedule.split([Stage(count - (ops or count), count - 1, axis, strips, in_place)])
    copy.attrs[OFFLINE_PLAN_ATTR] = True
    verify(copy)
    return copy


def assert_same(module, split):
    (inputs,) = normal_samples(module, 1)
    want, got = (Interpreter(each).call(each.entries[0], inputs) for each in (module, split))
    for before, after in zip(want, got, strict=True):
        np.testing.assert_allclose(after, before, atol=1e-5 * np.abs(before).max())


@pytest.mark.parametrize("name", GRAPHS)
def test_strips_keep_the_numbers(name):
    module = build(GRAPHS[name])
    for axis, strips in itertools.product([1] if name == "sequence" else [1, 2], (2, 3, 12)):
        assert reach(module, axis) == len(op_names(module))
        split = in_strips(module, axis, strips)
        assert "concatenation" in op_names(split)
        assert not list(blockers(split, MICRO))
        assert_same(module, split)


def random_layer(g, x, choose):
    size, stride, padding = choose([1, 2, 3, 4, 5]), choose([1, 1, 2, 3]), choose(["SAME", "SAME", "VALID"])
    padding = padding if min(x.shape[1:3]) > size else "SAME"
    layers = (
        lambda: g.conv(x, size, 2, stride, padding),
        lambda: pool(g, choose([tfl.AveragePool2D, tfl.MaxPool2D]), x, size, stride, padding),
        lambda: transposed(g, x, size, stride, padding),
        lambda: g.add(x, g.depthwise(x, (size, 3), dilation_h_factor=stride)),
    )
    return choose(layers)()


@pytest.mark.parametrize("seed", range(60))
def test_random_windows(seed):
    choose = random.Random(seed).choice

    def make(g):
        x = g.input(1, choose(range(9, 24)), 6, 2)
        return random_layer(g, random_layer(g, random_layer(g, x, choose), choose), choose)

    module = build(make)
    assert_same(module, in_strips(module, 1, choose([2, 3, 5]), in_place=choose([False, True])))


@pytest.mark.parametrize(
    ("make", "axis", "ops"),
    [
        (lambda g: g.mul(x := g.conv(image(g)), g.mean(x, [1, 2], True)), 1, 1),  # The mean needs every row.
        (lambda g: g.add(x := g.conv(g.input(1, 8, 8, 1)), g.transpose(x, [0, 2, 1, 3])), 1, 2),
        (lambda g: g.softmax(g.input(1, 8)), 1, 0),
        (lambda g: g.conv(image(g)), 3, 0),
        (lambda g: g.concat([image(g), image(g)], 1), 1, 0),
        (lambda g: g.reshape(image(g), [1, 12, 13, 4]), 1, 0),
        (lambda g: g.index(image(g), slice(None), slice(None, None, -1)), 1, 0),
        (lambda g: resized(g, tfl.ResizeBilinear, align_corners=True), 1, 0),
        (lambda g: resized(g, tfl.ResizeNearest, 3), 1, 0),
        (lambda g: g.conv(g.input(1, None, 8, 1)), 2, 0),
    ],
)
def test_a_stage_ends_where_rows_are_not_independent(make, axis, ops):
    assert reach(build(make), axis) == ops


def test_a_target_without_slices_gets_no_strips():
    target = MICRO._replace(kernels={name: kernel for name, kernel in MICRO.kernels.items() if name != "tfl.slice"})
    assert reach(build(GRAPHS["residual"]), 1, target) == 0


@pytest.mark.slow
def test_micro_gives_the_same_bits():
    pytest.importorskip("tflite_micro")
    jobs = []
    for make in GRAPHS.values():
        integers = quantized(model(make), "int8", input_type="int8", skip_repairs=REPAIRS)
        for module in (build(make), integers.module):
            (reals,) = normal_samples(module, 1)
            quants = [value.type.quant for value in module.entries[0].arguments]
            inputs = [quant.quantize(x) if quant else x for quant, x in zip(quants, reals, strict=True)]
            assert reach(module, 1) >= 1 + (module is integers.module)  # The last op then dequantizes.
            splits = [in_strips(module, 1, 3, reach(module, 1), in_place) for in_place in (False, True)]
            jobs += [(tflite_bytes(each), [inputs]) for each in (module, *splits)]
    answers = run_all("micro", jobs)
    assert not [answer for answer in answers if isinstance(answer, str)]
    np.testing.assert_equal(answers[1::3], answers[::3])
    np.testing.assert_equal(answers[2::3], answers[::3])


def network(g):
    x = inverted_residual(g, g.conv(g.input(1, 64, 64, 3), outputs=4, stride=2))
    return g.dense(g.mean(inverted_residual(g, g.conv(x, outputs=4, stride=2)), [1, 2]))


def test_a_tighter_budget_costs_more_work():
    module = build(network)
    whole = safe_arena_bytes(module)
    fits = [fit_arena(module, budget, MICRO) for budget in (whole, whole * 2 // 3, whole // 2)]
    assert whole >= fits[0].size > whole * 2 // 3 >= fits[1].size > whole // 2 >= fits[2].size
    work = [total_multiply_adds(each.module) / total_multiply_adds(module) for each in fits]
    assert 1 == work[0] < work[1] < work[2] < 1.2
    assert_same(module, fits[2].module)


def test_the_least_size_is_reached_when_it_is_asked_for():
    module = build(network)
    least = fit_arena(module, 1, MICRO).size
    assert 64 * 64 * 3 * 4 < fit_arena(module, least, MICRO).size <= least


def test_an_output_is_written_in_place_only_if_it_cannot_exist_twice():
    module = build(lambda g: g.conv(g.conv(g.input(1, 64, 64, 1), outputs=16), outputs=8))
    output = 64 * 64 * 8 * 4
    loose, tight = (fit_arena(module, int(output * factor), MICRO) for factor in (2.5, 1.8))
    assert "dynamic_update_slice" not in op_names(loose.module)
    assert tight.size <= output * 1.8 < loose.size <= output * 2.5
    assert_same(module, tight.module)


def test_the_runtime_has_the_last_word():
    module = build(network)
    budget = safe_arena_bytes(module) * 3 // 4
    fitted = fit_arena(module, budget, MICRO, lambda candidate: safe_arena_bytes(candidate) + 30_000)
    assert fitted.is_measured
    assert safe_arena_bytes(fitted.module) + 30_000 <= budget
