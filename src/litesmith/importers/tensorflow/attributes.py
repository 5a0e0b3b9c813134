"""The attributes of nodes that no op definition declares. One that is in none of these tables is refused.

`tests/importers/tensorflow/test_annotations.py` holds the tables against TensorFlow's op registry.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Container

from litesmith.errors import ConversionError
from litesmith.importers.tensorflow.graph import DETECTION_POST_PROCESS, Node

# Each table maps attribute names to a pattern for the ops that have them.

_READ = {
    "f": "(Stateful)?PartitionedCall|BatchFunction",
    "then_branch else_branch branches cond body output_shapes": "(Stateless)?(If|Case|While)",
    "container shared_name dtype shape": "VarHandleOp|Variable(V2)?|Placeholder(V2|WithDefault)?",
    "max_detections max_classes_per_detection detections_per_class num_classes use_regular_nms nms_score_threshold "
    "nms_iou_threshold y_scale x_scale h_scale w_scale": DETECTION_POST_PROCESS,
    "element_dtype": "EmptyTensorList|TensorListReserve",
    "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask": (
        "(Resource)?StridedSliceAssign|TensorStridedSliceUpdate|StridedSliceGrad"
    ),
    "data_format dilations explicit_paddings padding strides": "Conv|MaxPool(Grad)?V2",
    "Sout dim_args_spec function_list has_token_input_output": "XlaCallModule",
    " ".join(
        f"{tensor}quantization_{part}"
        for tensor in ("", "input_", "output_", "lhs_", "rhs_")
        for part in ("axis", "min_val", "max_val")
    ): "Uniform.*",
}
"""Attributes that the importer reads, or that the op forwards to another op's definition."""

_HARMLESS = {
    # Where and how fast TensorFlow runs the op.
    "config config_proto executor_type": "(Stateful)?PartitionedCall",
    "parallel_iterations": "(Stateless)?While",
    "use_cudnn_on_gpu": "(_Fused)?Conv2D.*",
    "use_locking": "ResourceScatterNd.*|Resource(Sparse)?Apply.*",
    "allowed_devices debug_name": "VarHandleOp",
    "sharding unspecified_dims": "XlaSharding",
    "version disabled_checks use_shardy_partitioner": "XlaCallModule",
    "use_node_name_sharing": "(Mutable)?HashTableV2",
    "clear_after_read identical_element_shapes tensor_array_name": "TensorArrayV3",
    # Gradients.
    "grad_a grad_b grad_x grad_y": "(Batch)?MatMul.*",
    "sparse_gradient": "SparseSegment.*",
    # What TensorFlow prints, and whether it stops on operands that are not valid.
    "message summarize end output_stream first_n": "Assert|Print(V2)?|CheckNumerics(V2)?|PreventGradient",
    "validate_indices": "(Resource)?Gather|.*SetOperation|SetSize",
    "validate_shape": "AssignVariableOp",
    "incompatible_shape_error": "(Not)?Equal",
    # They allow a result that is unsorted, approximate or not initialized. Ours never is.
    "sorted": "TopKV2",
    "recall_target reduction_input_size_override": "ApproxTopK",
    "init": "Empty",
    # The operands' number or shapes say the same.
    "TArgs num_args num_host_args": "_FusedConv2D",
    "groups": "Conv",
    "ksize strides padding": "MaxPoolGradWithArgmax",
}

_ALLOWED_VALUES = {
    "Truncate": ("Cast", (False,)),
    "aggregate_to_topk": ("ApproxTopK", (True,)),
    "bad_indices_policy": ("GatherNd|.*Scatter.*", ("", "DEFAULT", "ERROR")),
}
"""Attributes that are harmless with these values alone."""

_ANY_ATTRIBUTE = ("BatchFunction",)  # A call. Its many other attributes say how a server queues requests.


def refusal(node: Node, declared: Container[str]) -> ConversionError | None:
    """The error for the node's first attribute that is neither `declared` nor harmless."""
    for name, value in node.attrs.items():
        if name in declared or name.startswith("_"):  # Those are internal to TensorFlow's passes.
            continue
        if not is_listed(node.op, name):
            hint = "upgrade litesmith, or export the model with an older TensorFlow"
            return node.error(f"{node.op} has the attribute '{name}', which litesmith does not know", hint)
        if name in _ALLOWED_VALUES and value not in _ALLOWED_VALUES[name][1]:
            return node.error(f"{node.op} cannot be converted with {name}={value!r}", "leave that at its default")
    return None


@functools.cache
def is_listed(op: str, attribute: str) -> bool:
    rows = [*_READ.items(), *_HARMLESS.items(), *((name, ops) for name, (ops, _) in _ALLOWED_VALUES.items())]
    return op in _ANY_ATTRIBUTE or any(attribute in names.split() and re.fullmatch(ops, op) for names, ops in rows)
