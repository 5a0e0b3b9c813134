"""The passes of a conversion, with the reasons for their order."""

from __future__ import annotations

from litesmith.ir import Pass
from litesmith.passes.control.calls import inline
from litesmith.passes.control.forms import functional_to_regions
from litesmith.passes.lower.stages import legalize_tf, prepare_tf
from litesmith.passes.optimize.rounds import optimize
from litesmith.passes.simplify import cse, simplify
from litesmith.passes.state.freeze import freeze_variables
from litesmith.passes.target.verify import runtime_verify
from litesmith.pipeline.options import Options


def to_tf(options: Options) -> list[Pass]:
    """From a model as imported to one flat, simplified function of tf ops for each signature."""
    return [
        functional_to_regions,
        inline,
        freeze_variables,  # Before folding, which needs weights as constants.
        simplify,
    ]


def to_tfl(options: Options) -> list[Pass]:
    """From a model as imported to fused, float tfl ops that the target runs."""
    return [
        *to_tf(options),
        prepare_tf,  # Lowering would break up dilated convolutions and GELU.
        legalize_tf.with_options(explain=True),
        cse,
        optimize,
        *after_quantization(options),
    ]


def after_quantization(options: Options) -> list[Pass]:
    return [runtime_verify.with_options(target=options.target)]
