"""The passes that lower tf to tfl."""

from litesmith.ir import Module, define_pass, rewrite
from litesmith.ops import tf
from litesmith.passes.fake_quant import LOWER_FAKE_QUANT
from litesmith.passes.lower.composites import COMPOSITES, INFERENCE_ONLY
from litesmith.passes.lower.convolutions import CONVOLUTIONS, PREPARE_CONVOLUTIONS
from litesmith.passes.lower.dilation import DILATION
from litesmith.passes.lower.einsum import EINSUM
from litesmith.passes.lower.normalization import NORMALIZATION
from litesmith.passes.lower.twins import TWINS
from litesmith.passes.optimize.activations import GELU
from litesmith.passes.simplify import CANONICAL

REFUSAL = "litesmith.refusal"
"""The attribute that says why an op was not lowered."""

_SPELLED_OUT = PREPARE_CONVOLUTIONS + NORMALIZATION + EINSUM + LOWER_FAKE_QUANT
PREPARATION = CANONICAL + DILATION + GELU + _SPELLED_OUT
LEGALIZATION = CANONICAL + _SPELLED_OUT + COMPOSITES + CONVOLUTIONS + TWINS


@define_pass("tf-drop-assertions")
def drop_assertions(module: Module) -> None:
    """Removes assertions and prints, with whatever only they need."""
    if any(isinstance(op, tf.Resultless) for op in module.walk()):
        rewrite(module, INFERENCE_ONLY, folding=False)


@define_pass("tfl-identify-dilated-conv")
def identify_dilated_convolutions(module: Module) -> None:
    """Makes one dilated convolution of one between SpaceToBatchND and BatchToSpaceND."""
    rewrite(module, DILATION)


@define_pass("tf-einsum")
def lower_einsum(module: Module) -> None:
    """Spells Einsum as transposes, reshapes, sums and a matrix product."""
    rewrite(module, EINSUM)


@define_pass("tfl-prepare-tf")
def prepare_tf(
    module: Module,
    *,
    unfold_batchmatmul: bool = False,
    allow_bf16_and_f16_type_legalization: bool = False,
    use_fake_quant_num_bits: bool = False,
) -> None:
    """Finds dilated convolutions and GELU, and takes batch norm and Einsum apart.

    The options are upstream's, and change nothing: BATCH_MATMUL is a builtin, and every float type is lowered.
    """
    rewrite(module, INFERENCE_ONLY + PREPARATION)


@define_pass("tfl-legalize-tf")
def legalize_tf(
    module: Module,
    *,
    run_tfl_runtime_verification: bool = True,
    preserve_assert_op: bool = False,
    explain: bool = False,
) -> None:
    """Lowers tf ops to tfl. What kernels accept is left to -tfl-runtime-verify, whatever the first option says.

    With `explain`, an op that stays is marked with the reason.
    """
    done = rewrite(module, LEGALIZATION if preserve_assert_op else INFERENCE_ONLY + LEGALIZATION)
    for op, reason in done.skipped.items() if explain else ():
        if op.block is not None and op.dialect == "tf":
            op.attrs[REFUSAL] = reason
