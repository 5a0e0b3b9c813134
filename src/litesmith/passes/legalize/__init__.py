"""Turns any tfl model into one that a target accepts, or says why it cannot."""

SIZED_WHILE_RUNNING = frozenset(
    f"tfl.{name}"
    for name in (
        "while",
        "if",
        "slice",
        "strided_slice",
        "where",
        "range",
        "unique",
        "fill",
        "broadcast_to",
        "sparse_to_dense",
        *(f"unsorted_segment_{kind}" for kind in ("sum", "prod", "max", "min")),
    )
)
"""Ops whose result may be empty, and whose kernel allocates it only once it has read its operands' elements."""
