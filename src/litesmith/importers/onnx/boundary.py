"""The types that a model declares, and those of its inputs, whose dynamic sizes are related by their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from litesmith.dialects.onnx import check_sizes, element_type, sequence_of
from litesmith.errors import ConversionError
from litesmith.formats.onnx.protos import Message
from litesmith.importers.selection import Selection
from litesmith.ir import Dim, Type


def declared_type(proto: Message) -> Type | None:
    """The type of a tensor or a sequence, or None. An optional has the type of what it may hold."""
    match proto.WhichOneof("kind"):
        case "tensor_type" if proto.tensor_type.elem_type:
            tensor = proto.tensor_type
            sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
            return Type.of(element_type(tensor.elem_type), sizes if tensor.HasField("shape") else None)
        case "sequence_type":
            element = declared_type(proto.sequence_type.elem_type)
            return element and sequence_of(element.dtype)
        case "optional_type":
            return declared_type(proto.optional_type.elem_type)
    return None


def true_inputs(graph: Message) -> list[Message]:
    """The inputs without an initializer. Older exporters list every weight as an input too."""
    constants = {tensor.name for tensor in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    return list({info.name: info for info in graph.input if info.name not in constants}.values())


def input_types(inputs: Sequence[Message], selection: Selection) -> list[Type]:
    """The types of a model's inputs, in which dimensions of one name are one size.

    An input whose shape `--input` gives has just that shape, and hands its fixed sizes on to the others by their names.
    """
    types = [selection.input(each.name).applied_to(_input_type(each)) for each in inputs]
    names = _dimension_names(inputs)
    are_given = [selection.input(each.name).shape is not None for each in inputs]
    sizes: dict[str, Dim] = {}
    for labels, type, is_given in zip(names, types, are_given, strict=True):
        if is_given and len(labels) == type.rank:
            sizes |= {label: size for label, size in zip(labels, type.shape, strict=True) if isinstance(size, int)}
    for index, (labels, type, is_given) in enumerate(zip(names, types, are_given, strict=True)):
        if labels and not is_given:
            pairs = zip(labels, type.shape, strict=True)
            types[index] = type.with_shape(sizes.setdefault(label, size) if label else size for label, size in pairs)
    return types


def _input_type(info: Message) -> Type:
    type = declared_type(info.type)
    if type is None or type.dtype.is_handle:
        raise ConversionError(
            f"the input '{info.name}' is not a tensor, and a .tflite file takes nothing else",
            hint="export the model with tensors as its inputs",
        )
    check_sizes(type, f"the input '{info.name}'")
    return type


def _dimension_names(inputs: Sequence[Message]) -> list[list[str]]:
    """The name of each dimension of each input; empty if it has none that relates it to another.

    Exporters also write placeholders, such as `?`, for sizes that differ. A name that one shape repeats is one.
    """
    names = [[dim.dim_param for dim in each.type.tensor_type.shape.dim] for each in inputs]
    repeated = {name for labels in names for name, count in Counter(labels).items() if count > 1}
    placeholders = repeated | {"?", "*", "-1", "None", "none", "unk", "unknown", "dynamic"}
    return [["" if name in placeholders else name for name in labels] for labels in names]
