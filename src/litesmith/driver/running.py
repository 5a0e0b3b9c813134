"""Runs a model of any format: a `.tflite` file in LiteRT, and the others in the reference interpreter."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from litesmith.driver.writers import is_tflite_file
from litesmith.errors import LitesmithError
from litesmith.importers import Selection, load, locate
from litesmith.ir import Array, Module
from litesmith.runtime.calls import Call
from litesmith.runtime.interpreter import ExecutionError, Interpreter, find_signature
from litesmith.runtime.litert import LiteRT
from litesmith.runtime.runners import InterpreterRunner, LiteRTRunner, Runner
from litesmith.samples.opening import open_samples
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import Sample, SampleSource, read_calls
from litesmith.verify.inputs import InputGenerator, Sizes, Style, first_accepted

_GENERATED_SAMPLES = 2


class Model:
    """One signature of a model, ready to run. Its state lasts from call to call."""

    def __init__(
        self, path: Path, selection: Selection, loaded: Module | None = None, *, interpret: bool = False
    ) -> None:
        """`loaded` is the model, if it has been imported already."""
        self.path = path
        path = locate(path)
        self.module = loaded or load(path, selection)
        self.function = find_signature(self.module, selection.signatures[0] if selection.signatures else None)
        self._runner: Runner = InterpreterRunner(self.module)
        self._runtime = None
        if is_tflite_file(path) and not (interpret or selection.changes_interface):  # LiteRT runs only the file.
            self._runtime = LiteRT()
            self._runtime.load(path)
            self._runner = LiteRTRunner(self._runtime, self.module)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._runtime is not None:
            self._runtime.close()

    @property
    def engine(self) -> str:
        return "LiteRT" if self._runtime else "the reference interpreter"

    def run(self, sample: Sample) -> dict[str, Array]:
        try:
            return self._runner.run([Call(self.function.signature_key, sample)])[0]
        except LitesmithError as error:
            error.file = error.file or str(self.path)
            raise

    def open_samples(self, source: SampleSource | None, photos: DataOptions) -> SampleSource | None:
        """The source with a folder listed, and the scaling of photos chosen."""
        return None if source is None else open_samples(source, photos, self.module, self.path)

    def samples(self, source: SampleSource | None) -> Iterator[Sample]:
        """The user's samples, or else seeded ones of a size that the model accepts."""
        if source is not None:
            yield from (call.inputs for call in read_calls(source, [self.function], stacked=False))
            return
        generator = InputGenerator(self.function)
        sizes, style = next(generator.first_sizes()), Style.NORMAL
        if not generator.is_static or generator.has_parameters:
            attempt = functools.partial(self._interpret, generator)
            if found := first_accepted(generator.first_sizes(), (Style.NORMAL, Style.MILD), attempt):
                sizes, style, _ = found
        yield from (generator.generate(sizes, style, seed) for seed in range(_GENERATED_SAMPLES))

    def _interpret(self, generator: InputGenerator, sizes: Sizes, style: Style) -> dict[str, Array] | None:
        """The outputs for generated inputs; None if the model rejects them, or its outputs are empty."""
        try:
            outputs = Interpreter(self.module).run(generator.generate(sizes, style), self.function.signature_key)
        except ExecutionError:
            return None
        return outputs if any(array.size for array in outputs.values()) else None
