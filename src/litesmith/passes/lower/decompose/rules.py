"""Every tf to tf decomposition."""

from litesmith.passes.lower.decompose import (
    arrays,
    bits,
    colours,
    complex_numbers,
    diagonals,
    fourier,
    functions,
    linear_algebra,
    resampling,
    scattering,
    searching,
    sparse,
    special,
    stateless,
    statistics,
    windows,
)

DECOMPOSITIONS = (
    complex_numbers.RULES  # First, because the formulas below are for real numbers.
    + fourier.RULES
    + functions.RULES
    + special.RULES
    + bits.RULES
    + statistics.RULES
    + searching.RULES
    + scattering.RULES
    + arrays.RULES
    + sparse.RULES
    + stateless.RULES
    + diagonals.RULES
    + linear_algebra.RULES
    + windows.RULES
    + resampling.RULES
    + colours.RULES
)
