"""Stores tensors that overflow float16 divided by a power of two, which changes no digit of a float.

That works where the ops that make and read such a tensor are homogeneous: a factor on their operands comes out as a
known factor on their result. The variance of a layer norm is an example. Logarithms and most activations allow it too.
Below, a tensor with the exponent `e` is stored as its true value times `2**-e`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from litesmith.dialects import tfl
from litesmith.ir import Function, Op, Value
from litesmith.ir.rewrite import erase_dead_ops
from litesmith.passes.legalize.float16 import LARGEST, Profile
from litesmith.passes.matching import is_quantized

_ROOM = 14
"""A rescaled tensor peaks below 2**14, which leaves other inputs a factor of 4. No factor is beyond it either."""

_DEGREES: dict[tuple[type[Op], ...], float] = {
    (tfl.Add, tfl.Sub, tfl.Maximum, tfl.Minimum, tfl.SelectV2, tfl.Neg, tfl.Abs, tfl.Relu, tfl.LeakyRelu): 1,
    (tfl.Sum, tfl.Mean, tfl.Max, tfl.Min, tfl.Cumsum, tfl.MaxPool2D, tfl.AveragePool2D): 1,
    (tfl.Square, tfl.SquaredDifference): 2,
    (tfl.Sqrt,): 0.5,
    (tfl.Rsqrt,): -0.5,
}
"""Ops whose result grows by `c**degree` if all their float operands grow by `c`."""

_PRODUCTS = (tfl.Mul, tfl.BatchMatMul, tfl.Affine)

_BEND = 128.0
"""Beyond plus or minus this, the ops below are straight lines to the last digit. They see their input clipped to it."""

_SATURATING = (tfl.Sigmoid, tfl.Tanh, tfl.Relu6, tfl.ReluN1To1)
_RECTIFYING = (tfl.Gelu, tfl.Elu, tfl.HardSwish)  # To the right, the identity.


def rescale_with_room(function: Function, profile: Profile) -> bool:
    """Also counts tensors that come near the end of float16, as other inputs may take them past it."""
    return rescale(function, profile, 2.0**_ROOM)


def rescale(function: Function, profile: Profile, limit: float = LARGEST) -> bool:
    """Rescales each connected group of tensors beyond `limit` whose ops allow it. Returns whether there was one."""
    rescaler = _Rescaler(profile, limit)
    groups = [group for group in rescaler.groups(function) if all(map(_passes_a_factor_on, group))]
    chosen = {op for group in groups for op in group}
    for op in function.body.ops():
        if op in chosen:
            rescaler.rebuild(op, chosen)
    erase_dead_ops(function.body.ops())
    return bool(chosen)


def _degree(op: Op) -> float | None:
    return 1 if op.moves_data else next((degree for kinds, degree in _DEGREES.items() if isinstance(op, kinds)), None)


def _passes_a_factor_on(op: Op) -> bool:
    if is_quantized(op) or op.attrs.get("fused_activation_function", "NONE") not in ("NONE", "RELU"):
        return False
    return isinstance(op, (*_PRODUCTS, *_SATURATING, *_RECTIFYING, tfl.Div, tfl.Log)) or _degree(op) is not None


class _Rescaler:
    def __init__(self, profile: Profile, limit: float) -> None:
        self._profile, self._limit = profile, limit
        self._stored: dict[Value, tuple[Value, int]] = {}  # For each tensor so far, its stand-in and the exponent.

    def groups(self, function: Function) -> Iterator[set[Op]]:
        """The sets of ops that are joined by overflowing tensors. One that starts at an input has the function too."""
        seen: set[Op] = set()
        for first in function.body:
            if first in seen or not first.operands or not any(map(self._overflows, (*first.operands, *first.results))):
                continue
            group, pending = {first}, [first]
            while pending:
                op = pending.pop()
                joints = [x for x in (*op.operands, *op.results) if self._overflows(x) and x.constant is None]
                found = {each for x in joints for each in (x.producer or function, *x.users)} - group
                group |= found
                pending += found
            seen |= group
            yield group

    def rebuild(self, op: Op, chosen: set[Op]) -> None:
        """Copies the op onto the stand-ins. A result that leaves the `chosen` ops gets its true values back."""
        b = tfl.TflBuilder.before(op)
        if isinstance(op, (*_SATURATING, *_RECTIFYING, tfl.Log)):
            x, exponent = self._stored[op.operands[0]]
            result, exponent = _function_of_scaled(b, op, x, exponent)
            results = [result]
        else:
            wanted, exponent = self._plan(op)
            results = b.rebuild(op, [self._at(b, x, e) for x, e in zip(op.operands, wanted, strict=True)])
        for old, new in zip(op.results, results, strict=True):
            if chosen.issuperset(old.users):
                self._stored[old] = new, exponent
            else:
                true = _times_power_of_two(b, new, exponent)
                true.name, self._stored[old] = old.name, (true, 0)
                old.replace_with(true)

    def _plan(self, op: Op) -> tuple[list[int], int]:
        """The exponents that the operands must have, and that which the result then has."""
        given = [self._exponent(x) for x in op.operands]
        least = max(map(self._least_exponent, op.results))
        if isinstance(op, tfl.Div):
            numerator = max(given[0], least + given[1])
            return [numerator, given[1]], numerator - given[1]
        if isinstance(op, _PRODUCTS):
            return self._plan_product(op, given, least)
        degree = _degree(op)
        assert degree is not None
        shared = max(*given, math.ceil(least / degree))
        shared += shared % 2 if abs(degree) < 1 else 0
        return [shared * x.dtype.is_float for x in op.operands], int(shared * degree)

    def _plan_product(self, op: Op, given: list[int], least: int) -> tuple[list[int], int]:
        """A constant factor takes up the difference, as that costs no op; else the larger factor does."""
        first = 2 if isinstance(op, tfl.TransposedConvolution) else 0
        wanted, missing = [0] * len(given), least - given[first] - given[1]
        taker = max(first, 1, key=lambda i: (op.operands[i].constant is not None, self._peak(op.operands[i])))
        wanted[first], wanted[1] = given[first], given[1]
        if op.operands[taker].constant is not None:
            wanted[taker] = max(given[taker] + missing, _exponent_for(self._peak(op.operands[taker])))
        else:
            wanted[taker] += max(missing, 0)
        exponent = wanted[first] + wanted[1]
        if isinstance(op, tfl.Affine) and op.bias is not None:
            wanted[-1] = exponent
        return wanted, exponent

    def _at(self, b: tfl.TflBuilder, x: Value, exponent: int) -> Value:
        stand_in, own = self._stored.get(x, (x, 0))
        return _times_power_of_two(b, stand_in, own - exponent)

    def _exponent(self, x: Value) -> int:
        return self._stored[x][1] if x in self._stored else self._least_exponent(x)

    def _least_exponent(self, x: Value) -> int:
        return _exponent_for(self._peak(x)) if self._overflows(x) else 0

    def _overflows(self, x: Value) -> bool:
        return self._peak(x) > self._limit

    def _peak(self, x: Value) -> float:
        return self._profile[x].peak if x in self._profile else 0.0


def _function_of_scaled(b: tfl.TflBuilder, op: Op, x: Value, exponent: int) -> tuple[Value, int]:
    """The result of a function that is not homogeneous, and its exponent. `x` is stored with `exponent`."""
    if isinstance(op, tfl.Log):
        return b.add(b.log(x), exponent * math.log(2)), 0
    bend = math.ldexp(_BEND, -exponent)
    (curve,) = b.rebuild(op, [_times_power_of_two(b, b.clip(x, -bend, bend), exponent)])
    if isinstance(op, _SATURATING):
        return curve, 0
    return b.where(b.greater(x, bend), x, _times_power_of_two(b, curve, -exponent)), exponent


def _exponent_for(peak: float) -> int:
    return math.frexp(peak)[1] - _ROOM


def _times_power_of_two(b: tfl.TflBuilder, x: Value, power: int) -> Value:
    while power:
        step = max(-_ROOM, min(power, _ROOM))
        x, power = b.mul(x, 2.0**step), power - step
    return x
