"""Progress on standard error, for work that turns out to take seconds."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn, Self, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

_T = TypeVar("_T")

_DELAY_SECONDS = 1.5
_LOG_SECONDS = 10.0

_is_shown = ContextVar("progress_is_shown", default=False)


@contextlib.contextmanager
def showing_progress(shown: bool = True) -> Iterator[None]:
    """Progress is silent, unless it is made inside this context."""
    token = _is_shown.set(shown)
    try:
        yield
    finally:
        _is_shown.reset(token)


class Progress:
    """`with Progress("calibrating", total) as progress: ... progress.advance()`

    A terminal gets a bar that goes when the work is done, and a log gets a line now and then. Quick steps show nothing.
    """

    def __init__(self, label: str, total: int | None = None) -> None:
        self._label, self._total, self.count = label, total, 0
        self._bar: tqdm[NoReturn] | None = None
        self._next_line = math.inf

    def __enter__(self) -> Self:
        if _is_shown.get() and sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # Its default lock would leave a semaphore behind at our quick exit.
            layout = "{desc} {bar:24} {n}/{total} [{elapsed}<{remaining}]" if self._total else "{desc}..."
            delay = _DELAY_SECONDS if self._total else 0  # Work with no steps has no later chance to show its label.
            self._bar = tqdm(desc=self._label, total=self._total, leave=False, bar_format=layout, delay=delay)
        elif _is_shown.get():
            self._next_line = time.monotonic() + _LOG_SECONDS
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self) -> None:
        self.count += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _LOG_SECONDS
            print(f"{self._label}: {self.count}" + (f" of {self._total}" if self._total else ""), file=sys.stderr)

    def counting(self, items: Iterable[_T]) -> Iterator[_T]:
        """The items, each of which counts as done when the next is asked for."""
        for item in items:
            yield item
            self.advance()
