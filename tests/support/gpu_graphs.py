"""Seeded random graphs of tfl ops, of every kind that a GPU takes or has a form for, at awkward ranks and sizes.

They go through the legalizer alone, so no optimization hides a form. As in `chains`, each step seeds its own choices.
"""

import math
import random
import warnings
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.errors import ConversionError
from litesmith.ir import Block, op_class
from litesmith.ir.cloning import clone
from litesmith.ir.dtypes import BOOL, F32, I32
from litesmith.passes.legalize.blockers import runtime_verify
from litesmith.passes.legalize.stages import fit_kernels, substitute_ops
from litesmith.verify.equivalence import Equivalence, compare_function
from support.gpu import on_gpu
from support.rules import TflGraph

_SIZES = (1, 1, 2, 3, 4, 5, 6, 8)
_MOST_ELEMENTS = 5000
_STEPS = []


class Graph(NamedTuple):
    seed: int
    steps: tuple[int, ...]

    @staticmethod
    def numbered(seed):
        choose = random.Random(seed)
        return Graph(seed, tuple(choose.getrandbits(32) for _ in range(choose.randint(2, 6))))

    def build(self):
        choose, g = random.Random(self.seed), TflGraph(Block())
        values = [g.input(*(choose.choice(_SIZES) for _ in range(choose.choice((1, 2, 2, 3, 3, 4, 4, 4, 4)))))]
        outputs = []
        for step in self.steps:
            choose = random.Random(step)
            for make in choose.sample(_STEPS, 8):  # A step that does not fit this tensor hands its turn on.
                made = make(g, values[-1], choose)
                if made is not None and made.constant is None and made.type.size <= _MOST_ELEMENTS:
                    values.append(made)
                    break
            if choose.random() < 0.2:
                outputs.append(choose.choice(values))
        module = g.module([*outputs, values[-1]])
        for op in reversed(g.block.ops()):
            if op.is_dead:
                op.erase()
        return module


def legalized(module, target="gpu"):
    with warnings.catch_warnings(action="ignore"):
        for each in (fit_kernels, substitute_ops, runtime_verify):
            each(module, target=target)
    return module


def outcome(graph):
    """The status on the GPU and its reason; or "refused", or "changed" if the legalizer itself is wrong."""
    source = graph.build()
    try:
        module = legalized(clone(source))
    except ConversionError as error:
        return "refused", str(error)
    comparison = compare_function(source, module, "main", tolerance=1e-4)
    if comparison.verdict is Equivalence.DIFFERS:
        return "changed", comparison.reason
    verdict = on_gpu(module)
    return verdict.status, verdict.reason


def shrink(graph):
    """Drops steps for as long as the outcome stays the same."""
    status, _ = outcome(graph)
    while True:
        shorter = (graph._replace(steps=graph.steps[:i] + graph.steps[i + 1 :]) for i in range(len(graph.steps)))
        found = next((each for each in shorter if outcome(each)[0] == status), None)
        if found is None:
            return graph
        graph = found


def _step(weight):
    def add(make):
        _STEPS.extend([make] * weight)
        return make

    return add


def _tensor(g, shape, choose, dtype=F32, constant=0.5):
    """A constant, or else a new input."""
    if choose.random() >= constant:
        return g.input(*shape, dtype=dtype)
    numbers = np.asarray(np.random.default_rng(choose.getrandbits(32)).normal(size=shape))
    return g.constant(numbers > 0 if dtype is BOOL else numbers * (4 if dtype is I32 else 1), dtype)


def _partner(x, choose):
    """A shape that broadcasts with that of `x`, and may be larger."""
    if choose.random() < 0.3:
        return x.shape
    shape = [choose.choice((1, 3) if size == 1 else (1, size, size)) for size in x.shape]
    return [2, *shape] if x.rank < 4 and choose.random() < 0.2 else shape[choose.randint(0, x.rank) :]


def _either_way(function, x, y, choose):
    return function(*choose.sample([x, y], 2))


def _axis(x, choose):
    return choose.randrange(-x.rank, x.rank)


def _indices(g, shape, below, choose):
    if choose.random() < 0.5:
        return g.constant(np.random.default_rng(choose.getrandbits(32)).integers(0, below, shape), I32)
    return g.floor_mod(g.input(*shape, dtype=I32), below)


@_step(6)
def _arithmetic(g, x, choose):
    name = choose.choice(("add", "mul", "sub", "sub", "div", "maximum", "minimum", "squared_difference"))
    y = x if choose.random() < 0.1 else _tensor(g, _partner(x, choose), choose, constant=0.7)
    x, y = choose.sample([x, y], 2)
    return getattr(g, name)(x, g.add(g.abs(y), 0.5) if name == "div" else y)


