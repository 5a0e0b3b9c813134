"""The tensors of one subgraph."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.other.quant import Statistics
from litesmith.errors import ConversionError, Place
from litesmith.exporters.tflite.buffers import Buffers
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import Row
from litesmith.formats.tflite.sparsity import Layout, encode
from litesmith.ir import Dense, Quantization, Type
from litesmith.ir.dtypes import F16, I32, VARIANT
from litesmith.ir.names import UniqueNames

_STORED_AS = {name: name for name in schema.TENSOR_TYPE.cases} | schema.STORED_AS


class Tensors:
    def __init__(self, buffers: Buffers) -> None:
        self.rows: list[dict[str, Any]] = []
        self._buffers = buffers
        self._names = UniqueNames(";")

    def add_sparse(self, type: Type, name: str, data: Dense, layout: Layout) -> int:
        index = self.add(type, name)
        values, sparsity = encode(data.array(), layout)
        self.rows[index] |= {"buffer": self._buffers.add(values.tobytes()), "sparsity": sparsity}
        return index

    def add(self, type: Type, name: str, at: Place | None = None, data: Dense | None = None) -> int:
        """Adds a tensor, and returns its index. A name that is taken gets a number."""
        if data is not None:
            if data.is_elided:
                raise ConversionError("the data of a constant was elided, so it cannot be written", at=at)
            type = type.with_shape(data.shape)
        if type.dtype.name not in _STORED_AS:
            raise ConversionError(f"a .tflite file cannot hold a {type}", at=at)
        sizes = type.sizes or ()
        if sizes and max(sizes) >= 1 << 31:
            raise ConversionError(f"a dimension of {type} does not fit in 32 bits", at=at)
        row: dict[str, Any] = {
            "shape": sizes,
            "type": _STORED_AS[type.dtype.name],
            "buffer": 0 if data is None else self._buffers.add(data),
            "name": self._names.take(name),
            "has_rank": type.dims is not None,
        }
        if -1 in sizes:
            row["shape"], row["shape_signature"] = [abs(size) for size in sizes], sizes
        if type.dtype.name == VARIANT.name:
            row["variant_tensors"] = [
                {"shape": held.sizes or (), "type": _STORED_AS[held.dtype.name], "has_rank": held.dims is not None}
                for held in type.dtype.subtypes
            ]
        if type.quant:
            row["quantization"] = self._quantization(type.quant, sizes, row["name"])
        self.rows.append(row)
        return len(self.rows) - 1

    def set_range(self, index: int, statistics: Statistics) -> None:
        """Records the least and the greatest value of a tensor, or those at each index of an axis."""
        ranges = statistics.layer_stats if statistics.axis_stats is None else statistics.axis_stats
        lows, highs = ranges.array().reshape(-1, 2).T.tolist()
        row = {"min": lows, "max": highs, "quantized_dimension": statistics.axis}
        if self.rows[index].setdefault("quantization", row) != row:
            raise statistics.invalid("is on a tensor that has a scale or another range, and a .tflite file holds one")

    def _quantization(self, quant: Quantization, sizes: tuple[int, ...], name: str) -> Row:
        if not quant.block_size:
            return {"scale": quant.scales, "zero_point": quant.zero_points, "quantized_dimension": quant.axis}

        def tensor(values: Dense, role: str) -> int:
            return self.add(values.type, f"{name};{role}", data=values)

        shape = (*sizes[:-1], -1)
        scales = tensor(Dense.of(np.reshape(quant.scales, shape), F16), "scales")
        zero_points = schema.ABSENT
        if any(quant.zero_points):
            zero_points = tensor(Dense.of(np.reshape(quant.zero_points, shape), I32), "zero_points")
        details = {"scales": scales, "zero_points": zero_points, "block_size": quant.block_size}
        return {"details_type": schema.BLOCKWISE_TAG, "details": (schema.BLOCKWISE, details)}
