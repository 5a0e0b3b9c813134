"""Checks that ops keep their rules. It checks only what is known, so `?` and `*` pass."""

from __future__ import annotations

import contextlib
import functools

from litesmith.errors import ConversionError, Problem
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.declarations import Operand, Operands
from litesmith.ir.dims import Unknown


def verify_op(op: Op) -> None:
    """Checks one op by itself. It need not have results yet, so importers call this before inference."""
    least, most, ranked = _operand_rules(type(op))  # type: ignore[arg-type]
    count = len(op.operands)
    if count < least or (most is not None and count > most):
        expected = f"{least}" if least == most else f"{least} or more" if most is None else f"{least} to {most}"
        raise op.invalid(f"expected {expected} operands, but found {count}")
    for attr in op.declared_attrs.values():
        attr.check(op)
    for name, operand in ranked:
        found = op.operands[operand.index].type
        if found.dims is not None and found.rank != operand.rank:
            raise op.invalid(f"requires {name} to be a {operand.rank}D tensor, but found {found}")
    with contextlib.suppress(Unknown):
        op.verify()


def verify(root: Op) -> None:
    """Checks everything inside `root`, and reports all the broken ops at once."""
    problems: list[Problem] = []
    for region in root.regions:
        _verify_block(region, set(), problems)
    if problems:
        raise ConversionError(problems)


def _verify_block(block: Block, visible: set[Value], problems: list[Problem]) -> None:
    defined = list(block.arguments)
    visible.update(defined)
    # In a graph region, order means nothing and loops are cycles.
    if block.parent is not None and block.parent.name == "tf_executor.graph":
        visible.update(result for op in block for result in op.results)
    for op in block:
        try:
            for index, operand in enumerate(op.operands):
                if operand not in visible:
                    raise op.invalid(f"operand #{index} does not dominate this use")
            if op.is_terminator and op.next is not None:
                raise op.invalid("must be the last operation in the parent block")
            verify_op(op)
            _verify_results(op)
        except ConversionError as error:
            problems += error.problems
        for region in op.regions:
            _verify_block(region, visible, problems)
        defined += op.results
        visible.update(op.results)
    visible.difference_update(defined)


def _verify_results(op: Op) -> None:
    try:
        inferred = op.infer_shape()
    except Unknown:
        return
    shapes = inferred if isinstance(inferred, list) else [inferred] * len(op.results)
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
