"""Finds the tensors from whose shapes a symbolic size can be read at run time."""

from __future__ import annotations

from collections.abc import Container, Iterable

from litesmith.ir import Dim, Function, Op, Sym, Value


def sources_before(op: Op) -> dict[Dim, Value]:
    """Maps each symbolic size to the earliest tensor that has it and that is visible at `op`."""
    sources: dict[Dim, Value] = {}
    place: Op | None = op
    while place is not None and place.block is not None and not isinstance(place, Function):
        earlier = place.previous
        while earlier is not None:
            sources |= sizes_of(earlier.results)
            earlier = earlier.previous
        sources |= sizes_of(place.block.arguments)
        place = place.parent
    return sources


def sizes_of(values: Iterable[Value]) -> dict[Dim, Value]:
    sources: dict[Dim, Value] = {}
    for value in values:
        if not value.type.is_static:
            for size in value.type.dims or ():
                if isinstance(size, Sym):
                    sources.setdefault(size, value)
    return sources


def is_readable(size: Dim, available: Container[Dim]) -> bool:
    """Whether `size` is a number, is one of the available sizes, or can be computed from them."""
    if not isinstance(size, Sym) or size in available:
        return True
    if (atom := size.atom) is None:
        return all(is_readable(Sym({(atom,): 1}), available) for atom in size.atoms())
    return atom.kind in ("floordiv", "max", "min") and all(is_readable(each, available) for each in atom.args)
