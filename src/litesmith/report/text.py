"""Numbers and tables as people read them in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def size(count: float) -> str:
    """A number of bytes as text: `13.3 MiB`."""
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"


def quantity(count: float) -> str:
    """A count as text: `301 M`."""
    for unit in ("", " k", " M", " G"):
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:.3g} T"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(name: str) -> str:
    """A name from a model, with no control characters that a terminal would obey."""
    return name if name.isprintable() else repr(name)[1:-1]


def table(rows: Iterable[Sequence[object]], *, align: str = "", indent: str = "") -> str:
    """Columns that line up. `align` has a `<` or `>` for each; the default is `<`."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in cells if i < len(row)) for i in range(max(map(len, cells), default=0))]
    sides = align.ljust(len(widths), "<")
    return "\n".join(
        (indent + "  ".join(f"{cell:{sides[i]}{widths[i]}}" for i, cell in enumerate(row))).rstrip() for row in cells
    )
