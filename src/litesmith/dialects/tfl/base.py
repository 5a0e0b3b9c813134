"""The constant op, and base classes of the other tfl ops."""

from __future__ import annotations

from typing import ClassVar

from litesmith.ir import Attr, ConstantOp, Op, Value


def i32_attr(default: int | None = None, name: str = "") -> Attr[int]:
    return Attr(name=name, spelling="i32") if default is None else Attr(default, name=name, spelling="i32")


class PseudoConst(ConstantOp, name="tfl.pseudo_const"):
    pass


class UpdatesState(Op):
    """An op whose kernel updates the operands `states` in place."""

    states: ClassVar[slice]


def is_state(value: Value) -> bool:
    """Whether an op updates `value` in place."""
    return any(isinstance(user, UpdatesState) and value in user.operands[user.states] for user in value.users)
