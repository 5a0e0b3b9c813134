"""LiteRT Micro's interpreter and reference kernels, as the tflite-micro wheel builds them for this computer."""

from __future__ import annotations

import bisect
import functools
from pathlib import Path

from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Module
from litesmith.runtime.devices import Device, DeviceUnavailable
from litesmith.runtime.litert import LiteRT, LiteRTError
from litesmith.runtime.runners import LiteRTRunner, Runner

_MOST_SECONDS = 120  # To start, or to load a file.
_STEP, _MOST_BORROWED = 64, 1 << 20


class Micro(Device):
    name = "LiteRT Micro"

    def __init__(self) -> None:
        self._runtime = LiteRT("litesmith.runtime.micro_worker")

    @functools.cached_property
    def _is_installed(self) -> bool:
        return self._succeeds("allocate")

    def load(self, path: Path, module: Module) -> Runner:
        if not self._is_installed:
            raise DeviceUnavailable("LiteRT Micro is not installed; the `micro` extra has it, for Linux on x86-64")
        self._runtime.load(path)
        return LiteRTRunner(self._runtime)

    def arena_for(self, module: Module) -> int | None:
        """What the interpreter reports, or more if it does not start in that: it borrows the head while it plans."""
        if not self._is_installed:
            return None
        self._runtime.load(tflite_bytes(module))
        try:
            used: int = self._runtime.ask("arena_used", timeout=_MOST_SECONDS)
        except LiteRTError:
            return None  # The check says why.
        starts_in = functools.partial(self._succeeds, "allocate_in")
        if starts_in(used):
            return used
        sizes = range(used + _STEP, used + _MOST_BORROWED, _STEP)
        return next(iter(sizes[bisect.bisect_left(sizes, True, key=starts_in) :]), None)

    def close(self) -> None:
        self._runtime.close()

    def _succeeds(self, method: str, *arguments: object) -> bool:
        try:
            self._runtime.ask(method, *arguments, timeout=_MOST_SECONDS)
        except LiteRTError:
            return False
        return True
