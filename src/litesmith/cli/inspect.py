"""`litesmith inspect`"""

from __future__ import annotations

import argparse
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_result
from litesmith.driver.inspection import inspect
from litesmith.driver.user_files import model_file
from litesmith.option_schema import READING, TARGET


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    flags.add_report(parser)
    flags.add_options(parser, READING, TARGET)


def run(args: argparse.Namespace) -> int:
    flags.protect_files(args, model_file(args.model), [])
    flags.run_plugins(args)
    options = flags.read_options(args)
    with flags.if_trusted(args.model, options.selection, options) as loaded:
        inspection, module = inspect(args.model, options, loaded.module if loaded else None)
        if args.report:
            from litesmith.driver.pages import write_inspection_page

            write_inspection_page(inspection, module, args.report)
    print_result(inspection, as_json=args.json)
    return 0
