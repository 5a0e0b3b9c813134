"""Where the results of commands go."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, Protocol

from litesmith.errors import CheckError

if TYPE_CHECKING:
    from litesmith.report.conversion import Report


class Printable(Protocol):
    def as_dict(self) -> dict[str, Any]: ...


def print_result(result: Printable, *, as_json: bool) -> None:
    if as_json:
        print_json(result.as_dict())
    else:
        print(result)


def print_report(report: Report, *, as_json: bool, quiet: bool) -> int:
    """Prints what a conversion did, and why it failed if its file was kept all the same. Returns the exit status."""
    if as_json:
        print_json(report.as_dict())
    elif not quiet:
        print(report, file=sys.stderr)
    if report.problems:
        print(CheckError(report.problems, file=report.source), file=sys.stderr)
        return CheckError.exit_status
    return 0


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
