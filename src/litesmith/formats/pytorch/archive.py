"""The members of a `.pt2` archive: a JSON graph for each program, and the raw storages of its weights.

The archive's only pickle holds the example inputs, and is never opened.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats import archives, limits
from litesmith.formats.mapped import Span
from litesmith.formats.mapped_zip import MappedZip
from litesmith.formats.pytorch.program import MALFORMED, Program, ScalarType, decode_program, decode_tensor_meta

_SAVE_AGAIN = "load it with torch.export.load, and save it again with PyTorch 2.9 or later"


class StoredTensor(NamedTuple):
    """A weight: a strided view of a storage, which other weights may share. Strides and offset count elements."""

    storage: Span
    dtype: ScalarType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def extent(self) -> int:
        """The number of elements from its first to its last."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return 0 if 0 in self.shape else reach + 1

    @property
    def is_contiguous(self) -> bool:
        steps = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, steps, strict=True))

    def check(self, name: str, dtype: np.dtype[Any]) -> None:
        """Refuses a tensor that does not lie inside its storage."""
        if self.extent and not self.storage.size:
            raise ConversionError(
                f"the file has no data for the weight '{name}'",
                hint="the model was on the meta device when it was exported; load its weights first",
            )
        if self.extent and (self.offset + self.extent) * dtype.itemsize > self.storage.size:
            raise damaged(f"the weight '{name}' does not fit in its storage")
        if math.prod(self.shape) > self.extent:
            limits.CONSTANT_BYTES.check(math.prod(self.shape) * dtype.itemsize)

    def array(self, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        if not self.extent:
            return np.zeros(self.shape, dtype)
        flat = self.storage.file.array(dtype, *self._bytes(dtype))
        if self.is_contiguous:
            return flat.reshape(self.shape)
        strides = [stride * dtype.itemsize * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return np.lib.stride_tricks.as_strided(flat, self.shape, strides, writeable=False)

    def pieces(self, dtype: np.dtype[Any]) -> Iterator[np.ndarray[Any, Any]]:
        if self.is_contiguous and self.extent:
            return self.storage.file.pieces(dtype, *self._bytes(dtype))
        return iter((self.array(dtype),))

    def _bytes(self, dtype: np.dtype[Any]) -> tuple[int, int]:
        return self.storage.start + self.offset * dtype.itemsize, self.extent * dtype.itemsize


class Archive:
    """An open `.pt2` file. `programs` has the names of its programs; `torch.export.save` writes one, `model`."""

    def __init__(self, zipped: MappedZip) -> None:
        self._zip = zipped
        self._root = zipped.names[0].partition("/")[0] if zipped.names else ""
        self._members = {name.removeprefix(f"{self._root}/") for name in zipped.names}
        self._storages: dict[str, Span] = {}
        found = (re.fullmatch(r"[^/]*/models/([^/]+)\.json", name) for name in zipped.names)
        self.programs = list(dict.fromkeys(match[1] for match in found if match))
        if not self.programs:
            raise ConversionError(
                "this .pt2 file holds no exported program; it may hold one that was compiled for a machine",
                hint="write the program itself with torch.export.save(program, 'model.pt2')",
            )
        if "byteorder" in self._members and self._read("byteorder") != b"little":
            raise ConversionError("the file was written on a big-endian machine", hint="export it on another one")

    @staticmethod
    @contextlib.contextmanager
    def open(path: Path) -> Iterator[Archive]:
        with contextlib.ExitStack() as stack:
            with _reading():
                archive = Archive(stack.enter_context(MappedZip.open(path)))
            yield archive

    def program(self, name: str) -> Program:
        with _reading():
            return decode_program(json.loads(self._read(f"models/{name}.json")))

    def weights(self, program: str) -> dict[str, StoredTensor | None]:
        """The parameters, buffers and constants of a program, by name. One that is pickled is None."""
        if f"data/weights/{program}.pt" in self._members:
            raise ConversionError("this .pt2 file keeps its weights in a pickle, which can run code", hint=_SAVE_AGAIN)
        with _reading():
            return {
                name: None if payload["use_pickle"] else self._tensor(f"data/{kind}/{payload['path_name']}", payload)
                for kind in ("weights", "constants")
                for name, payload in json.loads(self._read(f"data/{kind}/{program}_{kind}_config.json"))[
                    "config"
                ].items()
            }

    def _tensor(self, member: str, payload: Any) -> StoredTensor:
        meta = decode_tensor_meta(payload["tensor_meta"])
        shape, strides, (offset,) = map(_counts, (meta.sizes, meta.strides, (meta.offset,)))
        if not meta.is_dense:
            raise ValueError(f"{member} is sparse")
        if member not in self._storages:
            self._storages[member] = self._zip.span(f"{self._root}/{member}")
        return StoredTensor(self._storages[member], meta.dtype, shape, strides, offset)

    def _read(self, member: str) -> bytes:
        return self._zip.read(f"{self._root}/{member}")


def damaged(cause: str) -> ConversionError:
    return ConversionError(f"this .pt2 file is damaged: {cause:.200}", hint="copy it again, or export it again")


def _counts(sizes: tuple[object, ...]) -> tuple[int, ...]:
    counts = tuple(size for size in sizes if isinstance(size, int) and size >= 0)
    if len(counts) < len(sizes):
        raise ValueError("a weight has a size or a stride that is no count")
    return counts


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise damaged(f"it lacks {error}") from error
    except (*MALFORMED, *archives.DAMAGE) as error:
        raise damaged(str(error)) from error
