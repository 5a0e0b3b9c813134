"""Converts TensorFlow 1's TensorArrays to TensorLists. The flow value that orders an array's ops becomes the list."""

from __future__ import annotations

from litesmith.dialects.tf import TfBuilder, lists
from litesmith.dialects.tf import tensor_arrays as arrays
from litesmith.ir import Op, Type, Value
from litesmith.passes.canonicalize.control.regions import replace_op, without_identity
from litesmith.passes.lower.lists.families import find_links, linked_to


def arrays_to_lists(root: Op) -> None:
    """Converts each array whose handle reaches its users directly, and not as a loop-carried value."""
    ops = [op for op in root.walk() if isinstance(op, arrays.TensorArrayOp)]
    if not ops:
        return
    links = find_links(root)
    for close in ops:
        if isinstance(close, arrays.TensorArrayCloseV3):
            close.erase()
    for array in ops:
        if isinstance(array, arrays.TensorArrayV3):
            _convert(array, linked_to(array.results[1], links))


def _convert(array: arrays.TensorArrayV3, flows: list[Value]) -> None:
    users = dict.fromkeys(op for flow in flows for op in flow.users if isinstance(op, arrays.UsesTensorArray))
    if any(without_identity(user.handle) is not array.result for user in users):
        return
    type = lists.list_type(Type.of(array.dtype, array.element_shape.sizes))
    for flow in flows:
        flow.type = type
    b = TfBuilder.before(array)
    shape = b.ints(-1 if array.element_shape.sizes is None else array.element_shape.sizes)
    array.results[1].replace_with(b.op(lists.TensorListReserve, shape, array.size, type=type))
    for user in users:
        replace_op(user, _as_list_op(user, TfBuilder.before(user), shape, array.dynamic_size))


def _as_list_op(op: arrays.UsesTensorArray, b: TfBuilder, shape: Value, grows: bool) -> list[Value]:
    types = [result.type for result in op.results]
    match op:
        case arrays.TensorArrayWriteV3():
            return [b.op(lists.TensorListSetItem, op.flow, op.index, op.value, resize_if_index_out_of_bounds=grows)]
        case arrays.TensorArrayScatterV3():
            return [b.op(lists.TensorListScatterIntoExistingList, op.flow, op.value, op.indices)]
        case arrays.TensorArraySplitV3():
            return b.results(lists.TensorListSplit, op.value, shape, op.lengths, types=types)
        case arrays.TensorArrayReadV3():
            return b.results(lists.TensorListGetItem, op.flow, op.index, shape, types=types)
        case arrays.TensorArrayGatherV3():
            return b.results(lists.TensorListGather, op.flow, op.indices, shape, types=types)
        case arrays.TensorArrayConcatV3():
            return b.results(lists.TensorListConcatV2, op.flow, shape, b.ints(()), types=types)
    return [b.op(lists.TensorListLength, op.flow)]
