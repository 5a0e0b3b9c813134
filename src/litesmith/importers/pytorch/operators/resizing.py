"""Grid sampling, and `interpolate`, which the graph spells as an `upsample` operator for each mode and rank."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects import aten
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    Int,
    Tensor,
    Unsupported,
    as_number,
    known,
    maximum,
    minimum,
    stack,
    unwrapped,
)
from litesmith.ir import dtypes, op_class

_FINEST_EXACT_FACTOR = 1024


class _Axis(NamedTuple):
    """How one axis is resized. Coordinates are divided by `factor` if there is one, and else by `new / old`."""

    axis: int
    old: Int
    new: Int
    factor: float | None

    @property
    def whole_ratio(self) -> int | None:
        ratio = known(self.new) // known(self.old)
        is_whole = isinstance(ratio, int) and known(self.old) * ratio == known(self.new)
        return ratio if isinstance(ratio, int) and is_whole and self.factor in (None, ratio) else None

    @property
    def is_ratio(self) -> bool:
        """Whether the factor, if there is one, says no more than the sizes."""
        if self.factor is None:
            return True
        fraction = Fraction(self.factor).limit_denominator(_FINEST_EXACT_FACTOR)
        return (
            float(fraction) == self.factor
            and known(self.old) * fraction.numerator == known(self.new) * fraction.denominator
        )


def _scaled(size: Int, factor: float) -> Int:
    numerator, denominator = float(factor).as_integer_ratio()
    if isinstance(size, int):
        return int(size * factor)
    if denominator > _FINEST_EXACT_FACTOR:
        return as_number((size * float(factor)).to(dtypes.I32))
    return size * numerator if denominator == 1 else size * numerator // denominator


def _plan(x: Tensor, output_size: Sequence[Int] | None, factors: Sequence[float | None] | None) -> list[_Axis]:
    old = x.sizes(2)
    if any(isinstance(factor, Tensor) for factor in factors or ()):
        raise Unsupported("its scale is known only at run time; give the size instead")
    factors = factors or [None] * len(old)
    new = output_size or [_scaled(size, factor or 1) for size, factor in zip(old, factors, strict=True)]
    return [_Axis(axis, *each) for axis, each in enumerate(zip(old, new, factors, strict=True), 2)]


def _resized(x: Tensor, plan: Sequence[_Axis], **attrs: Any) -> Tensor:
    axes = tuple(each.axis for each in plan)
    if attrs["coordinate_transformation_mode"] == "align_corners" or all(each.is_ratio for each in plan):
        return x.apply(aten.Upsample, None, None, x.b.sizes(unwrapped(each.new for each in plan)), axes=axes, **attrs)
    return x.apply(aten.Upsample, None, x.b.tensor(list(map(_single_factor, plan)), dtypes.F32), axes=axes, **attrs)


def _single_factor(axis: _Axis) -> np.float32:
    """The factor in float32, rounded so that it gives the size which it gives in float64."""
    factor = np.float32(axis.factor or known(axis.new) / known(axis.old))  # type: ignore[operator]
    if not isinstance(axis.old, int):
        return factor
    candidates = (factor, np.nextafter(factor, np.float32(np.inf)), np.nextafter(factor, np.float32(0)))
    return next((each for each in candidates if int(np.float32(axis.old) * each) == axis.new), factor)


def _nearest(x: Tensor, plan: Sequence[_Axis], offset: float) -> Tensor:
    """Which pixel is nearest depends on PyTorch's float32 rounding, so only a whole ratio is left to the op."""
    if all(ratios := [each.whole_ratio for each in plan]):
        attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return x.apply(aten.Upsample, None, x.b.tensor(ratios, dtypes.F32), axes=tuple(range(2, x.rank)), **attrs)
    for axis, old, new, factor in plan:
        if known(old) != known(new):
            step = 1 / factor if factor else x.b.tensor(old, dtypes.F32) / x.b.tensor(new, dtypes.F32)
            places = (x.b.count(new, dtypes.F32) + offset) * step
            x = x.index_select(axis, minimum(places.to(dtypes.I32), old - 1))
    return x


def _interpolated(x: Tensor, plan: Sequence[_Axis], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    if antialias and align_corners:
        raise Unsupported("it has both antialias and align_corners")
    if mode == "linear" or all(known(each.old) == known(each.new) for each in plan):
        plan = [each for each in plan if known(each.old) != known(each.new)]
    attrs = {"antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5} if antialias else {}
    coordinates = "align_corners" if align_corners else "half_pixel"
    return _resized(x, plan, mode=mode, coordinate_transformation_mode=coordinates, **attrs) if plan else x


def _define_upsample(name: str, mode: str, *, offset: float = 0, antialias: bool = False) -> None:
    def upsample(
        x: Tensor,
        output_size: Sequence[Int] | None,
        align_corners: bool = False,
        scale_factors: Sequence[float] | None = None,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        plan = _plan(
            x, output_size, scale_factors or ([scales] if x.rank == 3 else [scales_d, scales_h, scales_w][2 - x.rank :])
        )
        return (
            _nearest(x, plan, offset) if mode == "nearest" else _interpolated(x, plan, mode, align_corners, antialias)
        )

    define([name], upsample)


for _count in (1, 2, 3):
    _define_upsample(f"upsample_nearest{_count}d", "nearest")
    _define_upsample(f"_upsample_nearest_exact{_count}d", "nearest", offset=0.5)
for _name in ("linear1d", "bilinear2d", "trilinear3d"):
    _define_upsample(f"upsample_{_name}", "linear")
_define_upsample("upsample_bicubic2d", "cubic")
_define_upsample("_upsample_bilinear2d_aa", "linear", antialias=True)
_define_upsample("_upsample_bicubic2d_aa", "cubic", antialias=True)


@operator("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Tensor:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return x.apply(op_class("aten.grid_sampler"), grid, mode=mode, padding_mode=padding, align_corners=align_corners)


@operator()
def affine_grid_generator(theta: Tensor, size: Sequence[Int], align_corners: bool) -> Tensor:
    spatial, coordinates = size[2:], []
    for axis, length in enumerate(spatial):
        places = theta.b.count(length, theta.dtype) * 2 - (length - 1)
        places = places / (maximum(length - 1, 1) if align_corners else length)
        coordinates.append(places.reshape([-1, *[1] * (len(spatial) - 1 - axis)]).expand(spatial).flatten())
    points = stack(coordinates[::-1], 1).pad({1: (0, 1)}, 1)
    return points.apply(aten.Matmul, theta.transpose(1, 2)).unflatten(1, spatial)
