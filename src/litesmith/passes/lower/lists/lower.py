"""Replaces lists with the tensors that store them, in straight-line code, loops and branches."""

from __future__ import annotations

import functools

from litesmith.dialects import tf
from litesmith.dialects.common.control import Branching, Loop
from litesmith.dialects.tf import TfBuilder, lists
from litesmith.ir import Block, Module, Op, Value, dims, rewrite
from litesmith.ir.cloning import clone
from litesmith.ir.inference import infer, infer_block
from litesmith.passes.canonicalize.control.regions import add_variable, forward_invariants, inner_first, remove_results
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.lists.arrays import arrays_to_lists
from litesmith.passes.lower.lists.collectors import simplify_collectors
from litesmith.passes.lower.lists.families import Family, find_links, linked_to
from litesmith.passes.lower.lists.shortcuts import SHORTCUTS
from litesmith.passes.lower.lists.storage import Layout, Stored

_UNRANKED = "the elements of its list have no one known rank; give the list an element_shape"
_ESCAPES = "its list is an input or an output of the model, holds lists, or is used by an op that is no list op"


def lower_lists(module: Module) -> None:
    for loop in inner_first(module, Loop):
        forward_invariants(loop)
    arrays_to_lists(module)
    rewrite(module, SHORTCUTS)
    _separate_empty_lists(module)
    for function in module.functions:
        # One list's element shape often follows from another's, so the best-known lists are lowered first.
        while function.regions and (layouts := _next_layouts(function)):
            _Lowering(layouts).run(function.body)
            infer_block(function.body)


def _separate_empty_lists(module: Module) -> None:
    """Gives each use of an empty list its own copy. CSE merges them, but they may get different elements."""
    for empty in module.walk():
        if isinstance(empty, (lists.TensorListReserve, lists.EmptyTensorList)):
            uses = [(user, i) for user in empty.result.users for i, v in enumerate(user.operands) if v is empty.result]
            for user, index in uses[1:]:
                copy = clone(empty)
                TfBuilder.before(empty).insert(copy)
                user.set_operand(index, copy.result)


def _next_layouts(function: Op) -> dict[Value, Layout]:
    for loop in inner_first(function, Loop):
        simplify_collectors(loop)
    makers = [op for op in function.walk() if isinstance(op, lists.MakesList)]
    links = find_links(function) if makers else {}
    loop_arguments = {value for loop in inner_first(function, Loop) for r in loop.regions for value in r.arguments}
    seen: set[Value] = set()
    uniform: dict[Value, Layout] = {}
    ragged: list[tuple[bool, dict[Value, Layout]]] = []
    for maker in makers:
        if maker.result in seen:
            continue
        family = Family(linked_to(maker.result, links))
        seen.update(family.values)
        is_closed = family.is_closed(loop_arguments)
        if not is_closed or (layout := family.layout()) is None:
            for op in (op for op in family.ops if isinstance(op, lists.ListOp)):
                op.attrs[REFUSAL] = _UNRANKED if is_closed else _ESCAPES
        elif layout.is_ragged:
            ragged.append((None in family.written_shapes, dict.fromkeys(family.values, layout)))
        else:
            uniform |= dict.fromkeys(family.values, layout)
    return uniform or min(ragged, key=lambda each: each[0], default=(False, {}))[1]


