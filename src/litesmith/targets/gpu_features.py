"""Ways to use an op that LiteRT's GPU delegates reject, or take and compute wrongly. `features.py` lists them.

The delegates store every tensor as [batch, height, width, channels], with the channels in groups of four. A tensor of
lower rank is [batch], [batch, channels] or [batch, width, channels], which is not how NumPy aligns axes. Many of the
faults come from that.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.quantization import Dequantize
from litesmith.ir import Op, Value, dims
from litesmith.ir.dtypes import BOOL, F16
from litesmith.ir.types import NONE
from litesmith.targets.operands import is_grouped, sets_option

RANK = 4
CHANNEL_GROUP = 4


def is_constant(value: Value) -> bool:
    """Whether a delegate sees a constant. It reads float16 weights directly, and not through their DEQUANTIZE."""
    widening = value.made_by(Dequantize)
    return (widening.operands[0] if widening and widening.operands[0].dtype is F16 else value).constant is not None


def unreshaped(value: Value) -> Value:
    """The value before any reshapes. A delegate removes those that leave its own layout as it is."""
    while (reshape := value.made_by(common.Reshaping)) is not None:
        value = reshape.operands[0]
    return value


def _has_implicit_axes(op: Op) -> bool:
    """Whether an operand would line up with the wrong axes of the result. Float constants are read as NumPy would."""
    rank = op.result.rank

    def is_misread(value: Value) -> bool:
        if not is_constant(value) or (value.type.size != 1 and not (value.dtype.is_float or value.type.quant)):
            return value.rank != rank
        has_batch = value.rank == rank and value.shape[:1] != (1,)
        return value.type.size != 1 and rank < RANK and (has_batch or rank == 1)

    return any(map(is_misread, op.operands))


def _has_batched_constant(op: Op) -> bool:
    return any(is_constant(value) and value.rank == RANK and value.shape[0] != 1 for value in op.operands)


def _has_batch_from_constant(op: Op) -> bool:
    return _has_batched_constant(op) and all(is_constant(x) or x.shape[:1] == (1,) for x in op.operands)


def _has_channels_from_constant(op: Op) -> bool:
    """Whether a row of constants widens one channel. Folded into a neighbouring convolution, it no longer would."""
    has_row = any(is_constant(x) and x.rank and x.shape[-1] == x.type.size != 1 for x in op.operands)
    is_real = op.result.dtype.is_float or op.result.type.quant is not None
    return is_real and has_row and any(x.shape[-1:] == (1,) for x in op.operands)


def _has_integer_constant_first(op: Op) -> bool:
    x = op.operands[0]
    return x.constant is not None and x.dtype.is_integer and not x.type.quant and x.type.size != 1


def _has_broadcast_branch(op: Op) -> bool:
    return any(x.shape != op.result.shape and not (x.rank <= 1 and x.type.size == 1) for x in op.operands[1:])


def _has_other_readers(comparison: Op) -> bool:
    """Whether the booleans go anywhere but into one op that makes floats of them."""
    readers = list(comparison.result.users)
    return len(readers) > 1 or any(not isinstance(r, (tfl.Cast, tfl.SelectV2)) for r in readers)


def _may_have_negative_base(op: Op) -> bool:
    """Whether a negative base could have a power, which it has only for a whole exponent."""
    base, exponent = op.operands
    if exponent.is_known and (exponent.array != np.round(exponent.array)).all():
        return False
    return not (base.is_known and (base.array > 0).all())


def _has_irregular_slopes(op: Op) -> bool:
    x, slopes = op.operands
    if not is_constant(slopes) or x.rank < 2:
        return True
    is_per_channel = slopes.shape[-1:] == x.shape[-1:] == (slopes.type.size,)
    return not (is_per_channel or (x.rank == RANK and x.shape == (1, *slopes.shape)))


def _regroups_rows(op: Op) -> bool:
    x = op.operands[0]
    return x.rank < 2 or x.shape[:-1] != op.result.shape[:-1]


def _has_computed_bias(op: Op) -> bool:
    return isinstance(op, tfl.Affine) and op.bias is not None and not is_constant(op.bias)


def is_padded(value: Value) -> bool:
    """Whether a delegate sees a PAD behind the value. It makes one of a concatenation with a block of zeros, too."""
    op = unreshaped(value).producer
    if isinstance(op, tfl.Concat):
        return len(op.operands) == 2 and any(is_constant(x) and x.uniform in (0, None) for x in op.operands)
    return isinstance(op, tfl.Pad)


def _pools_padding(pool: Op) -> bool:
    """Whether the delegate would merge a PAD into the pool, whose own padding is skipped and does not count as 0."""
    pad = unreshaped(pool.operands[0]).made_by(tfl.Pad)
    if pad is None or not isinstance(pool, tfl.MaxPool2D) or pool.padding != "VALID":
        return is_padded(pool.operands[0])
    source = pad.x.producer
    is_rectified = isinstance(source, (tfl.Relu, tfl.Relu6)) or getattr(source, "activation", "") in ("RELU", "RELU6")
    return not (is_rectified and pad.paddings.array.max() < min(pool.window.size))  # Then zeros change no maximum.


def _adds_to_padding(op: Op) -> bool:
    """Whether the delegate may drop a PAD of channels where the other operand does not span the whole result."""
    pairs = (op.operands, op.operands[::-1])
    return any(is_padded(x) and not is_constant(y) and (y.shape != x.shape or is_padded(y)) for x, y in pairs)


def _has_scaled_groups(op: Op) -> bool:
    """Whether the delegate would fold a factor for each channel into the filter as if there were one group."""
    product = unreshaped(op.operands[0]).made_by(tfl.Mul)
    return is_grouped(op) and product is not None and any(is_constant(x) and x.type.size != 1 for x in product.operands)


def _reduces_a_sum(op: Op) -> bool:
    """Whether the accelerator would fuse an ADD into the reduction, which then starts from one addend alone."""
    addition = unreshaped(op.operands[0]).made_by(tfl.Add)
    return addition is not None and not any(is_constant(x) and x.dtype.is_float for x in addition.operands)


def _is_variance(mean: Op) -> bool:
    """Whether the accelerator may fuse a norm around it, and compute E[x*x] - E[x]**2, which cancels."""
    op = unreshaped(mean.operands[0]).producer
    if op is not None and isinstance(op, (tfl.Square, tfl.Mul)) and len(set(op.operands)) == 1:
        return unreshaped(op.operands[0]).made_by(tfl.Sub) is not None
    return isinstance(op, tfl.SquaredDifference)


def _repeats_an_operand(op: Op) -> bool:
    computed = [x for x in op.operands if x.constant is None and x.type != NONE]
    return len(set(computed)) < len(computed)


def _misplaces_crop(op: Op) -> bool:
    """Whether SAME crops at another offset than the delegate, which derives it from the input and not the result."""
    if not isinstance(op, tfl.TransposeConv) or op.padding != "SAME":
        return False
    given, made = (op.window.static_pads(value.type.static_shape[1:3]) for value in (op.x, op.result))
    return [before for before, _ in given] != [before for before, _ in made]


def _drops_inner_axes(op: Op) -> bool:
    """Whether dropping the reduced axes moves the others to other places in the delegate's layout."""
    assert isinstance(op, common.Reduction)
    return not op.keep_dims and not (op.x.rank == RANK and sorted(op.reduced_axes) == [1, 2])


