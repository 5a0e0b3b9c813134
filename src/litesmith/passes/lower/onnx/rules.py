"""The set of lowerings. The modules of this package add to it, and `lowering` imports them all.

A rule may build ONNX ops as well as tf ops, and they are lowered in turn. It may leave out results at the end that
nothing uses.
"""

from litesmith.dialects.tf import TfBuilder
from litesmith.passes.expression import Formulas

RULES = Formulas(TfBuilder, takes_complex=True)
