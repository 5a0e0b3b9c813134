"""Seeded random chains of tf ops, and the check of each against its `.tflite` file in LiteRT.

A chain is a list of step numbers. Each step seeds its own choices, so a failing chain can be shrunk by dropping steps.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tf
from litesmith.driver import stages
from litesmith.driver.options import Options
from litesmith.errors import LitesmithError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Module, Unknown, dims, run_passes
from litesmith.ir.cloning import clone
from litesmith.runtime.runners import LiteRTRunner
from litesmith.verify.check import check
from support.rules import TfGraph

_MOST_ELEMENTS = 20_000
_STEPS = []


class Chain(NamedTuple):
    seed: int
    steps: tuple[int, ...]

    @staticmethod
    def numbered(seed: int) -> "Chain":
        choose = random.Random(seed)
        return Chain(seed, tuple(choose.getrandbits(32) for _ in range(choose.randint(3, 12))))

    def build(self) -> Module:
        choose = random.Random(self.seed)
        sizes = [choose.choice((1, 2, 3, 4, 4, 6, 8, 9)) for _ in range(choose.choice((2, 3, 4, 4, 4)))]
        if choose.random() < 0.25:
            sizes[0] = None
        g = TfGraph(Block())
        values, outputs = [g.input(*sizes)], []
        for step in self.steps:
            choose = random.Random(step)
            # A step that does not fit this tensor hands its turn on.
            for make in choose.sample(_STEPS, 8):
                try:
                    made = make(g, values[-1], choose, values)
                except Unknown:
                    continue
                if made is not None and math.prod(max(size, 1) for size in made.type.sizes) <= _MOST_ELEMENTS:
                    values.append(made)
                    break
            if choose.random() < 0.1:  # A second user keeps rewrites from taking the tensor for theirs alone.
                outputs.append(values[-1])
        for op in reversed(g.block.ops()):
            if op.is_dead and op.result not in (*outputs, values[-1]):
                op.erase()
        return g.module(list(dict.fromkeys([*outputs, values[-1]])))


def outcome(chain: Chain, runtime) -> tuple[str, str]:
    """The check's status and reason, or "refused" and the error."""
    module = chain.build()
    source = clone(module)
    try:
        run_passes(module, stages.to_tfl(Options()))
        runtime.load(tflite_bytes(module))
    except LitesmithError as error:
        return "refused", str(error)
    verdict, _ = check(source, module, LiteRTRunner(runtime))
    runtime.reset()
    return verdict.status, verdict.reason


def shrink(chain: Chain, runtime) -> Chain:
    """Drops steps for as long as the outcome stays the same."""
    status, _ = outcome(chain, runtime)
    while True:
        shorter = (chain._replace(steps=chain.steps[:i] + chain.steps[i + 1 :]) for i in range(len(chain.steps)))
        found = next((each for each in shorter if outcome(each, runtime)[0] == status), None)
        if found is None:
            return chain
        chain = found


def _step(weight):
    def add(make):
        _STEPS.extend([make] * weight)
        return make

    return add


def _numbers(choose, shape, *, nonzero=False):
    """Random numbers, or now and then one of those that rewrites look out for."""
    if choose.random() < 0.2:
        return np.full(shape, choose.choice((1, -1, 6, 3, 0.5, 2) if nonzero else (0, 1, -1, 6, 3, 0.5)), np.float32)
    numbers = np.random.default_rng(choose.getrandbits(32)).normal(size=shape)
    return np.asarray(numbers + np.sign(numbers) * nonzero / 2, np.float32)


def _broadcasting_shape(x, choose):
    """A scalar, one value per channel, any axes of `x`, or a shape that enlarges `x`."""
    sizes = [max(size, 1) for size in x.type.sizes]
    match choose.randrange(5):
        case 0:
            return []
        case 1 | 2:
            return sizes[-1:]
        case 3:
            return [choose.choice((1, size)) for size in sizes][choose.randint(0, len(sizes)) :]
    grown = [choose.choice((1, 2)) if size == 1 else choose.choice((1, max(size, 1))) for size in x.type.sizes]
    return [choose.choice((1, 2))] * (x.rank < 5 and choose.random() < 0.4) + grown


