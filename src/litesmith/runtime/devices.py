"""The runtimes of targets, where they are installed on this computer."""

from __future__ import annotations

import abc
from pathlib import Path
from typing import ClassVar, NamedTuple

from litesmith.ir import Module
from litesmith.runtime.runners import Runner


class DeviceUnavailable(Exception):
    """The runtime is not installed, or has nothing to run on. The text says which, and what would help."""


class Compilation(NamedTuple):
    """What an NPU's compiler made of a file. The cycles are its estimate, and count nothing that the CPU does."""

    compiler: str
    configuration: str
    cycles: int
    seconds: float
    memory: dict[str, int]  # Bytes, by the kind of memory.
    on_cpu: dict[str, int]  # How many ops of each operator it left to the CPU.
    reasons: dict[str, str]  # By operator, where it gave one.


class Device(abc.ABC):
    """What a target file names as its `device`. Making one does not wait for it, so it starts up in the background."""

    name: ClassVar[str]  # Completes "it ran on ...".
    tolerance: ClassVar[float | None] = None  # A share of an output's peak, where the check's own is too tight.
    computes: ClassVar[bool] = True  # False for a compiler, whose runner can only `prepare`.
    compilation: Compilation | None = None  # Of the file that a compiler has last prepared.

    @abc.abstractmethod
    def load(self, path: Path, module: Module) -> Runner:
        """A runner for the `.tflite` file that was written from `module`. Raises `DeviceUnavailable`."""

    def arena_for(self, module: Module) -> int | None:
        """The bytes of a static arena in which the module's file runs; None if that cannot be measured here."""
        return None

    @abc.abstractmethod
    def close(self) -> None:
        """Lets go of the file."""
