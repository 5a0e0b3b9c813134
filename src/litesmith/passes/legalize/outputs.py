"""Gives each output a tensor that nothing else uses, for delegates that lose any other.

A GPU delegate folds a multiplication into the convolution before it even if the convolution's result is an output.
It does not write an output that is also an input, and it knows a tensor that is two outputs by one name only.
"""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.ir import Function, Value
from litesmith.passes.legalize.forms.operands import copy


def separate_outputs(function: Function) -> None:
    end = function.body.last
    assert end is not None
    b, outputs = tfl.TflBuilder.before(end), list(end.operands)
    shared = [
        x.constant is None and (x.producer is None or outputs.count(x) > 1 or _has_other_users(x)) for x in outputs
    ]
    end.set_operands([copy(b, x) if is_shared else x for x, is_shared in zip(outputs, shared, strict=True)])


def _has_other_users(value: Value) -> bool:
    """Looks through reshapes, since a delegate removes those that leave its own layout as it is."""
    while len(value.users) == 1 and (reshape := value.made_by(common.Reshaping)) is not None:
        value = reshape.operands[0]
    return len(value.users) > 1
