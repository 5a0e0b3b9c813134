"""Where the nodes of a graph go. Graphviz decides; it sees numbers only, never a name from the model."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pygraphviz

NODE_WIDTH, NODE_HEIGHT = 216, 42

_POINTS_PER_INCH = 72
_RANK_GAP = 26
_LONGEST_EDGE = 24  # In layers. A longer one would cost a lane beside the whole graph, and most of the layout's time.
_PART_SIZE = 250  # Graphviz takes more than linear time, so a deep graph is laid out in parts, cut where it is narrow.

Point = tuple[int, int]
Edge = tuple[int, int]


class Layout(NamedTuple):
    """The centres of the nodes, and for each edge that has a route, the points of its Bezier curve."""

    centres: list[Point]
    routes: dict[Edge, list[Point]]


def lay_out(count: int, edges: Sequence[Edge]) -> Layout:
    """Places the nodes and routes the edges. Every edge has to lead to a node with a higher number."""
    depths = _depths(count, edges)
    near = [edge for edge in dict.fromkeys(edges) if depths[edge[1]] - depths[edge[0]] <= _LONGEST_EDGE]
    layout = Layout([(0, 0)] * count, {})
    placed: set[int] = set()
    for nodes in _parts(depths, near):
        members = set(nodes)
        part = _lay_out_part(nodes, [edge for edge in near if members.issuperset(edge)])
        # A part begins with the node that ended the one before it, or else below it.
        if nodes[0] in placed:
            (x, y), (old_x, old_y) = part.centres[0], layout.centres[nodes[0]]
            dx, dy = old_x - x, old_y - y
        else:
            dx, dy = 0, max(y for _, y in layout.centres) + NODE_HEIGHT + _RANK_GAP if placed else 0
        for node, (x, y) in zip(nodes, part.centres, strict=True):
            layout.centres[node] = x + dx, y + dy
        layout.routes.update({edge: [(x + dx, y + dy) for x, y in route] for edge, route in part.routes.items()})
        placed |= members
    return layout


def _depths(count: int, edges: Sequence[Edge]) -> list[int]:
    """Each node's layer. One that only feeds a single later node sits right above it, and not at the top."""
    depths = [0] * count
    users: list[list[int]] = [[] for _ in range(count)]
    for source, target in sorted(edges, key=lambda edge: edge[1]):
        depths[target] = max(depths[target], depths[source] + 1)
        users[source].append(target)
    for node in reversed(range(count)):
        if users[node]:
            depths[node] = min(depths[user] for user in users[node]) - 1
    return depths


def _parts(depths: list[int], edges: list[Edge]) -> Iterator[list[int]]:
    """Runs of whole layers. A run ends at a lone node that no edge passes by, or anywhere once it is far too long."""
    passed_by = {depth for source, target in edges for depth in range(depths[source] + 1, depths[target])}
    part: list[int] = []
    for depth, group in itertools.groupby(sorted(range(len(depths)), key=depths.__getitem__), depths.__getitem__):
        layer = list(group)
        part += layer
        if len(part) >= _PART_SIZE and len(layer) == 1 and depth not in passed_by:
            yield part
            part = layer
        elif len(part) >= 3 * _PART_SIZE:
            yield part
            part = []
    if part:
        yield part


def _lay_out_part(nodes: list[int], edges: list[Edge]) -> Layout:
    graph = pygraphviz.AGraph(directed=True, nodesep=0.3, ranksep=_RANK_GAP / _POINTS_PER_INCH, nslimit=8, mclimit=0.5)
    size = {"width": NODE_WIDTH / _POINTS_PER_INCH, "height": NODE_HEIGHT / _POINTS_PER_INCH}
    graph.node_attr.update(shape="box", fixedsize="true", label="", **size)
    graph.edge_attr.update(arrowhead="none")
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    (_, _, _, height), *rows = (line.split() for line in graph.draw(format="plain", prog="dot").decode().splitlines())

    def points(words: list[str]) -> list[Point]:
        pairs = zip(map(float, words[::2]), map(float, words[1::2]), strict=True)
        return [(round(x * _POINTS_PER_INCH), round((float(height) - y) * _POINTS_PER_INCH)) for x, y in pairs]

    centres = {int(row[1]): points(row[2:4])[0] for row in rows if row[0] == "node"}
    routes = {(int(row[1]), int(row[2])): points(row[4 : 4 + 2 * int(row[3])]) for row in rows if row[0] == "edge"}
    return Layout([centres[node] for node in nodes], routes)