def _axis(x, choose):
    axis = choose.randrange(x.rank)
    return axis - x.rank if choose.random() < 0.3 else axis


@_step(6)
def _arithmetic(g, x, choose, _):
    name = choose.choice(("add", "add", "sub", "sub", "mul", "mul", "div", "maximum", "minimum", "squared_difference"))
    constant = g.constant(_numbers(choose, _broadcasting_shape(x, choose), nonzero=name == "div"))
    if choose.random() < 0.5:
        return getattr(g, name)(x, constant)
    return getattr(g, name)(constant, g.add(g.abs(x), 1.0) if name == "div" else x)


@_step(2)
def _residual(g, x, choose, values):
    fitting = [other for other in values if other.shape == x.shape or (other.type.is_static and x.type.is_static)]
    other = choose.choice([other for other in fitting if dims.broadcast(other.shape, x.shape) is not None])
    return getattr(g, choose.choice(("add", "sub", "mul", "maximum")))(*choose.sample([x, other], 2))


@_step(3)
def _activation(g, x, choose, _):
    name = choose.choice(("relu", "relu", "relu6", "tanh", "sigmoid", "neg", "abs", "leaky_relu", "clip", "softmax"))
    if name == "softmax" and not x.rank:
        return None
    extra = {"leaky_relu": [choose.choice((0.1, 1.5, -0.5))], "clip": choose.choice(([0, 6], [-1, 1], [0, 1], [-2, 3]))}
    return getattr(g, name)(x, *extra.get(name, ()))


@_step(4)
def _transpose(g, x, choose, _):
    if x.rank == 4 and choose.random() < 0.5:
        return g.transpose(x, choose.choice(((0, 3, 1, 2), (0, 2, 3, 1))))
    return g.transpose(x, choose.sample(range(x.rank), x.rank))


