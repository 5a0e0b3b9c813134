"""Brings the nodes of older opsets to the one form that the dialect defines, which is the newest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from litesmith.importers.onnx.node import Node
from litesmith.ir import Value

Upgrade: TypeAlias = Callable[[Node], Sequence[Value] | None]
"""Edits a node and returns None; or builds ops, and returns the node's outputs."""

UpgradeT = TypeVar("UpgradeT", bound=Upgrade)

_EVERY_OPSET = 1 << 63
_UPGRADES: dict[str, list[tuple[int, Upgrade]]] = {}


def upgrade(*op_types: str, before: int = _EVERY_OPSET) -> Callable[[UpgradeT], UpgradeT]:
    """Registers an upgrade for nodes whose opset is older than `before`. Those of one op run oldest first."""

    def add(function: UpgradeT) -> UpgradeT:
        for op_type in op_types:
            _UPGRADES.setdefault(op_type, []).append((before, function))
            _UPGRADES[op_type].sort(key=lambda entry: entry[0])
        return function

    return add


def upgraded_op_types() -> list[str]:
    return list(_UPGRADES)


def apply_upgrades(node: Node) -> Sequence[Value] | None:
    """Upgrades a node. Returns its outputs if an upgrade has built them."""
    for before, function in _UPGRADES.get(node.op_type, ()):
        if node.opset < before and (outputs := function(node)) is not None:
            return outputs
    return None
