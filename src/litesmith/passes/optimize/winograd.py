"""Trades multiplications for additions in large convolutions, by Winograd's algorithms along one axis.

F(m, r) computes m neighbouring outputs of an r-tap filter from m + r - 1 products, where the plain sums take m * r.
XNNPACK runs its convolutions at the processor's peak, so fewer products is the only way to gain on them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Array, ConstantOp, Dense, Module, Outcome, Patterns, Value, Work, dims, erase_dead_ops
from litesmith.ir.work import typical_size
from litesmith.passes.matching import is_quantized, is_real_constant
from litesmith.passes.optimize.preprocessing import is_compressed
from litesmith.passes.optimize.pricing import Pricing
from litesmith.targets import Target

_POINTS = (1.0, 2.0, 0.5)
"""Each is used with both signs, besides 0 and infinity. Further ones would magnify rounding too much."""

_TILES = (2, 4)
_LEAST_WORTH = 2.0  # The nanoseconds that each added weight must save. Reading it from memory takes some.
_LEAST_SAVING = 0.15  # As a share of the convolution's cost.
_LEAST_NANOSECONDS = 30_000
_STRIDED_SLOWDOWN = 2  # Of a depthwise filter that strides over whole tiles, against the target's price.


class _Algorithm(NamedTuple):
    """F(tile, taps) by Cook and Toom's method. Product `i` multiplies `of_inputs[i] @ x` by `of_taps[i] @ filter`.

    The products are those at 0, at each point and its negative, and at infinity.
    """

    tile: int
    of_inputs: Array
    of_taps: Array

    @property
    def points(self) -> Sequence[float]:
        return _POINTS[: len(self.of_inputs) // 2 - 1]

    def outputs(self, b: TflBuilder, products: Sequence[Value]) -> list[Value]:
        """Output j sums each product times its point to the power of j. Opposite points share a sum or a difference."""
        at_zero, *pairs, at_infinity = products
        by_parity = [list(map(combine, pairs[::2], pairs[1::2])) for combine in (b.add, b.sub)]
        sums = []
        for j in range(self.tile):
            scaled = zip(by_parity[j % 2], (point**j for point in self.points), strict=True)
            terms = [term if factor == 1 else b.mul(term, factor) for term, factor in scaled]
            sums.append(functools.reduce(b.add, [*terms, *[at_zero] * (j == 0), *[at_infinity] * (j == self.tile - 1)]))
        return sums


@functools.cache
def _algorithm(tile: int, taps: int) -> _Algorithm:
    points = [0.0, *(sign * point for point in _POINTS[: (tile + taps - 3) // 2] for sign in (1, -1))]
    bases = [np.poly([other for other in points if other != point]) for point in points]  # Highest power first.
    of_inputs = [*(np.append(basis[::-1], 0) for basis in bases), np.poly(points)[::-1]]
    of_taps = [p ** np.arange(taps) / np.polyval(basis, p) for p, basis in zip(points, bases, strict=True)]
    return _Algorithm(tile, np.array(of_inputs), np.array([*of_taps, np.eye(taps)[-1]]))


class Plan(NamedTuple):
    """How to compute one convolution."""

    conv: tfl.Conv2D
    axis: int
    algorithm: _Algorithm

    @property
    def taps(self) -> int:
        return dims.static(self.conv.filter.shape[self.axis])

    @property
    def length(self) -> int:
        return dims.static(self.conv.result.shape[self.axis])

    @property
    def padding(self) -> str:
        """Of the filters that combine the inputs. Where the tiles do not fit exactly, SAME fills the last."""
        return "SAME" if self.length % self.algorithm.tile else self.conv.padding

    @property
    def tiles(self) -> int:
        covered = dims.static(self.conv.x.shape[self.axis]) if self.padding == "SAME" else self.length
        return -(-covered // self.algorithm.tile)

    @property
    def first_output(self) -> int:
        """Where the wanted outputs begin among those of all tiles."""
        if self.padding == "VALID":
            return 0
        surplus = self.tiles * self.algorithm.tile - dims.static(self.conv.x.shape[self.axis])
        return surplus // 2 + (self.taps // 2 if self.conv.padding == "VALID" else 0)

    @property
    def added_weights(self) -> float:
        return typical_size(self.conv.filter) * (self.algorithm.tile - 1) / self.taps

    def saving(self, target: Target) -> float:
        """An estimate in nanoseconds, which is quicker than building the ops and pricing those."""
        conv, tile, products = self.conv, self.algorithm.tile, len(self.algorithm.of_inputs)
        of_inputs, of_outputs = (self.tiles / dims.static(each.shape[self.axis]) for each in (conv.x, conv.result))
        sums = (products - 2) * (tile + 2) // 2 + tile * (1 + (self.tiles * tile != self.length))
        costs = (
            target.cost_of_work(Work("depthwise", conv.x, products), "float")
            * of_inputs
            * products
            * _STRIDED_SLOWDOWN,
            target.cost(conv) * of_outputs * products / self.taps,
            target.cost_of_work(Work("arithmetic", conv.result), "float") * of_outputs * sums,
        )
        return target.cost(conv) - sum(costs)


def winograd_convolutions(module: Module, pricing: Pricing) -> Patterns | None:
    """The rewrite of those convolutions that save most for each added weight, or None if there are none.

    All of them together may add the target's share `weight_growth` to the model's weights.
    """
    constants = {op.result.constant for op in module.walk() if isinstance(op, ConstantOp)}
    budget = pricing.target.tuning.weight_growth * sum(constant.size for constant in constants if constant)
    steps = [step for op in module.walk() if isinstance(op, tfl.Conv2D) for step in _steps(op, pricing)]
    chosen: dict[tfl.Conv2D, Plan] = {}
    for _, plan in sorted(steps, key=lambda step: step[0], reverse=True):
        before = chosen.get(plan.conv)
        growth = plan.added_weights - (before.added_weights if before else 0)
        if 0 < growth <= budget and (before or not is_compressed(plan.conv.filter.array, plan.conv.output_axis)):
            budget -= growth
            chosen[plan.conv] = plan
    # A convolution's products are written one after another, and all of them start from its taps.
    patterns, taps_of = Patterns(TflBuilder), functools.lru_cache(1)(_taps_of)

    @patterns.on(tfl.Conv2D)
    def convolve_by_winograd(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
        return convolve_tiles(b, chosen[conv], taps_of) if conv in chosen else None

    return patterns if chosen else None


def _steps(conv: tfl.Conv2D, pricing: Pricing) -> Iterator[tuple[float, Plan]]:
    """The plans with ever larger tiles, each with the nanoseconds that its further weights save, for each weight."""
    saved = added = 0.0
    for _, plans in itertools.groupby(plans_for(conv), lambda plan: plan.algorithm.tile):
        saving, plan = max(((_saving(plan, pricing), plan) for plan in plans), key=lambda pair: pair[0])
        if saving - saved >= _LEAST_WORTH * (plan.added_weights - added) > 0:
            yield (saving - saved) / (plan.added_weights - added), plan
            saved, added = saving, plan.added_weights


def _saving(plan: Plan, pricing: Pricing) -> float:
    """The nanoseconds as measured, or else as estimated. A small estimate is not trusted, and counts as none."""
    estimate, cost = plan.saving(pricing.target), pricing.target.cost(plan.conv)
    if pricing.timer is not None and estimate > -_LEAST_SAVING * cost:
        convolve_tiles(b := TflBuilder.before(plan.conv), plan)
        measured = pricing.measured_saving(plan.conv, b.made)
        erase_dead_ops(b.made)
        if measured is not None:
            return measured
    return estimate if estimate >= max(_LEAST_SAVING * cost, _LEAST_NANOSECONDS) else 0


def plans_for(conv: tfl.Conv2D) -> Iterator[Plan]:
    """A float convolution of one group has plans along each axis of fixed size with odd taps and no stride or gap."""
    sizes = conv.x.type.sizes or (-1,) * 4
    if conv.is_pointwise or is_quantized(conv) or not is_real_constant(conv.filter) or conv.bias is None:
        return
    if min(sizes[1:]) <= 0 or sizes[3] != conv.filter.shape[3]:
        return
    for tile, axis in itertools.product(_TILES, (1, 2)):
        taps, window = dims.static(conv.filter.shape[axis]), conv.window
        has_points = taps % 2 and 3 <= taps <= 2 * len(_POINTS) + 3 - tile
        if has_points and window.strides[axis - 1] == window.dilations[axis - 1] == 1:
            yield Plan(conv, axis, _algorithm(tile, taps))


def _taps_of(filter: Dense, axis: int) -> Array:
    return np.ascontiguousarray(np.moveaxis(filter.array(), axis, 0))


def convolve_tiles(b: TflBuilder, plan: Plan, taps_of: Callable[[Dense, int], Array] = _taps_of) -> Value:
    """A convolution -> convolutions of one tap along the axis, between sums of inputs and sums of products"""
    conv, axis, algorithm = plan
    outputs, _, _, channels = conv.filter.type.static_shape
    dtype, (down, across) = conv.filter.dtype, (algorithm.tile, 1) if axis == 1 else (1, algorithm.tile)
    no_shift, no_bias = b.full([channels], 0, dtype), b.full([outputs], 0, dtype)
    assert conv.filter.constant is not None
    products = []
    for index, (of_inputs, of_taps) in enumerate(zip(algorithm.of_inputs, algorithm.of_taps, strict=True)):
        if plan.padding == "SAME" and of_inputs[0] == of_inputs[-1] == 0:
            of_inputs = of_inputs[1:-1]  # SAME then pads one less on each side.
        factors = b.constant(np.repeat(np.expand_dims(of_inputs, (0, 3 - axis, 3)), channels, 3), dtype)
        x = b.op(tfl.DepthwiseConv2D, conv.x, factors, no_shift, padding=plan.padding, stride_h=down, stride_w=across)
        filter = b.constant(_weighted_sum(conv.filter.constant, axis, of_taps, taps_of))
        # Every output adds the product at the point 1 just once, so that one carries the bias.
        products.append(
            b.copy_of(conv, x=x, filter=filter, bias=conv.bias if index == 1 else no_bias, activation="NONE")
        )
    sums = (y.producer for y in algorithm.outputs(b, products))
    tile = [b.copy_of(op, activation=conv.activation) for op in sums if op is not None]
    shape = list(conv.result.shape)
    shape[axis] = plan.tiles * algorithm.tile
    y = b.reshape(b.concat(tile, axis + 1), shape)
    if shape[axis] == plan.length:
        return y
    begin, size = [0, 0, 0, 0], [-1, -1, -1, -1]
    begin[axis], size[axis] = plan.first_output, plan.length
    return b.slice(y, begin, conv.result.shape if conv.result.type.is_static else size)


def _weighted_sum(filter: Dense, axis: int, weights: Array, taps_of: Callable[[Dense, int], Array]) -> Dense:
    """The sum of the filter's taps along `axis`, which keeps a size of 1. It is computed when it is written."""

    def compute() -> Array:
        taps = zip(weights.astype(filter.dtype.numpy), taps_of(filter, axis), strict=True)
        return np.asarray(functools.reduce(np.add, (weight * tap for weight, tap in taps if weight)))

    return Dense.deferred(
        filter.dtype,
        (*filter.shape[:axis], 1, *filter.shape[axis + 1 :]),
        compute,
        cost=filter.cost + 1,
        recipe=lambda: ("winograd", axis, weights.tobytes(), filter.key()),
        operands=[filter],
    )
