"""Runs a model of any format: a `.tflite` file in LiteRT, and the others in the reference interpreter."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from litesmith.driver.writers import is_tflite_file
from litesmith.errors import LitesmithError
from litesmith.importers import Selection, load, locate
from litesmith.runtime.interpreter import ExecutionError, Interpreter, find_signature
from litesmith.runtime.litert import LiteRT
from litesmith.runtime.runners import outputs_by_name
from litesmith.samples.folders import open_samples
from litesmith.samples.reading import read_samples
from litesmith.verify.inputs import InputGenerator, Style

if TYPE_CHECKING:
    from litesmith.ir import Array
    from litesmith.samples.options import PhotoOptions
    from litesmith.samples.reading import Sample, SampleSource

_GENERATED_SAMPLES = 2


class Model:
    """One signature of a model, ready to run. Its state lasts from call to call."""

    def __init__(self, path: Path, selection: Selection, *, interpret: bool = False) -> None:
        self.path = path
        is_cut = bool(selection.inputs or selection.outputs)  # LiteRT can only run the file as it is.
        path = locate(path)
        self.module = load(path, selection)
        self.function = find_signature(self.module, selection.signatures[0] if selection.signatures else None)
        self._interpreter = Interpreter(self.module)
        self._runtime = None
        if is_tflite_file(path) and not (interpret or is_cut):
            self._runtime = LiteRT()
            self._runtime.load(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._runtime is not None:
            self._runtime.close()

    @property
    def engine(self) -> str:
        return "LiteRT" if self._runtime else "the reference interpreter"

    def run(self, sample: Sample) -> dict[str, Array]:
        with self._naming_the_file():
            if self._runtime is None:
                return self._interpreter.run(sample, self.function.signature_key)
            return outputs_by_name(self._runtime.run(sample, self.function.signature_key), self.function)

    def open_samples(self, source: SampleSource | None, photos: PhotoOptions) -> SampleSource | None:
        """Lists a folder, and settles the scaling of photos."""
        return None if source is None else open_samples(source, photos, self.module, self.path)

    def samples(self, source: SampleSource | None) -> Iterator[Sample]:
        """The user's samples, or else seeded ones of a size that the model accepts."""
        if source is not None:
            yield from read_samples(source, self.function, stacked=False)
            return
        generator = InputGenerator(self.function)
        candidates = [(sizes, style) for sizes in generator.first_sizes() for style in (Style.NORMAL, Style.MILD)]
        is_plain = generator.is_static and not generator.has_parameters
        choice = next((each for each in candidates if is_plain or self._accepts(generator.generate(*each))), None)
        for seed in range(_GENERATED_SAMPLES):
            yield generator.generate(*(choice or candidates[0]), seed)

    def _accepts(self, sample: Sample) -> bool:
        try:
            outputs = Interpreter(self.module).run(sample, self.function.signature_key)
        except ExecutionError:
            return False
        return any(array.size for array in outputs.values())

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except LitesmithError as error:
            error.file = error.file or str(self.path)
            raise
