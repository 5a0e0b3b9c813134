"""The files that a command reads and writes, and the rule that keeps it from destroying any of the user's.

litesmith replaces only the path that `-o` names and files of a kind that it wrote itself. No output may be an input,
lie inside one, hold one, or be another output.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.driver.writers import companions_of
from litesmith.errors import UsageError
from litesmith.formats.atomic import is_stream
from litesmith.importers.locate import locate_packed
from litesmith.language.options import is_language_model
from litesmith.samples.options import sample_files

if TYPE_CHECKING:
    from litesmith.driver.options import Options, OutputFormat

_HEAD_BYTES = 1 << 14

# How each kind of file starts, if litesmith wrote it.
REPORT = rb"\A<!doctype html>(?s:.*)<title>.* litesmith \w+</title>"
_RECIPE = rb'\A\{\s*"version": \d+,\s*"mode": "'
_TIMINGS = rb'\A\{\s*"version": \d+,\s*"nanoseconds": '
_STATISTICS = rb"\APK\x03\x04(?s:.{26})header\.npy"
RUNTIME_METADATA = rb"\A[\x04-\x20]\0\0\0(?!TFL3)"  # A flatbuffer that is no model.
_C_FILE = rb"\A// Written by litesmith\."


class UserFile(NamedTuple):
    """A path that the user gave, and what messages call it, such as "the model" or "--report"."""

    role: str
    path: Path
    signature: bytes | None = None
    """For an output: a pattern that the head of an existing file must match for it to be replaced."""


def user_file(role: str, path: object, signature: bytes | None = None) -> list[UserFile]:
    """The file, or nothing if `path` is None or no path, as when samples are given as arrays."""
    return [UserFile(role, Path(path), signature)] if isinstance(path, (str, os.PathLike)) else []


def existing_file(role: str, path: object) -> list[UserFile]:
    """As `user_file`, for an option that also takes names, as `--target` does."""
    return [file for file in user_file(role, path or None) if file.path.exists()]


def model_file(path: object) -> list[UserFile]:
    """The model at `path`. Of a folder above the model, only the model itself counts as the input."""
    if is_language_model(path):
        # Its result may well lie in its folder, so only the files that are read count.
        [model] = user_file("the model", path)
        return [
            model._replace(path=file)
            for kind in ("json", "safetensors", "jinja")
            for file in model.path.glob(f"*.{kind}")
        ]
    return [file._replace(path=locate_packed(file.path)) for file in user_file("the model", path)]


def inputs_of(options: Options) -> list[UserFile]:
    """The files that a conversion reads, besides the model."""
    files = user_file("--sample", options.sample) + user_file("--debug-info", options.debug_info)
    files += existing_file("--target", options.target) + user_file("--labels", options.data.labels)
    files += user_file("--eval", options.labelled) + user_file("--timings", options.timings)
    files += existing_file("--lora", options.language.lora)
    if quantize := options.quantize:
        files += [UserFile("--calibration", path) for _, path in sample_files(quantize.calibration)]
        files += user_file("--statistics", quantize.statistics) + user_file("--recipe", quantize.recipe)
    return files


def side_outputs_of(options: Options) -> list[UserFile]:
    """The files that a conversion writes, besides the model."""
    files = user_file("--dump-tensors", options.serving and options.serving.dump_tensors)
    files += user_file("--save-timings", options.save_timings, _TIMINGS)
    if quantize := options.quantize:
        files += user_file("--save-recipe", quantize.save_recipe, _RECIPE)
        files += user_file("--save-statistics", quantize.save_statistics, _STATISTICS)
    return files


def model_outputs(path: Path, to: OutputFormat) -> list[UserFile]:
    """The converted model, and the headers that come with a C array."""
    headers = [UserFile("the C header", Path(header), _C_FILE) for header in companions_of(path, to)]
    return [UserFile("the output", path), *headers]


def protect(inputs: Iterable[UserFile], outputs: Iterable[UserFile]) -> None:
    """Raises if writing `outputs` would destroy an input, another output, or a file that litesmith did not write."""
    outputs = [output for output in outputs if not is_stream(output.path)]
    for output, other in (*itertools.product(outputs, inputs), *itertools.combinations(reversed(outputs), 2)):
        if relation := _overlap(output.path, other.path):
            raise UsageError(
                f"{output.role} {output.path} would {relation} {other.role} {other.path}",
                hint=f"give {output.role} another path",
            )
    for output in outputs:
        if output.signature and output.path.is_file() and not _is_ours(output.path, output.signature):
            raise UsageError(
                f"{output.role} would replace {output.path}, which litesmith did not write",
                hint="choose another name, or move that file away",
            )


def _overlap(output: Path, other: Path) -> str | None:
    """How writing `output` would affect `other`; None if it would not."""
    if _contains(output, other):
        return "replace"
    return "be written inside" if _contains(other, output) else None


def _contains(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies below it, through links and on file systems that ignore case."""
    outer, inner = Path(os.path.realpath(outer)), Path(os.path.realpath(inner))
    if not outer.exists():
        return inner.is_relative_to(outer)
    return any(place.exists() and place.samefile(outer) for place in (inner, *inner.parents))


def _is_ours(path: Path, signature: bytes) -> bool:
    """An empty file counts too, since `mktemp` leaves one."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or re.search(signature, head) is not None
