"""Places buffers in one block of memory, where those that are never in use together may share bytes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_WORK = 60_000
"""The search for an offline plan stops after placing about this many buffers."""

_MOST_ROUNDS = 100


class Buffer(NamedTuple):
    """Bytes that are in use from the step `first` to the step `last`, both included."""

    size: int
    first: int
    last: int


def greedy_offsets(buffers: Sequence[Buffer], fixed: Sequence[int | None] = ()) -> list[int]:
    """The plan of LiteRT Micro's planner: the `fixed` offsets, and then the largest buffer first, as low as it fits."""
    given = {index: offset for index, offset in enumerate(fixed) if offset is not None}
    rest = sorted(set(range(len(buffers))) - given.keys(), key=lambda index: (-buffers[index].size, -index))
    return _first_fit(buffers, _overlaps(buffers), rest, given)


@functools.lru_cache(maxsize=4)
def searched_offsets(buffers: tuple[Buffer, ...]) -> tuple[int, ...]:
    """The smallest plan that is found by placing the buffers in other orders.

    After each try, the buffers that end above the lower bound move forward in the order ("squeaky wheel" search).
    """
    overlaps, bound = _overlaps(buffers), max(bytes_in_use(buffers), default=0)
    starts = (
        [-buffer.size for buffer in buffers],
        [-buffer.size * (buffer.last - buffer.first + 1) for buffer in buffers],
        [buffer.first for buffer in buffers],
    )
    orders = [sorted(range(len(buffers)), key=keys.__getitem__) for keys in starts]
    best = greedy_offsets(buffers)
    least = end_of(buffers, best)
    for order in itertools.islice(itertools.cycle(orders), min(_MOST_ROUNDS, _WORK // (len(buffers) + 1)) + 3):
        if least == bound:
            break
        offsets = _first_fit(buffers, overlaps, order, {})
        if (end := end_of(buffers, offsets)) < least:
            best, least = offsets, end
        ranks = {i: at / 2 - 1 if offsets[i] + buffers[i].size > bound else at for at, i in enumerate(order)}
        order.sort(key=ranks.__getitem__)
    return tuple(best)


def end_of(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    """The bytes that a plan takes."""
    return max((offset + buffer.size for buffer, offset in zip(buffers, offsets, strict=True)), default=0)


def bytes_in_use(buffers: Sequence[Buffer]) -> list[int]:
    """The bytes in use at each step. No plan is smaller than their maximum."""
    changes = [0] * (max((buffer.last for buffer in buffers), default=0) + 2)
    for size, first, last in buffers:
        changes[first] += size
        changes[last + 1] -= size
    return list(itertools.accumulate(changes[:-1]))


def _overlaps(buffers: Sequence[Buffer]) -> list[list[int]]:
    """For each buffer, those that are in use at the same time."""
    _, firsts, lasts = np.array(buffers, np.int64).reshape(-1, 3).T
    return [np.flatnonzero((firsts <= last) & (lasts >= first)).tolist() for _, first, last in buffers]


def _first_fit(
    buffers: Sequence[Buffer], overlaps: list[list[int]], order: Iterable[int], given: dict[int, int]
) -> list[int]:
    placed = {index: (offset, offset + buffers[index].size) for index, offset in given.items()}
    for index in order:
        offset, size = 0, buffers[index].size
        for start, end in sorted([placed[other] for other in overlaps[index] if other in placed]):
            if start - offset >= size:
                break
            offset = max(offset, end)
        placed[index] = offset, offset + size
    return [placed[index][0] for index in range(len(buffers))]
