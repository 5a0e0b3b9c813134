"""The user's inputs, for the check and for calibration: read from files or objects, and fitted to a signature."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array, Function, Type
from litesmith.runtime.calls import Call
from litesmith.samples.array_files import StoredArray, open_arrays

Sample: TypeAlias = "dict[str, Array]"
SampleSource: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]]"
"""An `.npz` or `.npy` file, arrays by input name, one array, an iterable of samples, or a function that gives one."""

_Column: TypeAlias = "StoredArray | Array"


class ArrayFiles:
    """The `.npy` and `.npz` files of a folder, as one source. `opening.open_samples` finds them."""

    def __init__(self, folder: Path, paths: list[Path]) -> None:
        self.folder, self.paths = folder, paths

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def read_samples(source: SampleSource, function: Function, *, stacked: bool = True) -> Iterator[Sample]:
    """Yields the samples of `source` for one signature, each fitted by `fit_sample`. Files are streamed.

    Arrays may be one sample, or `[samples, *input shape]` with or without a batch axis of 1. Where the batch size is
    dynamic, an array of the input's own rank could be either: `stacked` takes it as many samples, not as one batch.
    """
    file = os.fspath(source) if isinstance(source, (str, os.PathLike)) else None
    count = 0
    try:
        for count, sample in enumerate(_raw_samples(source, function, stacked), 1):
            yield from (call.inputs for call in _routed(sample, [function], f"sample {count - 1}"))
        if not count:
            raise ConversionError("there are no samples")
    except ConversionError as error:
        error.file = error.file or file
        raise


def read_calls(source: SampleSource, functions: list[Function], *, stacked: bool = True) -> Iterator[Call]:
    """As `read_samples`, for a folder too, and for several signatures. Samples go by their input names."""
    if isinstance(source, ArrayFiles):
        yield from (call for path in source.paths for call in read_calls(path, functions, stacked=stacked))
        return
    if len(functions) > 1 and not isinstance(source, (str, os.PathLike, Mapping)) and not hasattr(source, "__array__"):
        for index, sample in enumerate(source() if callable(source) else source):  # An iterator can be read only once.
            yield from _routed(sample, functions, f"sample {index}")
        return
    # If the arrays fit no signature, reading them for the first says why.
    for function in [function for function in functions if _names_fit(source, function)] or functions[:1]:
        for sample in read_samples(source, function, stacked=stacked):
            yield Call(function.signature_key, sample)


def count_samples(source: SampleSource, function: Function, *, stacked: bool = True) -> int | None:
    """How many samples `read_samples` will give, if that can be told without reading them."""
    if isinstance(source, ArrayFiles):
        return None
    columns = _columns(source, function)
    if columns is not None:
        return _plan(columns, function, stacked)[0]
    is_counted = isinstance(source, (list, tuple)) or callable(source)
    return len(source) if is_counted and isinstance(source, Sized) else None


def fit_sample(sample: Any, function: Function, label: str = "the sample") -> Sample:
    """One call's inputs in the signature's order, types and ranks, from a mapping, a sequence or a lone array.

    Real numbers for a quantized input are quantized. Anything that does not fit raises an error that names `label`.
    """
    names = function.input_names
    if isinstance(sample, Mapping):
        arrays = _by_input_name(sample, function, label)
    elif isinstance(sample, (list, tuple)) and (len(names) != 1 or (len(sample) == 1 and hasattr(sample[0], "shape"))):
        if len(sample) != len(names):
            raise ConversionError(f"{label} has {len(sample)} arrays, but {_describe_inputs(function)}")
        arrays = dict(zip(names, sample, strict=True))
    else:
        arrays = _by_input_name({"": sample}, function, label)
    return {
        name: _fit_array(arrays[name], value.type, f"{label}, input '{name}'")
        for name, value in zip(names, function.arguments, strict=True)
    }


def _names_fit(source: SampleSource, function: Function) -> bool:
    """Whether `source` could be meant for this signature, by the names of its arrays."""
    try:
        _columns(source, function)
    except _WrongNames:
        return False
    return True


class _WrongNames(ConversionError):
    pass


def _raw_samples(source: SampleSource, function: Function, stacked: bool) -> Iterator[Any]:
    columns = _columns(source, function)
    if columns is None:
        items = source() if callable(source) else source
        if not isinstance(items, Iterable):
            raise ConversionError(f"samples cannot be read from an object of type {type(items).__name__}")
        yield from items
        return
    count, steps = _plan(columns, function, stacked)
    streams = [_split(column, steps[name], count) for name, column in columns.items()]
    for arrays in zip(*streams, strict=False):
        yield dict(zip(columns, arrays, strict=True))


def _routed(sample: Any, functions: list[Function], label: str) -> list[Call]:
    """A call for each signature that the sample is meant for. As in TensorFlow, it may be `(signature key, inputs)`."""
    if isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], str) and isinstance(sample[1], Mapping):
        key, sample = sample
        functions = [function for function in functions if function.signature_key == key]
    elif isinstance(sample, Mapping):
        functions = [function for function in functions if set(function.input_names) <= set(sample)] or functions[:1]
    return [Call(function.signature_key, fit_sample(sample, function, label)) for function in functions]


def _columns(source: SampleSource, function: Function) -> dict[str, _Column] | None:
    """Each input's array, if the source has that form."""
    if isinstance(source, (str, os.PathLike)):
        return _by_input_name(open_arrays(source), function, "the file")
    if isinstance(source, Mapping):
        return {name: np.asarray(array) for name, array in _by_input_name(source, function, "the data").items()}
    if hasattr(source, "__array__"):
        return _by_input_name({"": np.asarray(source)}, function, "the data")
    return None


