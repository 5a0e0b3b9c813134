"""What the check has to know of the ops with which a source model quantizes plain integer tensors."""

from __future__ import annotations

from litesmith.ir import Attr, Op, Operand


class Quantizing(Op):
    """An op whose first result holds `x` rounded to integers. Integer kernels may give those a step more or less."""

    x = Operand(0)


class Dequantizing(Op):
    """An op that turns the integers `x` into real numbers.

    With `dynamic` they are weights, and the layer that takes them may round its input to 8 bits as it runs.
    """

    x = Operand(0)
    dynamic = Attr(False)
    is_foldable = False  # Folded weights would be stored as floats.
