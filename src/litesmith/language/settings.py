"""The JSON files of a model folder. A setting that nothing reads, and that is not known to be harmless, is refused."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from litesmith.errors import ConversionError

_T = TypeVar("_T")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise ConversionError(f"cannot read it: {error.strerror or error}", file=str(path)) from error
    except UnicodeDecodeError as error:
        raise ConversionError("it is not text in UTF-8", file=str(path)) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ConversionError(f"it is not valid JSON: {error}", file=str(path)) from error
    if not isinstance(found, dict):
        raise ConversionError("it holds no JSON object", file=str(path))
    return found


class Settings:
    """A JSON object that remembers which of its keys were read."""

    def __init__(self, values: Mapping[str, Any], file: Path) -> None:
        self.values, self.file = values, file
        self._read: set[str] = set()

    def error(self, message: str, hint: str | None = None) -> ConversionError:
        return ConversionError(message, hint=hint, file=str(self.file))

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return self.values.get(key, default)

    def optional_number(self, key: str, default: float | None = None) -> float | None:
        """A positive number; the default if the key is absent, and None if it is null."""
        value = self.get(key, default)
        if value is not None and (type(value) not in (int, float) or not 0 < value < math.inf):
            raise self.error(f"'{key}' must be a positive number, not {json.dumps(value)}")
        return None if value is None else float(value)

    def number(self, key: str, default: float | None = None) -> float:
        if (value := self.optional_number(key) or default) is None:
            raise self.error(f"'{key}' is missing")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        if (value := self.number(key, default)) % 1:
            raise self.error(f"'{key}' must be a whole number, not {value}")
        return int(value)

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.get(key, default))

    def mapping(self, key: str) -> dict[str, Any]:
        if not isinstance(value := self.get(key) or {}, dict):
            raise self.error(f"'{key}' must be an object, not {json.dumps(value)}")
        return value

    def choice(self, key: str, choices: Mapping[str, _T], default: str | None = None) -> _T:
        value = self.get(key, default)
        if not isinstance(value, str) or value not in choices:
            raise self.error(f"'{key}' is {json.dumps(value)}, which is not supported", f"known: {', '.join(choices)}")
        return choices[value]

    def require_all_read(self, harmless: Collection[str] = (), harmless_if_off: Collection[str] = ()) -> None:
        """Raises for the settings that were not read. One that is null sets nothing."""
        unknown = [
            f"'{key}'"
            for key, value in self.values.items()
            if not (key in self._read or key in harmless or value is None or (key in harmless_if_off and not value))
        ]
        if unknown:
            hint = "a setting may change what the model computes; if these do not, remove them from a copy of the file"
            raise self.error(f"litesmith does not support the setting {', '.join(unknown)}", hint)
