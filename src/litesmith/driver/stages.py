"""The passes of a conversion, with the reasons for their order."""

from __future__ import annotations

from litesmith.driver.options import Options
from litesmith.ir import Pass
from litesmith.passes.canonicalize.control.calls import inline
from litesmith.passes.canonicalize.control.functional import functional_to_regions
from litesmith.passes.canonicalize.cse import cse
from litesmith.passes.canonicalize.executor import to_functional
from litesmith.passes.canonicalize.simplify import simplify
from litesmith.passes.canonicalize.state.freeze import freeze_variables
from litesmith.passes.legalize.blockers import runtime_verify
from litesmith.passes.legalize.stages import fit_kernels, substitute_ops
from litesmith.passes.lower.aten import legalize_aten
from litesmith.passes.lower.control import legalize_control_flow_and_state, simplify_control_flow
from litesmith.passes.lower.hlo import legalize_hlo, lower_composites
from litesmith.passes.lower.onnx import legalize_onnx
from litesmith.passes.lower.precision import compute_in_float32
from litesmith.passes.lower.stubs import replace_stubs
from litesmith.passes.lower.tf_to_tfl import decompose, drop_assertions, legalize_tf, lower_einsum, prepare_tf
from litesmith.passes.optimize import speed
from litesmith.passes.optimize.fusion import Rounding
from litesmith.passes.optimize.pricing import Timer
from litesmith.passes.optimize.rounds import optimize
from litesmith.passes.optimize.shared_constants import keeping_constants_shared
from litesmith.quantize.serving.to_lite import (
    close_quantized_ops,
    compose_quantized_types,
    fuse_declared_quantization,
    open_quantized_ops,
)
from litesmith.targets import Target, find_target


def to_tf(options: Options) -> list[Pass]:
    """From a model as imported to one flat, simplified function of tf ops for each signature."""
    from litesmith.passes.optimize.layout.assignment import optimize_layout

    # TensorFlow has no channels-first kernels for CPUs.
    return [*flatten(options), optimize_layout.with_options(force_data_format="NHWC"), simplify]


def to_stablehlo(options: Options) -> list[Pass]:
    """From a model as imported to one function of StableHLO ops for each signature."""
    from litesmith.passes.to_hlo.lowering import lower_to_stablehlo, name_main, verify_stablehlo

    return [
        *flatten(options),
        simplify_control_flow.with_options(unroll=options.unroll_loops),
        lower_to_stablehlo.with_options(explain=True),
        cse,
        name_main,
        verify_stablehlo,
    ]


def to_tfl(options: Options, *, from_quantized: bool = False, timer: Timer | None = None) -> list[Pass]:
    """From a model as imported to fused, float tfl ops that the target runs."""
    target = find_target(options.target)
    if target.npu is not None and options.quantize is not None:
        target = target._replace(npu=target.before_quantization().npu)
    # Without a mode there is a recipe, which may ask for integers in any layer.
    mode = "none" if options.quantize is None else options.quantize.mode or "auto"
    unroll = options.unroll_loops or not target.has("tfl.while") or target.npu is not None
    integer_only = options.quantize is not None and options.quantize.integer_only
    rewrites = [
        optimize.with_options(rounding=_rounding(options)),
        *[close_quantized_ops] * from_quantized,  # The source has ops for `open_quantized_ops`.
        fuse_declared_quantization.with_options(target=target),
        *(each.with_options(target=target, mode=mode, timer=timer) for each in speed.PASSES),
    ]
    return [
        lower_composites,  # Inlining would dissolve these, and the calls that the next pass reads.
        *[compose_quantized_types] * from_quantized,
        *flatten(options),
        open_quantized_ops,
        legalize_hlo.with_options(explain=True),  # Again, for the ops that were quantized.
        compute_in_float32,
        lower_einsum,  # It reads dynamic sizes, so it goes before the pass that shares those.
        simplify_control_flow.with_options(unroll=unroll),
        prepare_tf.with_options(lower_convolutions=False),  # Lowering would break up dilated convolutions and GELU.
        decompose.with_options(target=target, unroll=unroll),  # It may make loops.
        legalize_control_flow_and_state,
        legalize_tf.with_options(explain=True, long_tail=False),
        cse,
        # Quantized weights have their scales along one axis, so a transposed reader could not share them.
        *keeping_constants_shared(rewrites, may_transpose=options.quantize is None and target.has("tfl.batch_matmul")),
        # Nothing that simplifies may follow: it would undo the reshapes and casts that the kernels need.
        fit_kernels.with_options(target=target),
        speed.speed_up_loops.with_options(target=target, fuse_lstm=options.quantize is None, keep_lstms=integer_only),
        *(
            _legalize_for(target.before_quantization(), options, is_final=False)
            if options.quantize
            else after_quantization(options)
        ),
    ]


def _rounding(options: Options) -> Rounding:
    if (quantize := options.quantize) is None:
        return "none"
    return "uncalibrated" if quantize.calibration is None and quantize.statistics is None else "calibrated"


def after_quantization(options: Options) -> list[Pass]:
    """The last passes, on the ops that will be written."""
    target = find_target(options.target)
    passes = _legalize_for(target, options)
    if target.npu is not None:  # Its compiler orders the ops and plans their memory.
        from litesmith.passes.optimize.npu import speed_up_for_npu

        passes.append(speed_up_for_npu.with_options(target=target))
    elif target.static_arena:
        from litesmith.passes.schedule.flattening import drop_flattening
        from litesmith.passes.schedule.order import order_for_memory

        passes += [drop_flattening, order_for_memory]
    elif target.xnnpack and options.quantize is not None:
        from litesmith.passes.optimize.integer_kernels import speed_up_integers

        passes.append(speed_up_integers.with_options(target=target))
    if options.sparse:
        from litesmith.passes.optimize.sparsity import sparsify

        passes.append(sparsify.with_options(target=target))
    return passes


def _legalize_for(target: Target, options: Options, *, is_final: bool = True) -> list[Pass]:
    passes = [substitute_ops]
    if options.allow_flex or options.allow_custom:
        from litesmith.passes.legalize.foreign import keep_as_custom, keep_as_flex

        passes += [keep_as_flex] * options.allow_flex + [keep_as_custom] * options.allow_custom
    verify = runtime_verify.with_options(is_final=is_final)
    return [each.with_options(target=target) for each in (*passes, verify)]


def flatten(options: Options) -> list[Pass]:
    # Variables freeze before folding, which needs weights as constants.
    passes = [
        to_functional,
        replace_stubs,
        functional_to_regions,
        legalize_aten.with_options(explain=True),  # It lowers layers to onnx ops.
        legalize_onnx.with_options(explain=True, keep_integers=options.is_for_litert),
        legalize_hlo.with_options(explain=True),
        inline,
        drop_assertions,
        freeze_variables,
        simplify,
    ]
    if options.space_to_depth:
        from litesmith.passes.optimize.layout.space_to_depth import space_to_depth

        passes.append(space_to_depth)
    return passes
