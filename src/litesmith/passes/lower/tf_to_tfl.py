"""The passes that lower tf to tfl."""

from litesmith.dialects import tf, tfl
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import (
    ConstantOp,
    Declared,
    Module,
    Op,
    Outcome,
    Patterns,
    Skip,
    define_pass,
    dtypes,
    op_class,
    rewrite,
)
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.composites import COMPOSITES, INFERENCE_ONLY
from litesmith.passes.lower.convolutions import CONVOLUTIONS, PREPARE_CONVOLUTIONS, lower_convolution
from litesmith.passes.lower.dilation import DILATION
from litesmith.passes.lower.direct_lowering import DIRECT_LOWERINGS, SUMS
from litesmith.passes.lower.einsum import EINSUM
from litesmith.passes.lower.fake_quant import LOWER_FAKE_QUANT, fake_quant_as_arithmetic
from litesmith.passes.lower.hints import HINTS, UNWRAPPING
from litesmith.passes.lower.hlo import lower_xla_ops
from litesmith.passes.lower.normalization import NORMALIZATION, batch_norm_as_arithmetic
from litesmith.passes.lower.slices import SLICES, expand_slice_masks
from litesmith.passes.matching import is_weight
from litesmith.passes.optimize.activations import GELU
from litesmith.passes.optimize.rounded_weights import REARRANGING_ROUNDED_WEIGHTS, ROUNDING_LAST
from litesmith.targets import Target, find_target


def _unless_it_cannot_fold(op: Op, made: list[Op]) -> Skip | None:
    """A batch norm is expanded early to fold into its layer. The others are expanded when they are lowered."""
    is_plain = op.operands[0].dtype is op.operands[1].dtype and not any(result.users for result in op.results[1:])
    return None if is_plain else Skip("it casts its input, or its statistics are read")


def _unless_it_takes_more_ops(op: Op, made: list[Op]) -> Skip | None:
    """The new axes of a dynamic tensor take an op each. That can wait, as its sizes may yet become known."""
    count = sum(isinstance(each, tf.ExpandDims) for each in made)
    return Skip("its new axes would take several ops") if count > 1 and not op.result.type.is_static else None


_EXPANSIONS = SLICES + PREPARE_CONVOLUTIONS + NORMALIZATION + EINSUM + LOWER_FAKE_QUANT
# Fake quantization is expanded to arithmetic last, because folding may still make its range constant.
PREPARATION = (
    CANONICAL
    + DILATION
    + GELU
    + _EXPANSIONS.without(fake_quant_as_arithmetic, batch_norm_as_arithmetic, expand_slice_masks)
    + SLICES.only(expand_slice_masks).unless(_unless_it_takes_more_ops)
    + NORMALIZATION.only(batch_norm_as_arithmetic).unless(_unless_it_cannot_fold)
    + REARRANGING_ROUNDED_WEIGHTS
    + UNWRAPPING
)
_LOWERINGS = _EXPANSIONS + SUMS + COMPOSITES + CONVOLUTIONS + DIRECT_LOWERINGS + HINTS
LEGALIZATION = CANONICAL + _LOWERINGS


@define_pass("tf-drop-assertions")
def drop_assertions(module: Module) -> None:
    """Removes assertions and prints, and the ops that only they use."""
    if any(isinstance(op, tf.Resultless) for op in module.walk()):
        rewrite(module, INFERENCE_ONLY, folding=False)


@define_pass("tf-einsum")
def lower_einsum(module: Module) -> None:
    """Expands Einsum into transposes, reshapes, sums and a matrix product."""
    if any(isinstance(op, tf.Einsum) for op in module.walk()):
        rewrite(module, EINSUM)


@define_pass("tfl-prepare-tf")
def prepare_tf(
    module: Module,
    *,
    unfold_batchmatmul: bool = False,
    allow_bf16_and_f16_type_legalization: bool = False,
    use_fake_quant_num_bits: bool = False,
    lower_convolutions: bool = True,
) -> None:
    """Finds dilated convolutions and GELU, expands batch norm and Einsum, and lowers convolutions.

    `unfold_batchmatmul` and `use_fake_quant_num_bits` are accepted for compatibility and ignored.
    """
    lower_xla_ops(module)
    rewrite(module, INFERENCE_ONLY + PREPARATION)
    if lower_convolutions:
        rewrite(module, CANONICAL + ROUNDING_LAST + _early_lowerings(allow_bf16_and_f16_type_legalization))


