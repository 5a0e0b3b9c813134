"""Traces each channel from the weights that produce it to the weights that read it, for equalization."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.ir import Array, Module, Op, Unknown, Value, dims
from litesmith.passes.optimize.preprocessing import is_clustered
from litesmith.quantize.lite.graph import is_real, real_operands, real_results, tied_weights
from litesmith.targets.quantized import bias_position

PINNED = 0
"""The id of every channel that must keep its scale."""

_PER_CHANNEL = (tfl.Relu, tfl.LeakyRelu, tfl.Abs, tfl.Pool, tfl.ResizeBilinear, tfl.ResizeNearest)


class ScaledOperand(NamedTuple):
    """A constant operand that compensates for scaled channels, by a factor of `scale[ids] ** power` along `axis`."""

    op: Op
    position: int
    axis: int
    ids: Array
    power: int  # -1 where the op makes the channels, and 1 where it reads them.


class Channels:
    """Gives each channel of each tensor an id.

    The model's results stay the same if all channels of one id are divided by a positive number, and `scaled_operands`
    are scaled to match.
    """

    def __init__(self, module: Module, pinned: Iterable[Value] = ()) -> None:
        self._parents = [PINNED]
        self._ids: dict[Value, Array] = {}
        self._scaled_operands: list[ScaledOperand] = []
        for op in module.walk():
            try:
                is_followed = self._follow(op)
            except Unknown:
                is_followed = False
            if not is_followed:
                for value in op.operands:
                    self._pin(value)
        for value in pinned:
            self._pin(value)
        self._keep_clusters()
        self._keep_ties(module)
        roots = np.array([self._root(id) for id in range(len(self._parents))])
        self.count = len(roots)
        self.ids = {value: roots[ids] for value, ids in self._ids.items() if roots[ids].any()}
        self.scaled_operands = [
            each._replace(ids=roots[each.ids]) for each in self._scaled_operands if roots[each.ids].any()
        ]

    def _keep_clusters(self) -> None:
        """Pins the channels of clustered weights, since a factor for each would break up the clusters."""
        layers = {each.op for each in self._scaled_operands if isinstance(each.op, tfl.Affine)}
        clustered = {op for op in layers if is_clustered(op.filter.array, op.output_axis)}
        for scaled_operand in self._scaled_operands:
            if scaled_operand.op in clustered:
                self._pin_ids(scaled_operand.ids)

    def _keep_ties(self, module: Module) -> None:
        """Weights that several ops read are scaled alike for all of them, or not at all."""
        tied = tied_weights(module)
        alike = defaultdict(list)
        for op, position, axis, ids, power in self._scaled_operands:
            if (data := op.operands[position].constant) is not None and data in tied:
                alike[data, axis, power, len(ids)].append(ids)
        for (data, *_), each in alike.items():
            for ids in each:
                if len(each) == len(tied[data]):
                    self._unite(ids, each[0])
                else:
                    self._pin_ids(ids)

    def _follow(self, op: Op) -> bool:
        """Returns whether the op lets its operands be scaled. If so, it has given its results their ids."""
        if op.name in ("tfl.shape", "tfl.rank"):
            return True
        if not real_results(op) or not real_operands(op) or op.regions:
            return False
        is_homogeneous = op.attrs.get("fused_activation_function", "NONE") in ("NONE", "RELU")
        if isinstance(op, tfl.Affine):
            return self._follow_affine(op, is_homogeneous)
        if isinstance(op, tfl.Mul):
            return self._follow_product(op, is_homogeneous)
        if not is_homogeneous:
            return False
        if isinstance(op, (tfl.Add, tfl.Sub, tfl.Maximum, tfl.Minimum)):
            return self._follow_alike(op)
        if isinstance(op, tfl.Concat):
            if op.axis % op.result.rank != op.result.rank - 1:
                return self._follow_alike(op)
            self._ids[op.result] = np.concatenate([self._of(value) for value in op.operands])
        elif isinstance(op, (tfl.Reshape, tfl.Squeeze, tfl.ExpandDims)):
            repeats, rest = divmod(_width(op.result), _width(op.operands[0]))
            if rest:
                return False
            self._ids[op.result] = np.tile(self._of(op.operands[0]), repeats)
        elif _keeps_channels(op):
            self._ids[op.result] = self._of(op.operands[0])
        else:
            return False
        return True

    def _follow_affine(self, op: tfl.Affine, is_homogeneous: bool) -> bool:
        if op.filter.constant is None or not is_real(op.filter) or (op.bias is not None and op.bias.constant is None):
            return False
        if is_homogeneous:
            made = self._fresh(op.result)
            self._scaled_operands.append(ScaledOperand(op, 1, op.output_axis, made, -1))
            if op.bias is not None:
                self._scaled_operands.append(ScaledOperand(op, bias_position(op), -1, made, -1))
        axis = op.output_axis if isinstance(op, tfl.DepthwiseConv2D) else op.input_axis
        repeats, rest = divmod(dims.static(op.filter.shape[axis]), _width(op.x))
        if rest or not repeats:
            return False
        spread = np.repeat if isinstance(op, tfl.DepthwiseConv2D) else np.tile
        self._scaled_operands.append(ScaledOperand(op, 1, axis, spread(self._of(op.x), repeats), 1))
        return True

    def _follow_product(self, op: common.Binary, is_homogeneous: bool) -> bool:
        width = _width(op.result)
        for x, other in op.either_order():
            if x.constant is None and other.constant is not None and _width(x) == width:
                if other.constant.size == 1 and is_homogeneous:
                    self._ids[op.result] = self._of(x)
                    return True
                index = op.operands.index(other)
                self._scaled_operands.append(ScaledOperand(op, index, -1, self._of(x), 1))
                if is_homogeneous:
                    self._scaled_operands.append(ScaledOperand(op, index, -1, self._fresh(op.result), -1))
                return True
        # A gate keeps its own scale, and passes on that of what it gates.
        for x, gate in op.either_order() if is_homogeneous and op.x is not op.y else ():
            if x in self._ids and _width(x) == width and self._root(int(self._ids[x][0])) != PINNED:
                self._pin(gate)
                self._ids[op.result] = self._ids[x]
                return True
        return False

    def _follow_alike(self, op: Op) -> bool:
        """All operands and the result share their scales."""
        varying = [value for value in op.operands if value.constant is None]
        if not varying or any(_width(value) != _width(op.result) for value in varying):
            return False
        ids = self._ids[op.result] = self._of(varying[0])
        for index, value in enumerate(op.operands):
            if value.constant is not None:
                self._scaled_operands.append(ScaledOperand(op, index, -1, ids, -1))
            elif value is not varying[0]:
                self._unite(ids, self._of(value))
        return True

    def _of(self, value: Value) -> Array:
        return self._ids[value] if value in self._ids else np.full(_width(value), PINNED)

    def _fresh(self, value: Value) -> Array:
        ids = self._ids[value] = np.arange(_width(value)) + len(self._parents)
        self._parents += ids.tolist()
        return ids

    def _pin(self, value: Value) -> None:
        if value in self._ids:
            self._pin_ids(self._ids[value])

    def _pin_ids(self, ids: Array) -> None:
        self._unite(ids, np.full_like(ids, PINNED))

    def _unite(self, these: Array, those: Array) -> None:
        differ = these != those
        for a, b in zip(these[differ].tolist(), those[differ].tolist(), strict=True):
            first, second = sorted((self._root(a), self._root(b)))
            self._parents[second] = first

    def _root(self, id: int) -> int:
        parents = self._parents
        while parents[id] != id:
            parents[id] = parents[parents[id]]
            id = parents[id]
        return id


def _width(value: Value) -> int:
    if not value.shape or not dims.static(value.shape[-1]):
        raise Unknown("the tensor has no channels")
    return dims.static(value.shape[-1])


def _keeps_channels(op: Op) -> bool:
    """Whether each channel of the result is a function of the same channel of the first operand that scales with it."""
    x = op.operands[0]
    if not is_real(x) or len(op.results) != 1 or _width(x) != _width(op.result):
        return False
    if isinstance(op, (tfl.Mean, tfl.Sum, tfl.Max, tfl.Min)):
        return x.rank - 1 not in op.reduced_axes
    if isinstance(op, (tfl.Pad, tfl.MirrorPad, tfl.Slice, tfl.Tile, tfl.BroadcastTo)):
        return True
    if isinstance(op, tfl.Transpose):
        return op.operands[1].ints[-1] in (-1, x.rank - 1)
    if isinstance(op, tfl.StridedSlice):
        last = 1 << (x.rank - 1)
        is_simple = not (op.ellipsis_mask or op.new_axis_mask or op.shrink_axis_mask & last)
        return is_simple and op.operands[3].ints[x.rank - 1 :] in ((), (1,))
    return isinstance(op, _PER_CHANNEL) or (isinstance(op, tfl.Prelu) and op.y.constant is not None)
