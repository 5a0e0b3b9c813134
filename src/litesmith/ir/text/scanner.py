"""A cursor over MLIR text. It always rests on the start of a token, so looking ahead is one `startswith`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from litesmith.errors import ConversionError
from litesmith.ir.location import Frame, Location

T = TypeVar("T")

STRING_PATTERN = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
WORD = re.compile(r"[A-Za-z_][\w$.]*")
_SPACE = re.compile(r"(?:\s+|//[^\n]*)*+")
_STRING = re.compile(STRING_PATTERN)
_INTEGER = re.compile(r"-?\d{1,40}")
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BRACKET = re.compile(STRING_PATTERN + r"|->|[<>]")
_EXCERPT_RADIUS = 80


class Malformed(Exception):
    """A syntax error at `position`. It is cheap to raise, so the parser can use it to backtrack."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


class Scanner:
    def __init__(self, text: str, file: str, first_line: int) -> None:
        self.text = text
        self.file = file
        self.position = 0
        self._line, self._line_start, self._counted = first_line, 0, 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    @property
    def is_done(self) -> bool:
        return self.position >= len(self.text)

    def sees(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.position)

    def take(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.position):
            return False
        self.move_to(self.position + len(literal))
        return True

    def take_word(self, word: str) -> bool:
        return self.next_word() == word and self.take(word)

    def next_word(self) -> str:
        found = WORD.match(self.text, self.position)
        return found[0] if found else ""

    def expect(self, *literals: str) -> None:
        for literal in literals:
            if not self.take(literal):
                raise self.malformed(f"expected '{literal}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.move_to(found.end())
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.match(pattern)
        if found is None:
            raise self.malformed(f"expected {what}")
        return found

    def word(self) -> str:
        return self.require(WORD, "a name")[0]

    def integer(self) -> int:
        start = self.position
        value = int(self.require(_INTEGER, "an integer")[0])
        if not -(1 << 63) <= value < 1 << 63:
            raise Malformed(f"{value} does not fit i64", start)
        return value

    def string_bytes(self) -> bytes:
        start = self.position
        raw = self.require(_STRING, "a string in double quotes")[0][1:-1].encode(errors="surrogateescape")
        try:
            return _ESCAPE.sub(lambda m: _ESCAPED.get(m[1]) or bytes.fromhex(m[1].decode()), raw)
        except ValueError:
            raise Malformed("unknown escape in a string", start) from None

    def string(self) -> str:
        return self.string_bytes().decode(errors="surrogateescape")

    def name(self) -> str:
        """A bare or a quoted name."""
        return self.string() if self.sees('"') else self.word()

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def enclosed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """Any number of items between the two `brackets`."""
        self.expect(brackets[0])
        if self.take(brackets[1]):
            return []
        items = self.separated(item)
        if not self.take(brackets[1]):
            raise self.malformed(f"expected ',' or '{brackets[1]}'")
        return items

    def integers(self) -> tuple[int, ...]:
        return tuple(self.enclosed("[]", self.integer))

    def angled(self) -> str:
        """The text from a `<` to its `>`, unread. Empty if no `<` is next."""
        if not self.sees("<"):
            return ""
        start, depth = self.position, 0
        for bracket in _BRACKET.finditer(self.text, start):
            depth += {"<": 1, ">": -1}.get(bracket[0], 0)
            if not depth:
                self.move_to(bracket.end())
                return self.text[start : bracket.end()]
        raise self.malformed("this '<' is never closed")

    def frame(self, position: int) -> Frame:
        """Returns the line and column of a position. Lines are counted incrementally from the previous call."""
        if position >= self._counted:
            lines = self.text.count("\n", self._counted, position)
        else:
            lines = -self.text.count("\n", position, self._counted)
        if lines:
            self._line += lines
            self._line_start = self.text.rfind("\n", 0, position) + 1
        self._counted = position
        return Frame(self.file, self._line, position - self._line_start + 1)

    def malformed(self, message: str) -> Malformed:
        return Malformed(message, self.position)

    def explain(self, fault: Malformed) -> ConversionError:
        """Returns the error that the user sees: the place, the cause, the line, and a caret."""
        position = min(fault.position, len(self.text.rstrip()))
        frame = self.frame(position)
        start = max(position - frame.column + 1, position - _EXCERPT_RADIUS)
        line = self.text[start : position + _EXCERPT_RADIUS].partition("\n")[0].rstrip()
        shown = "".join(character if character.isprintable() else " " for character in line)
        return ConversionError(f"{fault}\n{shown}\n{' ' * (position - start)}^", at=Location(frames=(frame,)))
