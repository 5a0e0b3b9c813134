"""Verifies ops against their definitions. Only known facts are checked, so `?` and `*` pass."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable

from litesmith.errors import ConversionError, Problem
from litesmith.ir.builtin import Call, Function, Module
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.declarations import Operand, Operands
from litesmith.ir.dims import Unknown
from litesmith.ir.inference import EVALUATION_ERRORS, per_result

MALFORMED_OP = (*EVALUATION_ERRORS, AssertionError, AttributeError, StopIteration)
"""What an op's definition may raise on grossly invalid input, such as a string where a list belongs."""


def verify_op(op: Op) -> None:
    """Checks one op by itself. It need not have results yet, so importers call this before inference."""
    verify_form(op)
    _verify_rules(op)


def verify_form(op: Op) -> None:
    """Checks the number of operands and the attributes, but no types."""
    least, most, _ = _operand_rules(type(op))  # type: ignore[arg-type]
    count = len(op.operands)
    if count < least or (most is not None and count > most):
        expected = f"{least}" if least == most else f"{least} or more" if most is None else f"{least} to {most}"
        raise op.invalid(f"expected {expected} operands, but found {count}")
    for attr in op.declared_attrs.values():
        attr.check(op)


def _verify_rules(op: Op) -> None:
    for name, operand in _operand_rules(type(op))[2]:  # type: ignore[arg-type]
        found = op.operands[operand.index].type
        if found.dims is not None and found.rank != operand.rank:
            raise op.invalid(f"requires {name} to be a {operand.rank}D tensor, but found {found}")
    with contextlib.suppress(Unknown):
        op.verify()


class Leniency(enum.IntEnum):
    """Which faults of an op are reported, but do not stop the import."""

    NONE = 0
    RESULT_SHAPES = 1
    OWN_RULES = 2  # Also the op definition's constraints on its operands' types and shapes.


def verify(root: Op, leniency: Callable[[Op], Leniency] = lambda op: Leniency.NONE) -> list[Problem]:
    """Checks everything inside `root`, and reports all the broken ops at once.

    Faults that `leniency` excuses are returned, not raised.
    """
    verifier = _Verifier(leniency)
    verifier.regions(root)
    if verifier.problems:
        raise ConversionError(verifier.problems)
    return verifier.excuses


class _Verifier:
    def __init__(self, leniency: Callable[[Op], Leniency]) -> None:
        self.problems: list[Problem] = []
        self.excuses: list[Problem] = []
        self._leniency = leniency
        self._visible: set[Value] = set()
        self._functions: dict[str, Function] | None = None  # The module's functions, if a module is verified.

    def regions(self, op: Op) -> None:
        outer = self._functions
        if isinstance(op, Module):
            self._functions = {}
            for function in op.functions:
                if self._functions.setdefault(function.sym_name, function) is not function:
                    self.problems += function.invalid(f"redefines the symbol @{function.sym_name}").problems
        for region in op.regions:
            self._block(region)
        self._functions = outer

    def _block(self, block: Block) -> None:
        defined = list(block.arguments)
        self._visible.update(defined)
        for op in block:
            try:
                self._op(op)
            except ConversionError as error:
                self.problems += error.problems
            except MALFORMED_OP as error:
                self.problems += op.invalid(f"has operands or attributes that make no sense ({error})").problems
            if op.regions:
                self.regions(op)
            defined += op.results
            self._visible.update(op.results)
        self._visible.difference_update(defined)

    def _op(self, op: Op) -> None:
        for index, operand in enumerate(op.operands):
            if operand not in self._visible:
                raise op.invalid(f"operand #{index} does not dominate this use")
        if op.is_terminator and op.next is not None:
            raise op.invalid("must be the last operation in the parent block")
        verify_form(op)
        if isinstance(op, Call) and self._functions is not None:
            _verify_call(op, self._functions.get(op.callee))
        for check, needed in ((_verify_rules, Leniency.OWN_RULES), (_verify_results, Leniency.RESULT_SHAPES)):
            try:
                check(op)
            except ConversionError as error:
                if self._leniency(op) < needed:
                    raise
                self.excuses += error.problems
                return


def _verify_call(call: Call, callee: Function | None) -> None:
    if callee is None:
        raise call.invalid(f"'{call.callee}' does not reference a valid function")
    if callee.regions and len(call.operands) != len(callee.arguments):
        raise call.invalid(f"passes {len(call.operands)} operands, but @{call.callee} takes {len(callee.arguments)}")
    if callee.regions and len(call.results) != len(callee.body.results):
        raise call.invalid(f"has {len(call.results)} results, but @{call.callee} gives {len(callee.body.results)}")


def _verify_results(op: Op) -> None:
    try:
        inferred = op.infer_shape()
    except Unknown:
        return
    shapes = per_result(inferred, len(op.results))
    if len(shapes) != len(op.results):
        raise op.invalid(f"requires {len(shapes)} results, but found {len(op.results)}")
    pairs = list(zip(op.results, shapes, strict=True))
    if any(result.type.shape_conflicts(shape) for result, shape in pairs):
        wanted = ", ".join(f"'{result.type.with_shape(shape)}'" for result, shape in pairs)
        found = ", ".join(f"'{result.type}'" for result in op.results)
        raise op.invalid(f"inferred type(s) {wanted} are incompatible with return type(s) of operation {found}")


@functools.cache
def _operand_rules(kind: type[Op]) -> tuple[int, int | None, list[tuple[str, Operand]]]:
    declared = kind.declared_operands
    required = {name: operand for name, operand in declared.items() if isinstance(operand, Operand)}
    is_open = not declared or any(isinstance(operand, Operands) for operand in declared.values())
    ranked = [(name, operand) for name, operand in required.items() if operand.rank is not None]
    return len(required), None if is_open else len(declared), ranked
