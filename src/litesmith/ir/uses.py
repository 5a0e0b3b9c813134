"""Replaces selected uses of a value."""

from __future__ import annotations

from collections.abc import Iterable

from litesmith.ir.core import Op, Value


def replace_uses(old: Value, new: Value, users: Iterable[Op]) -> None:
    for user in users:
        user.set_operands([new if value is old else value for value in user.operands])
