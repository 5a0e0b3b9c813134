"""How an option is declared. Its flag, its keyword, its check and its row in the manual all come from that.

An option is a field of a `NamedTuple`, annotated with a `Flag`. Its type says how the flag is read:

    per_channel: Annotated[bool, Flag(QUANTIZATION, "one scale for a layer's weights", "--per-tensor")] = True
"""

from __future__ import annotations

import argparse
import functools
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from litesmith.errors import UsageError

READING, WRITING, TARGET, CHECK = "what to read", "what to write", "where it will run", "the check"
DATA, ACCURACY, APPS = "recordings, tables and labels", "accuracy", "for apps"
QUANTIZATION, CALIBRATION, SERVING, PHOTOS = "quantization", "calibration", "quantizing a SavedModel", "photos"
LANGUAGE = "language models"


class Flag(NamedTuple):
    group: str
    help: str
    name: str = ""
    """By default the keyword, with dashes."""

    metavar: str | None = None
    parse: Callable[[str], Any] | None = None
    """Reads the flag's text, where the type does not say how."""

    bare: Any = None
    """The value for the flag with no text, if it may have none."""

    keyword: str = ""
    """By default the field's name."""

    repeats: bool = False
    """Whether a flag with a `parse` may be repeated, which gives a list."""


class Option(NamedTuple):
    """A field with its `Flag`, in which the defaults are filled in."""

    field: str
    flag: Flag
    default: Any
    item: Any
    """The type of the value, or of each item of a list."""

    is_list: bool

    @property
    def choices(self) -> tuple[Any, ...]:
        return typing.get_args(self.item) if typing.get_origin(self.item) is Literal else ()


@functools.cache
def options_of(owner: Any) -> list[Option]:
    """The fields of a `NamedTuple` that have a `Flag`."""
    options = []
    for field, hint in typing.get_type_hints(owner, localns=_Names(owner), include_extras=True).items():
        if typing.get_origin(hint) is not Annotated:
            continue
        kind, flag = typing.get_args(hint)
        kind = typing.get_args(kind)[0] if typing.get_origin(kind) in (typing.Union, types.UnionType) else kind
        is_list = typing.get_origin(kind) is tuple and typing.get_args(kind)[-1] is ...
        keyword = flag.keyword or field
        flag = flag._replace(keyword=keyword, name=flag.name or f"--{keyword.replace('_', '-')}")
        item = typing.get_args(kind)[0] if is_list else kind
        options.append(Option(field, flag, owner._field_defaults[field], item, is_list))
    return options


def take(owner: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the keywords of `owner`'s options from `keywords`, and returns the fields that they set.

    None stands for the default. A list may be given as any iterable, or as its only item.
    """
    fields = {}
    for option in options_of(owner):
        if (given := keywords.pop(option.flag.keyword, None)) is None:
            continue
        if option.is_list and not isinstance(given, Mapping):
            given = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
        fields[option.field] = given
    return fields


def check_choices(options: Any) -> None:
    """Raises if a field of this `NamedTuple` has a value that its `Literal` type does not list."""
    for option in options_of(options.__class__):
        given = getattr(options, option.field)
        for value in given if option.is_list and option.choices else [given]:
            if option.choices and value != option.default and value not in option.choices:
                hint = f"choose from {', '.join(map(str, option.choices))}"
                raise UsageError(f"{option.flag.name} cannot be {value!r}", hint=hint)


def numbers(kind: Callable[[float], float], count: int | None = None) -> Callable[[str], tuple[float, ...]]:
    """A reader of numbers or fractions with commas between."""

    def parse(text: str) -> tuple[float, ...]:
        try:
            fractions = [part.partition("/") for part in text.split(",")]
            found = tuple(kind(float(top) / float(bottom or 1)) for top, _, bottom in fractions)
        except (ValueError, ArithmeticError):
            found = ()
        if not found or count not in (None, len(found)):
            raise argparse.ArgumentTypeError(f"expected {count or 'some'} numbers with commas between, not '{text}'")
        return found

    return parse


def byte_count(size: object, flag: str) -> int:
    """The bytes of a size as people type it: `262144`, `256K`, `256 KiB`, `1.5MB`. A K is 1024, as on data sheets."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmg])i?)?b?", str(size).strip().lower())
    count = int(float(found[1]) * 1024 ** " kmg".index(found[2] or " ")) if found else 0
    if not count:
        raise UsageError(f"{flag} cannot be {size!r}", hint="give a number of bytes, or a size such as 256K or 1.5M")
    return count


class _Names(dict[str, Any]):
    """The names of a class's module. One that only type checkers import stands for a path, as in a flag."""

    def __init__(self, owner: type) -> None:
        super().__init__(vars(sys.modules["builtins"]) | vars(sys.modules[owner.__module__]))

    def __missing__(self, name: str) -> type:
        return Path
