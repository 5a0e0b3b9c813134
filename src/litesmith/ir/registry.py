"""Finds an op's class by its name, and imports a dialect's definitions only when one of them is asked for."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from litesmith.ir.core import Op

_classes: dict[str, type[Op]] = {}
_unloaded: dict[str, list[str]] = {}


def register(op_class: type[Op]) -> None:
    assert op_class.name not in _classes, f"{op_class.name} is defined twice"
    _classes[op_class.name] = op_class


def add_dialect(dialect: str, *modules: str) -> None:
    """Names the modules that define a dialect's ops. They are imported in turn, until an op is found."""
    _unloaded.setdefault(dialect, []).extend(modules)


def find(name: str) -> type[Op] | None:
    if name not in _classes:
        modules = _unloaded.get(name.partition(".")[0], [])
        while modules and name not in _classes:
            importlib.import_module(modules.pop(0))
    return _classes.get(name)


def defined_ops(dialect: str) -> list[type[Op]]:
    find(f"{dialect}.")
    return [op_class for name, op_class in sorted(_classes.items()) if op_class.dialect == dialect]
