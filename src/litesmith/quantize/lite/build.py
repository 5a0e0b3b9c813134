"""Makes the quantized module that a recipe describes."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from litesmith.dialects import tfl
from litesmith.dialects.tfl.base import is_state
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.errors import ConversionError
from litesmith.ir import Module, Op
from litesmith.quantize.lite import finish, weights
from litesmith.quantize.lite.annotate import annotate, make_signed
from litesmith.quantize.lite.assign import Assignment, assign_types
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.features import standardize_features
from litesmith.quantize.lite.fuse import fuse
from litesmith.quantize.lite.graph import is_real
from litesmith.quantize.lite.lstm import fuse_integer_lstms
from litesmith.quantize.lite.plan import plan_precisions
from litesmith.quantize.lite.ranges import FinalRanges
from litesmith.quantize.lite.repair.equalize import equalize
from litesmith.quantize.lite.repair.forms import use_robust_forms
from litesmith.quantize.lite.repair.masks import shrink_masks
from litesmith.quantize.lite.repair.rounding import refine_weights
from litesmith.quantize.options import REPAIRS, QuantizeOptions, Repair
from litesmith.quantize.parameters import Range
from litesmith.quantize.recipe import Recipe
from litesmith.targets.operands import arithmetic_of
from litesmith.targets.quantized import Kernels


class QuantizationPlan(NamedTuple):
    """A repaired float graph, and the types that its tensors are to get."""

    model: CalibratedModule
    assignment: Assignment
    applied: set[Repair]
    reasons: dict[str, str]  # Why layers stay in float.


class QuantizedModule(NamedTuple):
    """A finished module. Its `recipe` lists only the repairs that changed something, and builds it again."""

    module: Module
    recipe: Recipe
    layers: dict[Op, str]
    reasons: dict[str, str]  # Why layers stay in float.

    def compute_ops(self) -> list[Op]:
        """The ops that work on real numbers, other than by converting them or passing them to a region."""
        return [
            op
            for op in self.module.walk()
            if op.operands
            and not (op.is_terminator or op.regions or isinstance(op, (Quantize, Dequantize, tfl.Cast, tfl.ShapeOf)))
            and not any(map(is_state, op.results))
            and any(is_real(value) or value.type.quant for value in (*op.operands, *op.results))
        ]

    def float_ops(self, default_reason: str = "") -> dict[Op, str]:
        """The ops that were meant to be integer and are not, with the reasons. With a default, all that are not."""
        ops = [op for op in self.compute_ops() if op in self.layers and arithmetic_of(op) in ("float", "dynamic")]
        return {op: reason for op in ops if (reason := self.reasons.get(self.layers[op], default_reason))}

    def is_unchanged(self) -> bool:
        """Whether no op reads or computes anything in fewer bits. Conversions of inputs and outputs do not count."""
        if any(isinstance(op, Dequantize) and op.x.constant is not None for op in self.module.walk()):
            return False
        return not any(value.type.quant for op in self.compute_ops() for value in (*op.operands, *op.results))


class CandidateBuilder(NamedTuple):
    """Builds the candidates of one conversion, each from a copy of the calibrated module."""

    model: CalibratedModule
    kernels: Kernels
    options: QuantizeOptions

    @property
    def avoids_float(self) -> bool:
        """Whether every op that can be integer has to be. A float op would leave an NPU for the CPU."""
        return self.options.integer_only or self.kernels.target.npu is not None

    def plan(self, recipe: Recipe, *, rewrites_norms: bool = True) -> QuantizationPlan:
        """Applies the recipe's repairs to the float graph, and assigns types to its tensors."""
        model, repairs, options = self.model.copy(), recipe.repairs or (), self.options
        applied: set[Repair] = set()
        if recipe.default.bits:
            make_signed(model.module)
        if "masks" in repairs and recipe.default.bits and shrink_masks(model):
            applied.add("masks")
        has_wide_inputs = options.io_types[0] not in ("int8", "uint8")
        standardize_features(model, recipe.default, has_wide_inputs=has_wide_inputs)
        reasons = plan_precisions(
            model, recipe, self.kernels, integer_only=self.avoids_float, has_wide_inputs=has_wide_inputs
        )
        fuse_integer_lstms(model, self.kernels, integer_only=options.integer_only)
        if "forms" in repairs and use_robust_forms(model, self.kernels, of_norms=rewrites_norms):
            applied.add("forms")
        if "equalize" in repairs and equalize(model):
            applied.add("equalize")
        ranges = FinalRanges(model, repairs)
        default = options.default_range and Range(*options.default_range)
        assignment = assign_types(model.module, model.precision, ranges, self.kernels, default)
        is_trained = any(isinstance(op, Quantize) for op in model.module.walk())
        if assignment.missing and not model.statistics and (options.integer_only or not is_trained):
            value = assignment.missing[0]
            raise ConversionError(
                f"{len(set(assignment.missing))} tensors have no range to quantize them by, such as '{value.name}'",
                at=value.producer.location if value.producer else None,
                hint="add --calibration with some real inputs, or --default-range MIN,MAX to try the model out",
            )
        for value in assignment.missing:
            unreached = (model.layers[op] for op in (value.producer, *value.users) if op in model.layers and op)
            reasons |= dict.fromkeys(
                unreached, "no calibration sample reached it" if model.statistics else "training gave it no range"
            )
        return QuantizationPlan(model, assignment, applied | ranges.applied, reasons)

    def build(self, recipe: Recipe) -> QuantizedModule:
        model, assignment, applied, reasons = self.plan(recipe)
        module, repairs = model.module, recipe.repairs or ()
        stored = weights.choose_weight_types(module, model.precision, self.kernels)
        applied |= refine_weights(model, assignment.read | stored, repairs)
        weights.store_scales_apart(stored, self.kernels)
        weights.store_as_halves(module, model.precision)
        annotate(module, assignment._replace(read=assignment.read | stored))
        fuse(module, model.precision, self.kernels)
        finish.remove_leftovers(module)
        inputs, outputs = (finish.IO_TYPES[name] for name in self.options.io_types)
        finish.set_io_types(module, inputs, outputs, model.range)
        return QuantizedModule(module, recipe._replace(repairs=in_order(applied)), model.layers, reasons)


def in_order(repairs: Collection[Repair]) -> tuple[Repair, ...]:
    return tuple(repair for repair in REPAIRS if repair in repairs)
