"""Finds passes by their flags. A pass registers itself when its module is imported, and importing all is slow."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.resources
import re
from collections.abc import Iterator
from importlib.resources.abc import Traversable

from litesmith.errors import UsageError
from litesmith.ir.passes import PASSES, Pass

_PACKAGES = ("litesmith.passes", "litesmith.quantize", "litesmith.driver")
_DEFINITION = re.compile(r"define_pass\(([^)]*)\)")


def find_pass(flag: str) -> Pass:
    """Imports only the module whose source defines the flag, unless the flag is computed or wrong."""
    if flag not in PASSES:
        for module, arguments in _definitions().items():
            if f'"{flag}"' in arguments:
                importlib.import_module(module)
    if flag in PASSES or flag in all_passes():
        return PASSES[flag]
    close = difflib.get_close_matches(flag, PASSES, 1)
    hint = f"did you mean -{close[0]}? " if close else ""
    raise UsageError(f"there is no pass or option -{flag}", hint=f"{hint}`litesmith opt --list-passes` shows them all")


def all_passes() -> dict[str, Pass]:
    """Every pass by each of its flags, in alphabetical order."""
    for module in _definitions():
        importlib.import_module(module)
    return dict(sorted(PASSES.items()))


@functools.cache
def _definitions() -> dict[str, str]:
    """For each module that defines passes, the text of the arguments that it gives to `define_pass`."""
    sources = (each for package in _PACKAGES for each in _sources(importlib.resources.files(package), package))
    return {module: " ".join(found) for module, text in sources if (found := _DEFINITION.findall(text))}


def _sources(folder: Traversable, package: str) -> Iterator[tuple[str, str]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield f"{package}.{entry.name[:-3]}".removesuffix(".__init__"), entry.read_text("utf-8")
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry, f"{package}.{entry.name}")