def _by_input_name(arrays: Mapping[str, Any], function: Function, label: str) -> dict[str, Any]:
    names = function.input_names
    given = {str(key).removesuffix(":0"): array for key, array in arrays.items()} | dict(arrays)
    if all(name in given for name in names):
        return {name: given[name] for name in names}
    if len(names) == 1 and list(arrays) in ([""], ["arr_0"]):
        return {names[0]: next(iter(arrays.values()))}
    held = "one array with no name" if "" in arrays else ", ".join(f"'{key}'" for key in arrays) or "no arrays"
    raise _WrongNames(
        f"{label} holds {held}, but {_describe_inputs(function)}",
        hint=f"name each array after its input: numpy.savez(path, **{{{names[0]!r}: array}})",
    )


def _describe_inputs(function: Function) -> str:
    names = function.input_names
    return f"the model's input{' is' if len(names) == 1 else 's are'} " + ", ".join(f"'{name}'" for name in names)


def _plan(columns: dict[str, _Column], function: Function, stacked: bool) -> tuple[int, dict[str, int | None]]:
    """The number of samples, and for each input how many rows make one: 0 drops the axis, None is the whole array."""
    types = dict(zip(function.input_names, (value.type for value in function.arguments), strict=True))
    steps = {name: _rows_per_sample(column.shape, types[name], stacked) for name, column in columns.items()}
    counts = {name: columns[name].shape[0] // max(rows, 1) for name, rows in steps.items() if rows is not None}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} for '{name}'" for name, count in counts.items())
        raise ConversionError(f"the inputs have different numbers of samples: {listed}")
    return next(iter(counts.values()), 1), steps


def _rows_per_sample(shape: tuple[int, ...], type: Type, stacked: bool) -> int | None:
    if type.sizes is None or not shape:
        return 0 if stacked and shape else None
    if len(shape) == type.rank + 1:
        return 0
    if len(shape) != type.rank:
        return None
    batch = type.sizes[0]
    if batch < 0:
        return 1 if stacked else None
    return batch if batch and shape[0] != batch and shape[0] % batch == 0 else None


def _split(column: _Column, rows: int | None, count: int) -> Iterator[Array]:
    if rows is None:
        whole = next(column.chunks(None)) if isinstance(column, StoredArray) else column
        return (whole for _ in range(count))
    step = max(rows, 1)
    if isinstance(column, StoredArray):
        chunks = column.chunks(step)
    else:
        chunks = (column[start : start + step] for start in range(0, len(column), step))
    return chunks if rows else (chunk[0, ...] for chunk in chunks)


def _fit_array(given: Any, type: Type, label: str) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ConversionError(f"{label} is not an array: {error}") from error
    if type.sizes is not None:
        if array.ndim == type.rank - 1 and type.sizes[0] in (1, -1) and not type.shape_conflicts((1, *array.shape)):
            array = array[np.newaxis]
        if type.shape_conflicts(array.shape):
            wanted = ", ".join("?" if size < 0 else str(size) for size in type.sizes)
            raise ConversionError(f"{label} has the shape {list(array.shape)}, but the model takes [{wanted}]")
    return _fit_dtype(array, type, label)


def _fit_dtype(array: Array, type: Type, label: str) -> Array:
    wanted = type.dtype
    is_text = array.dtype.kind in "OSU"
    if wanted.kind == "string" and is_text:
        texts = [text if isinstance(text, bytes) else str(text).encode() for text in array.ravel().tolist()]
        return np.array(texts, object).reshape(array.shape)
    mismatch = ConversionError(f"{label} is {array.dtype.name}, but the model takes {wanted.numpy_name}")
    if is_text or wanted.kind == "string" or (array.dtype.kind == "c" and wanted.kind != "complex"):
        raise mismatch
    if type.quant and array.dtype.kind == "f":
        _require_finite(array, label)
        return type.quant.quantize(array)
    with np.errstate(all="ignore"):
        converted = array.astype(wanted.numpy, order="C", copy=False)
    if wanted.kind in ("float", "complex"):
        _require_finite(converted, label)
    elif not np.array_equal(converted, array):
        raise ConversionError(f"{mismatch.problems[0].message}, which cannot hold its values")
    return converted


def _require_finite(array: Array, label: str) -> None:
    if not np.isfinite(array).all():
        raise ConversionError(f"{label} holds values that are not finite")
