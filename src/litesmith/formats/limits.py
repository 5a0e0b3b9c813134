"""How much a model file may ask for. Each limit lies far above real models, and is checked before the work is done."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from litesmith.errors import ConversionError


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise ConversionError(
                f"the model asks for {amount:,} {self.what}, and the limit is {self.most:,}",
                hint="no real model comes near this limit, so the file is probably damaged; export it again",
            )


NESTING = Limit(64, "levels of nesting")
NODES = Limit(2_000_000, "nodes")
PARTS = Limit(100_000, "results of one op")
REPETITIONS = Limit(1_000, "repetitions of one op")
TABLE_ELEMENTS = Limit(1 << 25, "elements in a table that is computed from a layer's settings")
ARCHIVE_MEMBERS = Limit(100_000, "files in one archive")
UNPACKED_BYTES = Limit(64 << 30, "bytes when unpacked")
CONSTANT_BYTES = Limit(2 << 30, "bytes for a constant that the file does not spell out")

_ALWAYS_UNPACKED = 1 << 30
_MOST_EXPANSION = 100
_MOST_AXES, _MOST_ELEMENTS = 64, 1 << 56  # What a NumPy array can have, with room for the size of an element.


def check_shape(shape: Sequence[int], what: str = "a constant") -> None:
    """Refuses a shape that NumPy cannot allocate. It limits the product of the nonzero sizes even of an empty array."""
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= _MOST_ELEMENTS:
        raise ConversionError(f"{what} has the impossible shape {list(shape)!s:.200}")


def unpacking_limit(packed_bytes: int) -> Limit:
    """Returns the limit on an archive's unpacked size. Weights compress by a tenth; only a zip bomb by 100 times."""
    most = min(UNPACKED_BYTES.most, max(_ALWAYS_UNPACKED, _MOST_EXPANSION * packed_bytes))
    return UNPACKED_BYTES._replace(most=most)


def path_inside(folder: Path, name: str) -> Path:
    """Returns `folder / name` for a name that was read from a model, and refuses one that leads outside `folder`."""
    path = PureWindowsPath(name)  # It splits at both kinds of slash and knows drives, so one rule serves every system.
    if path.anchor or ".." in path.parts or "\0" in name:
        raise ConversionError(
            f"the model names the file {name!r}, which lies outside it",
            hint="a model may refer only to its own files; export it again",
        )
    return folder.joinpath(*path.parts)