@_step(4)
def _reshape(g, x, choose, _):
    shape = list(x.shape)
    at = choose.randrange(max(len(shape), 1))
    match choose.randrange(5):
        case 0 if len(shape) < 5:
            return g.expand_dims(x, choose.randint(0, len(shape)))
        case 1 if 1 in shape and len(shape) > 1:
            return g.squeeze(x, shape.index(1))
        case 2 if at + 1 < len(shape):
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
        case 3 if 0 < len(shape) < 5:
            size = dims.static(shape[at])
            factor = choose.choice([factor for factor in range(1, size + 1) if size % factor == 0])
            shape[at : at + 1] = [factor, size // factor]
        case _:
            choose.shuffle(shape)
    return g.reshape(x, shape)


def _layout(x, choose):
    """Attributes for a data format, the channels, the image's sizes, and a function that orders per-axis values."""
    if choose.random() < 0.3:
        return {"data_format": "NCHW"}, dims.static(x.shape[1]), x.shape[2:], lambda h, w, rest=1: (rest, rest, h, w)
    return {"data_format": "NHWC"}, dims.static(x.shape[3]), x.shape[1:3], lambda h, w, rest=1: (rest, h, w, rest)


@_step(6)
def _convolution(g, x, choose, _):
    if x.rank != 4:
        return None
    attrs, channels, image, ordered = _layout(x, choose)
    size = [choose.choice((1, 1, 2, 3, 3, 5, 7)) for _ in image]
    stride, dilation = choose.choice(((1, 1), (1, 1), (2, 1), (1, 2), (3, 1)))
    fits = all(dims.static(extent) > (taps - 1) * dilation for extent, taps in zip(image, size, strict=True))
    attrs |= {"padding": choose.choice(("SAME", "VALID", "EXPLICIT")) if fits else "SAME"}
    attrs |= {"strides": ordered(stride, stride), "dilations": ordered(dilation, dilation)}
    if attrs["padding"] == "EXPLICIT":
        pairs = [(choose.randint(0, 2), choose.randint(0, 2)) for _ in image]
        attrs["explicit_paddings"] = sum(ordered(*pairs, rest=(0, 0)), ())
    kind, outputs = choose.choice(
        ((tf.Conv2D, choose.randint(1, 6)), (tf.DepthwiseConv2dNative, choose.choice((1, 1, 2))))
    )
    filter = _numbers(choose, (*size, channels, outputs), nonzero=True) / math.prod(size)
    return g.op(kind, x, g.constant(filter), **attrs)


@_step(2)
def _pool(g, x, choose, _):
    if x.rank != 4:
        return None
    attrs, _, image, ordered = _layout(x, choose)
    size, stride = [min(dims.static(extent), choose.randint(1, 3)) for extent in image], choose.randint(1, 2)
    attrs |= {"ksize": ordered(*size), "strides": ordered(stride, stride), "padding": choose.choice(("SAME", "VALID"))}
    return g.op(choose.choice((tf.MaxPool, tf.AvgPool)), x, **attrs)


@_step(2)
def _per_channel(g, x, choose, _):
    if x.rank != 4:
        return None
    attrs, channels, _, _ = _layout(x, choose)
    scale, offset, mean, variance = (_numbers(choose, [channels]) for _ in range(4))
    if choose.random() < 0.5:
        return g.op(tf.BiasAdd, x, g.constant(offset), **attrs)
    statistics = map(g.constant, (scale, offset, mean, np.abs(variance) + 0.5))
    return g.op(tf.FusedBatchNormV3, x, *statistics, is_training=False, epsilon=1e-3, **attrs)


@_step(3)
def _product(g, x, choose, _):
    if x.rank < 2:
        return None
    is_left, adjoint, weights_adjoint = (choose.random() < share for share in (0.75, 0.25, 0.4))
    depth = dims.static(x.shape[-1 if is_left != adjoint else -2])
    shape = [depth, choose.randint(1, 6)][:: 1 if is_left != weights_adjoint else -1]
    weights = _numbers(choose, shape, nonzero=True) / depth
    if is_left:
        return g.matmul(x, weights, adj_x=adjoint, adj_y=weights_adjoint)
    return g.matmul(weights, x, adj_x=weights_adjoint, adj_y=adjoint)


@_step(3)
def _pad(g, x, choose, _):
    pairs = [[choose.choice((0, 0, 1, 2)) for _ in range(2)] for _ in range(x.rank)]
    if x.rank == 4 and choose.random() < 0.6:
        pairs[0] = pairs[3] = [0, 0]
    return g.pad(x, pairs, choose.choice((None, None, None, 1.5)))


@_step(3)
def _slice(g, x, choose, _):
    if not x.rank:
        return None
    axis = choose.randrange(x.rank)
    size = dims.static(x.shape[axis])
    start = choose.randrange(size)
    stop = choose.randint(start + 1, size)
    match choose.randrange(5):
        case 0:
            begin, sizes = [0] * x.rank, [-1] * x.rank
            begin[axis], sizes[axis] = start, stop - start
            return g.slice(x, begin, sizes)
        case 1 if x.rank > 1:
            return g.along(x, axis, choose.choice((start, start - size)))
        case 2:
            return g.along(x, axis, slice(None, None, choose.choice((-1, 2, -2))))
        case 3:
            return g.gather(x, [choose.randrange(size) for _ in range(choose.randint(1, 3))], axis)
    return g.along(x, axis, slice(start, stop))


@_step(3)
def _reduction(g, x, choose, _):
    if x.rank < 2:
        return None
    axes = {axis % x.rank: axis for axis in (_axis(x, choose) for _ in range(choose.randint(1, x.rank - 1)))}
    return getattr(g, choose.choice(("sum", "mean", "mean", "max", "min")))(x, axes.values(), choose.random() < 0.5)


@_step(2)
def _join(g, x, choose, values):
    if not x.rank:
        return None
    axis = _axis(x, choose)
    other = choose.choice([other for other in values if other.shape == x.shape])
    match choose.randrange(3):
        case 0 if x.rank < 5:
            return g.pack([x, other], axis)
        case 1 if dims.static(x.shape[axis]) % 2 == 0:
            return g.concat(choose.sample(g.split(x, 2, axis), 2), _axis(x, choose))
    return g.concat([x, other], axis)
