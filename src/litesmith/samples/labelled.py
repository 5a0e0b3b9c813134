"""Samples with the class of each, for measuring accuracy."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError, UsageError
from litesmith.ir import Array, Function, Module
from litesmith.runtime.interpreter import find_signature
from litesmith.samples.array_files import open_arrays
from litesmith.samples.folders import list_folder
from litesmith.samples.labels import read_labels
from litesmith.samples.opening import Several, open_files
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import ArrayFiles, SampleSource, count_samples
from litesmith.samples.tables import LABEL_NAMES, TABLE_SUFFIXES, Table

_ORDER_HINT = "list the classes in the model's order in a file, and give it with --labels"


class Labelled(NamedTuple):
    samples: SampleSource
    labels: Array
    """For each sample, its class as a number or a name."""

    names: Sequence[str] = ()
    """The model's classes in order, if the user gave them."""

    file: str | None = None

    def numbers(self, classes: int | None) -> Array:
        """The class numbers. `classes` is how many the model has, if that is known."""
        numbers = self.labels if self.labels.dtype.kind in "iu" else self._numbers_of_names(classes)
        last = numbers.max() if classes is None else classes - 1
        if numbers.min() < 0 or numbers.max() > last:
            raise ConversionError(
                f"the labels go from {numbers.min()} to {numbers.max()}, but the model has classes 0 to {last}",
                file=self.file,
                hint=f"renumber them, or {_ORDER_HINT}",
            )
        return numbers

    def _numbers_of_names(self, classes: int | None) -> Array:
        """By `names`; else as the numbers that they spell; else sorted, as Keras and torchvision number them."""
        found, places = np.unique(self.labels, return_inverse=True)
        if self.names:
            if unknown := [str(name) for name in found if name not in self.names]:
                raise ConversionError(f"the class '{unknown[0]}' is not among those of --labels", file=self.file)
            return np.array([self.names.index(name) for name in found])[places]
        if all(name.isdecimal() and len(name) < 10 for name in found):
            spelled = found.astype(np.int64)
            if len(found) == classes and not np.array_equal(spelled, np.arange(classes)):
                message = "the classes' names are numbers, which training may have sorted as numbers or as text"
                raise ConversionError(message, file=self.file, hint=_ORDER_HINT)
            return spelled[places]
        if classes not in (None, len(found)):
            listed = ", ".join(f"'{name}'" for name in found[:4]) + ", ..." * (len(found) > 4)
            message = f"the data has {len(found)} classes ({listed}), but the model has {classes}"
            raise ConversionError(message, file=self.file, hint=_ORDER_HINT)
        return places


def open_labelled(source: Any, options: DataOptions, model: Module, model_path: Path | None) -> Labelled:
    """From a folder with a folder for each class, an `.npz` or a table with labels, or a pair (samples, labels)."""
    function, file = find_signature(model), None
    if isinstance(source, tuple) and len(source) == 2:
        samples, labels = source[0], np.asarray(source[1])
        samples = list(samples) if isinstance(samples, Iterator) else samples  # They are read several times.
    elif isinstance(source, (str, os.PathLike)):
        path, file = Path(source), os.fspath(source)
        if path.is_dir():
            samples, labels = _from_folders(path, options, model, model_path)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            samples, labels = _from_table(path, options, function)
        else:
            samples, labels = path, _from_arrays(path, options, function)
    else:
        raise UsageError("eval takes a path, or a pair of samples and labels")
    names = [] if options.labels is None else read_labels(options.labels)
    labels = _one_for_each_sample(labels, file)
    are_names = set(labels.astype(str)) <= set(names)  # As where the classes are called 1, 2 and 3.
    return Labelled(samples, labels.astype(str) if are_names else labels, names, file)


def _from_folders(folder: Path, options: DataOptions, model: Module, path: Path | None) -> tuple[SampleSource, Array]:
    function, files = find_signature(model), list_folder(folder)
    if loose := next((file for file in files if file.parent == folder), None):
        hint = "put the samples of each class into a folder of its name"
        raise ConversionError(f"{loose.name} lies in no class's folder", file=str(folder), hint=hint)
    samples = open_files(folder, files, options, model, path, [function], one_from_each=True)
    parts = [part for part, _ in samples.parts] if isinstance(samples, Several) else files
    counts = [count_samples(part, function) or 0 for part in parts] if isinstance(samples, (ArrayFiles, Several)) else 1
    return samples, np.repeat([file.relative_to(folder).parts[0] for file in files], counts)


def _from_table(path: Path, options: DataOptions, function: Function) -> tuple[SampleSource, Array]:
    table = Table(path)
    if (column := table.label_column(options.label_column)) is None:
        hint = "give its name, or its number from 1, with --label-column"
        raise ConversionError("it is not clear which column holds the labels", file=str(path), hint=hint)
    texts = table.texts(column)
    try:
        labels = np.array([text.replace(",", ".") for text in texts]).astype(np.float64)
    except ValueError:
        labels = np.array(texts)
    return table.inputs(function, column, may_window=False), labels


def _from_arrays(path: Path, options: DataOptions, function: Function) -> Array:
    others = {name: array for name, array in open_arrays(path).items() if name and name not in function.input_names}
    wanted = LABEL_NAMES if options.label_column is None else [options.label_column]
    if (name := next((name for name in wanted if name in others), None)) is None:
        raise ConversionError(
            f"the file has no array named '{options.label_column or 'labels'}'",
            file=str(path),
            hint=f"write one with numpy.savez(path, {function.input_names[0]}=samples, labels=classes), "
            "or name yours with --label-column",
        )
    return next(others[name].chunks(None))


def _one_for_each_sample(labels: Array, file: str | None) -> Array:
    """Integers or names, from those or from one-hot rows."""
    is_numeric = labels.dtype.kind in "biuf"
    if is_numeric and labels.ndim == 2 and labels.shape[1] > 1 and np.all(np.count_nonzero(labels, 1) == 1):
        labels = labels.argmax(1)
    if not labels.size or labels.ndim == 0 or labels.size != len(labels):
        raise ConversionError(f"the labels have the shape {list(labels.shape)}, and not one for each sample", file=file)
    if not is_numeric:
        return np.array([x.decode(errors="replace") if isinstance(x, bytes) else x for x in labels.flat], str)
    if not np.all(np.abs(labels) < 2**31) or np.any(labels != np.floor(labels.astype(np.float64))):
        hint = "--eval measures classifiers; for other models, --min-snr bounds the error"
        raise ConversionError("the labels are not classes, since some are no whole numbers", file=file, hint=hint)
    return labels.ravel().astype(np.int64)
