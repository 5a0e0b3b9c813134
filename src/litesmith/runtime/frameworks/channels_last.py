"""Runs a channels-first source on the channels-last tensors of the converted model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.importers.selection import tensor_name
from litesmith.ir import Array
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import SourceRuntime


class ChannelsLastRuntime(SourceRuntime):
    """`source`, with the inputs and outputs of these `names` turned as `--channels-last` turns them."""

    def __init__(self, source: SourceRuntime, names: Sequence[str]) -> None:
        self._source, self._names = source, set(map(tensor_name, names))
        self.name, self.precision = source.name, source.precision

    def _run(self, calls: Sequence[Call]) -> Outputs:
        try:
            outputs = self._source.run([call._replace(inputs=self._moved(call.inputs, -1, 1)) for call in calls])
        finally:  # A framework in a child process tells these once it has loaded the model.
            self.name, self.precision = self._source.name, self._source.precision
        return [self._moved(each, 1, -1) for each in outputs]

    def _moved(self, arrays: dict[str, Array], source: int, destination: int) -> dict[str, Array]:
        return {
            name: np.moveaxis(array, source, destination).copy() if tensor_name(name) in self._names else array
            for name, array in arrays.items()
        }

    def close(self) -> None:
        self._source.close()
