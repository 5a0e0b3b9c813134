"""The HTML report: one page that holds its own data, styles and script, and so works offline."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from litesmith.errors import Problem, UsageError
from litesmith.formats.atomic import atomic_file

if TYPE_CHECKING:
    from litesmith.ir import Module
    from litesmith.report.comparison import LayerRow

_LIBRARIES = ("jinja2", "matplotlib", "pygraphviz")


class Page(NamedTuple):
    """What a command has to show. The graph, the sizes and the devices (`tac.device`) are read from `module`."""

    command: str
    title: str
    module: Module
    facts: Sequence[tuple[str, str]] = ()
    badge: str = ""
    mood: str = "neutral"  # Or good, doubtful or bad.
    layers: Sequence[LayerRow] = ()
    problems: Sequence[Problem] = ()


def require_page(path: str | os.PathLike[str]) -> None:
    """Raises if `write_page` would fail, so that a command need not do its work in vain."""
    if missing := [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]:
        raise UsageError(
            f"--report needs {', '.join(missing)}", hint="install litesmith with its extra: litesmith[report]"
        )
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise UsageError(f"cannot write the report to {path}", hint="name a file in a folder that exists")


def write_page(page: Page, path: str | os.PathLike[str]) -> None:
    from litesmith.report.page.rendering import render

    html = render(page)
    with atomic_file(path) as file:
        file.write(html.encode(errors="replace"))
