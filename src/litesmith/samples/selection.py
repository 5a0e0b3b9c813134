"""Picks among samples, and tells them apart."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from litesmith.runtime.calls import Call

T = TypeVar("T")


def evenly(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items from all over the sequence, in their order. Data sets are often sorted by class."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def by_signature(calls: Sequence[Call], items: Sequence[T]) -> dict[str, list[T]]:
    """Groups `items`, of which there is one for each call."""
    groups: dict[str, list[T]] = {}
    for call, item in zip(calls, items, strict=True):
        groups.setdefault(call.signature, []).append(item)
    return groups


def peak(call: Call) -> float:
    """The greatest magnitude among a call's float inputs."""
    return max((float(np.abs(x).max(initial=0)) for x in call.inputs.values() if x.dtype.kind == "f"), default=0)


def digest(call: Call) -> bytes:
    """A hash of a call's signature and inputs."""
    found = hashlib.sha256(call.signature.encode())
    for array in call.inputs.values():
        found.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return found.digest()
