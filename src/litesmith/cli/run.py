"""`litesmith run`"""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path

from litesmith.cli import flags, quantize_flags
from litesmith.cli.output import print_result
from litesmith.pipeline.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    parser.add_argument(
        "--sample", type=Path, metavar="PATH", help="an .npz, an .npy, a photo or a folder (default: generated)"
    )
    parser.add_argument("-o", dest="out", type=Path, metavar="Y.npz", help="save the outputs by name")
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter on a .tflite file too")
    flags.add_selection(parser)
    quantize_flags.add_photo_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from litesmith.execute.array_files import save_arrays
    from litesmith.execute.folders import describe_photos
    from litesmith.execute.progress import Progress
    from litesmith.pipeline.running import Model
    from litesmith.pipeline.user_files import model_file, user_file
    from litesmith.report.outputs import RunOutputs

    flags.protect_files(args, model_file(args.model), user_file("the output", args.out))
    selection = Options(**flags.selection_options(args)).selection
    with Model(args.model, selection, interpret=args.interpret) as model, Progress("running"):
        source = model.open_samples(args.sample, quantize_flags.photo_options(args))
        samples = itertools.islice(model.samples(source), None if args.sample else 1)
        outputs = RunOutputs(model.engine, model.function.signature_key, [model.run(sample) for sample in samples])
    if args.sample is None and not args.quiet:
        print("note: the inputs are generated; give your own with --sample X.npz", file=sys.stderr)
    if (note := describe_photos(source)) and not args.quiet:
        print(f"note: {note}", file=sys.stderr)
    if args.out:
        save_arrays(args.out, outputs.stacked())
    if args.json or not (args.out and args.quiet):
        print_result(outputs, as_json=args.json)
    return 0
