"""Ops that rank elements or look for them."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common.base import requested_shape
from litesmith.dialects.common.elementwise import Unary
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, dims, dtypes


def top_k(x: Array, k: int) -> list[Array]:
    """The largest elements of each row and their indices. Of equal elements the earlier comes first."""
    if not 0 <= k <= x.shape[-1]:
        raise ValueError(f"a row of {x.shape[-1]} elements has no top {k}")
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]
    return [np.take_along_axis(x, order, -1), order]


class TopK(Op):
    x = Operand(0)
    k = Operand(1)
    result_names = ("values", "indices")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, self.attrs.get("index_type", dtypes.I32)]

    def infer_shape(self) -> Shape:
        return (*self.x.shape[:-1], *requested_shape(self.k))

    def evaluate(self, x: Array, k: Array) -> list[Array]:
        return top_k(x, k.item())


class Where(Op):
    """The coordinates of the elements that are not zero."""

    x = Operand(0)
    result_dtype = dtypes.I64

    def infer_shape(self) -> Shape:
        return dims.unknown(), dims.unknown() if self.x.type.dims is None else self.x.rank

    def evaluate(self, x: Array) -> Array:
        return np.argwhere(x)


class Unique(Op):
    """The distinct elements in the order of their first appearance, and where each element is among them."""

    x = Operand(0, rank=1)
    result_names: ClassVar[tuple[str, ...]] = ("y", "idx")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] + [self.attrs.get("out_idx", dtypes.I32)] * (len(self.result_names) - 1)

    def infer_shape(self) -> list[Shape | None]:
        distinct = dims.unknown_shape(1)
        shapes: list[Shape | None] = [distinct, self.x.type.dims, distinct]
        return shapes[: len(self.result_names)]

    def evaluate(self, x: Array) -> list[Array]:
        values, firsts, places, counts = np.unique(x, True, True, True, equal_nan=False)
        order = np.argsort(firsts)
        return [values[order], np.argsort(order)[places], counts[order]][: len(self.result_names)]


class Bucketize(Unary):
    boundaries = Attr[tuple[float, ...]]()
    result_dtype = dtypes.I32

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.searchsorted(np.array(self.boundaries, np.float32), x, "right"))
