"""`litesmith compare`"""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_json, print_result
from litesmith.driver.comparison import compare, compare_dumps
from litesmith.driver.running import Model
from litesmith.driver.user_files import model_file
from litesmith.driver.writers import is_tflite_file
from litesmith.errors import CheckError, UsageError
from litesmith.importers import Selection
from litesmith.option_schema import PHOTOS, READING
from litesmith.samples.opening import describe_photos


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the reference: " + flags.PATH_HELP)
    parser.add_argument(
        "second",
        type=Path,
        nargs="?",
        metavar="B",
        help="the model to compare with it; without it, A is a --dump-tensors folder",
    )
    parser.add_argument(
        "--tolerance", type=float, metavar="T", help="exit 3 if an output's error exceeds this share of its peak"
    )
    parser.add_argument("--no-layers", dest="layers", action="store_false", help="compare the outputs only")
    flags.add_report(parser)
    flags.add_options(parser, READING, PHOTOS, "sample", "sample_rate", "label_column")


def run(args: argparse.Namespace) -> int:
    return _compare_models(args) if args.second else _compare_dumps(args)


def _compare_dumps(args: argparse.Namespace) -> int:
    if args.report or "sample" in args or args.tolerance is not None or not any(args.first.glob("*/*.pb")):
        raise UsageError("compare needs two models, or else a folder that --dump-tensors wrote and no other flag")
    print_result(compare_dumps(args.first), as_json=args.json)
    return 0


def _compare_models(args: argparse.Namespace) -> int:
    flags.protect_files(args, model_file(args.first) + model_file(args.second), [])
    options = flags.read_options(args)
    flags.run_plugins(args)
    selections = [options.selection, options.selection]
    if is_tflite_file(args.second) and not is_tflite_file(args.first):
        # These were applied when it was converted.
        selections[1] = options.selection._replace(inputs=(), outputs=(), channels_last=())
    with contextlib.ExitStack() as stack:

        def opened(path: Path, selection: Selection) -> Model:
            loaded = stack.enter_context(flags.if_trusted(path, selection, options))
            return stack.enter_context(Model(path, selection, loaded.module if loaded else None))

        first, second = opened(args.first, selections[0]), opened(args.second, selections[1])
        source = first.open_samples(options.sample, options.data)
        comparison = compare(first, second, source, with_layers=args.layers)
    if (note := describe_photos(source)) and not args.quiet:
        print(f"note: {note}", file=sys.stderr)
    if options.sample is None and not args.quiet:
        print(
            "note: the inputs are generated noise; to judge quantization, give real ones with --sample", file=sys.stderr
        )
    if args.report:
        from litesmith.driver.pages import write_comparison_page

        write_comparison_page(comparison, second.module, args.report)
    limit = args.tolerance
    beyond = [row for row in comparison.outputs if limit is not None and (row.error is None or row.error > limit)]
    if args.json:
        print_json(comparison.as_dict() | {"ok": not beyond})
    else:
        print(comparison)
    if beyond:
        print(CheckError(f"output '{beyond[0].name}' differs by more than {limit:g} of its peak"), file=sys.stderr)
        return CheckError.exit_status
    return 0
