"""Errors and blockers as plain data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from litesmith.errors import Problem


def problem_records(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [
        {
            "message": problem.message,
            "node": problem.at.name if problem.at else "",
            "source": [str(frame) for frame in problem.at.frames] if problem.at else [],
            "hint": problem.hint,
        }
        for problem in problems
    ]
