"""`litesmith place`"""

from __future__ import annotations

import argparse
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_json
from litesmith.errors import UsageError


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
    check = parser.add_argument_group("the check")
    check.add_argument("--sample", type=Path, metavar="X.npz", help="real inputs, in place of generated ones")
    check.add_argument("--tolerance", type=float, metavar="T", help="the error allowed, as a share of an output's peak")
    check.add_argument("--no-verify", action="store_true", help="do not run the result against the model")


def run(args: argparse.Namespace) -> int:
    if args.output and args.output.suffix.lower() in (".mlir", ".pb", ".cc"):
        raise UsageError(f"place writes a .tflite file, not '{args.output}'", hint="for MLIR, run its passes in `opt`")
    from litesmith.pipeline.options import Options
    from litesmith.pipeline.placement import PlaceOptions, place

    check = Options(sample=args.sample, tolerance=args.tolerance, verify=not args.no_verify)
    check.validate()
    options = PlaceOptions(args.devices.split(","), args.costs, args.per_op, args.keep_on_cpu, args.metadata, check)
    placement, module = place(args.model, args.output, options)
    if args.report:
        from litesmith.report.page import Page, write_page

        write_page(
            Page("place", args.model.name, module, facts=placement.facts(), badge=", ".join(placement.devices)),
            args.report,
        )
    if args.json:
        print_json(placement.as_dict())
    elif not (args.quiet and args.output):
        print(placement)
    return 0
