"""Matrix products, and attention."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

from litesmith.errors import ConversionError
from litesmith.importers.keras.ops.activations import softmax
from litesmith.importers.keras.ops.elementwise import cast, where
from litesmith.importers.keras.ops.indexing import repeat
from litesmith.importers.keras.ops.shaping import arange, axes_of, expand_dims, ravel, swapaxes
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, as_tensor, builder, promoted
from litesmith.ir import dtypes

MASKED_SCORE = -1e9
"""What Keras gives a masked score before the softmax."""


def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    left, right = promoted(x1, x2)
    dtype = "int32" if left.dtype is dtypes.I8 else None  # Keras widens this one type.
    return cast(Tensor(left), dtype) @ cast(Tensor(right), dtype)


def einsum(subscripts: str, *operands: TensorLike) -> Tensor:
    """TensorFlow's op takes two operands at most, so more are contracted from the left."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1)
        output = "..." * ("..." in inputs) + "".join(once)
    terms, values = inputs.split(","), promoted(*operands)
    while len(terms) > 2:
        pair, later = terms[0] + terms[1], "".join(terms[2:]) + output
        kept = "..." * ("..." in pair) + "".join(dict.fromkeys(c for c in pair if c.isalpha() and c in later))
        terms[:2], values[:2] = [kept], [builder().einsum(f"{terms[0]},{terms[1]}->{kept}", *values[:2])]
    return Tensor(builder().einsum(f"{','.join(terms)}->{output}", *values))


def tensordot(x1: TensorLike, x2: TensorLike, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if isinstance(axes, int):
        axes = [range(x1.ndim - axes, x1.ndim), range(axes)]
    left, right = string.ascii_lowercase[: x1.ndim], list(string.ascii_uppercase[: x2.ndim])
    for first, second in zip(axes_of(x1, axes[0]), axes_of(x2, axes[1]), strict=True):
        right[second] = left[first]
    kept = [label for label in (*left, *right) if (label in left) != (label in right)]
    return einsum(f"{left},{''.join(right)}->{''.join(kept)}", x1, x2)


def dot(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    return tensordot(x1, x2, [-1, -min(2, x2.ndim)]) if x1.ndim and x2.ndim else x1 * x2


def inner(x1: Tensor, x2: Tensor) -> Tensor:
    return tensordot(x1, x2, [-1, -1])


def outer(x1: TensorLike, x2: TensorLike) -> Tensor:
    return expand_dims(ravel(as_tensor(x1)), 1) * ravel(as_tensor(x2))


def matmul_transposed(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 @ swapaxes(x2, -1, -2)`, as one op."""
    return Tensor(builder().matmul(*promoted(x1, x2), adj_y=True))


def causal_mask(queries: Size, keys: Size) -> Tensor:
    return expand_dims(arange(queries), 1) >= arange(keys)


def dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: TensorLike | None = None,
    mask: TensorLike | None = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """Attention over [batch, steps, heads, depth] tensors."""
    if attn_logits_soft_cap is not None:
        raise ConversionError(
            "attn_logits_soft_cap is not supported: some of Keras's backends apply it, and some do not"
        )
    groups = query.static_size(2) // key.static_size(2)
    key, value = (swapaxes(repeat(x, groups, 2), 1, 2) for x in (key, value))
    scale = 1 / math.sqrt(key.static_size(-1)) if scale is None else scale
    scores = matmul_transposed(swapaxes(query * scale, 1, 2), key)
    scores = scores if bias is None else scores + bias
    if is_causal:
        visible = causal_mask(scores.size(-2), scores.size(-1))
        mask = visible if mask is None else visible & mask
    return swapaxes(softmax(scores if mask is None else where(mask, scores, MASKED_SCORE)) @ value, 1, 2)
