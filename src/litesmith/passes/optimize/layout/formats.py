"""The ops that have a `data_format`: which one suits a device, and how to change it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder, fused, training, window_gradients
from litesmith.ir import Module, Op, Value, dims
from litesmith.ir.dtypes import F16, F32

DataFormat: TypeAlias = Literal["NHWC", "NCHW"]

INTO: dict[str, tuple[int, ...]] = {"NHWC": (0, 2, 3, 1), "NCHW": (0, 3, 1, 2)}
"""The transpose that takes an image into each format, from the other."""

OTHER: dict[str, DataFormat] = {"NHWC": "NCHW", "NCHW": "NHWC"}

_BATCH_NORM_GRADIENTS = ("tf.FusedBatchNormGrad", "tf.FusedBatchNormGradV2", "tf.FusedBatchNormGradV3")


def format_of(op: Op) -> str:
    return str(op.attrs.get("data_format", "NHWC"))


def image_operands(op: Op) -> list[int]:
    """The positions of the operands that are laid out as `data_format` says. Empty if the format is fixed."""
    if format_of(op) not in INTO:
        return []
    if isinstance(op, tf.TransposedConvolution):
        return [2]
    if isinstance(op, window_gradients.Conv2DBackpropFilter):
        return [0, 2]
    if isinstance(op, (fused.FusedConv2D, fused.FusedBatchNormEx)):
        sides = [i for i, value in enumerate(op.operands) if i > 1 and len(value.type.dims or ()) == 4]
        return [0, *sides] if all(value.type.dims is not None for value in op.operands[2:]) else []
    if isinstance(op, tf.BiasAdd):
        return [0] if len(op.x.type.dims or ()) == 4 and not isinstance(op, tf.BiasAddV1) else []
    if isinstance(op, tf.Windowed):
        return [0] if op.rank == 4 and isinstance(op, (tf.Convolution, tf.Pool)) else []
    if isinstance(op, (tf.FusedBatchNorm, tf.SpaceToDepth, tf.DepthToSpace)):
        return [0]
    return [0, 1] if op.name in _BATCH_NORM_GRADIENTS else []


def makes_image(op: Op) -> bool:
    return not isinstance(op, window_gradients.Conv2DBackpropFilter)


def in_other_format(op: Op, b: TfBuilder, converted: Callable[[Value], Value]) -> list[Value]:
    """Builds a copy of `op` in the other format and returns its results. `converted` transposes each image."""
    old, new = format_of(op), OTHER[format_of(op)]
    order, images = INTO[new], image_operands(op)
    operands = [converted(value) if index in images else value for index, value in enumerate(op.operands)]
    if isinstance(op, tf.TransposedConvolution):
        operands[0] = b.op(training.DataFormatVecPermute, op.sizes, src_format=old, dst_format=new)
    attrs: dict[str, Any] = op.attrs | {"data_format": new}
    for name in attrs.keys() & {"strides", "dilations", "ksize"}:
        attrs[name] = dims.permute(attrs[name], order)
    if paddings := attrs.get("explicit_paddings"):
        attrs["explicit_paddings"] = tuple(amount for axis in order for amount in paddings[2 * axis : 2 * axis + 2])
    types = [result.type for result in op.results]
    if makes_image(op) and types[0].dims is not None:
        types[0] = types[0].with_shape(dims.permute(types[0].shape, order))
    copy = type(op)(operands, attrs, types, location=op.location)
    b.insert(copy)
    return copy.results


class Gpu(NamedTuple):
    has_tensor_cores: bool

    @staticmethod
    def of(module: Module) -> Gpu | None:
        """The GPUs that the module's `tf.devices` attribute lists, or None if it has none."""
        devices = module.attrs.get("tf.devices", ())
        gpus = [name for name in devices if "GPU" in name.upper().rpartition("/")[2]]
        facts = [str(devices[name]) if isinstance(devices, dict) else "" for name in gpus]
        majors = [re.search(r"cc_major\W+(\d+)", fact) for fact in facts]
        return Gpu(all(major and int(major[1]) >= 7 for major in majors)) if gpus else None

    def best_format(self, op: Op) -> str:
        """The format in which cuDNN runs `op` fastest."""
        dtype = op.operands[image_operands(op)[0]].dtype
        if isinstance(op, (tf.BiasAdd, tf.MaxPool)):
            return "NHWC" if isinstance(op, tf.BiasAdd) else "NCHW"
        is_norm = isinstance(op, tf.FusedBatchNorm) or op.name in _BATCH_NORM_GRADIENTS
        is_convolution = isinstance(op, (tf.Conv2D, tf.Conv2DBackpropInput, window_gradients.Conv2DBackpropFilter))
        if dtype not in (F32, F16) or not (is_convolution or (is_norm and op.attrs.get("is_training", True))):
            return format_of(op)
        is_product = isinstance(op, tf.Conv2D) and {*op.window.size, *op.strides, *op.dilations} == {1}
        return "NHWC" if is_product or (dtype is F16 and self.has_tensor_cores) else "NCHW"
