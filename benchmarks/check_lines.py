"""Holds a function against the ops that upstream's CHECK lines describe, whatever the names and the order.

A line that names an op describes it: the scalar attributes, quantized types and static result shape that the line
spells, and which described op or argument each operand is. Constants are left to the numeric check.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from litesmith.ir import Function, Op, Value

_VALUE = r"(?:%?\[\[%?\w+(?::(?:[^\[\]]|\[[^\]]*\])*)?\]\]|%?\{\{.*?\}\}|%[\w.]+)(?:#\d+)?"
_OP = re.compile(r"(?<![\w#!.@/])(?:(?:tfl|tf|mhlo|stablehlo|chlo|quantfork|arith)\.[A-Za-z_]\w*(?![\w.]| =)|return\b)")
_OPERANDS = re.compile(rf'"?[ (]\s*((?:{_VALUE}\s*,?\s*)*)')
_ATTRIBUTE = re.compile(r'(\w+) = ("[\w]*"|true|false|-?\d+(?:\.\d+(?:[eE][-+]?\d+)?)?)(?=\s*[:,}]|$)')
_QUANTIZED = re.compile(r"uniform<([ui]\d+)(?:<[-\d:]+>)?:f32, ([\d.eE+-]+)(?::(-?\d+))?>")
_RESULT_SHAPE = re.compile(r"-> tensor<((?:\d+x)*)(?:[a-z]+\d+|!quant)[^()]*$")
_CONSTANTS = ("arith.constant", "tf.Const", "tfl.pseudo_const", "tfl.pseudo_qconst", "tfl.no_value", "mhlo.constant")
_COMMUTATIVE = ("tfl.add", "tfl.mul", "tfl.maximum", "tfl.minimum", "tfl.equal", "tfl.not_equal", "tf.AddV2", "tf.Mul")
_SYNONYMS = {"return": "func.return", "tf.Add": "tf.AddV2"}
_MOST_STEPS = 20_000


class Described(NamedTuple):
    name: str
    defines: str | None
    operands: list[tuple[str | None, int]]
    text: str


class Expectation(NamedTuple):
    ops: list[Described]
    forbidden: list[Described]

    @property
    def op_count(self) -> int:
        """Upstream's result has at least this many ops that are not constants."""
        return sum(op.name != "func.return" for op in self.ops)


def read_expectation(lines: list[tuple[str, str]]) -> Expectation:
    """From each CHECK line's kind, such as `NOT` or an empty one, and its text."""
    joined: list[tuple[str, str]] = []
    for kind, text in lines:
        if kind == "SAME" and joined and not (_OP.search(text) and _OP.search(joined[-1][1])):
            joined[-1] = joined[-1][0], f"{joined[-1][1]} {text}"
        else:
            joined.append((kind, text))
    expectation = Expectation([], [])
    for kind, text in joined:
        described = _describe(text)
        if kind == "LABEL" or "func @" in text or described is None or described.name in _CONSTANTS:
            continue
        count = int(kind.removeprefix("COUNT-")) if kind.startswith("COUNT-") else 1
        (expectation.forbidden if kind == "NOT" else expectation.ops).extend([described] * count)
    return expectation


def computing_ops(function: Function) -> list[Op]:
    return [op for op in function.walk() if not op.is_terminator and op.name not in _CONSTANTS]


def mismatch(function: Function, expectation: Expectation) -> str | None:
    """How the function departs from the description; None if it does not."""
    ops = [*computing_ops(function), *(op for op in function.walk() if op.is_terminator)]
    wanted, found = Counter(op.name for op in expectation.ops), Counter(op.name for op in ops)
    if lacking := wanted - found:
        return f"lacks {', '.join(lacking)}"
    for banned in expectation.forbidden:
        if sum(_fits(op, banned) and _is_wired(function, op, banned, {}) for op in ops) > wanted[banned.name]:
            return f"still has {banned.name}"
    candidates = [[op for op in ops if _fits(op, described)] for described in expectation.ops]
    for described, fitting in zip(expectation.ops, candidates, strict=True):
        if not fitting:
            return f"has other attributes or types than: {described.text}"
    steps = iter(range(_MOST_STEPS))
    wirings = _wirings(function, list(zip(expectation.ops, candidates, strict=True)), {}, frozenset(), steps)
    return None if next(wirings, False) else "has the ops, but wired otherwise"


def _describe(text: str) -> Described | None:
    named = _OP.search(text)
    if named is None:
        return None
    defined = re.match(rf"\s*({_VALUE})[^=]*=", text[: named.start()])
    listed = _OPERANDS.match(text, named.end())
    operands = re.findall(_VALUE, listed[1]) if listed else []
    if any("{{" in operand for operand in operands):  # A wildcard may stand for several operands.
        operands = operands[: next(i for i, operand in enumerate(operands) if "{{" in operand)]
    name = _SYNONYMS.get(named[0], named[0])
    return Described(name, defined and _variable(defined[1])[0], list(map(_variable, operands)), text.strip())


def _variable(token: str) -> tuple[str | None, int]:
    name, _, index = token.partition("#")
    found = re.match(r"%?\[\[%?(\w+)|%([\w.]+)", name)
    return found and (found[1] or found[2]), int(index or 0)


def _fits(op: Op, described: Described) -> bool:
    if op.name != described.name:
        return False
    defaults = {attr.name: attr.default for attr in op.declared_attrs.values()}
    for key, spelled in _ATTRIBUTE.findall(described.text):
        value = op.attrs.get(key, defaults.get(key))
        if isinstance(value, bool | str):
            if str(value).lower() != spelled.strip('"').lower():
                return False
        elif isinstance(value, int | float) and not math.isclose(value, float(spelled), rel_tol=1e-5):
            return False
    quants = [value.type.quant for value in (*op.operands, *op.results) if value.type.quant]
    for storage, scale, zero_point in _QUANTIZED.findall(described.text):
        if not any(
            quant.storage.name.replace("ui", "u") == storage
            and math.isclose(quant.scales[0], float(scale), rel_tol=1e-4)
            and quant.zero_points[0] == int(zero_point or 0)
            for quant in quants
        ):
            return False
    shape = _RESULT_SHAPE.search(described.text)
    return not (
        shape and len(op.results) == 1 and op.result.type.shape_conflicts(tuple(map(int, shape[1].split("x")[:-1])))
    )


def _is_wired(function: Function, op: Op, described: Described, bound: dict[str, Op]) -> bool:
    def agrees(value: Value, name: str | None, index: int) -> bool:
        if name in bound:
            return value.producer is bound[name] and (index == 0 or bound[name].results.index(value) == index)
        is_argument = name is not None and re.fullmatch(r"arg\d+", name) and int(name[3:]) < len(function.arguments)
        return not is_argument or value is function.arguments[int(name[3:])]

    orders = (op.operands, op.operands[::-1]) if op.name in _COMMUTATIVE else (op.operands,)
    return any(all(agrees(v, *each) for v, each in zip(order, described.operands, strict=False)) for order in orders)


def _wirings(
    function: Function,
    todo: list[tuple[Described, list[Op]]],
    bound: dict[str, Op],
    taken: frozenset[Op],
    steps: Iterator[int],
) -> Iterator[bool]:
    if not todo:
        yield True
        return
    (described, candidates), *rest = todo

    for op in candidates:
        if op in taken or next(steps, None) is None:
            continue
        if _is_wired(function, op, described, bound):
            now = bound | {described.defines: op} if described.defines else bound
            yield from _wirings(function, rest, now, taken | {op}, steps)
