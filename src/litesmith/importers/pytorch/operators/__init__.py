"""PyTorch's operators, by subject. Each is one aten op, or is spelled with several as PyTorch itself defines it."""

from litesmith.importers.pytorch.operators import (  # noqa: F401 - each adds to the table
    activations,
    control,
    creation,
    elementwise,
    indexing,
    joining,
    layers,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    scalars,
    spectra,
    views,
)
