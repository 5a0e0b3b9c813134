"""Resource variables, and TensorFlow 1's reference variables, which are turned into them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common import Gather, GatherNd, ScalarResult, StridedSlice, named
from litesmith.dialects.common.scattering import Combination, scatter
from litesmith.dialects.common.state import AssignVariable, Cell, ReadVariable, VariableHandle, Write, held_type
from litesmith.ir import Array, Attr, Builder, Declared, DType, Effect, Machine, Op, Operand, Shape, Value, op_class
from litesmith.ir.dims import static
from litesmith.ir.dtypes import BOOL, I32, RESOURCE
from litesmith.ir.types import Type


class VarHandleOp(VariableHandle, name="tf.VarHandleOp"):
    pass


class ReadVariableOp(ReadVariable, name="tf.ReadVariableOp"):
    pass


class AssignVariableOp(AssignVariable, name="tf.AssignVariableOp"):
    pass


class DisableCopyOnRead(Write, name="tf.DisableCopyOnRead"):
    """A hint to TensorFlow's allocator."""

    own_effect = Effect.NONE

    def evaluate(self, resource: Array) -> list[Array]:
        return []


class VarIsInitializedOp(ScalarResult, name="tf.VarIsInitializedOp"):
    resource = Operand(0)
    own_effect = Effect.READS
    result_dtype = BOOL

    def evaluate(self, resource: Array) -> Array:
        return np.array(resource.item().value is not None)


class ReadAndApply(Op):
    """Reads a variable, and applies the op named `applied` to its value and the other operands."""

    applied: ClassVar[str]
    resource = Operand(0)
    own_effect = Effect.READS

    def infer_dtype(self) -> DType:
        return held_type(self.resource).dtype


class VariableShape(ReadAndApply, name="tf.VariableShape"):
    applied = "tf.Shape"

    def infer_dtype(self) -> DType:
        return I32

    def infer_shape(self) -> Shape:
        return (held_type(self.resource).rank,)

    def evaluate(self, resource: Array) -> Array:
        return np.array(resource.item().read().shape)


class ResourceGather(ReadAndApply, name="tf.ResourceGather"):
    applied = "tf.GatherV2"
    indices = Operand(1)
    batch_dims = Attr(0)

    @property
    def axis(self) -> int:
        return self.batch_dims if self.batch_dims >= 0 else self.batch_dims + self.indices.rank

    def infer_shape(self) -> Shape:
        return self.indices.shape + held_type(self.resource).with_fresh_symbols().shape[self.axis + 1 :]

    def evaluate(self, resource: Array, indices: Array) -> Array:
        batch = self.batch_dims if self.batch_dims >= 0 else self.batch_dims + indices.ndim
        return Gather(attrs={"batch_dims": batch}).gather(resource.item().read(), indices, batch)


class ResourceGatherNd(ReadAndApply, name="tf.ResourceGatherNd"):
    applied = "tf.GatherNd"
    indices = Operand(1)

    def infer_shape(self) -> Shape:
        held = held_type(self.resource).with_fresh_symbols()
        return self.indices.shape[:-1] + held.shape[static(self.indices.shape[-1]) :]

    def evaluate(self, resource: Array, indices: Array) -> Array:
        return GatherNd().evaluate(resource.item().read(), indices)


class UpdateVariable(Write):
    """Assigns the result of the op named `applied` on the variable's value and the other operands."""

    applied: ClassVar[str]

    def updated(self, value: Array, *operands: Array) -> Array:
        raise NotImplementedError

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        cell: Cell = operands[0].item()
        cell.value = np.asarray(self.updated(cell.read(), *operands[1:]))
        return []


class AssignAddVariableOp(UpdateVariable, name="tf.AssignAddVariableOp"):
    applied = "tf.AddV2"
    value = Operand(1)

    def updated(self, value: Array, *operands: Array) -> Array:
        return np.asarray(value + operands[0])


