"""Fits a model to a task: adapters at its edges, and the metadata that describes the result."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.tflite import model_metadata, schema
from litesmith.importers.adapters import Adapters
from litesmith.importers.cutting import drop_signatures
from litesmith.importers.selection import tensor_name
from litesmith.ir import Array, Module, Value
from litesmith.runtime.calls import Call, is_stateful
from litesmith.runtime.interpreter import Interpreter, as_real, find_signature
from litesmith.samples.labels import read_labels
from litesmith.samples.opening import photos_in
from litesmith.samples.options import DataOptions
from litesmith.samples.photo_scaling import choose_scaling
from litesmith.samples.reading import SampleSource, read_calls
from litesmith.samples.scalings import Scaling
from litesmith.tasks import outputs
from litesmith.tasks.inputs import AudioInput, ImageInput, fix_sizes
from litesmith.tasks.options import TaskOptions


def narrow_to_one_call(module: Module, options: TaskOptions, data: DataOptions) -> None:
    """Leaves the one signature that MediaPipe calls, with fixed sizes."""
    entry = find_signature(module)
    drop_signatures(module, [other for other in module.entries if other is not entry])
    fix_sizes(entry, is_image=options.takes_images, image_size=data.image_size)


def pixel_scaling(
    module: Module, path: Path | None, options: DataOptions, *sources: SampleSource | None
) -> tuple[Scaling, str]:
    """How the model wants its pixels, and a note on why. Photos among the `sources` have settled it already."""
    if (photos := photos_in(*sources)) is not None:
        return photos.scaling, photos.note
    return choose_scaling(module, path, module.entries[0], options, list)


class Task:
    """What MediaPipe needs for a model. `flat` is that model with its calls inlined, and is not changed."""

    def __init__(
        self, flat: Module, options: TaskOptions, data: DataOptions, scaling: Scaling | None, *, is_uint8: bool
    ) -> None:
        self._flat, self._options = flat, options
        [self._entry] = flat.entries
        [self._name], [x] = self._entry.input_names, self._entry.arguments
        self._labels = [] if data.labels is None else read_labels(data.labels)
        self._input: ImageInput | AudioInput
        if scaling is not None:
            self._input = ImageInput.of(self._name, x.type, scaling, is_uint8=is_uint8)
        else:
            assert data.sample_rate is not None
            self._input = AudioInput.of(self._name, x.type, data.sample_rate)
        self._head = self._read_head()
        by_name = {tensor_name(name): adapter for name, adapter in self._head.adapters.items()}
        self.adapters = Adapters({tensor_name(self._name): self._input}, by_name)

    def add_to(self, module: Module) -> None:
        self.adapters.add_to(module)
        assert self._options.task is not None
        rows = [self._input.row(self._name)]
        entry = model_metadata.encode_metadata(self._options.task, rows, self._head.rows, self._head.custom)
        attrs = module.attrs
        attrs[schema.METADATA_ATTR] = {**attrs.get(schema.METADATA_ATTR, {}), model_metadata.METADATA_NAME: entry}
        if self._labels:
            text = "".join(f"{label}\n" for label in self._labels).encode(errors="replace")
            attrs[schema.APPENDED_FILES_ATTR] = {**attrs.get(schema.APPENDED_FILES_ATTR, {}), outputs.LABELS_FILE: text}

    def samples(self, source: SampleSource, *, stacked: bool) -> SampleSource:
        """The user's samples, which are as the model takes them, as the file takes them."""

        def adapted() -> Iterator[Call]:
            for key, inputs in read_calls(source, [self._entry], stacked=stacked):
                yield Call(key, {self._name: self._input.undo(inputs[self._name])})

        return adapted

    def _read_head(self) -> outputs.Head:
        task, image = self._options.task, self._input
        if isinstance(image, AudioInput) or task in ("image-classifier", "image-embedder"):
            return outputs.vectors(self._entry, self._labels)
        shape = image.outer_type(self._entry.arguments[0].type).static_shape
        probe = functools.partial(self._probe, image, shape)
        if task == "image-segmenter":
            return outputs.masks(self._entry, self._labels, probe, is_channels_first=image.is_channels_first)
        return outputs.detections(self._entry, self._labels, probe, shape[1:3])

    def _probe(self, image: ImageInput, shape: tuple[int, ...], wanted: Value) -> Array:
        if wanted.is_known:
            return as_real(wanted, wanted.array)
        [x] = self._entry.arguments
        pixels = image.apply(image.outer_scaling.apply(np.random.default_rng(0).integers(0, 256, shape), -1))
        seen = {x: pixels.astype(x.dtype.numpy)}

        def watch(value: Value, array: Array) -> None:
            if value is wanted:
                seen[value] = array

        Interpreter(self._flat).run({self._name: seen[x]}, watch=watch)
        return as_real(wanted, seen[wanted])


def require_one_subgraph(converted: Module) -> None:
    """Raises if the file would have more than the one subgraph that MediaPipe takes."""
    control = next((op for op in converted.entries[0].body if op.regions), None)
    if control is not None:
        raise ConversionError(
            "MediaPipe takes no branch, and no loop whose number of steps is unknown",
            at=control.location,
            hint="cut the model around it with --input or --output",
        )
    if len(converted.functions) > 1 or is_stateful(converted):
        raise ConversionError("MediaPipe takes no model that has variables or tables", hint="leave --task out")
