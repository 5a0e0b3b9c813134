"""Every form. Few models need any, so the passes import this module late."""

from litesmith.ir import Patterns
from litesmith.ops import tfl
from litesmith.passes.fit import element_types, integers, ranks
from litesmith.passes.legalize import accelerators
from litesmith.passes.simplify import CANONICAL
from litesmith.passes.target import formulas, layers, movement, searches

FORMS = (
    element_types.FORMS
    + integers.FORMS
    + ranks.FORMS
    + layers.FORMS
    + formulas.FORMS
    + movement.FORMS
    + searches.FORMS
    + accelerators.FORMS
)

ADAPTER_CLEANUP = Patterns(patterns=dict.fromkeys(CANONICAL.for_root(tfl.Cast) + CANONICAL.for_root(tfl.Reshape)))
"""Cancels the casts and reshapes that the forms of neighbouring ops leave between them."""
