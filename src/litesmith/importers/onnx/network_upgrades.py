"""The older forms of the ops of neural networks."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import onnx
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Op, Value, dtypes, op_class


@upgrade("Softmax", "LogSoftmax", "Hardmax", before=13)
def flatten_from_axis(node: Node) -> list[Value]:
    axis = node.attrs.pop("axis", 1)
    node.require_no_attrs()
    return [over_trailing_axes(node.b, op_class(f"onnx.{node.op_type}"), node.required(0), axis)]


def over_trailing_axes(b: onnx.OnnxBuilder, kind: type[Op], x: Value, axis: int) -> Value:
    """A softmax that takes all the axes from `axis` on as one."""
    if axis == -1 or (x.type.dims is not None and set(x.shape[axis + 1 :]) <= {1}):
        return b.verified(kind, [x], {"axis": axis}).result
    rows = b.op(kind, b.verified(onnx.Flatten, [x], {"axis": axis}).result)
    return b.op(onnx.Reshape, rows, b.op(onnx.ShapeOf, x), allowzero=True)


@upgrade("BatchNormalization", before=14)
def refuse_training_outputs(node: Node) -> None:
    node.attrs.pop("spatial", None)  # The rank of the parameters tells the same.
    if any(node.outputs[1:]):
        raise Unsupported("it has the outputs of training; export the model for inference")


@upgrade("GroupNormalization", before=21)
def spread_parameters_over_channels(node: Node) -> None:
    """The scale and the bias had one number for each group."""
    x, groups = node.operand(0), node.attrs.get("num_groups")
    if x is None or not groups or len(x.type.dims or ()) < 2 or not isinstance(channels := x.shape[1], int):
        raise Unsupported("its number of channels is not known")
    spread = node.b.constant(np.arange(channels) * groups // channels)
    node.operands[1:] = [
        node.b.op(onnx.Gather, each, spread) if each is not None and each.type.dims == (groups,) else each
        for each in node.operands[1:]
    ]


@upgrade("Pad", before=11)
def pad_by_operands(node: Node) -> None:
    node.move_to_operand("pads", 1)
    if (x := node.operand(0)) is not None:
        node.move_to_operand("value", 2, x.dtype)


@upgrade("Upsample")
@upgrade("Resize", before=11)
def resize_from_the_corner(node: Node) -> None:
    node.move_to_operand("scales", 1, dtypes.F32)
    node.operands.insert(1, None)
    mode = node.attrs.get("mode", "nearest")
    node.attrs |= {"mode": "linear" if mode == "bilinear" else mode, "coordinate_transformation_mode": "asymmetric"}
    node.op_type, node.attrs["nearest_mode"] = "Resize", "simple" if node.op_type == "Resize" else "floor"


@upgrade("Resize")
def drop_empty_operands(node: Node) -> None:
    """Opset 11 spelled an absent operand as an empty tensor, and exporters still do."""
    node.operands[1:] = [None if each is None or each.type.dims == (0,) else each for each in node.operands[1:]]


@upgrade("GridSample", "com.microsoft.GridSample", before=20)
def name_modes_for_any_rank(node: Node) -> None:
    node.op_type, node.attrs["mode"] = "GridSample", node.attrs.get("mode", "bilinear").removeprefix("bi")


@upgrade("RoiAlign", before=16)
def keep_unshifted_regions(node: Node) -> None:
    node.attrs["coordinate_transformation_mode"] = "output_half_pixel"


@upgrade("DFT", before=20)
def dft_axis_by_operand(node: Node) -> None:
    node.attrs.setdefault("axis", 1)
    node.move_to_operand("axis", 2)


@upgrade("Attention", before=25)
def refuse_what_releases_disagree_on(node: Node) -> None:
    """Releases of ONNX first masked the scores and then capped them, and later did the reverse, in the same opsets."""
    is_capped = node.attrs.get("softcap", 0) > 0
    is_masked = bool(node.attrs.get("is_causal") or node.operand(3) or node.operand(6))
    mode = node.attrs.get("qk_matmul_output_mode", 0) if any(node.outputs[3:]) else 0
    if (is_capped and is_masked) or (mode == 1 and (is_capped or is_masked)):
        raise Unsupported(
            f"releases of ONNX disagree on whether opset {node.opset} masks or caps the scores first; "
            "export the model with opset 25 or later"
        )
