"""Turns any tfl model into one that a target accepts, or says why it cannot."""

from litesmith.ir import Op, Sym, Value

_SIZED_WHILE_RUNNING = frozenset(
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
_SIZED_BY_OPERANDS = frozenset(
    f"tfl.{name}"
    for name in [
        "reshape",
        "tile",
        "pad",
        "split_v",
        "topk_v2",
        "sum",
        "mean",
        "reduce_max",
        "reduce_min",
        "reduce_prod",
    ]
)


def is_sized_while_running(op: Op) -> bool:
    """Whether a result may be empty, and the kernel allocates it only once it has read its operands' elements."""
    return op.name in _SIZED_WHILE_RUNNING or (op.name in _SIZED_BY_OPERANDS and any(map(_is_data, op.operands[1:])))


def _is_data(sizes: Value) -> bool:
    """Whether an operand of sizes follows from the elements of an input, and not only from shapes."""
    if sizes.content is None:
        return not sizes.is_known
    return any(isinstance(size, Sym) and not size.is_size for size in sizes.elements)
