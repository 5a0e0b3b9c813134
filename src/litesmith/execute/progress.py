"""Progress on standard error, for work that turns out to take seconds."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Self, TypeVar

_T = TypeVar("_T")

_DELAY_SECONDS = 1.5
_REFRESH_SECONDS = 0.2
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

    A terminal gets a bar that goes when the work is done, and a log gets a line now and then. Quick work shows nothing.
    """

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label = label
        self.total = total
        self.count = 0
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        if _is_shown.get():
            self._thread = threading.Thread(target=self._draw if sys.stderr.isatty() else self._log, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        if self._thread is not None:
            self._thread.join()

    def advance(self) -> None:
        self.count += 1

    def counting(self, items: Iterable[_T]) -> Iterator[_T]:
        """The items, each of which counts as done when the next is asked for."""
        for item in items:
            yield item
            self.advance()

    def _draw(self) -> None:
        if self._done.wait(_DELAY_SECONDS):
            return
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # Its default lock would leave a semaphore behind at our quick exit.
        layout = "{desc} {bar:24} {n}/{total} [{elapsed}<{remaining}]" if self.total else "{desc} [{elapsed}]"
        with tqdm(desc=self.label, total=self.total, initial=self.count, leave=False, bar_format=layout) as bar:
            while not self._done.wait(_REFRESH_SECONDS):
                bar.n = self.count
                bar.refresh()

    def _log(self) -> None:
        while not self._done.wait(_LOG_SECONDS):
            print(f"{self.label}: {self.count} of {self.total}" if self.total else f"{self.label}...", file=sys.stderr)
