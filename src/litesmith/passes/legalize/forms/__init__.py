"""Every form. Few models need any, so the passes import this module late."""

from litesmith.passes.legalize.forms import (
    accelerators,
    arithmetic,
    axes,
    borders,
    element_types,
    integers,
    layers,
    movement,
    operands,
    ranks,
    searches,
    unsigned,
)

FORMS = (
    element_types.FORMS
    + integers.FORMS
    + unsigned.FORMS
    + ranks.FORMS
    + layers.FORMS
    + arithmetic.FORMS
    + movement.FORMS
    + searches.FORMS
    + accelerators.FORMS
    + axes.FORMS
    + operands.FORMS
    + borders.FORMS
)
