"""Passes, and the manager that runs a list of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from litesmith.errors import InternalError, LitesmithError
from litesmith.ir.builtin import Module


class Pass(NamedTuple):
    """A named transformation of a module, in place. Its options are its function's keyword arguments."""

    name: str
    function: Callable[..., object]
    options: tuple[tuple[str, Any], ...] = ()
    aliases: tuple[str, ...] = ()

    def with_options(self, **options: Any) -> Pass:
        return self._replace(options=tuple((dict(self.options) | options).items()))

    def __call__(self, module: Module, **options: Any) -> None:
        self.function(module, **(dict(self.options) | options))


def define_pass(name: str, *aliases: str) -> Callable[[Callable[..., object]], Pass]:
    """Turns `def f(module, *, some_option: bool = True)` into the pass `-name='some-option=false'`.

    The docstring's first line is what `litesmith opt --list-passes` shows. `driver/pass_table.py` lists the flags.
    """
    return lambda function: Pass(name, function, aliases=aliases)


Observer = Callable[[Pass, Module, float], None]
"""Called after each pass with its time in seconds, to print, time, verify or check the module."""


def run_passes(module: Module, passes: Iterable[Pass], observers: Iterable[Observer] = ()) -> None:
    observers = list(observers)
    for each in passes:
        started = time.perf_counter()
        try:
            each(module)
        except (LitesmithError, MemoryError, OSError):
            raise
        except Exception as error:
            raise InternalError(f"the pass {each.name} failed: {type(error).__name__}: {error}") from error
        seconds = time.perf_counter() - started
        for observer in observers:
            observer(each, module, seconds)
