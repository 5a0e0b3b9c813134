"""The parser, and the flags that several commands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from litesmith.errors import UsageError
from litesmith.pipeline.options import OutputFormat, default_target

if TYPE_CHECKING:
    from litesmith.pipeline.user_files import UserFile

PATH_HELP = "a SavedModel, GraphDef, Keras, StableHLO, MLIR or .tflite model"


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


def add_selection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to read")
    group.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=SHAPE[:DTYPE]",
        help="an input's shape, such as x=1,224,224,3; -1 is dynamic; an inner node's name cuts the graph there",
    )
    group.add_argument("--output", action="append", default=[], metavar="NAME", help="a tensor to give as an output")
    group.add_argument("--signature", action="append", default=[], metavar="KEY", help="a signature to keep")
    group.add_argument("--debug-info", type=Path, metavar="FILE", help="a GraphDef's source locations")
    group.add_argument(
        "--plugin", action="append", default=[], type=Path, metavar="FILE.py", help="Python that defines custom layers"
    )


def selection_options(args: argparse.Namespace) -> dict[str, Any]:
    """The `Options` that `add_selection`'s flags stand for. Runs the plug-ins too, as they are part of reading."""
    from litesmith.pipeline.input_specs import parse_input

    for plugin in args.plugin:
        _run_plugin(plugin)
    return {
        "inputs": tuple(map(parse_input, args.input)),
        "outputs": tuple(args.output),
        "signatures": tuple(args.signature),
        "debug_info": args.debug_info,
    }


def protect_files(args: argparse.Namespace, inputs: list[UserFile], outputs: list[UserFile]) -> None:
    """Raises if the command would destroy a file of the user's. The files of the shared flags are added here."""
    from litesmith.pipeline import user_files

    given = vars(args)
    for name in ("sample", "debug_info", "target", "costs"):
        inputs += user_files.existing_file(f"--{name.replace('_', '-')}", given.get(name))
    for plugin in given.get("plugin", ()):
        inputs += user_files.user_file("--plugin", plugin)
    user_files.protect(inputs, outputs + user_files.report_file(given.get("report")))


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where it will run")
    group.add_argument("--target", metavar="NAME|FILE", help="litert (default), litert:VERSION, micro, gpu or nnapi")
    group.add_argument("--allow-flex", action="store_true", help="keep ops with no builtin form as TensorFlow ops")
    group.add_argument("--allow-custom", action="store_true", help="keep unknown ops as custom ops")
    group.add_argument("--unroll-loops", action="store_true", help="unroll loops whose number of steps is known")
    group.add_argument(
        "--space-to-depth",
        action="store_true",
        help="give the first strided convolution stride 1 and more channels, for matrix accelerators",
    )


def target_options(args: argparse.Namespace, to: OutputFormat = "tflite") -> dict[str, Any]:
    """The `Options` that `add_target`'s flags stand for."""
    switches = ("allow_flex", "allow_custom", "unroll_loops", "space_to_depth")
    return {"to": to, "target": args.target or default_target(to)} | {name: getattr(args, name) for name in switches}


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=_page_path, metavar="X.html", help="also write a page with the graph and figures"
    )


def _page_path(text: str) -> Path:
    from litesmith.report.page import require_page

    require_page(text)
    return Path(text)


def _run_plugin(path: Path) -> None:
    import runpy

    if not path.is_file():
        raise UsageError("there is no such plug-in", file=str(path))
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise UsageError(f"the plug-in failed: {type(error).__name__}: {error}", file=str(path)) from error
