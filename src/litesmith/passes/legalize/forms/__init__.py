"""Every form. Few models need any, so the passes import this module late."""

from litesmith.dialects import tfl
from litesmith.ir import Patterns
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.legalize.forms import (
    accelerators,
    arithmetic,
    element_types,
    integers,
    layers,
    movement,
    ranks,
    searches,
)

FORMS = (
    element_types.FORMS
    + integers.FORMS
    + ranks.FORMS
    + layers.FORMS
    + arithmetic.FORMS
    + movement.FORMS
    + searches.FORMS
    + accelerators.FORMS
)

ADAPTER_CLEANUP = Patterns(patterns=dict.fromkeys(CANONICAL.for_root(tfl.Cast) + CANONICAL.for_root(tfl.Reshape)))
"""Cancels the casts and reshapes that the forms of neighbouring ops leave between them."""
