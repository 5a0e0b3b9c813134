"""Lowers the less common tf ops, to simpler tf ops or to a builtin of their own."""

from litesmith.passes.expression import Formulas

RULES = Formulas()
"""The decompositions of ops on real numbers. The modules of this package add to it, and `rules` imports them all."""
