"""Calls, branches and loops. The functional forms name functions; the region forms hold their bodies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import ScalarResult
from litesmith.dialects.common.control import Branching, Conditional, Loop, case_index
from litesmith.ir import Array, Attr, CallOp, Declared, Effect, Machine, Operand, Operands, Terminator
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.dtypes import BOOL


class Yield(Terminator, name="tf.Yield"):
    pass


class IfRegion(Conditional, name="tf.IfRegion"):
    is_stateless = Attr(False)


class CaseRegion(Branching, name="tf.CaseRegion"):
    is_stateless = Attr(False)

    def pick(self, selector: Array) -> int:
        return case_index(selector, len(self.regions))


class WhileRegion(Loop, name="tf.WhileRegion"):
    is_stateless = Attr(False)


class ToBool(ScalarResult, name="tf.ToBool"):
    """A scalar is true unless it is zero or the empty string; any other tensor is true unless it is empty."""

    x = Operand(0)
    result_dtype = BOOL

    def evaluate(self, x: Array) -> Array:
        return np.array(_is_true(x))


class PartitionedCall(CallOp, name="tf.PartitionedCall"):
    callee = Attr[SymbolRef](name="f")


class StatefulPartitionedCall(CallOp, name="tf.StatefulPartitionedCall"):
    callee = Attr[SymbolRef](name="f")


class LegacyCall(CallOp, name="tf.LegacyCall"):
    callee = Attr[SymbolRef](name="f")


class Functional(Declared):
    """Control flow whose parts are the functions that `callees` names."""

    is_stateless = Attr(False)
    is_foldable = False

    @property
    def callees(self) -> tuple[SymbolRef, ...]:
        raise NotImplementedError

    @property
    def effect(self) -> Effect:
        return Effect.NONE if self.is_stateless else Effect.WRITES


class If(Functional, name="tf.If"):
    selector = Operand(0)
    arguments = Operands(1)
    then_branch = Attr[SymbolRef]()
    else_branch = Attr[SymbolRef]()

    @property
    def callees(self) -> tuple[SymbolRef, ...]:
        return self.then_branch, self.else_branch

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.call(self.then_branch if _is_true(operands[0]) else self.else_branch, operands[1:])


class Case(Functional, name="tf.Case"):
    selector = Operand(0)
    arguments = Operands(1)
    branches = Attr[tuple[SymbolRef, ...]]()

    @property
    def callees(self) -> tuple[SymbolRef, ...]:
        return self.branches

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.call(self.branches[case_index(operands[0], len(self.branches))], operands[1:])


class While(Functional, name="tf.While"):
    initial = Operands()
    cond = Attr[SymbolRef]()
    body = Attr[SymbolRef]()

    @property
    def callees(self) -> tuple[SymbolRef, ...]:
        return self.cond, self.body

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        variables = list(operands)
        while _is_true(machine.call(self.cond, variables)[0]):
            machine.count_step()
            variables = machine.call(self.body, variables)
        return variables


def _is_true(x: Array) -> bool:
    return bool(x.item() if x.ndim == 0 else x.size)