def _early_lowerings(takes_halves: bool) -> Patterns:
    """The lowerings that upstream has in -tfl-prepare-tf. A conversion makes them with all the others."""
    from litesmith.passes.lower.decompose.rules import DECOMPOSITIONS

    of_weights, of_others = Patterns(tfl.TflBuilder), Patterns(tf.TfBuilder)

    @of_others.on(tf.Conv2D, tf.DepthwiseConv2dNative)
    def lower_plain_convolution(op: tf.Convolution, b: TensorBuilder) -> Outcome:
        if op.channels_first or not isinstance(op.x.shape[-1], int):
            return Skip("a layout pass or shape inference may have to go first")
        return lower_convolution(op, b) if op.x.dtype is dtypes.F32 or takes_halves else None

    @of_weights.on(tf.Conv2D, tf.DepthwiseConv2dNative)
    def lower_convolution_with_its_weights(op: tf.Convolution, b: TensorBuilder) -> Outcome:
        return lower_plain_convolution(op, b) if is_weight(op.filter) else None

    kinds = map(op_class, ("tf.BatchNormWithGlobalNormalization", "tf.TensorScatterAdd"))
    decompositions = dict.fromkeys(pattern for kind in kinds for pattern in DECOMPOSITIONS.for_root(kind))
    return of_weights + of_others + Patterns(patterns=decompositions)


@define_pass("tfl-legalize-tf")
def legalize_tf(
    module: Module,
    *,
    run_tfl_runtime_verification: bool = True,
    preserve_assert_op: bool = False,
    explain: bool = False,
    long_tail: bool = True,
) -> None:
    """Lowers tf ops to tfl. `run_tfl_runtime_verification` is ignored: run -tfl-runtime-verify for that check.

    With `explain`, each op that remains is marked with the reason. Without `long_tail`, -tfl-decompose-tf is not run.
    """
    if long_tail:
        decompose(module)
    done = rewrite(module, LEGALIZATION if preserve_assert_op else INFERENCE_ONLY + LEGALIZATION)
    if explain and any(op.block is not None and op.dialect == "tf" for op in done.skipped):
        # Ask the lowerings alone: why an op was not simplified does not tell the user why it was not lowered.
        for op, reason in rewrite(module, _LOWERINGS, folding=False).skipped.items():
            if op.dialect == "tf":
                op.attrs[REFUSAL] = reason


@define_pass("tfl-decompose-tf")
def decompose(module: Module, *, target: Target | str = "litert", unroll: bool = False) -> None:
    """Lowers the rarer tf ops, and all arithmetic on complex numbers, to what builtin ops can compute.

    Some become loops. With `unroll`, those whose number of steps is known are unrolled.
    """
    if not any(map(_needs_decomposition, module.walk())):
        return  # Most models end here, without having loaded the rules.
    from litesmith.passes.lower.decompose import builtins, rules

    rewrite(module, rules.DECOMPOSITIONS)
    # The builtins come second, because decompositions create some of their ops and match through others.
    done = rewrite(module, rules.DECOMPOSITIONS + builtins.patterns_for(find_target(target)))
    rewrite(module, builtins.LAST)
    if unroll:
        from litesmith.passes.optimize.rnn.unroll import unroll_counted_loops

        while unroll_counted_loops(module):
            rewrite(module, Patterns())  # Folding makes the steps of inner loops constants.
    for op, reason in done.skipped.items():
        if op.block is not None and _needs_decomposition(op):
            op.attrs[REFUSAL] = reason


def _needs_decomposition(op: Op) -> bool:
    """Whether `op` is a tf op on tensors that has complex operands, or that no lowering of this module handles."""
    if op.dialect != "tf" or op.regions or isinstance(op, (Declared, tf.Resultless)):
        return False
    kinds = {value.dtype.kind for value in (*op.operands[:1], *op.results[:1])}
    is_handled = _LOWERINGS.for_root(type(op)) or isinstance(op, (ConstantOp, tf.PassThrough, tf.IdentityN))
    return "complex" in kinds or not (is_handled or kinds & {"resource", "variant"})
