"""Figures by layer, drawn by Matplotlib. They hold no name from the model: the page adds those as the mouse moves."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from litesmith.report import text
from litesmith.report.page.nodes import Node

PLOT_SPAN = (0.085, 0.985)
"""The shares of a plot's width between which the layers lie."""

_BLUE, _ORANGE, _GREY = "#3b6fd4", "#e0662b", "#667085"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "litesmith",  # Otherwise the ids in the picture differ from run to run.
    "font.size": 9,
    "text.color": _GREY,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "axes.edgecolor": "#d0d5dd",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#eaecf0",
}


class Plot(NamedTuple):
    key: str
    title: str
    svg: str


def plots_of(nodes: Sequence[Node]) -> list[Plot]:
    """Those plots for which the nodes have figures, the most telling first."""

    def series(key: str) -> Any:
        return np.array([node.get(key, np.nan) for node in nodes], float)

    drawings: list[tuple[str, str, Callable[[Any], None]]] = [
        ("own", "Error", lambda axes: _draw_errors(axes, series("own"), series("accumulated"))),
        ("high", "Ranges", lambda axes: _draw_ranges(axes, series("low"), series("high"))),
        ("macs", "MACs", lambda axes: _draw_bars(axes, series("macs"), text.quantity)),
        ("bytes", "Size", lambda axes: _draw_sizes(axes, series("bytes"))),
    ]
    return [Plot(key, title, _svg(len(nodes), draw)) for key, title, draw in drawings if any(n.get(key) for n in nodes)]


def _svg(count: int, draw: Callable[[Any], None]) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, 1.9))
        left, right = PLOT_SPAN
        axes = figure.add_axes((left, 0.13, right - left, 0.74))
        draw(axes)
        axes.set_xlim(-0.5, count - 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.tick_params(length=0)
        picture = io.StringIO()
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return picture.getvalue()[picture.getvalue().index("<svg") :]


def _columns(axes: Any, low: Any, high: Any) -> None:
    shown = np.flatnonzero(np.isfinite(high) & (high != low))
    width = float(np.clip(0.7 * 650 / len(high), 0.8, 24))  # In points; the axes are about 650 wide.
    axes.vlines(shown, low[shown], high[shown], color=_BLUE, linewidth=width, capstyle="butt")


def _draw_bars(axes: Any, values: Any, label: Callable[[float], str]) -> None:
    _columns(axes, np.zeros_like(values), values)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))


def _draw_sizes(axes: Any, sizes: Any) -> None:
    unit = 1024 ** int(np.log(np.nanmax(sizes)) / np.log(1024))  # So that the ticks fall on round numbers.
    _draw_bars(axes, sizes / unit, lambda value: text.size(value * unit))
    axes.yaxis.set_major_locator(MaxNLocator(4))


def _draw_ranges(axes: Any, low: Any, high: Any) -> None:
    _columns(axes, low, high)
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.get_major_locator().set_params(numticks=6)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.minorticks_off()


def _draw_errors(axes: Any, own: Any, accumulated: Any) -> None:
    known = np.flatnonzero(np.isfinite(accumulated))
    axes.plot(known, accumulated[known], color=_BLUE, linewidth=1.3, label="accumulated")
    axes.plot(
        own, "o", color=_ORANGE, markersize=4 if len(own) < 150 else 2.2, markeredgewidth=0, label="the layer's own"
    )
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g} dB"))
    axes.text(0, 1.06, "Signal-to-noise ratio: higher is better", transform=axes.transAxes)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=2, frameon=False, borderaxespad=0)
