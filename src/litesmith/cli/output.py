"""How commands print their results."""

from __future__ import annotations

import math
from typing import Any


def print_json(record: object) -> None:
    """Prints strict JSON to standard output. Numbers that JSON lacks become "inf", "-inf" and "nan"."""
    import json

    print(json.dumps(_finite(record), indent=2, allow_nan=False))


def _finite(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, (list, tuple)):
        return [_finite(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
