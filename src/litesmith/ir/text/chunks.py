"""The conventions of MLIR's test files: `// -----` between modules, and `expected-error` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from litesmith.errors import Problem
from litesmith.ir.location import Frame, Location

SEPARATOR = "// -----"

_SEPARATOR_LINE = re.compile(rf"^[ \t]*{SEPARATOR}(?!-).*$", re.MULTILINE)
_EXPECTATION = re.compile(r"//.*?\bexpected-error(-re)?\s*(?:@([+-]\d+|above|below|unknown))?\s*\{\{(.*)\}\}")
_EMBEDDED_PATTERN = re.compile(r"\{\{(.*?)\}\}")


class Chunk(NamedTuple):
    text: str
    first_line: int = 1


def split_chunks(text: str) -> Iterator[Chunk]:
    line = 1
    for part in _SEPARATOR_LINE.split(text):
        yield Chunk(part, line)
        line += part.count("\n")


def unmet_expectations(chunk: Chunk, file: str, problems: Sequence[Problem]) -> list[Problem]:
    """Returns each problem that no comment expects, and a problem for each expectation that is not met."""
    left = list(problems)
    unmet = []
    for comment_line, line, pattern, spelled in _expectations(chunk):
        found = next((p for p in left if _is_on_line(p, file, line) and re.search(pattern, p.message)), None)
        if found is None:
            place = Location(frames=(Frame(file, comment_line, 1),))
            unmet.append(Problem(f'expected error "{spelled}" was not produced', place))
        else:
            left.remove(found)
    return [problem._replace(message=f"unexpected error: {problem.message}") for problem in left] + unmet


def _expectations(chunk: Chunk) -> Iterator[tuple[int, int | None, str, str]]:
    found = [_EXPECTATION.search(line) if "expected-" in line else None for line in chunk.text.split("\n")]
    for index, expectation in enumerate(found):
        if expectation is None:
            continue
        is_pattern, where, text = expectation.groups("")
        target = index
        if where in ("above", "below"):
            while 0 <= target < len(found) and found[target]:
                target += 1 if where == "below" else -1
        elif where != "unknown":
            target += int(where or 0)
        pieces = _EMBEDDED_PATTERN.split(text) if is_pattern else [text]
        pattern = "".join(piece if odd % 2 else re.escape(piece) for odd, piece in enumerate(pieces))
        yield chunk.first_line + index, None if where == "unknown" else chunk.first_line + target, pattern, text


def _is_on_line(problem: Problem, file: str, line: int | None) -> bool:
    """Whether a problem may belong to this line. One with a `loc(...)` of its own may belong to any."""
    frames = [f for f in (problem.at.frames if problem.at else ()) if isinstance(f, Frame) and f.file == file]
    return line is None or not frames or frames[0].line == line
