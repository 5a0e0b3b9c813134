"""Assigns a quantized type to every tensor that an integer op reads or writes, without editing the graph."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import Quantize
from litesmith.ir import Op, Quantization, Value, dtypes
from litesmith.passes.matching import is_quantized, is_weight
from litesmith.quantize import parameters
from litesmith.quantize.lite import graph
from litesmith.quantize.lite.graph import CarriedValue, PrecisionOf, Use, is_constant, real_operands, real_results
from litesmith.quantize.lite.sharing import Group, Ranges, widest
from litesmith.quantize.parameters import Range, quant_of
from litesmith.targets import quantized
from litesmith.targets.quantized import Kernels


class Assignment(NamedTuple):
    """The type in which each value is stored, and in which each operand is read. If they differ, it is requantized."""

    stored: dict[Value, Quantization]
    read: dict[Use, Quantization]
    missing: list[Value]  # Those that need a type, but have no range.


def assign_types(
    root: Op, precision_of: PrecisionOf, ranges: Ranges, kernels: Kernels, default: Range | None = None
) -> Assignment:
    """Types that the model gives, as quantize and dequantize ops, stay as they are. `default` fills the last gaps."""
    return _Solver(root, precision_of, ranges, kernels, default).solve()


def given_type(value: Value) -> Quantization | None:
    """The one type that all users of a value quantize it to."""
    types = {user.result.type.quant if isinstance(user, Quantize) else None for user in value.users}
    quant = types.pop() if len(types) == 1 else None
    return quant if quant is not None and quant.is_per_tensor else None


class _Solver:
    def __init__(
        self, root: Op, precision_of: PrecisionOf, ranges: Ranges, kernels: Kernels, default: Range | None
    ) -> None:
        self._root, self._precision_of, self._ranges, self._kernels, self._default = (
            root,
            precision_of,
            ranges,
            kernels,
            default,
        )
        self._bits = {
            op: bits
            for op in root.walk()
            if (bits := precision_of(op).bits)
            and real_operands(op)
            and graph.can_quantize(op, bits, kernels)
            and not is_quantized(op)
        }
        self._groups: dict[tuple[Value, int], Group] = {}
        self._source: dict[Value, Value] = {}  # The operand that a result has its type from.
        self._written: dict[Value, Group] = {}
        self._joined: dict[Use, Group] = {}
        self._tied_embeddings = graph.tied_embeddings(root)
        self._found = Assignment({}, {}, [])

    def solve(self) -> Assignment:
        ties = [
            (carried, bits) for carried in graph.carried_values(self._root) if (bits := self._carried_bits(carried))
        ]
        for carried, bits in ties:
            self._write_together(carried.values, bits)
        for op, bits in self._bits.items():
            if self._write_results(op, bits):
                ties.append((CarriedValue(op, [(op, index) for index, _ in real_operands(op)], real_results(op)), bits))
        for carried, _ in ties:
            self._join(carried)
        for value, group in self._written.items():
            if quant := self._resolve(group, value):
                self._found.stored[value] = quant
        for (op, index), group in self._joined.items():
            self._read(op, index, self._resolve(group, op.operands[index]))
        for op, bits in self._bits.items():
            self._read_operands(op, bits)
        layers = {op: bits for op, bits in self._bits.items() if isinstance(op, tfl.Affine)}
        for op in layers:
            self._make_room_for_bias(op)
        self._tie_weights()
        for op, bits in layers.items():
            self._read_bias(op, bits)
        return self._found

    # Forming the groups.

    def _carried_bits(self, carried: CarriedValue) -> int | None:
        """The width of a carried value; None if a reader would have to dequantize it at once."""
        users = (user for value in carried.values for user in value.users)
        if all(user in self._bits or user.is_terminator or user.regions or not user.results for user in users):
            return self._precision_of(carried.owner).bits
        return None

    def _write_results(self, op: Op, bits: int) -> bool:
        """Gives the results their groups. Returns whether several operands have to join those."""
        results = real_results(op)
        if isinstance(op, (tfl.BatchMatMul, tfl.Affine)) and not is_constant(op.operands[1]):
            self._group(op.operands[1], bits).leader.is_symmetric = True  # XNNPACK takes no zero point there.
        if isinstance(op, tfl.Gather) and op in self._tied_embeddings and self._kernels.signed:
            table = parameters.for_weights(op.operands[0].array)._replace(narrowed=None)  # As the layer rounds it.
            self._groups[op.operands[0], bits] = Group(bits, None, table)
        if fixed := quantized.fixed_output(op, self._kernels.storage(bits)):
            self._written[op.result] = self._groups[op.result, bits] = Group(bits, None, fixed)
        elif graph.propagates_type(op) or (
            op.name in quantized.BOUNDED_BY_INPUT and self._lacks_range(op.result, bits)
        ):
            operand = real_operands(op)[0][1]
            group = self._joined[op, real_operands(op)[0][0]] = self._group(operand, bits)
            for result in results:
                self._written[result] = self._groups[result, bits] = group
                self._source[result] = operand
                self._propagate_back(result, group.leader)
        elif results:
            self._write_together(results, bits)
            return op.name in quantized.SAME_SCALE
        return False

    def _lacks_range(self, value: Value, bits: int) -> bool:
        return self._ranges(value, bits) is None and given_type(value) is None and self._default is None

    def _propagate_back(self, later: Value, group: Group) -> None:
        """Fills in a group's range and preferred types from a later copy of its value."""
        if (given := given_type(later)) and given.storage.bits == group.bits:
            group.neighbours.append(given)
        group.range = group.range or self._ranges(later, group.bits)

    def _write_together(self, values: list[Value], bits: int) -> None:
        given = given_type(values[0]) if len(values) == 1 else None
        range = widest([self._ranges(value, bits) for value in values])
        if given and given.storage.bits != bits:
            range, given = parameters.range_of(given), None
        group = Group(bits, range, given)
        for value in values:
            self._written[value] = self._groups[value, bits] = group

    def _group(self, value: Value, bits: int) -> Group:
        """The group of a value, as an op of that many bits reads it."""
        if (value, bits) not in self._groups:
            held = (graph.quantized_source(value) or value).type.quant
            if held and held.is_per_tensor and held.storage is self._kernels.storage(bits):
                group = Group(bits, None, held)
            else:
                group = Group(bits, parameters.range_of(held) if held else self._range(value, bits))
            self._groups[value, bits] = group
        return self._groups[value, bits]

    def _range(self, value: Value, bits: int) -> Range | None:
        if (known := self._ranges(value, bits)) or (data := graph.real_constant(value)) is None:
            return known
        finite = data[np.isfinite(data)]
        return Range(float(finite.min(initial=0)), float(finite.max(initial=0)))

    def _join(self, carried: CarriedValue) -> None:
        group = self._written[carried.values[0]].leader
        is_measured = group.range is not None
        constants = []
        for op, index in carried.uses:
            value = op.operands[index]
            self._joined[op, index] = group
            if is_constant(value):
                constants.append(self._range(value, group.bits))
            elif (other := self._group(value, group.bits).leader).pinned:
                group.neighbours.append(other.pinned)
            elif other is not group and self._may_share(value, other, group):
                group.absorb(other)
        if not is_measured and (group.range or group.neighbours):
            group.range = widest([group.range, *constants, *map(parameters.range_of, group.neighbours)])

    def _may_share(self, value: Value, own: Group, wider: Group) -> bool:
        """Whether a value may join the wider group. One with other readers may not, if it would lose over a bit."""
        shared = parameters.range_of(wider.pinned) if wider.pinned else wider.range
        source: Value | None = value
        while source is not None and len(source.users) == 1:
            source = self._source.get(source)
        if source is None or own.range is None or shared is None:
            return True
        if wider.pinned and own.range.within(shared) != own.range:
            return False
        return shared.span <= 2 * own.range.span and own.range.span <= 2 * shared.span

    # Reading off the types.

    def _resolve(self, group: Group, value: Value) -> Quantization | None:
        quant = group.leader.resolve(self._kernels, self._default)
        if quant is None:
            self._found.missing.append(value)
        return quant

    def _read(self, op: Op, index: int, quant: Quantization | None) -> None:
        if quant is not None:
            self._found.read[op, index] = quant

    def _read_operands(self, op: Op, bits: int) -> None:
        if op.name in quantized.SCALE_INDEPENDENT:
            self._read(op, 0, self._found.stored.get(op.operands[0]))
            return
        if (
            op.name in quantized.LSTMS
        ):  # The types of its constants and states follow from those of its input and result.
            self._read(op, 0, self._resolve(self._group(op.operands[0], bits), op.operands[0]))
            return
        has_table = not self._kernels.has_integer(op, self._kernels.storage(bits))
        bias = quantized.bias_position(op) if isinstance(op, tfl.Affine) else None
        for index, value in real_operands(op):
            if (op, index) in self._joined or index == bias or (has_table and is_constant(value)):
                continue
            if (
                index in quantized.weight_axes(op)
                and not is_constant(value)
                and (held := graph.quantized_source(value))
            ):
                self._read(op, index, self._computed_weights_type(op, held, bits))
            elif index == 1 and (quantized.weight_axes(op) or isinstance(op, tfl.Prelu)) and is_constant(value):
                self._read(op, index, self._weights_type(op, value, bits))
            else:
                self._read(op, index, self._resolve(self._group(value, bits), value))

    def _computed_weights_type(self, op: Op, held: Value, bits: int) -> Quantization:
        quant = quant_of(held)
        takes_zero_point = not self._kernels.signed or isinstance(op, tfl.BatchMatMul)
        if quant.storage is self._kernels.storage(bits) and (takes_zero_point or not any(quant.zero_points)):
            return quant
        return parameters.symmetric(parameters.range_of(quant).peak, self._kernels.storage(bits))

    def _weights_type(self, op: Op, value: Value, bits: int) -> Quantization:
        axis = quantized.weight_axes(op).get(1)
        if not (
            isinstance(op, tfl.Affine) and self._precision_of(op).per_channel and self._kernels.has_per_channel(op)
        ):
            axis = None
        data = graph.real_constant(value)
        assert data is not None
        if (held := graph.quantized_source(value)) and (trained := self._as_trained(op, held, bits)):
            return trained
        if not self._kernels.signed:
            return parameters.from_range(data.min(), data.max(), dtypes.U8, narrow=True)
        if self._precision_of(op).weight_bits == 4 and self._takes_4_bits(op, bits):
            return parameters.for_clipped_weights(data, axis, dtypes.I4)
        quant = parameters.for_weights(data, axis)
        if (
            held
            and (given := held.type.quant)
            and axis is not None
            and not given.block_size
            and given.axis in (None, axis)
        ):
            # Each channel that can do without the zero point keeps its trained steps, and so its exact values.
            quant = quant._replace(scales=tuple(np.maximum(quant.scales, given.scales).tolist()))
        return quant

    def _takes_4_bits(self, op: Op, bits: int) -> bool:
        return isinstance(op, tfl.Affine) and self._kernels.target.takes(op.name, f"qi{bits}", "qi4")

    def _as_trained(self, op: Op, held: Value, bits: int) -> Quantization | None:
        """The type that weights were given, or one with the same steps that the kernel takes."""
        quant = quant_of(held)
        if quant.block_size or quant.axis not in (None, quantized.weight_axes(op).get(1)):
            return None
        if quant.axis is not None and isinstance(op, tfl.FullyConnected) and not self._kernels.has_per_channel(op):
            return None
        if not self._kernels.signed or not any(quant.zero_points):
            return quant if quant.storage.bits <= 8 else None
        centred = parameters.symmetric(1, axis=quant.axis)._replace(
            scales=quant.scales, zero_points=(0,) * len(quant.scales)
        )
        real = quant.dequantize(held.array)
        if np.array_equal(centred.dequantize(centred.quantize(real)), real):
            return centred
        takes_zero_point = quant.is_per_tensor and bits == 8 and not isinstance(op, tfl.Filtering)
        return parameters.with_signedness(quant, signed=True) if takes_zero_point else None

    def _factor_types(self, op: tfl.Affine) -> tuple[Quantization, Quantization] | None:
        """The types of the layer's input and weights; None if it has no bias to quantize by them."""
        read = self._found.read
        x, weights = read.get((op, 2 if isinstance(op, tfl.TransposedConvolution) else 0)), read.get((op, 1))
        if op.bias is None or x is None or weights is None or weights.axis not in (None, op.output_axis):
            return None
        return x, weights

    def _make_room_for_bias(self, op: tfl.Affine) -> None:
        types, data = self._factor_types(op), None if op.bias is None else graph.real_constant(op.bias)
        if types is not None and data is not None and is_weight(op.filter):
            self._found.read[op, 1] = parameters.with_room_for_bias(types[1], types[0], data)

    def _tie_weights(self) -> None:
        """Layers that share weights take the largest of their steps, so that they get the same integers."""
        read = self._found.read
        for uses in graph.tied_weights(self._root).values():
            by_axis = defaultdict(list)
            for op, index in uses:
                if isinstance(op, tfl.Affine) and (op, index) in read and not any(read[op, index].zero_points):
                    by_axis[read[op, index].axis, read[op, index].storage].append((op, index))
            for alike in by_axis.values():
                scales = tuple(np.max([read[use].scales for use in alike], 0).tolist())
                read |= {use: read[use]._replace(scales=scales) for use in alike}

    def _read_bias(self, op: tfl.Affine, bits: int) -> None:
        types = self._factor_types(op)
        if types is not None and op.bias is not None and (is_constant(op.bias) or not graph.quantized_source(op.bias)):
            bias = parameters.for_bias(*types, quantized.BIAS_STORAGE[bits])
            self._found.read[op, quantized.bias_position(op)] = bias
