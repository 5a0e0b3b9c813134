"""Finds each variable or table, and everything that uses it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

from litesmith.dialects.common.control import Loop
from litesmith.dialects.common.state import Handle
from litesmith.ir import Module, Op
from litesmith.passes.canonicalize.control.regions import forward_invariants, replace_op

HandleT = TypeVar("HandleT", bound=Handle)


def handles_by_state(module: Module, kind: type[HandleT]) -> list[list[HandleT]]:
    """The handles of one kind, grouped by the resource that they refer to.

    It first bypasses identities and invariant loop-carried values, so that each user takes the handle directly.
    """
    groups: dict[Hashable, list[HandleT]] = {}
    loops = []
    for op in module.walk():
        if isinstance(op, kind):
            groups.setdefault(op.key, []).append(op)
        elif isinstance(op, Loop):
            loops.append(op)
    for loop in reversed(loops) if groups else ():
        forward_invariants(loop)
    for handles in groups.values():
        while copies := [user for user in users_of(handles) if user.name == "tf.Identity"]:
            for copy in copies:
                replace_op(copy, copy.operands)
    return list(groups.values())


def users_of(handles: Iterable[Handle]) -> list[Op]:
    return [user for handle in handles for user in handle.result.users]
