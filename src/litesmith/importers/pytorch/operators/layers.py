"""Convolutions and attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.activations import IN_TRAINING
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import Int, Tensor, Unsupported, broadcast_sizes


def per_axis(setting: int | Sequence[int], count: int) -> tuple[int, ...]:
    """A setting of a window for each of its axes. One number stands for all."""
    values = [setting] if isinstance(setting, int) else setting
    if not all(isinstance(value, int) for value in values):
        raise Unsupported("the settings of its window are known only at run time")
    return tuple(values) * (count if len(values) == 1 else 1)


def batched(x: Tensor, count: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a layer with this many spatial axes to `x`, which need not have a batch axis."""
    return layer(x.unsqueeze(0)).squeeze([0]) if x.rank == count + 1 else layer(x)


@operator("conv1d", "conv2d", "conv3d")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    count = weight.rank - 2
    attrs: dict[str, object] = {"strides": per_axis(stride, count), "dilations": per_axis(dilation, count)}
    if isinstance(padding, str):
        attrs["auto_pad"] = {"same": "SAME_UPPER", "valid": "VALID"}[padding]
    else:
        attrs["pads"] = per_axis(padding, count) * 2
    parameters = [weight] if bias is None else [weight, bias]
    return batched(x, count, lambda x: x.apply(aten.Convolution, *parameters, group=groups, **attrs))


@operator("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor:
    count = weight.rank - 2
    attrs = {
        "strides": per_axis(stride, count),
        "dilations": per_axis(dilation, count),
        "pads": per_axis(padding, count) * 2,
        "output_padding": per_axis(output_padding, count),
    }
    parameters = [weight] if bias is None else [weight, bias]
    return batched(x, count, lambda x: x.apply(aten.ConvTranspose, *parameters, group=groups, **attrs))


@operator()
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    if transposed:
        return conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(x, weight, bias, stride, padding, dilation, groups)


@operator()
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout_p:
        raise Unsupported(IN_TRAINING)
    if isinstance(scale, Tensor):
        query, scale = query * scale, 1
    rank = max(query.rank, key.rank, value.rank)
    mask = attn_mask.to(query.dtype) if attn_mask is not None and attn_mask.dtype.is_float else attn_mask
    if mask is not None and mask.shape[-1:] != key.shape[-2:-1]:  # The op does not broadcast this axis.
        mask = mask.expand([*mask.sizes(0, -1), key.size(-2)])
    query, key, value = (x.with_rank(4) for x in (query, key, value))
    batch = broadcast_sizes(query, key, value)[:-3]
    heads = query.size(-3) if enable_gqa else broadcast_sizes(query, key, value)[-3]
    shared_heads = broadcast_sizes(key, value)[-3]
    if key.shape[-3] != value.shape[-3] and 1 not in (key.shape[-3], value.shape[-3]) and enable_gqa:
        raise Unsupported("its keys and values differ in their number of heads")

    def with_one_batch_axis(x: Tensor, heads: Int) -> Tensor:
        return x.expand([*batch, heads, *x.sizes(-2)]).flatten(0, -4)

    operands = [with_one_batch_axis(x, shared_heads) for x in (key, value)]
    if mask is not None:
        operands.append(mask if rank <= 4 or mask.rank < 4 else with_one_batch_axis(mask, mask.size(-3)))
    attrs = {"is_causal": bool(is_causal)} | ({} if scale is None else {"scale": float(scale)})
    result = with_one_batch_axis(query, heads).apply(aten.Attention, *operands, **attrs)
    return result.unflatten(0, batch) if rank > 4 else result.squeeze(range(4 - rank))


define(
    ["_scaled_dot_product_flash_attention_for_cpu"],
    lambda query, key, value, dropout_p=0.0, is_causal=False, attn_mask=None, scale=None: (
        scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, True),
        None,
    ),
)
