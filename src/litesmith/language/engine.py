"""Runs a `.litertlm` file in LiteRT-LM, in a child process, so that a crash becomes an error."""

from __future__ import annotations

import importlib.util
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.errors import ConversionError
from litesmith.formats.child import Child, ChildError, ChildExited

if TYPE_CHECKING:
    from litesmith.language.chat import Message


class EngineError(ConversionError):
    """LiteRT-LM refused a file or a prompt, or crashed."""


def has_engine() -> bool:
    return importlib.util.find_spec("litert_lm") is not None


class Engine:
    def __init__(self) -> None:
        # The runtime would else leave its packed weights beside the model.
        self._cache = tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True)
        self._child = Child("litesmith.language.chat_worker")

    def close(self) -> None:
        self._child.close()
        self._cache.cleanup()

    def load(self, path: Path) -> None:
        self._call("load the file", "load", str(path.absolute()), self._cache.name)

    def tokenize(self, text: str) -> list[int]:
        return list(self._call("tokenize", "tokenize", text))

    def render(self, messages: Sequence[Message]) -> str:
        return str(self._call("render the chat template", "render", list(messages)))

    def answer(self, prompt: str, most_tokens: int | None = None) -> Iterator[str]:
        """Yields the greedy answer as it is written."""
        self._call("answer", "ask", prompt, most_tokens)
        while (piece := self._call("answer", "next_piece")) is not None:
            yield piece

    def _call(self, action: str, method: str, *arguments: object) -> Any:
        self._child.send(method, *arguments)
        try:
            return self._child.receive()
        except ChildError as error:
            raise EngineError(f"LiteRT-LM cannot {action}: {' '.join(str(error).split())}") from None
        except ChildExited as error:
            raise EngineError(f"LiteRT-LM {error}") from None
