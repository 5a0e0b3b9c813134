"""The checks of one conversion, and the problems that they find."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.driver import writers
from litesmith.errors import CheckError, Problem
from litesmith.progress import Progress
from litesmith.verify.verdict import SKIPPED, Verdict

if TYPE_CHECKING:
    from litesmith.driver.options import Options
    from litesmith.driver.verification import Verifier
    from litesmith.ir import Module
    from litesmith.runtime.devices import Device
    from litesmith.runtime.litert import LiteRT
    from litesmith.samples.reading import Sample


class Refusals:
    """A failed check raises, or with `keep_failed` adds to `problems`."""

    def __init__(self, keep_failed: bool) -> None:
        self._keep_failed = keep_failed
        self.problems: list[Problem] = []

    def refuse(self, problems: Sequence[Problem]) -> None:
        if problems and not self._keep_failed:
            raise CheckError(problems)
        self.problems += problems


class Checks(Refusals):
    """Without a `verifier`, the check is skipped."""

    def __init__(
        self, verifier: Verifier | None, runtime: LiteRT | None, samples: dict[str, list[Sample]], options: Options
    ) -> None:
        super().__init__(options.keep_failed)
        self._verifier, self._runtime, self._samples, self._options = verifier, runtime, samples, options

    def close(self) -> None:
        if self._verifier is not None:
            self._verifier.close()

    def of_result(self, module: Module, path: Path | None) -> Verdict:
        """Checks the file that `module` was written to; with None, the module as it is."""
        if self._verifier is None:
            return SKIPPED
        with Progress("checking"), contextlib.closing(self._verifier):
            if path is None:
                verdict, problem = self._verifier.check_module(module)
            elif self._runtime is not None:
                verdict, problem = self._verifier.check_file(module, path, self._runtime)
            else:
                verdict, problem = self._verifier.check_module(writers.read_back(module, path, self._options.to))
        if problem is not None:
            self.refuse([problem])
        elif verdict.status == "inconclusive":
            advice = f"; {verdict.hint}" if verdict.hint else ""
            warnings.warn(f"the check is inconclusive: {verdict.reason}{advice}", stacklevel=2)
        return verdict

    def on_device(self, device: Device, module: Module, path: Path) -> Verdict:
        from litesmith.driver.on_target import check_on_device

        if self.problems:
            return Verdict("skipped", "the file has failed already")
        with Progress("checking on the target"):
            verdict, problem = check_on_device(device, module, path, self._samples, self._options.tolerance)
        self.refuse([problem] if problem else [])
        return verdict

    def of_float_form(self, module: Module) -> Verdict:
        """A rewrite's fault would hide in quantization's noise, so the model is checked before it is quantized."""
        if self._verifier is None or self._runtime is None:
            return self.of_result(module, None)
        with writers.temporary_file() as path:
            with Progress("writing"):
                writers.write(module, path, "tflite", shown_as=path)
            return self.of_result(module, path)
