"""The passes that lower tf to StableHLO."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.fake_quant import SimulatedQuantization
from litesmith.errors import ConversionError, Problem
from litesmith.ir import CallOp, ConstantOp, Module, Op, Outcome, Patterns, Skip, Value, define_pass, rewrite
from litesmith.ir.rewrite import Pattern
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.composites import COMPOSITES, INFERENCE_ONLY
from litesmith.passes.lower.decompose.rules import DECOMPOSITIONS
from litesmith.passes.lower.einsum import EINSUM
from litesmith.passes.lower.fake_quant import (
    LOWER_FAKE_QUANT,
    fake_quant_as_arithmetic,
    quantize_and_dequantize_as_arithmetic,
)
from litesmith.passes.lower.hlo.xla_ops import XLA_OPS
from litesmith.passes.lower.slices import SLICES, expand_slice_masks
from litesmith.passes.to_hlo import control, elementwise, indexing, layers, movement, reductions  # noqa: F401 - rules
from litesmith.passes.to_hlo.builder import RULES
from litesmith.passes.to_hlo.feeds import chain_tokens

_ARITHMETIC = LOWER_FAKE_QUANT.only(fake_quant_as_arithmetic, quantize_and_dequantize_as_arithmetic)
# An op with no rule of its own takes the way that it takes to tfl, through simpler tf ops.
_TO_SIMPLER_OPS = (
    SLICES.only(expand_slice_masks)
    + EINSUM
    + XLA_OPS
    + COMPOSITES
    + DECOMPOSITIONS
    + Patterns(patterns=(pattern._replace(builder=TfBuilder) for pattern in _ARITHMETIC.patterns))
)


@define_pass("tf-stablehlo")
def lower_to_stablehlo(
    module: Module, *, skip_quantization_ops: bool = False, skip_partitioned_calls: bool = False, explain: bool = False
) -> None:
    """Lowers tf ops to StableHLO. With `explain`, each op that remains is marked with the reason."""

    def is_wanted(op: Op) -> bool:
        is_kept = skip_partitioned_calls if isinstance(op, CallOp) else False
        return op.dialect == "tf" and not (is_kept or (skip_quantization_ops and isinstance(op, SimulatedQuantization)))

    def guarded(pattern: Pattern) -> Pattern:
        def rule(op: Op, b: TfBuilder) -> Outcome:
            if not is_wanted(op):
                return None
            return _why_not(op) or pattern.rule(op, b)

        rule.__name__ = pattern.name
        return pattern._replace(rule=rule)

    # Folding would materialize each broadcast of a constant.
    rules = INFERENCE_ONLY + Patterns(patterns=map(guarded, (RULES + _TO_SIMPLER_OPS).patterns))
    skipped = rewrite(module, rules, folding=False).skipped
    chain_tokens(module)
    constants: dict[Hashable, Value] = {}
    for op in module.walk():
        if isinstance(op, ConstantOp) and not isinstance(op, hlo.HloOp) and op.result.constant and not _why_not(op):
            if (key := (op.block, op.value.key())) not in constants:
                constants[key] = hlo.HloBuilder.before(op).constant(op.value)
            replace_op(op, [constants[key]])
        elif explain and op in skipped:
            op.attrs[REFUSAL] = skipped[op]


def _why_not(op: Op) -> Skip | None:
    for value in (*op.operands, *op.results):
        if value.users and (not value.dtype.bits or value.type.quant):
            return Skip(f"StableHLO has no {value.type}")
    return Skip("the rank of an operand is not known") if any(x.type.dims is None for x in op.operands) else None


@define_pass("stablehlo-name-main")
def name_main(module: Module) -> None:
    """Calls the first signature's function `main`, which is the one that XLA compiles. The signature keeps its key."""
    if module.entries and module.function("main") is None:
        entry = module.entries[0]
        entry.export_as(entry.signature_key, entry.input_names, entry.output_names)
        entry.attrs["sym_name"] = "main"


@define_pass("stablehlo-verify")
def verify_stablehlo(module: Module) -> None:
    """Reports, all at once, the ops that are not StableHLO."""
    problems = []
    for op in module.walk():
        if op.dialect not in ("stablehlo", "chlo", "func") and not op.is_terminator:
            source, reason = op.location.source_op or op.source_name, op.attrs.get(REFUSAL)
            message = f"{source} cannot be converted: {reason}" if reason else f"{source} has no form in StableHLO"
            hint = "compute it outside the model, and cut the graph there with --input or --output"
            problems.append(Problem(message, op.location, hint))
    if problems:
        raise ConversionError(problems)
