"""Every tf to tf decomposition."""

from litesmith.passes.lower.decompose import (  # noqa: F401 - each module adds its rules to RULES
    RULES,
    arrays,
    bits,
    colours,
    complex_numbers,
    diagonals,
    fourier,
    functions,
    gradients,
    linear_algebra,
    resampling,
    scattering,
    searching,
    sparse,
    special,
    stateless,
    statistics,
    window_gradients,
    windows,
)

DECOMPOSITIONS = complex_numbers.RULES + fourier.RULES + RULES
