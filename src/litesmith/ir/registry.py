"""Finds an op's class by its name, and imports definitions only when one of them is asked for."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from litesmith.ir.core import Op

ANY_DIALECT = "*"

_classes: dict[str, type[Op]] = {}
_loaders: dict[str, Iterator[None]] = {}


def register(op_class: type[Op]) -> None:
    assert op_class.name not in _classes, f"{op_class.name} is defined twice"
    _classes[op_class.name] = op_class


def add_package(package: str, *dialects: str) -> None:
    """Registers the package that defines the ops of these dialects, in itself or in its modules."""
    _loaders.update(dict.fromkeys(dialects, _import_one_by_one(package)))


def find(name: str) -> type[Op] | None:
    if name not in _classes:
        for dialect in (name.partition(".")[0], ANY_DIALECT):
            if any(name in _classes for _ in _loaders.get(dialect, ())):
                break
    return _classes.get(name)


def defined_ops(dialect: str) -> list[type[Op]]:
    find(f"{dialect}.")
    return [op_class for _, op_class in sorted(_classes.items()) if op_class.dialect == dialect]


def _import_one_by_one(package: str) -> Iterator[None]:
    path = importlib.import_module(package).__path__
    yield
    import pkgutil

    for module in pkgutil.iter_modules(path):
        importlib.import_module(f"{package}.{module.name}")
        yield
