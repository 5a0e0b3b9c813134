"""The errors that users see, and how they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Place(Protocol):
    """Where in a model a problem lies."""

    @property
    def name(self) -> str:
        """The node's name; empty if it has none."""

    @property
    def frames(self) -> Sequence[object]:
        """The source lines that made the node, innermost first."""


class Problem(NamedTuple):
    """One cause of a failure: what is wrong, where, and what to do about it."""

    message: str
    at: Place | None = None
    hint: str | None = None

    def render(self, file: str | None = None) -> str:
        node, frames = (self.at.name, self.at.frames) if self.at else ("", ())
        if frames:
            lines = [f"{frames[0]}: error: {self.message}"]
        else:
            lines = [f"error: {file}: {self.message}" if file and not node else f"error: {self.message}"]
        if node:
            lines.append(f"  at node '{node}'" + (f" in {file}" if file else ""))
        lines += [f"{caller}: note: called from" for caller in frames[1:]]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class LitesmithError(Exception):
    """The base of every error that litesmith raises on purpose. `str(error)` is the whole message."""

    exit_status = 1

    def __init__(
        self,
        message: str | Sequence[Problem],
        *,
        at: Place | None = None,
        hint: str | None = None,
        file: str | None = None,
    ) -> None:
        super().__init__(message)
        self.problems = [Problem(message, at, hint)] if isinstance(message, str) else list(message)
        self.file = file

    def __str__(self) -> str:
        return "\n".join(problem.render(self.file) for problem in self.problems)


class ConversionError(LitesmithError):
    """The input cannot be read or converted."""


class UsageError(LitesmithError):
    """The options make no sense, alone or together."""

    exit_status = 2


class CheckError(LitesmithError):
    """The result does not compute what the source does."""

    exit_status = 3


class InternalError(LitesmithError):
    """A bug in litesmith."""

    exit_status = 70
