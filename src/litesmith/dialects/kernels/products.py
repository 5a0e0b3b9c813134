"""The matrix product."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.kernels.functions import widened
from litesmith.ir import Array


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` through BLAS. Integer sums that float64 cannot hold exactly are computed without BLAS."""
    if a.dtype.kind in "iu" and _peak(a) * _peak(b) * a.shape[-1] >= 1 << 53:
        return np.asarray(a @ b)
    if b.ndim == 2 and a.ndim > 2 and a.size:
        return matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    product = widened(a) @ widened(b)
    return np.asarray(product.astype(np.int64) if a.dtype.kind in "iu" else product)


def _peak(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
