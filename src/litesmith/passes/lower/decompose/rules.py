"""Every tf to tf decomposition."""

from litesmith.passes.lower.decompose import (  # noqa: F401 - each module adds its rules to RULES
    RULES,
    arrays,
    bits,
    colours,
    complex_functions,
    complex_numbers,
    ctc,
    diagonals,
    fourier,
    functions,
    glimpses,
    gradients,
    hashing,
    incomplete,
    linear_algebra,
    ragged,
    resampling,
    sampling,
    scattering,
    searching,
    sets,
    sparse,
    special,
    stateless,
    statistics,
    window_gradients,
    windows,
)

DECOMPOSITIONS = complex_numbers.RULES + fourier.RULES + RULES
