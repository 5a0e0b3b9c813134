"""The amount of computation in an op. A target turns it into a cost."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

if TYPE_CHECKING:
    from litesmith.ir.core import Value
    from litesmith.ir.dims import Dim

WorkKind: TypeAlias = Literal[
    "convolution",
    "dense",
    "product",
    "depthwise",
    "arithmetic",
    "reduction",
    "function",
    "softmax",
    "copy",
    "conversion",
]
WORK_KINDS: tuple[WorkKind, ...] = get_args(WorkKind)

_TYPICAL_EXTENT = 32


class Work(NamedTuple):
    """`depth` steps of one kind for each element of `tensor`. In a layer, a step is a multiply-add."""

    kind: WorkKind
    tensor: Value | None = None
    depth: Dim = 1

    @property
    def is_multiply_adds(self) -> bool:
        return self.kind in ("convolution", "dense", "product", "depthwise")

    @property
    def typical_count(self) -> int:
        """The number of steps, with dynamic sizes as `typical_size` takes them."""
        depth = self.depth if isinstance(self.depth, int) else _TYPICAL_EXTENT
        return 0 if self.tensor is None else typical_size(self.tensor) * depth


def typical_size(value: Value) -> int:
    """The number of elements, where a dynamic batch counts as 1 and any other dynamic size as 32."""
    sizes = value.type.sizes or ()
    return math.prod(size if size >= 0 else _TYPICAL_EXTENT if axis else 1 for axis, size in enumerate(sizes))
