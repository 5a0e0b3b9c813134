"""Replaces the huge constants that mask attention scores with ones that float16 holds.

In float16, -1e9 is minus infinity. A mask's 0 times that is NaN, and so is the softmax of a row that is all masked.
"""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Function, Op
from litesmith.passes.legalize.float16 import LARGEST, Profile
from litesmith.passes.matching import is_plain

_PENALTY = 32768.0
_LARGEST_SCORE = _PENALTY / 4
_FLOOR = -_PENALTY / 2  # Below every score, and above every score with a penalty.
_PASS_ON = (tfl.Add, tfl.Sub, tfl.SelectV2, tfl.Minimum)


def bound_masks(function: Function, profile: Profile) -> bool:
    """Lowers each penalty that reaches only softmaxes of small scores. Returns whether there was one.

    A masked score still weighs exactly 0. In float32 a huge penalty also swallows the score, which makes all masked
    scores equal; a floor under the scores keeps that.
    """
    floored: dict[Op, None] = {}
    for op in function.body.ops():
        huge = [x for x in op.operands if x.constant is not None and x in profile and profile[x].peak > LARGEST]
        if huge and _applies_penalty(op, profile) and (softmaxes := _softmaxes_behind(op, profile)):
            b = tfl.TflBuilder.before(op)
            bounded = {x: np.where(abs(x.array) > LARGEST, np.sign(x.array) * _PENALTY, x.array) for x in huge}
            op.set_operands([b.constant(bounded[x], x.dtype) if x in bounded else x for x in op.operands])
            floored |= dict.fromkeys(softmaxes)
    for softmax in floored:
        softmax.set_operands([tfl.TflBuilder.before(softmax).maximum(softmax.operands[0], _FLOOR)])
    return bool(floored)


def _applies_penalty(op: Op, profile: Profile) -> bool:
    if isinstance(op, tfl.Mul):
        return is_plain(op) and any(x.constant is None and profile[x].is_binary for x in op.operands)
    return _passes_on(op)


def _passes_on(op: Op) -> bool:
    return is_plain(op) and (op.moves_data or isinstance(op, _PASS_ON))


def _softmaxes_behind(start: Op, profile: Profile) -> list[Op]:
    """The softmaxes that the result goes to; none if it also goes elsewhere, or if their scores are not small."""
    found: list[Op] = []
    seen, pending = {start}, [start]
    while pending:
        for user in [user for result in pending.pop().results for user in result.users if user not in seen]:
            seen.add(user)
            if _passes_on(user):
                pending.append(user)
            elif isinstance(user, tfl.Softmax) and user.beta == 1 and profile[user.x].unmasked_peak < _LARGEST_SCORE:
                found.append(user)
            else:
                return []
    return found
