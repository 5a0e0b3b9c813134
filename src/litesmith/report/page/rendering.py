"""Fills in the page's template."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jinja2

from litesmith import __version__
from litesmith.report import describe
from litesmith.report.page.layout import NODE_HEIGHT, NODE_WIDTH, lay_out
from litesmith.report.page.nodes import Graph
from litesmith.report.page.plots import PLOT_SPAN, plots_of

if TYPE_CHECKING:
    from litesmith.report.page import Page


def render(page: Page) -> str:
    layers = {layer.name: layer for layer in page.layers}
    entries = page.module.entries
    functions = entries + [f for f in page.module.functions if f not in entries and f.is_defined]
    graphs: list[dict[str, object]] = []
    plots = []
    for function in functions:
        graph = Graph(function, layers, page.problems)
        centres, routes = lay_out(len(graph.nodes), graph.edges)
        graphs.append(
            {
                "name": function.signature_key,
                "nodes": [node | {"x": x, "y": y} for node, (x, y) in zip(graph.nodes, centres, strict=True)],
                "edges": [[*edge, routes.get(edge)] for edge in dict.fromkeys(graph.edges)],
            }
        )
        plots.append(plots_of(graph.nodes))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(
        page=page,
        version=__version__,
        signatures=describe.signatures_of(page.module),
        ops=describe.op_counts(page.module),
        plots=plots,
        data={"graphs": graphs, "nodeSize": [NODE_WIDTH, NODE_HEIGHT], "plotSpan": PLOT_SPAN},
    )