class AssignSubVariableOp(UpdateVariable, name="tf.AssignSubVariableOp"):
    applied = "tf.Sub"
    value = Operand(1)

    def updated(self, value: Array, *operands: Array) -> Array:
        return np.asarray(value - operands[0])


class ScatterVariable(UpdateVariable):
    """Changes the rows that `indices` names; or, if `is_nd`, the slices that its last axis spells out."""

    how: ClassVar[Combination]
    is_nd: ClassVar[bool]
    indices = Operand(1)
    updates = Operand(2)

    def updated(self, value: Array, *operands: Array) -> Array:
        indices, updates = operands
        return scatter(value, indices if self.is_nd else indices[..., None], updates, self.how)


_SCATTERS = {"Update": "update", "Add": "sum", "Sub": "difference", "Min": "min", "Max": "max"}
for _kind, _how in _SCATTERS.items():
    named(f"tf.ResourceScatter{_kind}", ScatterVariable, applied=f"tf.TensorScatter{_kind}", how=_how, is_nd=False)
    named(f"tf.ResourceScatterNd{_kind}", ScatterVariable, applied=f"tf.TensorScatter{_kind}", how=_how, is_nd=True)


class ResourceStridedSliceAssign(Write, name="tf.ResourceStridedSliceAssign"):
    """`variable[begin:end:strides] = value`, with the masks of `tf.StridedSlice`."""

    begin = Operand(1)
    end = Operand(2)
    strides = Operand(3)
    value = Operand(4)

    def evaluate(self, resource: Array, begin: Array, end: Array, strides: Array, value: Array) -> list[Array]:
        cell: Cell = resource.item()
        result = cell.read().copy()
        StridedSlice(attrs=self.attrs).evaluate(result, begin, end, strides)[...] = value
        cell.value = result
        return []


class VariableV2(Declared, name="tf.VariableV2"):
    """A reference variable. Its result has the type of its value, and its attributes are those of `VarHandleOp`."""

    own_effect = Effect.READS


class Variable(VariableV2, name="tf.Variable"):
    pass


_RESOURCE_FORMS = {
    "tf.Assign": "tf.AssignVariableOp",
    "tf.AssignAdd": "tf.AssignAddVariableOp",
    "tf.AssignSub": "tf.AssignSubVariableOp",
    "tf.StridedSliceAssign": "tf.ResourceStridedSliceAssign",
} | {f"tf.Scatter{infix}{kind}": f"tf.ResourceScatter{infix}{kind}" for infix in ("", "Nd") for kind in _SCATTERS}


def references_to_resources(root: Op) -> None:
    """Rewrites the reference variables in `root`, which have no meaning of their own, as resource variables.

    An op that takes a reference sees the value that the variable has when that op runs, so each gets its own read.
    """
    handles: dict[Value, Value] = {}
    for op in root.walk():
        if isinstance(op, VariableV2):
            attrs: dict[str, Any] = {
                name: op.attrs[name] for name in ("container", "initial_value") if name in op.attrs
            }
            attrs["shared_name"] = op.attrs.get("shared_name") or op.location.name
            type = Type(RESOURCE.holding(op.result.type), ())
            handles[op.result] = Builder.before(op).create(VarHandleOp, (), attrs, types=[type]).result
        elif handles and any(operand in handles for operand in op.operands):
            _use_resources(op, handles)
    for reference in handles:
        assert reference.producer is not None
        reference.producer.erase()


def _use_resources(op: Op, handles: dict[Value, Value]) -> None:
    builder = Builder.before(op)
    resource_form = _RESOURCE_FORMS.get(op.name) if op.operands[0] in handles else None
    for index, reference in enumerate(op.operands):
        if reference in handles and (index or not resource_form):
            op.set_operand(index, builder.create(ReadVariableOp, [handles[reference]]).result)
            op.operands[index].name = reference.name
    if resource_form:
        handles[op.result] = handles[op.operands[0]]
        masks = {name: value for name, value in op.attrs.items() if name.endswith("_mask")}
        builder.create(op_class(resource_form), [handles[op.result], *op.operands[1:]], masks)
