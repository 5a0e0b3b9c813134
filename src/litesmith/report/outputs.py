"""What `litesmith run` got from a model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array
from litesmith.report.text import printable
from litesmith.samples.array_files import as_plain

_MOST_PRINTED_ELEMENTS = 64


class RunOutputs(NamedTuple):
    engine: str
    signature: str
    calls: list[dict[str, Array]]
    """For each sample, the outputs by name."""

    def stacked(self) -> dict[str, Array]:
        """The outputs by name. Several calls are stacked along a new first axis."""
        if len(self.calls) == 1:
            return self.calls[0]
        columns = {name: [outputs[name] for outputs in self.calls] for name in self.calls[0]}
        for name, arrays in columns.items():
            if len({array.shape for array in arrays}) > 1:
                raise ConversionError(f"the output '{name}' has a shape for each sample", hint="run them one by one")
        return {name: np.stack(arrays) for name, arrays in columns.items()}

    def as_dict(self) -> dict[str, Any]:
        calls = [{name: _record(array) for name, array in outputs.items()} for outputs in self.calls]
        return {"ok": True} | self._asdict() | {"calls": calls}

    def __str__(self) -> str:
        return "\n".join(
            (f"sample {index}: " if len(self.calls) > 1 else "") + _described(name, array)
            for index, outputs in enumerate(self.calls)
            for name, array in outputs.items()
        )


def _described(name: str, array: Array) -> str:
    title = f"{printable(name)}  {_type_name(array)}{list(array.shape)}"
    if array.size > _MOST_PRINTED_ELEMENTS and array.dtype.kind in "fiu":
        title += f"  min {array.min():.6g}, mean {array.mean(dtype=float):.6g}, max {array.max():.6g}"
        title += f" at {[int(index) for index in np.unravel_index(array.argmax(), array.shape)]}"
    edge = 3 if array.ndim < 3 else 2
    return f"{title}\n{np.array2string(array, 120, 6, threshold=_MOST_PRINTED_ELEMENTS, edgeitems=edge)}"


def _record(array: Array) -> dict[str, Any]:
    values = as_plain(array)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="backslashreplace")
    elif values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    return {"dtype": _type_name(array), "shape": array.shape, "values": values.tolist()}


def _type_name(array: Array) -> str:
    return "string" if array.dtype.kind in "OS" else array.dtype.name
