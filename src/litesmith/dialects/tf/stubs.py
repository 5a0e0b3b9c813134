"""The functions that only name an op: their body is a stub that gave TensorFlow something to trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from litesmith.dialects.common.detection import DETECTION_POST_PROCESS
from litesmith.ir import Location, Op, Type, Value, dtypes, op_class
from litesmith.ir.builtin import unknown_class

SHAPE_READERS = ("Shape", "ZerosLike", "OnesLike")
"""The ops by which a stub may read its arguments."""

_FUSABLE = "tfl_fusable_op"


class Implemented(NamedTuple):
    """The op that a stub function represents."""

    op: str
    attrs: dict[str, Any]

    @staticmethod
    def of(name: str, options: Mapping[str, Any], ignores_arguments: Callable[[], bool]) -> Implemented | None:
        """From a function's `_implements` attribute. None if the function has a real body."""
        is_stub = options.get(_FUSABLE) or name == DETECTION_POST_PROCESS or ignores_arguments()
        return Implemented(name, {key: value for key, value in options.items() if key != _FUSABLE}) if is_stub else None

    def create(self, operands: Sequence[Value], traced: Sequence[Type], location: Location) -> Op:
        """Creates the op. The stub's results had the types `traced`."""
        name = f"tf.{self.op}"
        if self.op == DETECTION_POST_PROCESS:  # The stub's results are scalars.
            return op_class(name)(operands, dict(self.attrs), [Type(dtypes.F32, None) for _ in range(4)], (), location)
        return unknown_class(name)(operands, dict(self.attrs), traced, (), location)
