"""`litesmith place`"""

from __future__ import annotations

import argparse
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_result
from litesmith.driver.options import format_by_suffix
from litesmith.driver.partitioning import PlaceOptions, place
from litesmith.driver.user_files import RUNTIME_METADATA, model_file, user_file
from litesmith.errors import UsageError
from litesmith.option_schema import PHOTOS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .tflite file, or MLIR text of tfl ops")
    add("--devices", required=True, metavar="GPU,CPU", help="in order of preference: GPU, NNAPI, CPU, or a cost file's")
    add("-o", "--output", type=Path, metavar="OUT.tflite", help="write the placed model; default: only show the plan")
    add("--costs", default="", metavar="FILE.toml", help="measured costs; default: upstream's placeholders")
    add("--per-op", action="store_true", help="choose a device for each op, not for each cluster of like ops")
    add("--keep-on-cpu", default="", metavar="REGEX", help="leave the ops with matching names out of the plan")
    add("--metadata", type=Path, metavar="X.rtmeta", help="also write the runtime metadata to a file of its own")
    flags.add_report(parser)
    flags.add_options(parser, "sample", "tolerance", "verify", PHOTOS)


def run(args: argparse.Namespace) -> int:
    if args.output and format_by_suffix(args.output) not in (None, "tflite"):
        raise UsageError(f"place writes a .tflite file, not '{args.output}'", hint="for MLIR, run its passes in `opt`")

    outputs = user_file("the output", args.output) + user_file("--metadata", args.metadata, RUNTIME_METADATA)
    flags.protect_files(args, model_file(args.model), outputs)
    check = flags.read_options(args)
    options = PlaceOptions(args.devices.split(","), args.costs, args.per_op, args.keep_on_cpu, args.metadata, check)
    placement, module = place(args.model, args.output, options)
    if args.report:
        from litesmith.driver.pages import write_placement_page

        write_placement_page(placement, module, args.report)
    if args.json or not (args.quiet and args.output):
        print_result(placement, as_json=args.json)
    return 0
