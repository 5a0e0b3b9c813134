"""`litesmith inspect`"""

from __future__ import annotations

import argparse
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_result
from litesmith.pipeline.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    flags.add_report(parser)
    flags.add_selection(parser)
    flags.add_target(parser)


def run(args: argparse.Namespace) -> int:
    from litesmith.pipeline.inspection import inspect
    from litesmith.pipeline.user_files import model_file

    flags.protect_files(args, model_file(args.model), [])
    inspection, module = inspect(args.model, Options(**flags.selection_options(args), **flags.target_options(args)))
    if args.report:
        from litesmith.pipeline.pages import write_inspection_page

        write_inspection_page(inspection, module, args.report)
    print_result(inspection, as_json=args.json)
    return 0
