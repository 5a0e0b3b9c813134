"""Composites that name a builtin, held against decompositions that compute what PyTorch's ops of those names do."""

import json

import numpy as np
import pytest

import litesmith
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.ir import Block, Dense, Function, Return, Type, dtypes, rewrite
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.text import print_module
from litesmith.passes.lower.hlo import build_composites
from litesmith.passes.lower.hlo.builtin_composites import BUILTIN_COMPOSITES
from support.rules import TfGraph, assert_keeps_numbers, build, op_names


def with_composite(name, decompose, *types, **options):
    inner = TfGraph(Block(types))
    results = decompose(inner, *inner.block.arguments)
    inner.create(Return, results := results if isinstance(results, list) else [results])
    attrs = {"name": name, "decomposition": SymbolRef("meaning"), "composite_attributes": options}

    def make(g):
        operands = [g.block.add_argument(type) for type in types]
        return g.create(hlo.Composite, operands, attrs, types=[value.type for value in results]).results

    module = build(make, graph=TfGraph)
    module.body.insert(Function.create("meaning", inner.block, private=True))
    return module


def floats(*shape):
    return Type(dtypes.F32, shape)


def channels_first(g, x, apply):
    return g.transpose(apply(g.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])


def hard_swish(g, x):
    return g.mul(x, g.div(g.clip(g.add(x, 3), 0, 6), 6))


def gelu(g, x):
    return g.mul(g.mul(x, 0.5), g.add(g.erf(g.mul(x, 0.5**0.5)), 1))


def resize(kind, **attrs):
    return lambda g, x: channels_first(g, x, lambda image: g.op(kind, image, g.ints([5, 8]), **attrs))


def pool_with_counted_padding(g, x):
    def pool(image):
        padded = g.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
        return g.op(tf.AvgPool, padded, ksize=(1, 3, 3, 1), strides=(1, 2, 2, 1), padding="VALID")

    return channels_first(g, x, pool)


def pool_without_its_padding(g, x):
    ones = g.constant(np.ones(x.shape, np.float32))
    return g.div(pool_with_counted_padding(g, x), pool_with_counted_padding(g, ones))


IMAGE, SIZE = floats(1, 2, 4, 6), Dense.of([5, 8], dtypes.I64)
WINDOW = {"kernel_size": 3, "stride": 2, "padding": 1}
CASES = {
    "hard_swish": ("aten.hardswish.default", hard_swish, [floats(8)], {}),
    "gelu": ("aten.gelu.default", gelu, [floats(8)], {"approximate": "none"}),
    "unpack": ("tfl.unpack", lambda g, x: g.unpack(x, 1), [floats(3, 2)], {"axis": 1, "num": 2}),
    "embedding_lookup": (
        "odml.embedding_lookup",
        lambda g, ids, table: g.gather(table, g.clip(ids, 0, 4)),
        [Type(dtypes.I32, (6,)), floats(5, 3)],
        {},
    ),
    "resize_bilinear": (
        "odml.upsample_bilinear2d",
        resize(tf.ResizeBilinear, align_corners=True),
        [IMAGE],
        {"size": SIZE, "align_corners": True, "is_nchw_op": True},
    ),
    "resize_nearest_neighbor": (
        "tfl.resize_nearest_neighbor",
        resize(tf.ResizeNearestNeighbor, half_pixel_centers=True),
        [IMAGE],
        {"size": SIZE, "is_nchw_op": True},
    ),
    "average_pool_2d": ("aten.avg_pool2d.default", pool_with_counted_padding, [IMAGE], WINDOW),
    "mul": ("aten.avg_pool2d.default", pool_without_its_padding, [IMAGE], WINDOW | {"count_include_pad": False}),
}


def lower(module):
    return rewrite(module, BUILTIN_COMPOSITES, folding=False)


@pytest.mark.parametrize("op", CASES)
def test_a_composite_becomes_its_builtin(op):
    name, decompose, types, options = CASES[op]
    assert_keeps_numbers(module := with_composite(name, decompose, *types, **options), lower)
    assert op in op_names(module)


@pytest.mark.parametrize("op", CASES)
def test_an_unknown_attribute_keeps_the_composite(op):
    name, decompose, types, options = CASES[op]
    done = lower(with_composite(name, decompose, *types, **options, twist=2))
    assert list(done.skipped.values()) == ["it has attributes or operands that the builtin lacks"]


def test_a_composite_of_other_shapes_stays():
    done = lower(with_composite("aten.hardswish.default", lambda g, x: g.sum(x, 0), floats(3, 2)))
    assert list(done.skipped.values()) == ["the builtin would give other shapes"]


def marked(g, x, name, *, is_input, **attrs):
    fields = {"name": name, "id": "0", "pos": 0, "is_input": is_input, "attr": attrs or None}
    attrs = {"call_target_name": "mark_tensor", "backend_config": json.dumps(fields)}
    return g.create(hlo.CustomCall, [x], attrs, types=[x.type]).result


@pytest.mark.parametrize("is_closed", [True, False])
def test_marked_ops_become_a_composite_if_they_read_only_the_marked_inputs(is_closed):
    def make(g):
        x, other = marked(g, g.input(4), "block", is_input=True), g.input(4)
        return g.neg(marked(g, g.mul(g.exp(x), x if is_closed else other), "block", is_input=False, depth=2))

    assert_keeps_numbers(module := build(make, graph=TfGraph), build_composites)
    assert op_names(module) == (["composite", "Neg"] if is_closed else ["Exp", "Mul", "Neg"])


def test_convert_takes_the_promise_of_a_mark(tmp_path):
    def make(g):
        x = marked(g, g.input(1, 2, 4, 6), "aten.avg_pool2d.default", is_input=True)
        return marked(g, pool_with_counted_padding(g, x), "aten.avg_pool2d.default", is_input=False, **WINDOW)

    (tmp_path / "model.mlir").write_text(print_module(build(make, graph=TfGraph)), "utf-8")
    assert litesmith.convert(tmp_path / "model.mlir").report.check.status == "passed"
