"""`litesmith convert`"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from litesmith.cli import flags, pass_observers, quantize_flags
from litesmith.cli.output import print_report
from litesmith.pipeline.options import OP_SETS, OUTPUT_FORMATS, Options, format_of
from litesmith.quantize.serving.options import DEBUGGERS, LAYER_OPS, ServingOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL -o OUT [options]"
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    parser.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="OUT", help="x.tflite, x.mlir, x.pb or x.cc"
    )
    parser.add_argument("--to", choices=OUTPUT_FORMATS, help="the format of OUT, where its name does not tell")
    parser.add_argument("--op-set", choices=OP_SETS, help="the ops of a SavedModel, GraphDef or MLIR result")
    flags.add_report(parser)
    flags.add_selection(parser)
    flags.add_target(parser)
    quantize_flags.add_arguments(parser)
    _add_serving_flags(parser)
    group = parser.add_argument_group("the check")
    group.add_argument("--sample", type=Path, metavar="PATH", help="inputs to check with, as --calibration takes them")
    group.add_argument("--tolerance", type=float, metavar="T", help="as a share of an output's peak (default: 1e-4)")
    group.add_argument("--against-source", action="store_true", help="compare with the model run in its own framework")
    group.add_argument("--no-verify", dest="verify", action="store_false", help="skip the check")
    group.add_argument("--require-check", action="store_true", help="fail if the check is inconclusive")
    group.add_argument("--keep-failed", action="store_true", help="write the file even if it fails")
    pass_observers.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    names = ("verify", "against_source", "sample", "tolerance", "require_check", "keep_failed")
    check = {name: getattr(args, name) for name in names}
    options = Options(op_set=args.op_set, **check, **flags.target_options(args, args.to or format_of(args.out)))
    serving = {name: getattr(args, name) for name in ServingOptions._fields if name != "op_set" and name in args}
    options = options._replace(
        photos=quantize_flags.photo_options(args),
        quantize=quantize_flags.from_args(args),
        serving=ServingOptions(**serving) if serving else None,
    )
    options.validate()
    with contextlib.ExitStack() as stack:
        runtime = None
        if options.needs_litert:  # Before our own imports, so that the two processes start up side by side.
            from litesmith.execute.litert import LiteRT

            runtime = stack.enter_context(LiteRT())
        from litesmith.pipeline.conversion import convert, passes_for
        from litesmith.pipeline.user_files import inputs_of, model_file, model_outputs, side_outputs_of

        outputs = model_outputs(args.out, options.to) + side_outputs_of(options)
        flags.protect_files(args, model_file(args.model) + inputs_of(options), outputs)
        options = options._replace(**flags.selection_options(args))
        observers = pass_observers.observers(args, passes_for(options))
        conversion = convert(args.model, args.out, options, runtime=runtime, observers=observers)
    if args.report:
        from litesmith.pipeline.pages import write_conversion_page

        write_conversion_page(conversion, options, args.report)
    return print_report(conversion.report, as_json=args.json, quiet=args.quiet)


def _add_serving_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("quantizing a SavedModel", argument_default=argparse.SUPPRESS).add_argument
    add("--skip-layer", dest="skip_layers", action="append", metavar="REGEX", help="leave matching layers in float")
    add(
        "--skip-op", dest="skip_ops", action="append", choices=LAYER_OPS, metavar="TYPE", help="leave such ops in float"
    )
    add("--min-weights", type=int, metavar="N", help="leave layers with fewer weights in float")
    add("--dump-tensors", type=Path, metavar="DIR", help="record each layer in both forms, for `compare DIR`")
    add("--debugger", choices=DEBUGGERS, help="what each recorded layer is fed (default: float-per-layer)")
