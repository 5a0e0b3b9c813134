"""Target files. The built-in targets are files of the same form as users' own; docs/targets.md describes it."""

from __future__ import annotations

import functools
import itertools
import math
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from litesmith.errors import UsageError
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir.work import WORK_KINDS
from litesmith.targets.features import FEATURES
from litesmith.targets.operands import ARITHMETICS, PLAIN_TYPES, QUANTIZED_TYPES
from litesmith.targets.target import ANY_TYPE, DeviceName, Kernel, Target
from litesmith.targets.versions import Release, release

T = TypeVar("T")

FORMAT_VERSION = 2
"""Version 2 only adds keys, so a file of version 1 is one of version 2."""

_FOLDER = Path(__file__).with_name("builtin")
_HIDDEN = ("litert-2.14", "tac-gpu")  # Files that are not targets for users, under these names.
_RELEASE = r"[12]\.\d+(\.\d+)?"
_OLDEST_WITH_SIGNATURES = release("2.5")
_FIRST_WITH_CURRENT_KERNELS = release("2.23")
_TYPES = (*PLAIN_TYPES, *QUANTIZED_TYPES)
_OPS = tuple(name.removeprefix("tfl.") for name in BY_OP_NAME)
_COST_KEYS = ("other", "quantized")


def find_target(target: Target | str = "litert") -> Target:
    """A built-in target, `litert:2.14` or just `2.14` for an older runtime, or the path of a target file."""
    if isinstance(target, Target):
        return target
    if found := _find_built_in(target):
        return found
    if not Path(target).is_file():
        raise UsageError(
            f"there is no target '{target}'",
            hint=f"give {', '.join(_built_in_names())}, a runtime such as litert:2.14, or a target file",
        )
    return _read(Path(target))


def _built_in_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.iterdir() if path.suffix == ".toml" and path.stem not in _HIDDEN)


@functools.cache
def _find_built_in(name: str) -> Target | None:
    if name in (*_built_in_names(), "tac-gpu"):
        return _read(_FOLDER / f"{name}.toml")
    number = name.removeprefix("litert:")
    if not re.fullmatch(_RELEASE, number):
        return None
    runtime = release(number)
    if runtime < _OLDEST_WITH_SIGNATURES:
        raise UsageError(
            f"runtime {number} is too old: signatures came with 2.5",
            hint="number a runtime as TensorFlow Lite does (litert:2.14), not as the package ai-edge-litert does",
        )
    kernels = "litert" if runtime >= _FIRST_WITH_CURRENT_KERNELS else "litert-2.14"
    return _read(_FOLDER / f"{kernels}.toml")._replace(name=f"litert:{number}", runtime=runtime)


def _read(path: Path) -> Target:
    try:
        return _target(tomllib.loads(path.read_text("utf-8-sig")), path)
    except OSError as error:
        raise UsageError(f"cannot read the target file: {error.strerror}", file=str(path)) from error
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"the target file is not TOML in UTF-8: {error}", file=str(path)) from error
    except UsageError as error:
        error.file = error.file or str(path)
        raise


def _target(table: dict[str, Any], path: Path) -> Target:
    version = table.pop("version", None)
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        raise UsageError(
            f"the target file has version {version}" if version is not None else "the target file has no version",
            hint="upgrade litesmith" if is_newer else f"begin it with `version = {FORMAT_VERSION}`",
        )
    base = _built_in(table.pop("extends"), "extends") if "extends" in table else Target(path.stem, {})
    host = _built_in(table.pop("host"), "host") if "host" in table else base if base.npu else None
    settings = {**base.device_settings, **_vela_settings(table.pop("vela", {}), path.parent)}
    own = _changed((base.npu or base)._replace(name=path.stem, device_settings=settings), table)
    return own if host is None else _beside(own, host)


def _built_in(value: object, where: str) -> Target:
    name = _of(str)(value, where)
    return _find_built_in(name) or _refuse_choice(name, where, (*_built_in_names(), "litert:2.14"))


def _beside(npu: Target, host: Target) -> Target:
    """The target in which `host` runs the ops that `npu` does not take."""
    return host._replace(
        name=npu.name,
        npu=npu._replace(name="the NPU"),
        dynamic_shapes=npu.dynamic_shapes and host.dynamic_shapes,
        xnnpack=False,
        prefers=None,
        device=npu.device,
        device_settings=npu.device_settings,
    )


def _changed(base: Target, table: dict[str, Any]) -> Target:
    if table.keys() & {"ops", "only", "rank", "dynamic_shapes", "custom_ops"}:
        base = base._replace(device=None)  # The file may allow what the stock runtime lacks.
    base, kernels = base._replace(prefers=None), dict(base.kernels)
    if "only" in table:
        kept = _op_names(table.pop("only"), "only")
        kernels = {name: kernels.get(name, Kernel()) for name in kept}
    for name in _op_names(table.pop("remove", ""), "remove"):
        kernels.pop(name, None)
    for key, fields in _of(dict)(table.pop("ops", {}), "ops").items():
        (name,) = _op_names([key], "ops")
        kernels[name] = kernels.get(name, Kernel())._replace(**_fields(fields, f"ops.{key}", _KERNEL_FIELDS))
    fields = _fields(table, "", _TARGET_FIELDS)
    nanoseconds = {**base.nanoseconds, **fields.pop("nanoseconds", {})}
    if len(nanoseconds) < len(WORK_KINDS):
        nanoseconds = {**find_target("litert").nanoseconds, **nanoseconds}
    return base._replace(kernels=kernels, nanoseconds=nanoseconds)._replace(**fields)