class _Lowering:
    def __init__(self, layouts: dict[Value, Layout]) -> None:
        self.layouts = layouts
        self.stored: dict[Value, Stored] = {}
        self.tensors: dict[Value, Value] = {}
        self.replaced: list[Op] = []
        self.control_ops: list[Op] = []

    def run(self, body: Block) -> None:
        self.lower_block(body)
        # Replace these again, because a list that was lowered later may have read a size from one of them.
        for old, new in self.tensors.items():
            old.replace_with(new)
        for op in self.replaced:
            op.erase()
        for op in self.control_ops:
            remove_results(op, {index for index, result in enumerate(op.results) if result in self.layouts})

    def lower_block(self, block: Block) -> None:
        for op in block.ops()[:-1]:
            if isinstance(op, Loop):
                self.lower_loop(op)
            elif isinstance(op, Branching):
                self.lower_branch(op)
            elif any(value in self.layouts for value in (*op.operands, *op.results)):
                self.lower_op(op)
            else:
                infer(op)

    def lower_loop(self, loop: Loop) -> None:
        places = {}
        for index, start in enumerate(list(loop.operands)):
            if start in self.layouts:
                layout = self.layouts[start]
                pairs = zip(self.stored[start].tensors, layout.types(), strict=True)
                places[index] = [add_variable(loop, tensor, type) for tensor, type in pairs]
                for result, type in zip(loop.results[places[index][0] :], layout.types(), strict=True):
                    result.type = type
                for values in (loop.condition.arguments, loop.body.arguments, loop.results):
                    self.stored[values[index]] = Stored(layout, *(values[place] for place in places[index]))
                if self.keeps_length(loop, index):
                    rows = loop.body.arguments[places[index][0]]
                    rows.type = rows.type.with_shape((self.stored[start].rows.shape[0], *rows.shape[1:]))
        for region in loop.regions:
            self.lower_block(region)
        for index, new in places.items():
            for place, tensor in zip(new, self.stored[loop.body.results[index]].tensors, strict=True):
                loop.body.terminator.set_operand(place, tensor)
        self.control_ops.append(loop)

    @staticmethod
    def keeps_length(loop: Loop, index: int) -> bool:
        version = loop.body.results[index]
        while (write := version.made_by(lists.TensorListSetItem)) and not write.grows:
            version = write.source
        return version is loop.body.arguments[index]

    def lower_branch(self, branch: Branching) -> None:
        for region in branch.regions:
            self.lower_block(region)
        for index, result in enumerate(list(branch.results)):
            if result in self.layouts:
                tensors = [Value(type, branch) for type in self.layouts[result].types()]
                branch.results += tensors
                self.stored[result] = Stored(self.layouts[result], *tensors)
                for region in branch.regions:
                    region.terminator.set_operands(region.results + self.stored[region.results[index]].tensors)
        self.control_ops.append(branch)

    def lower_op(self, op: Op) -> None:
        b = TfBuilder.before(op)
        outcome: list[Stored | Value]
        if isinstance(op, (tf.PassThrough, tf.IdentityN)):
            outcome = [self.stored.get(value, value) for value in op.operands]
        elif isinstance(op, tf.AddN):
            first, *others = (self.stored[value] for value in op.operands)
            outcome = [functools.reduce(lambda total, each: total.plus(b, each), others, first)]
        elif isinstance(op, lists.MakesList):
            outcome = [_make(op, b, self.layouts[op.result])]
        else:
            outcome = _apply(op, b, self.stored[op.operands[0]])
        for old, new in zip(op.results, outcome, strict=True):
            if isinstance(new, Stored):
                self.stored[old] = _with_known_ranks(new)
                continue
            if old.type.dims is not None and new.producer in b.made and not new.type.shape_conflicts(old.shape):
                new.type = new.type.with_shape(map(dims.merge, new.type.dims or old.shape, old.shape))
            new.name = new.name or old.name
            old.replace_with(new)
            self.tensors[old] = new
        self.replaced.append(op)


def _with_known_ranks(stored: Stored) -> Stored:
    """Gives each unranked tensor of the list the type that the list's declared element shape implies."""
    for tensor, type in zip(stored.tensors, stored.layout.types(), strict=True):
        if tensor.type.dims is None:
            tensor.type = type
    return stored


def _make(op: lists.MakesList, b: TfBuilder, layout: Layout) -> Stored:
    match op:
        case lists.TensorListFromTensor():
            return Stored.of_rows(b, layout, op.tensor)
        case lists.TensorListSplit():
            return Stored.of_pieces(b, layout, op.tensor, op.lengths)
        case lists.TensorListReserve():
            return Stored.reserved(b, layout, op.num_elements, op.element_shape)
        case lists.TensorListScatterV2():
            empty = Stored.reserved(b, layout, b.maximum(op.num_elements, 0), op.element_shape)
            return empty.with_rows(b, op.indices, op.tensor)
    return Stored.reserved(b, layout, b.ints(0), op.element_shape)


def _apply(op: Op, b: TfBuilder, stored: Stored) -> list[Stored | Value]:
    match op:
        case tf.ZerosLike():
            return [stored._replace(rows=b.zeros_like(stored.rows))]
        case lists.TensorListSetItem():
            return [stored.with_item(b, op.index, op.item, grows=op.grows)]
        case lists.TensorListPushBack():
            return [stored.with_item(b, stored.length(b), op.item, grows=True)]
        case lists.TensorListScatterIntoExistingList():
            return [stored.with_rows(b, op.indices, op.tensor)]
        case lists.TensorListResize():
            return [stored.resized(b, op.size)]
        case lists.TensorListPopBack():
            last = b.sub(stored.length(b), 1)
            return [stored.truncated(b, last), stored.item(b, last)]
        case lists.TensorListGetItem():
            return [stored.item(b, op.index)]
        case lists.TensorListGather():
            return [stored.stacked(b, op.indices)]
        case lists.TensorListStack():
            return [stored.stacked(b)]
        case lists.TensorListConcatV2():
            return list(stored.concatenated(b))
        case lists.TensorListLength():
            return [stored.length(b)]
    assert isinstance(op, lists.TensorListElementShape)
    sizes = [-1 if size is None else size for size in stored.layout.element]
    return [b.cast(b.sizes(sizes, stored.rows), op.result.dtype)]
