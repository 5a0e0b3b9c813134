"""Cuts a large .tflite file into stages that run one after another, so that a runtime holds only one stage's weights.

A stage is the file's own tables, with a run of its operators selected, followed by the buffers that those read.
"""

from __future__ import annotations

import io
import itertools
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import View

STAGE_BYTES = 12 << 20
"""The weights of a stage, unless one operator has more. A stage and its packed copy then stay in a common L3 cache."""

_PLAIN_TYPES = {"f32", "f16", "i32", "i64", "i1", "i8", "ui8", "i16"}


class Stage(NamedTuple):
    operators: range
    inputs: list[int]
    outputs: list[int]
    buffers: list[int]


class _Extent(NamedTuple):
    """Where a buffer's bytes are, and where the field is that says so."""

    start: int
    size: int
    field: int
    is_outside: bool


class StagedFile:
    """A file as litesmith writes it, with its tables first.

    It has no `stages` unless it is one graph of static shapes with no state, since only then does an operator run
    alike whatever came before it. With `stage_bytes` of 0, each operator is a stage.
    """

    def __init__(self, path: str, stage_bytes: int = STAGE_BYTES) -> None:
        self._path = path
        self.stages: list[Stage] = []
        with open(path, "rb") as file:
            model = View.root(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), schema.MODEL)
            graphs, signatures = model["subgraphs"], model["signature_defs"]
            if len(graphs) != 1 or len(signatures) != 1 or not all(map(_is_plain, tensors := graphs[0]["tensors"])):
                return
            self._extents = [_extent_of(buffer) for buffer in model["buffers"]]
            self._tables = file.read(min((each.start - 4 for each in self._extents if each.size), default=0))
        [graph], [signature] = graphs, signatures
        self._outputs = {each["tensor_index"] for each in signature["outputs"]}
        self._fields = {name: graph.position(name) for name in ("inputs", "outputs", "operators")}
        self._first_operator, self._first_signature = graph.span("operators")[0], model.span("signature_defs")[0]
        constants = {index: each["buffer"] for index, each in enumerate(tensors) if self._extents[each["buffer"]].size}
        self._buffer_fields = [(tensors[index].position("buffer") or 0, number) for index, number in constants.items()]
        if constants.keys().isdisjoint(self._outputs):
            operators = [(set(each["inputs"]) - {schema.ABSENT}, set(each["outputs"])) for each in graph["operators"]]
            metadata = {each["buffer"] for each in model["metadata"]}
            self.stages = list(self._plan(operators, constants, metadata, stage_bytes))

    def content(self, stage: Stage) -> bytes:
        """The stage as a file with no signature. Its tensors keep their numbers."""
        tables = bytearray(self._tables + bytes(-len(self._tables) % 4))

        def point(field: int | None, to: int) -> None:
            assert field is not None
            struct.pack_into("<I", tables, field, to - field)

        def append(values: list[int]) -> int:
            tables.extend(struct.pack(f"<I{len(values)}i", len(values), *values))
            return len(tables) - 4 * (len(values) + 1)

        # A vector's length comes just before its elements, so a run of elements becomes a vector where it lies.
        length = self._first_operator + 4 * (stage.operators.start - 1)
        struct.pack_into("<I", tables, length, len(stage.operators))
        point(self._fields["operators"], length)
        point(self._fields["inputs"], append(stage.inputs))
        point(self._fields["outputs"], append(stage.outputs))
        struct.pack_into("<I", tables, self._first_signature - 4, 0)
        nothing, starts, end = append([]), {}, len(tables)
        for number in stage.buffers:
            starts[number] = end + 4 + -(end + 4) % schema.BUFFER_ALIGNMENT
            end = starts[number] + self._extents[number].size
        for field, number in self._buffer_fields:
            if number not in starts:
                struct.pack_into("<I", tables, field, 0)
        for number, extent in enumerate(self._extents):
            if extent.is_outside:
                struct.pack_into("<Q", tables, extent.field, starts.get(number, 0))
            elif extent.size:
                point(extent.field, starts[number] - 4 if number in starts else nothing)
        return self._with_buffers(tables, starts, end + schema.BUFFER_ALIGNMENT)

    def _with_buffers(self, tables: bytearray, starts: dict[int, int], size: int) -> bytes:
        content = io.BytesIO(bytes(size))  # Unlike a bytearray, it becomes bytes without a copy.
        with open(self._path, "rb") as file, content.getbuffer() as view:
            view[: len(tables)] = tables
            for number, start in starts.items():
                extent = self._extents[number]
                struct.pack_into("<I", view, start - 4, min(extent.size, 0xFFFFFFFF))
                file.seek(extent.start)
                file.readinto(view[start : start + extent.size])
        return content.getvalue()

    def _plan(
        self, operators: list[tuple[set[int], set[int]]], constants: dict[int, int], metadata: set[int], most: int
    ) -> Iterator[Stage]:
        last_reads = {tensor: index for index, (reads, _) in enumerate(operators) for tensor in reads}
        last_reads |= dict.fromkeys(self._outputs, len(operators))
        cuts, size, folded, whole_until = [0], 0, set(constants), 0
        for index, (reads, writes) in enumerate(operators):
            weights = sum(self._extents[constants[tensor]].size for tensor in reads if tensor in constants)
            if index > whole_until and (not most or (size and weights and size + weights > most)):
                cuts.append(index)
                size = 0
            size += weights
            if reads <= folded:  # The runtime takes such a result for weights, but not if it arrives as an input.
                folded |= writes
                whole_until = max(whole_until, *(last_reads.get(tensor, 0) for tensor in writes))
        for start, stop in itertools.pairwise([*cuts, len(operators)]):
            reads, writes = (set().union(*(each[side] for each in operators[start:stop])) for side in (0, 1))
            yield Stage(
                range(start, stop),
                sorted(reads - writes - constants.keys()),
                sorted(tensor for tensor in writes if last_reads.get(tensor, 0) >= stop),
                sorted(metadata | {constants[tensor] for tensor in reads if tensor in constants}),
            )


def _is_plain(tensor: View) -> bool:
    quantization = tensor["quantization"]
    has_blocks = quantization is not None and quantization["details_type"]  # Their scales are tensors that no op reads.
    is_special = has_blocks or tensor["is_variable"] or tensor["external_buffer"] or tensor["sparsity"] is not None
    is_static = tensor["has_rank"] and -1 not in tensor["shape_signature"]
    return tensor["type"] in _PLAIN_TYPES and is_static and not is_special


def _extent_of(buffer: View) -> _Extent:
    if buffer["offset"] > 1:
        return _Extent(buffer["offset"], buffer["size"], buffer.position("offset") or 0, True)
    return _Extent(*buffer.span("data"), buffer.position("data") or 0, False)