@_step(3)
def _function(g, x, choose):
    match choose.randrange(7):
        case 0:
            return g.leaky_relu(x, choose.choice((0.1, 1.5, -0.5)))
        case 1:
            return g.op(tfl.Prelu, x, _tensor(g, choose.choice((x.shape[-1:], x.shape[1:], [1])), choose, constant=0.8))
        case 2:
            return g.pow(g.tanh(x), choose.choice((2, 3, 4, 5, g.round(g.abs(g.input(*x.shape))))))
        case 3:
            return g.op(tfl.Atan2, g.relu(x), g.input(*x.shape))
        case 4 if x.rank:
            return choose.choice((g.softmax, g.log_softmax))(x)
    return getattr(g, choose.choice(("relu", "relu6", "tanh", "sigmoid", "neg", "abs", "elu", "round", "ceil")))(x)


@_step(3)
def _select(g, x, choose):
    condition = _tensor(g, _partner(x, choose), choose, BOOL)
    if choose.random() < 0.5:
        compare = getattr(g, choose.choice(("less", "greater_equal")))
        compared = _either_way(compare, x, _tensor(g, choose.choice((x.shape, x.shape[-1:], ())), choose), choose)
        logic = choose.choice((g.logical_and, g.logical_or, lambda a, _: g.logical_not(a), lambda a, _: a))
        condition = logic(compared, condition)
    other = _tensor(g, choose.choice((x.shape, x.shape[-1:], (), [1] * x.rank)), choose)
    return g.where(condition, *choose.sample([x, other], 2))


@_step(2)
def _integers(g, x, choose):
    name = choose.choice(("add", "sub", "mul", "maximum", "less", "equal", "floor_div", "floor_mod"))
    whole, other = choose.sample([g.input(*x.shape, dtype=I32), _tensor(g, _partner(x, choose), choose, I32)], 2)
    made = getattr(g, name)(whole, g.add(g.abs(other), 1) if "floor" in name else other)
    if made.rank and choose.random() < 0.6:
        moved = choose.choice((_slice, _transpose, _pad, _repeat, _gather))(g, made, choose)
        return None if moved is None else g.mul(g.cast(moved, F32), g.mean(x, range(x.rank)))
    return g.add(x, g.cast(made, F32))


@_step(2)
def _transpose(g, x, choose):
    return g.transpose(x, choose.sample(range(x.rank), x.rank))


@_step(3)
def _reshape(g, x, choose):
    sizes = [size for size in x.shape if size != 1]
    if choose.random() < 0.5:
        choose.shuffle(sizes)
        sizes = [math.prod(sizes[:2]), *sizes[2:]] if choose.random() < 0.5 else sizes
    for _ in range(choose.randint(0, 4 - len(sizes))):
        sizes.insert(choose.choice((0, choose.randint(0, len(sizes)))), 1)
    return g.reshape(x, sizes)


@_step(2)
def _slice(g, x, choose):
    def entry(size):
        start = choose.randrange(size)
        bounded = slice(start, choose.randint(start + 1, size + 2), choose.randint(1, 2))
        return choose.choice((slice(None), bounded, slice(start - size, None), slice(start, None, -1), start))

    return g.index(x, *map(entry, x.shape[: choose.randint(1, x.rank)])) if x.rank else None


@_step(3)
def _pad(g, x, choose):
    if not x.rank:
        return None
    pairs = [[choose.choice((0, 1, 2)), choose.choice((0, 1, 4))] for _ in x.shape]
    if x.rank == 4 and choose.random() < 0.7:
        pairs[0] = pairs[3] = [0, 0]
    if choose.random() < 0.25 and x.dtype is F32:
        pairs = [[min(amount, size - 1) for amount in pair] for pair, size in zip(pairs, x.shape, strict=True)]
        return g.op(tfl.MirrorPad, x, g.ints(pairs), mode=choose.choice(("REFLECT", "SYMMETRIC")))
    return g.pad(x, pairs, choose.choice((None, None, 1)))


@_step(2)
def _repeat(g, x, choose):
    if not x.rank:
        return None
    axis = _axis(x, choose)
    other = x if choose.random() < 0.3 else _tensor(g, x.shape, choose, x.dtype)
    match choose.randrange(6):
        case 0:
            return g.tile(x, [choose.choice((1, 2)) for _ in x.shape])
        case 1 if x.rank < 4:
            return g.pack(choose.sample([x, other], 2), axis)
        case 2:
            return g.reverse(x, axis)
        case 3 if x.shape[axis] > 1:
            return choose.choice(g.split(x, [1, x.shape[axis] - 1], axis))
    return g.concat(choose.sample([x, other], 2), axis)


@_step(2)
def _gather(g, x, choose):
    if not x.rank:
        return None
    axis = _axis(x, choose)
    shape = choose.choice(([], [1], [3], [5], [2, 3] if x.rank < 4 else [2]))
    return g.gather(x, _indices(g, shape, x.shape[axis], choose), axis)


