"""Passes as upstream's tools spell them: `-name='a=1 b=x'`, and `func.func(name{a=1 b=x},other)`."""

from __future__ import annotations

import enum
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal

from litesmith.driver.pass_table import find_pass
from litesmith.errors import UsageError
from litesmith.formats.tflite.schema import DESCRIPTION_ATTR
from litesmith.ir import Module, Pass

_OPTION = re.compile(r"""\s*([\w-]+)(?:=(?:"([^"]*)"|'([^']*)'|\{([^{}]*)\}|(\S*)))?(?:\s+|$)""")
_PIPELINE_ITEM = re.compile(r"\s*(?:([\w.-]+)\s*(?:(\()|\{((?:[^{}]|\{[^{}]*\})*)\})?|(\))|,)\s*")
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


def pass_from_flag(word: str) -> Pass:
    """From `-name`, `--name`, `-name=options` or `-name{options}`."""
    name, options = re.split(r"(?=[={])|$", word.lstrip("-"), maxsplit=1)
    return configure(find_pass(name), options[1:].removesuffix("}") if options[:1] == "{" else options[1:])


def parse_pipeline(text: str) -> list[Pass]:
    """The passes in order. Each of ours runs on a whole module, so the nesting only has to be well formed."""
    passes, depth, position = [], 0, 0
    while position < len(text.rstrip()):
        item = _PIPELINE_ITEM.match(text, position)
        if item is None or (item[4] and not depth):
            raise UsageError(f"cannot read the pass pipeline at '{text[position:]}'")
        name, opens, options, closes = item.groups()
        depth += bool(opens) - bool(closes)
        if name and not opens:
            passes.append(configure(find_pass(name), options or ""))
        position = item.end()
    if depth:
        raise UsageError("the pass pipeline lacks a ')'")
    return passes


def options_of(each: Pass) -> dict[str, inspect.Parameter]:
    """A pass's options, by the names that flags use."""
    _, *parameters = inspect.signature(each.function).parameters.values()
    return {parameter.name.strip("_").replace("_", "-"): parameter for parameter in parameters}


def for_source(source: Module, passes: Iterable[Pass]) -> list[Pass]:
    """`passes`, with their option `from_tflite` set if `source` was read from a `.tflite` file, unless it is given."""
    from_tflite = DESCRIPTION_ATTR in source.attrs  # Every such file has a description, and MLIR text keeps it.
    return [
        each.with_options(**{"from_tflite": True, **dict(each.options)})
        if from_tflite and "from-tflite" in options_of(each)
        else each
        for each in passes
    ]


def configure(each: Pass, text: str) -> Pass:
    known = options_of(each)
    values, position = {}, 0
    while position < len(text.rstrip()):
        option = _OPTION.match(text, position)
        if option is None:
            raise UsageError(f"cannot read the options of -{each.name} at '{text[position:]}'")
        key, *spellings = option.groups()
        parameter = known.get(key.replace("_", "-").lower())
        if parameter is None:
            hint = f"its options are {', '.join(known)}" if known else "it takes none"
            raise UsageError(f"-{each.name} has no option '{key}'", hint=hint)
        given = next((spelling for spelling in spellings if spelling is not None), "")
        try:
            values[parameter.name] = _convert(given, _type_of(each.function, parameter))
        except ValueError as error:
            raise UsageError(f"the option '{key}' of -{each.name} cannot be '{given}'", hint=str(error)) from None
        position = option.end()
    for key, parameter in known.items():
        if parameter.default is parameter.empty and parameter.name not in values:
            raise UsageError(f"-{each.name} needs the option '{key}'", hint=f"write -{each.name}='{key}=...'")
    return each.with_options(**values)


def _type_of(function: Callable[..., object], parameter: inspect.Parameter) -> Any:
    """Resolves one annotation alone, since the others may name what is imported only for type checking."""
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return typing.get_type_hints(holder, inspect.unwrap(function).__globals__)["it"]
    except NameError:
        return type(parameter.default)


def _convert(text: str, wanted: Any) -> Any:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (typing.Union, types.UnionType):
        return _convert(text, str if str in arguments else arguments[0])
    if origin is Literal:
        return _choose(text, {str(choice): choice for choice in arguments})
    if origin is not None:
        items = [_convert(item.strip(), arguments[0]) for item in text.split(",") if item.strip()]
        return origin(items) if origin in (list, set, frozenset) else tuple(items)
    if wanted is bool:
        if text.lower() not in _BOOLEANS:
            raise ValueError("give true or false")
        return _BOOLEANS[text.lower()]
    if wanted in (int, float):
        try:
            return wanted(text)
        except ValueError:
            raise ValueError("give a whole number" if wanted is int else "give a number") from None
    if issubclass(wanted, enum.Enum):
        return _choose(text, {str(case.value if isinstance(case.value, str) else case.name): case for case in wanted})
    if wanted is not str:
        raise ValueError("it can be set from Python only")
    return text


def _choose(text: str, choices: dict[str, Any]) -> Any:
    for spelling, choice in choices.items():
        if spelling.lower() == text.lower():
            return choice
    raise ValueError(f"choose from {', '.join(filter(None, choices))}")
