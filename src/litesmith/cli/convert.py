"""`litesmith convert`"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from litesmith.cli import flags, pass_observers
from litesmith.cli.output import print_report
from litesmith.driver.options import format_of
from litesmith.errors import UsageError
from litesmith.option_schema import (
    ACCURACY,
    APPS,
    CALIBRATION,
    CHECK,
    DATA,
    LANGUAGE,
    PHOTOS,
    QUANTIZATION,
    READING,
    SERVING,
    TARGET,
    WRITING,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL -o OUT [options]"
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    parser.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="OUT", help="x.tflite, x.mlir, x.pb, x.cc or x.litertlm"
    )
    flags.add_report(parser)
    flags.add_options(
        parser, READING, WRITING, TARGET, CHECK, QUANTIZATION, CALIBRATION, SERVING, PHOTOS, DATA, ACCURACY, APPS
    )
    flags.add_options(parser, LANGUAGE)
    pass_observers.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = flags.read_options(args, args.model, to=getattr(args, "to", None) or format_of(args.out))
    if options.language.is_in_use and args.report:
        raise UsageError("--report does not apply to a language model")
    with contextlib.ExitStack() as stack:
        runtime = None
        if options.needs_litert and not options.language.is_in_use:
            # Before our own imports, so that the two processes start up side by side.
            from litesmith.runtime.litert import LiteRT

            runtime = stack.enter_context(LiteRT())
        if args.model.suffix in (".keras", ".h5", ".hdf5"):  # Likewise.
            from litesmith.formats.hdf5.index import start_indexer

            start_indexer()
        from litesmith.driver.conversion import convert, passes_for
        from litesmith.driver.user_files import inputs_of, model_file, model_outputs, side_outputs_of

        outputs = model_outputs(args.out, options.to) + side_outputs_of(options)
        flags.protect_files(args, model_file(args.model) + inputs_of(options), outputs)
        flags.run_plugins(args)
        observers = pass_observers.observers(args, passes_for(options))
        model = stack.enter_context(flags.if_trusted(args.model, options.selection, options)) or args.model
        conversion = convert(model, args.out, options, runtime=runtime, observers=observers)
        if args.report:
            from litesmith.driver.pages import write_conversion_page

            write_conversion_page(conversion, options, args.report)
    return print_report(conversion.report, as_json=args.json, quiet=args.quiet)