@_step(1)
def _lookup(g, x, choose):
    if not x.rank:
        return None
    *leading, width = x.shape
    match choose.randrange(3):
        case 0:
            return g.add(x, g.one_hot(_indices(g, leading, width, choose), width, 2.0, -1.0))
        case 1:
            return g.add(x, g.gather(g.weights(7, width), _indices(g, leading, 7, choose)))
    update = _tensor(g, [choose.randint(1, size) for size in x.shape], choose, constant=0.2)
    return g.op(tfl.DynamicUpdateSlice, x, update, _indices(g, [x.rank], 3, choose))


@_step(3)
def _reduction(g, x, choose):
    if not x.rank:
        return None
    axis = _axis(x, choose)
    match choose.randrange(7):
        case 0:
            return g.cumsum(x, axis, exclusive=choose.random() < 0.3, reverse=choose.random() < 0.3)
        case 1:
            return g.cast(choose.choice((g.argmax, g.argmin))(x, axis), F32)
        case 2:
            return g.cast(choose.choice(g.results(tfl.TopK, x, g.ints(choose.randint(1, x.shape[-1])))), F32)
    axes = {each % x.rank: each for each in (axis, _axis(x, choose))}.values()
    return getattr(g, choose.choice(("sum", "mean", "max", "min")))(x, axes, choose.random() < 0.5)


@_step(3)
def _product(g, x, choose):
    if not x.rank:
        return None
    if x.rank < 2 or choose.random() < 0.4:
        depth, units = choose.choice((x.shape[-1], x.shape[-1], x.type.size)), choose.choice(_SIZES)
        weights, bias = (_tensor(g, shape, choose, constant=0.7) for shape in ([units, depth], [units]))
        attrs = {"keep_num_dims": depth == x.shape[-1] and choose.random() < 0.5, **_activation(choose)}
        return g.op(tfl.FullyConnected, x, weights, choose.choice((bias, None)), **attrs)
    is_left, own, others = (choose.random() < share for share in (0.6, 0.3, 0.3))
    matrix = [x.shape[-1 if is_left != own else -2], choose.choice(_SIZES)][:: 1 if is_left != others else -1]
    batch = choose.choice(([], x.shape[:-2], x.shape[:-2], [choose.choice((1, size)) for size in x.shape[:-2]]))
    y = _tensor(g, [*batch, *matrix], choose)
    return g.matmul(x, y, adj_x=own, adj_y=others) if is_left else g.matmul(y, x, adj_x=others, adj_y=own)


def _activation(choose):
    return {"fused_activation_function": choose.choice(("NONE", "NONE", "RELU", "RELU6"))}


@_step(8)
def _window(g, x, choose):
    if x.rank != 4:
        return None
    batch, height, width, channels = x.shape
    size, strides = [choose.randint(1, 4) for _ in "hw"], [choose.choice((1, 1, 2, 3)) for _ in "hw"]
    dilation, outputs = choose.choice((1, 2)) if strides == [1, 1] else 1, choose.choice(_SIZES)
    fits = height > (size[0] - 1) * dilation and width > (size[1] - 1) * dilation
    padding = choose.choice(("SAME", "VALID")) if fits else "SAME"
    attrs = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **_activation(choose)}
    dilations = {"dilation_h_factor": dilation, "dilation_w_factor": dilation}

    def weights(*shape):
        return _tensor(g, shape, choose, constant=0.85)

    match choose.randrange(6):
        case 0:
            pool = choose.choice((tfl.MaxPool2D, tfl.AveragePool2D))
            return g.op(pool, x, filter_height=size[0], filter_width=size[1], **attrs)
        case 1:
            copies = choose.choice((1, 1, 2))
            filter, bias = weights(1, *size, channels * copies), weights(channels * copies)
            return g.op(tfl.DepthwiseConv2D, x, filter, bias, depth_multiplier=copies, **attrs, **dilations)
        case 2:
            axes = zip((height, width), size, strides, strict=True)
            image = [(n - 1) * s + (1 if padding == "SAME" else k) + choose.randrange(s) for n, k, s in axes]
            sizes = g.ints([batch, *image, outputs])
            return g.op(tfl.TransposeConv, sizes, weights(outputs, *size, channels), x, weights(outputs), **attrs)
        case 3:
            kind = op_class(choose.choice(("tfl.resize_bilinear", "tfl.resize_nearest_neighbor")))
            option = choose.choice(("align_corners", "half_pixel_centers", None))
            options = {name: name == option for name in ("align_corners", "half_pixel_centers")}
            return g.op(
                kind, x, g.ints([choose.choice((2 * n, choose.randint(1, 9))) for n in (height, width)]), **options
            )
    groups = choose.choice((1, 1, 2)) if channels % 2 == 0 else 1
    filter, bias = weights(outputs * groups, *size, channels // groups), weights(outputs * groups)
    return g.op(tfl.Conv2D, x, filter, bias, **attrs, **dilations)