def _fields(table: object, where: str, readers: Mapping[str, Callable[[Any, str], object]]) -> dict[str, Any]:
    fields = {}
    for key, value in _of(dict)(table, where).items():
        if key not in readers:
            _refuse_choice(key, where or "the target file", readers)
        fields[key] = readers[key](value, f"{where}.{key}".lstrip("."))
    return fields


def _of(kind: type[T]) -> Callable[[object, str], T]:
    def read(value: object, where: str) -> T:
        if type(value) is not kind:
            wanted = {bool: "true or false", int: "a whole number", str: "a string", dict: "a table"}[kind]
            raise UsageError(f"{where} has to be {wanted}, not {value!r}")
        return value

    return read


def _words(value: object, where: str, choices: Collection[str] = ()) -> tuple[str, ...]:
    """A list of strings, or one string of words."""
    words = value.split() if isinstance(value, str) else value
    if not isinstance(words, list) or set(map(type, words)) - {str}:
        raise UsageError(f"{where} has to be a list of names, not {value!r}")
    for word in words:
        if choices and word not in choices:
            _refuse_choice(word, where, choices)
    return tuple(words)


def _op_names(value: object, where: str) -> list[str]:
    names = [name.lower().removeprefix("tfl.") for name in _words(value, where)]
    return [f"tfl.{name}" if f"tfl.{name}" in BY_OP_NAME else _refuse_choice(name, where, _OPS) for name in names]


def _types(value: object, where: str) -> dict[str, tuple[str, ...]]:
    """Reads `f32 qi8`, or pairs such as `f32:f32,qi8 qi8,qi16:qi8`."""
    types: dict[str, tuple[str, ...]] = {}
    for word in _words(value, where):
        firsts, _, seconds = word.partition(":")
        for first in firsts.split(","):
            types[first] = types.get(first, ()) + (tuple(seconds.split(",")) if seconds else ())
    _words([*types, *itertools.chain(*types.values())], where, _TYPES)
    return types


def _ranks(value: object, where: str) -> dict[str, int]:
    ranks = value if isinstance(value, dict) else {ANY_TYPE: value}
    _words(list(ranks), where, (*_TYPES, ANY_TYPE))
    return {type: _of(int)(rank, where) for type, rank in ranks.items()}


def _release(value: object, where: str) -> Release:
    if not isinstance(value, str) or not re.fullmatch(_RELEASE, value):
        raise UsageError(f'{where} has to be a version in quotes, such as "2.14", not {value!r}')
    return release(value)


def _device(value: object, where: str) -> str | None:
    (name,) = _words([value], where, (*get_args(DeviceName), "none"))
    return None if name == "none" else name


def _vela_settings(value: object, folder: Path) -> dict[str, str]:
    """A `config` is looked for beside the target file, and else left for Vela to find among its own."""
    settings = {key: str(each) for key, each in _fields(value, "vela", _VELA_FIELDS).items()}
    if "config" in settings and (beside := folder / settings["config"]).is_file():
        settings["config"] = str(beside.absolute())
    return settings


def _costs(value: object, where: str) -> dict[str, float]:
    costs = {}
    for key, cost in _of(dict)(value, where).items():
        if type(cost) not in (int, float) or not cost >= 0:
            raise UsageError(f"{where}.{key} has to be a number that is not negative, not {cost!r}")
        costs[key if key in _COST_KEYS else _op_names([key], where)[0]] = float(cost)
    return costs


def _nanoseconds(value: object, where: str) -> dict[str, tuple[float, ...]]:
    table = _of(dict)(value, where)
    _words(list(table), where, WORK_KINDS)
    for kind, row in table.items():
        is_row = isinstance(row, list) and len(row) == len(ARITHMETICS)
        if not is_row or not all(type(each) in (int, float) and 0 <= each < math.inf for each in row):
            raise UsageError(f"{where}.{kind} has to list a number for each of {', '.join(ARITHMETICS)}, not {row!r}")
    return {kind: tuple(map(float, row)) for kind, row in table.items()}


def _refuse_choice(word: str, where: str, choices: Collection[str]) -> Any:
    import difflib

    close = difflib.get_close_matches(word, choices, 1)
    listed = f"the choices are {', '.join(choices)}" if len(choices) < 40 else None
    raise UsageError(f"'{word}' is not known in {where}", hint=f"did you mean '{close[0]}'?" if close else listed)


_KERNEL_FIELDS: dict[str, Callable[[Any, str], object]] = {
    "types": _types,
    "rank": _ranks,
    "broadcast_rank": _ranks,
    "indices": functools.partial(_words, choices=_TYPES),
    "constant_indices": _of(bool),
    "least_rank": _of(int),
    "most_inputs": _of(int),
    "version": _of(int),
    "without": functools.partial(_words, choices=FEATURES),
}
_VELA_FIELDS: dict[str, Callable[[Any, str], object]] = {
    **dict.fromkeys(("accelerator_config", "config", "system_config", "memory_mode", "optimise"), _of(str)),
    "arena_cache_size": _of(int),
}
_TARGET_FIELDS: dict[str, Callable[[Any, str], object]] = {
    "name": _of(str),
    "runtime": _release,
    "rank": _of(int),
    "dynamic_shapes": _of(bool),
    "flex": _of(bool),
    "custom_ops": _words,
    "xnnpack": _of(bool),
    "resizes_subgraphs": _of(bool),
    "static_arena": _of(bool),
    "nanoseconds": _nanoseconds,
    "costs": _costs,
    "device": _device,
    "prefers": lambda value, where: _words([value], where, _built_in_names())[0],
    "shared_outputs": _of(bool),
    "float16": _of(bool),
    "native_dilation": _of(int),
}
