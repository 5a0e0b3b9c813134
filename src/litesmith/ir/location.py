"""Where an op comes from. Importers set it, and every rewrite keeps it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class Frame(NamedTuple):
    """A line of the program that built the model."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Location:
    """A node's name, its source stack (innermost first), and the nodes that were fused into it."""

    __slots__ = ("frames", "fused", "name", "source_op")

    def __init__(
        self, name: str = "", frames: tuple[Frame, ...] = (), source_op: str = "", fused: tuple[Location, ...] = ()
    ) -> None:
        self.name = name
        self.frames = frames
        self.source_op = source_op  # What the user wrote, such as "Conv2D" or a Keras layer's class.
        self.fused = fused

    def fused_with(self, *others: Location) -> Location:
        others = tuple(other for other in others if other is not self and other is not NOWHERE)
        return Location(self.name, self.frames, self.source_op, (self, *others)) if others else self

    def origins(self) -> Iterator[Location]:
        """Yields each source node that was fused into this location, once."""
        seen: set[Location] = set()
        pending = [self]
        while pending:
            location = pending.pop()
            if location not in seen:
                seen.add(location)
                pending.extend(reversed(location.fused))
                if not location.fused:
                    yield location

    def __repr__(self) -> str:
        return f"loc({self.name!r})"


NOWHERE = Location()
