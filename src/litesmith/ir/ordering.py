"""Dependencies between ops, and topological sorting."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from litesmith.ir.core import Block, Effect, Op

NodeT = TypeVar("NodeT", bound=Hashable)


def dependencies(block: Block, *, effects: bool = True) -> dict[Op, dict[Op, None]]:
    """Maps each op but the terminator to the ops of this block whose results or side effects it depends on."""
    waits: dict[Op, dict[Op, None]] = {}
    writer: list[Op] = []
    readers: list[Op] = []
    for op in block.ops()[:-1]:
        used = op.operands + op.captured()
        before = [value.producer for value in used if value.producer and value.producer.block is block]
        effect = op.effect if effects else Effect.NONE
        if effect is Effect.WRITES:
            before += readers or writer
            writer, readers = [op], []
        elif effect is Effect.READS:
            before += writer
            readers.append(op)
        waits[op] = dict.fromkeys(before)
    return waits


def topological_order(waits: Mapping[NodeT, Iterable[NodeT]]) -> list[NodeT]:
    """Returns the nodes in a stable topological order. Nodes on a cycle are left out."""
    nodes = list(waits)
    position = {node: index for index, node in enumerate(nodes)}
    missing = [0] * len(nodes)
    followers: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        for earlier in waits[node]:
            missing[index] += 1
            followers[position[earlier]].append(index)
    ready = [index for index, count in enumerate(missing) if not count]
    order = []
    while ready:
        index = heapq.heappop(ready)
        order.append(nodes[index])
        for follower in followers[index]:
            missing[follower] -= 1
            if not missing[follower]:
                heapq.heappush(ready, follower)
    return order
