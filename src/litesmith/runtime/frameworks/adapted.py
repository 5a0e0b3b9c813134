"""Runs a source on the tensors of a converted model whose inputs or outputs were changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from litesmith.importers.adapters import Adapter, Adapters
from litesmith.importers.selection import tensor_name
from litesmith.ir import Array
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import SourceRuntime


class AdaptedRuntime(SourceRuntime):
    """`source`, between the NumPy forms of the `adapters`."""

    def __init__(self, source: SourceRuntime, adapters: Adapters) -> None:
        self._source, self._adapters = source, adapters
        self.name, self.precision = source.name, source.precision

    def _run(self, calls: Sequence[Call]) -> Outputs:
        calls = [call._replace(inputs=_applied(self._adapters.inputs, call.inputs)) for call in calls]
        try:
            outputs = self._source.run(calls)
        finally:  # A framework in a child process tells these once it has loaded the model.
            self.name, self.precision = self._source.name, self._source.precision
        return [_applied(self._adapters.outputs, each) for each in outputs]

    def close(self) -> None:
        self._source.close()


def _applied(adapters: Mapping[str, Adapter], arrays: dict[str, Array]) -> dict[str, Array]:
    return {
        name: adapter.apply(array) if (adapter := adapters.get(tensor_name(name))) else array
        for name, array in arrays.items()
    }
