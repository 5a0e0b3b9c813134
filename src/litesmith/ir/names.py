"""The names of tensors and nodes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator


def result_name(node: str, index: int) -> str:
    """Returns TensorFlow's name for a node's result: `node`, `node:1`, and so on."""
    return f"{node}:{index}" if index else node


class UniqueNames:
    """Generates unique names. A name that is taken gets the separator and a number appended."""

    def __init__(self, separator: str = "_", reserved: Iterable[str] = ()) -> None:
        self._separator = separator
        self._counts = dict.fromkeys(reserved, 0)

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}{self._separator}{self._counts[wanted]}"
        self._counts[name] = 0
        return name


class NumberedNames:
    """Generates `stem_0`, `stem_1` and so on for each stem, starting at `first` and skipping the names in `taken`."""

    def __init__(self, taken: Container[str], first: int = 0) -> None:
        self._taken = taken
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(first))

    def take(self, stem: str) -> str:
        return next(name for number in self._numbers[stem] if (name := f"{stem}_{number}") not in self._taken)
