"""The parser, and the flags that several commands share."""

from __future__ import annotations

import argparse
import contextlib
import re
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from litesmith.driver.options import Options, all_options
from litesmith.errors import UsageError
from litesmith.option_schema import READING, Option

if TYPE_CHECKING:
    from litesmith.driver.sources import Imported
    from litesmith.driver.user_files import UserFile
    from litesmith.importers import Selection

PATH_HELP = "a SavedModel, GraphDef, Keras, ONNX, StableHLO, MLIR or .tflite model"


class Parser(argparse.ArgumentParser):
    """Reports wrong usage as our other errors are reported."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # `-6,6` is a value, not a flag.

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint=f"see `{self.prog} --help`")


def add_messages(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("messages")
    group.add_argument("--json", action="store_true", help="print the result, or the error, as JSON")
    group.add_argument("--quiet", action="store_true", help="print errors and warnings only")
    group.add_argument("--debug", action="store_true", help="show the traceback of an error")


def add_options(parser: argparse.ArgumentParser, *wanted: str) -> None:
    """Adds the options of these groups, and those with these keywords. A flag that is not given sets nothing."""
    groups: dict[str, argparse._ArgumentGroup] = {}
    for option in all_options():
        flag = option.flag
        if flag.group in wanted or flag.keyword in wanted:
            if flag.group not in groups:
                groups[flag.group] = parser.add_argument_group(flag.group, argument_default=argparse.SUPPRESS)
            groups[flag.group].add_argument(flag.name, dest=flag.keyword, help=help_of(option), **_reading_of(option))
    if READING in wanted:
        help = "Python to run first, which defines custom layers"
        groups[READING].add_argument("--plugin", action="append", default=[], type=Path, metavar="FILE.py", help=help)


def help_of(option: Option) -> str:
    has_default = option.default not in (None, ()) and option.item is not bool
    return option.flag.help + f" (default: {option.default})" * has_default


def _reading_of(option: Option) -> dict[str, Any]:
    flag = option.flag
    if option.item is bool:
        return {"action": "store_false" if option.default else "store_true"}
    if flag.repeats:
        return {"action": "append", "type": flag.parse, "metavar": flag.metavar}
    if flag.parse is not None:
        return {"type": flag.parse, "metavar": flag.metavar} | ({"nargs": "?", "const": flag.bare} if flag.bare else {})
    reading: dict[str, Any] = {"action": "append" if option.is_list else "store"}
    if option.choices:
        return reading | {"type": type(option.choices[0]), "choices": option.choices}
    return reading | {"type": option.item, "metavar": flag.metavar or ("PATH" if option.item is Path else "N")}


def read_options(args: argparse.Namespace, model: Path | None = None, **defaults: Any) -> Options:
    keywords = {option.flag.keyword for option in all_options()}
    return Options.from_keywords(
        model, **defaults | {name: given for name, given in vars(args).items() if name in keywords}
    )


def run_plugins(args: argparse.Namespace) -> None:
    for path in args.plugin:
        if not path.is_file():
            raise UsageError("there is no such plug-in", file=str(path))
        try:
            names = runpy.run_path(str(path))
        except Exception as error:
            raise UsageError(f"the plug-in failed: {type(error).__name__}: {error}", file=str(path)) from error
        if getattr(args, "trust_code", False):
            from litesmith.importers.keras.registry import PLUG_IN_NAMES

            PLUG_IN_NAMES.update(names)


@contextlib.contextmanager
def if_trusted(path: Path, selection: Selection, options: Options) -> Iterator[Imported | None]:
    """The model as `--trust-code` loads it; None without that flag, or if it is no Keras file."""
    if not options.trust_code:
        yield None
        return
    from litesmith.driver.api import trusted

    with trusted(path, selection) as source:
        yield source


def protect_files(args: argparse.Namespace, inputs: list[UserFile], outputs: list[UserFile]) -> None:
    """Raises if the command would destroy a file of the user's. The files of the shared flags are added here."""
    from litesmith.driver import user_files

    given = vars(args)
    for name in ("sample", "debug_info", "target", "costs"):
        inputs += user_files.existing_file(f"--{name.replace('_', '-')}", given.get(name))
    for plugin in given.get("plugin", ()):
        inputs += user_files.user_file("--plugin", plugin)
    user_files.protect(inputs, outputs + user_files.user_file("--report", given.get("report"), user_files.REPORT))


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=_page_path, metavar="X.html", help="also write a page with the graph and figures"
    )


def _page_path(text: str) -> Path:
    from litesmith.report.page import require_page

    require_page(text)
    return Path(text)
