"""Batch, instance, group, layer and RMS normalization, and weight normalization."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.activations import IN_TRAINING
from litesmith.importers.pytorch.operators.reductions import var_mean, vector_norm
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import Int, Tensor, Unsupported
from litesmith.ir import dtypes


def _affine(x: Tensor, shape: Sequence[Int], weight: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    """The weight and the bias in the type of `x`, with ones and zeros for absent ones."""
    return [x.b.filled(shape, value, x.dtype) if y is None else y.to(x.dtype) for y, value in ((weight, 1), (bias, 0))]


@operator()
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Without running statistics it uses the batch's own, also at inference."""
    if running_mean is None or running_var is None:
        running_var, running_mean = var_mean(x, [0, *range(2, x.rank)], correction=0)
    elif training:
        raise Unsupported(IN_TRAINING)
    parameters = [*_affine(x, [x.size(1)], weight, bias), running_mean.to(x.dtype), running_var.to(x.dtype)]
    return x.apply(aten.BatchNorm, *parameters, epsilon=float(eps))


@operator("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
) -> tuple[Tensor, None, None]:
    return batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps), None, None


@operator("_native_batch_norm_legit_functional")
def batch_norm_in_training(x: Tensor, /, *others: object) -> None:
    raise Unsupported(IN_TRAINING)


@operator()
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    if running_mean is not None:
        return batch_norm(x, weight, bias, running_mean, running_var, use_input_stats, momentum, eps)
    return x.apply(aten.InstanceNorm, *_affine(x, [x.size(1)], weight, bias), epsilon=float(eps))


@operator()
def group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    return x.apply(aten.GroupNorm, *_affine(x, [x.size(1)], weight, bias), num_groups=num_groups, epsilon=float(eps))


define(
    ["native_group_norm"],
    lambda x, weight, bias, N, C, HxW, group, eps: (group_norm(x, group, weight, bias, eps), None, None),
)


@operator()
def native_layer_norm(
    x: Tensor, normalized_shape: Sequence[Int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    parameters = _affine(x, normalized_shape, weight, bias)[: 1 if bias is None else 2]
    y, *moments = x.results(aten.LayerNorm, *parameters, axis=-len(normalized_shape), epsilon=float(eps))
    return [y, *(moment.to(x.dtype) for moment in moments)]


@operator()
def layer_norm(
    x: Tensor,
    normalized_shape: Sequence[Int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return native_layer_norm(x, normalized_shape, weight, bias, eps)[0]


@operator()
def rms_norm(
    x: Tensor, normalized_shape: Sequence[Int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    default = np.finfo(np.float64 if x.dtype is dtypes.F64 else np.float32).eps
    scale = _affine(x, normalized_shape, weight, None)[0]
    return x.apply(aten.RmsNorm, scale, axis=-len(normalized_shape), epsilon=float(default if eps is None else eps))


@operator()
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """A `dim` of -1 stands for no axis."""
    if dim == -1:
        return vector_norm(v, pow)
    return vector_norm(v, pow, [axis for axis in range(v.rank) if axis != v.axis(dim)], True) if v.rank > 1 else abs(v)


@operator()
def _weight_norm_interface(v: Tensor, g_: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = norm_except_dim(v, 2, dim)
    return v * (g_ / norms), norms


define(["_weight_norm"], lambda v, g_, dim=0: _weight_norm_interface(v, g_, dim)[0])
