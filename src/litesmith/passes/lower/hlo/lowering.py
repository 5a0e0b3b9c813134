"""The steps of the lowering, in order."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.common.control import Branching, Loop
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.xla import deserialize_calls, serialize_calls
from litesmith.ir import CallOp, Module, Op, Outcome, Patterns, Skip, define_pass, rewrite
from litesmith.ir.inference import infer_block
from litesmith.ir.rewrite import Pattern
from litesmith.passes.canonicalize.control.calls import inline
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.hlo import idioms, indexing, products  # noqa: F401 - these load every rule
from litesmith.passes.lower.hlo.assertions import drop_shape_assertions
from litesmith.passes.lower.hlo.attributes import unknown_attributes
from litesmith.passes.lower.hlo.rules import RULES


def lower(module: Module, explain: bool) -> None:
    deserialize_calls(module)
    rewrite(module, idioms.COMPOSITES, folding=False)
    if any(isinstance(op, CallOp) for op in module.walk()):
        inline(module)
    drop_shape_assertions(module)
    # Folding would materialize each broadcast bias, which could then no longer be fused.
    rewrite(module, _guarded(idioms.RULES), folding=False)
    infer_block(module.body)
    skipped = rewrite(module, _guarded(RULES), folding=False).skipped
    if explain:
        for op, reason in skipped.items():
            op.attrs[REFUSAL] = reason


def _guarded(rules: Patterns) -> Patterns:
    """The rules, restricted to unquantized ops with known attributes that are outside any reduction's region."""

    def guard(pattern: Pattern) -> Pattern:
        def rule(op: Op, b: TfBuilder) -> Outcome:
            if isinstance(op.parent, hlo.HloOp) and not isinstance(op.parent, (Loop, Branching)):
                return None
            if any(value.type.quant for value in (*op.operands, *op.results)):
                return Skip("its types are quantized")
            if unknown := unknown_attributes(op):
                return Skip(f"litesmith does not know its attribute '{unknown[0]}'")
            return pattern.rule(op, b)

        rule.__name__ = pattern.name
        return pattern._replace(rule=rule)

    return Patterns(TfBuilder, map(guard, rules.patterns))


@define_pass("tf-xla-call-module-serialization")
def serialize_xla_calls(module: Module) -> None:
    """Moves the functions that each XlaCallModule calls into it, as bytecode."""
    serialize_calls(module)
