"""Gives every tensor after an If a rank, and removes the branches that cannot run.

PyTorch exports `squeeze` on a dynamic size as an If whose branches differ in rank, but every lowering needs ranks. So
the ops after such an If are copied into both branches, up to the point where the ranks agree again. Usually one of the
copies turns out not to fit its operands, and the If goes away.
"""

from __future__ import annotations

import contextlib
import warnings

from litesmith.dialects.onnx import OnnxBuilder
from litesmith.dialects.onnx.control import If
from litesmith.errors import ConversionError
from litesmith.ir import Block, Module, Op, Unknown, Value
from litesmith.ir.cloning import clone
from litesmith.ir.inference import infer
from litesmith.ir.verifier import verify_op
from litesmith.passes.canonicalize.control.regions import move_before, replace_op, splice_block

_MOST_GROWTH = 16  # Each If whose branches can both run may double the ops after it.


def settle_branches(module: Module) -> None:
    ops = list(module.walk())
    if any(isinstance(op, If) for op in ops):
        settler = _Settler(_MOST_GROWTH * len(ops))
        for function in module.functions:
            for body in function.regions:
                settler.settle(body)


class _Settler:
    def __init__(self, most_copies: int) -> None:
        self._copies_left = most_copies

    def settle(self, block: Block) -> None:
        """Settles the ops of a block in order, so that each sees the ranks that those before it have gained."""
        op = block.first
        while op is not None:
            _infer(op)
            previous = op.previous
            if isinstance(op, If) and self._settle_branch(op):
                op = block.first if previous is None else previous.next
                continue
            for region in () if isinstance(op, If) else op.regions:
                self.settle(region)
            if op.regions:
                _infer(op)
            op = op.next

    def _settle_branch(self, branch: If) -> bool:
        """Returns whether one of its regions has taken its place."""
        if branch.selector.is_known:
            return _take(branch, branch.reachable_regions[0])
        is_trial = False
        while True:
            viable = [region for region in branch.regions if not _fails(region)]
            if len(viable) == 1:
                if not is_trial:
                    which = "then" if viable[0] is branch.regions[0] else "else"
                    message = f"with these shapes only the {which}-branch of the If '{branch.location.name}' can run"
                    warnings.warn(f"{message}, so the file always takes it", stacklevel=2)
                return _take(branch, viable[0])
            for region in viable:
                self.settle(region)
            if is_trial or not viable or not self._absorb_what_follows(branch):
                return False
            is_trial = True

    def _absorb_what_follows(self, branch: If) -> bool:
        """Moves the next ops into both regions, until no value whose rank depends on the region is still needed."""
        versions = [dict(zip(branch.results, region.results, strict=True)) for region in branch.regions]

        def differs(value: Value) -> bool:
            shapes = [version[value].type.dims for version in versions]
            return bool(value.users) and len({None if shape is None else len(shape) for shape in shapes}) > 1

        unsettled = set(filter(differs, branch.results))
        absorbed: list[Op] = []
        while unsettled and (op := absorbed[-1].next if absorbed else branch.next) and not op.is_terminator:
            if not op.regions and versions[0].keys().isdisjoint(op.operands):
                move_before(op, branch)
                _infer(op)
                continue
            self._copies_left -= 1 + sum(1 for _ in op.walk())
            if self._copies_left < 0:
                break
            for region, version in zip(branch.regions, versions, strict=True):
                region.insert(copy := clone(op, version), region.terminator)
                _infer(copy)
            absorbed.append(op)
            for inner in (op, *op.walk()):
                inner.set_operands(())
            unsettled = set(filter(differs, (*unsettled, *op.results)))
        if not absorbed:
            return False
        needed = [value for op in (branch, *absorbed) for value in op.results if value.users]
        for region, version in zip(branch.regions, versions, strict=True):
            region.terminator.set_operands(version[value] for value in needed)
        for op in absorbed:
            op.erase()
        for value in needed:
            value.producer = branch
        branch.results = needed
        return True


def _take(branch: If, region: Block) -> bool:
    replace_op(branch, splice_block(OnnxBuilder.before(branch), region))
    return True


def _infer(op: Op) -> None:
    with contextlib.suppress(ConversionError):
        infer(op)


def _fails(block: Block) -> bool:
    """Whether no inputs get through the block, because some op in it cannot take the shapes of its operands."""
    for op in block:
        try:
            verify_op(op)
            op.infer_shape()
        except Unknown:
            pass
        except ConversionError:
            return True
        if isinstance(op, If) and all(map(_fails, op.reachable_regions)):
            return True
    return False