def _has_flat_integers(op: Op) -> bool:
    (stored,) = op.operands
    return stored.constant is not None and stored.dtype is not F16 and stored.rank != RANK


def _feeds_movement(op: Op) -> bool:
    is_read_as_tensor = any(user.moves_data and not isinstance(user, tfl.Concat) for user in op.result.users)
    return is_constant(op.result) and is_read_as_tensor


def _has_implicit_bounds(op: Op) -> bool:
    x, *bounds = op.operands[:3]
    sizes = x.type.static_shape
    return any(each.shape != (x.rank,) or (abs(each.array) > sizes).any() for each in bounds)


def _is_general_one_hot(op: Op) -> bool:
    return op.attrs.get("axis", -1) != -1 or not all(value.is_known for value in op.operands[1:])


FEATURES: dict[str, tuple[str, Callable[[Op], bool]]] = {
    "batch_from_constant": ("a batch that only the constant operand has", _has_batch_from_constant),
    "batched_constant": ("a constant with a batch", _has_batched_constant),
    "bias_with_computed_weights": (
        "a bias beside weights that are computed at run time",
        lambda op: isinstance(op, tfl.Affine) and op.bias is not None and not is_constant(op.filter),
    ),
    "broadcast_branch": ("a branch that is broadcast", _has_broadcast_branch),
    "channels_from_constant": ("channels that only the constant operand has", _has_channels_from_constant),
    "computed_bias": ("a bias that is computed at run time", _has_computed_bias),
    "computed_groups": (
        "groups with weights that are computed at run time",
        lambda op: is_grouped(op) and not is_constant(op.operands[1]),
    ),
    "constant_first": ("a constant first operand", lambda op: is_constant(op.operands[0])),
    "constant_second": ("a constant second operand", lambda op: is_constant(op.operands[1])),
    "constant_start": ("a constant start", lambda op: is_constant(op.operands[2])),
    "dropped_axes": ("a result without the reduced axes", _drops_inner_axes),
    "exclusive": ("the option exclusive", lambda op: sets_option(op, "exclusive")),
    "flat_weights": ("integer weights with fewer than four axes", _has_flat_integers),
    "general_one_hot": ("an axis other than -1, or values that are computed at run time", _is_general_one_hot),
    "implicit_axes": ("these ranks or this constant in a broadcast", _has_implicit_axes),
    "implicit_bounds": ("bounds that are left out or lie outside the tensor", _has_implicit_bounds),
    "integer_constant_first": ("a tensor of constant integers as its first operand", _has_integer_constant_first),
    "irregular_slopes": ("slopes other than a constant for each channel or each element", _has_irregular_slopes),
    "moved_weights": ("float16 weights that an op only moves", _feeds_movement),
    "negative_axis": ("an axis that counts from the end", lambda op: op.operands[1].scalar_int < 0),
    "negative_base": ("a base that may be negative", _may_have_negative_base),
    "negative_stride": ("a negative stride", lambda op: min(op.operands[3].ints) < 0),
    "other_readers": ("a result that anything but one CAST or SELECT_V2 reads", _has_other_readers),
    "padded_addend": ("the result of a PAD, with this other operand", _adds_to_padding),
    "padded_batch": ("padding on the first axis", lambda op: bool(op.operands[1].array[0].any())),
    "padded_input": ("the result of a PAD", _pools_padding),
    "ragged_channels": (
        f"a last axis that is no multiple of {CHANNEL_GROUP}",
        lambda op: bool(dims.static(op.operands[0].shape[-1]) % CHANNEL_GROUP),
    ),
    "regrouped_rows": ("an input whose leading axes are not those of the result", _regroups_rows),
    "reverse": ("the option reverse", lambda op: sets_option(op, "reverse")),
    "same_operands": ("one tensor as two operands", _repeats_an_operand),
    "scaled_groups": ("groups after a product with a constant", _has_scaled_groups),
    "single_boolean": (
        "a single constant boolean",
        lambda op: any(x.dtype is BOOL and x.constant is not None and x.type.size == 1 for x in op.operands),
    ),
    "summed_input": ("the sum of two tensors", _reduces_a_sum),
    "uneven_crop": ("SAME padding at these sizes", _misplaces_crop),
    "unusual_slope": ("a slope outside 0 to 1", lambda op: not 0 <= op.attrs["alpha"] <= 1),
    "variance": ("the squares of differences", _is_variance),
}
