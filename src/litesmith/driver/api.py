"""`litesmith.convert` and its result."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.driver import conversion, user_files, writers
from litesmith.driver.options import Options, OutputFormat, format_by_suffix
from litesmith.driver.sources import Imported, read
from litesmith.driver.vocabulary_file import vocabulary_beside
from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.importers import Format, Selection, apply_layout, detect, locate
from litesmith.progress import showing_progress
from litesmith.targets import find_target

if TYPE_CHECKING:
    from litesmith.report.conversion import Report


class Result:
    """A converted model. It waits in a temporary folder, which goes when this object does."""

    def __init__(self, model: Imported | str | os.PathLike[str], options: Options) -> None:
        source = model.path if isinstance(model, Imported) else model
        inputs = user_files.model_file(source) + user_files.inputs_of(options)
        side_outputs = user_files.side_outputs_of(options)
        user_files.protect(inputs, side_outputs)
        self._protected = [file._replace(path=file.path.absolute()) for file in inputs + side_outputs]
        self._folder = tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True)
        self._path = Path(self._folder.name, "model.litertlm" if options.to == "litertlm" else "model")
        self._to: OutputFormat = options.to
        self._max_ram = options.max_ram
        is_c = options.to == "cc" and find_target(options.target).npu is None  # For an NPU, it is refused.
        in_folder = options._replace(to="tflite") if is_c else options  # C is named after its file.
        try:
            done = conversion.convert(model, self._path, in_folder)
        except BaseException:
            self._folder.cleanup()
            raise
        weakref.finalize(self, self._folder.cleanup)
        self._vocabularies = done.vocabularies
        self.report: Report = done.report._replace(output=None, companions=[])

    def __bytes__(self) -> bytes:
        """The content of the file."""
        if self._path.is_dir():
            raise UsageError("a SavedModel is a folder, not bytes", hint="call save(path)")
        return self._path.read_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model whole, or not at all. A `.tflite` model saved as `x.cc` becomes a C array."""
        if {self._to, format_by_suffix(Path(path))} in ({"tflite", "litertlm"}, {"cc", "litertlm"}):
            raise UsageError(f"the name '{path}' does not fit a {self._to} model", hint="convert() takes to=FORMAT")
        is_c = self._to == "cc" or (self._to == "tflite" and format_by_suffix(Path(path)) == "cc")
        to: OutputFormat = "cc" if is_c else self._to
        user_files.protect(self._protected, user_files.model_outputs(Path(path), to))
        staged = writers.staged(Path(path), to, self._max_ram)
        with staged as scratch, vocabulary_beside(Path(path), self._vocabularies):
            try:
                if self._path.is_dir():
                    shutil.copytree(self._path, scratch, dirs_exist_ok=True)
                else:
                    shutil.copyfile(self._path, scratch)
            except OSError as error:
                raise ConversionError(f"cannot write {path}: {error.strerror or error}") from error

    def __repr__(self) -> str:
        return (
            f"<litesmith.Result of {self.report.source}: {self.report.size:,} bytes, check {self.report.check.status}>"
        )


def convert(model: Any, *, progress: bool = False, **keywords: Any) -> Result:
    """Converts a model and checks the result. The keywords are the flags of `litesmith convert`, with underscores.

    `model` is a path, or a live Keras model, tf.function, tf.Module, PyTorch module, ExportedProgram or JAX function.
    `inputs` maps a name to a shape, or to anything with `shape` and `dtype` such as an array; or it lists strings such
    as `"x=1,-1:int32"`.

    Raises `ConversionError` if the model cannot be converted, `CheckError` if the result computes something else,
    and `UsageError` if the options make no sense.
    """
    options = Options.from_keywords(model, **keywords)
    with showing_progress(progress):
        if isinstance(model, (str, os.PathLike)):
            with trusted(Path(model), options.selection) if options.trust_code else contextlib.nullcontext() as loaded:
                return Result(loaded or model, options)
        with imported(model, options.selection) as source:
            return Result(source, options)


@contextlib.contextmanager
def trusted(path: Path, selection: Selection) -> Iterator[Imported | None]:
    """A Keras file as Keras loads it, with its code. None for any other file, which holds no code to trust."""
    if detect(found := locate(path)) is not Format.KERAS:
        yield None
        return
    from litesmith.driver.trusted_code import loaded_by_keras

    with contextlib.ExitStack() as stack:
        try:
            source = stack.enter_context(imported(stack.enter_context(loaded_by_keras(found)), selection))
        except LitesmithError as error:
            error.file = os.fspath(path)
            raise
        yield source._replace(name=os.fspath(path), path=path)


@contextlib.contextmanager
def imported(model: Any, selection: Selection) -> Iterator[Imported]:
    """A path, a file's content or a live object as IR, whose weights can be read until the block ends."""
    if isinstance(model, (str, os.PathLike)):
        yield read(model, selection)
        return
    from litesmith.importers.cutting import cut
    from litesmith.importers.live import import_live, name_of
    from litesmith.runtime.frameworks import signature_names
    from litesmith.runtime.frameworks.live import live_runtime

    with tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True) as folder:
        if isinstance(model, bytes):
            Path(folder, "model").write_bytes(model)
            yield read(Path(folder, "model"), selection)._replace(name="the model")
        else:
            module = import_live(model, selection, Path(folder))
            open_runtime = functools.partial(live_runtime, model, signature_names(module), Path(folder))
            if selection.outputs or selection.signatures:
                cut(module, selection._replace(inputs=()))
            apply_layout(module, selection)
            yield Imported(name_of(model), module, open_runtime=open_runtime)
