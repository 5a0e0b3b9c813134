"""`litesmith run`"""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path

from litesmith.cli import flags
from litesmith.cli.output import print_result
from litesmith.cli.prompt import run_prompt
from litesmith.driver.running import Model
from litesmith.driver.user_files import model_file, user_file
from litesmith.option_schema import PHOTOS, READING
from litesmith.progress import Progress
from litesmith.report.outputs import RunOutputs
from litesmith.samples.array_files import save_arrays
from litesmith.samples.opening import describe_photos


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    parser.add_argument("-o", dest="out", type=Path, metavar="Y.npz", help="save the outputs by name")
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter on a .tflite file too")
    parser.add_argument("--prompt", metavar="TEXT", help="what to ask a .litertlm model")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="the longest answer to --prompt")
    flags.add_options(parser, READING, PHOTOS, "sample", "sample_rate", "label_column")


def run(args: argparse.Namespace) -> int:
    if args.model.suffix.lower() == ".litertlm" or args.prompt is not None or args.max_tokens is not None:
        return run_prompt(args)
    flags.protect_files(args, model_file(args.model), user_file("the output", args.out))
    options = flags.read_options(args)
    flags.run_plugins(args)
    with (
        flags.if_trusted(args.model, options.selection, options) as loaded,
        Model(args.model, options.selection, loaded.module if loaded else None, interpret=args.interpret) as model,
        Progress("running"),
    ):
        source = model.open_samples(options.sample, options.data)
        samples = itertools.islice(model.samples(source), None if options.sample else 1)
        outputs = RunOutputs(model.engine, model.function.signature_key, [model.run(sample) for sample in samples])
    if options.sample is None and not args.quiet:
        print("note: the inputs are generated; give your own with --sample X.npz", file=sys.stderr)
    if (note := describe_photos(source)) and not args.quiet:
        print(f"note: {note}", file=sys.stderr)
    if args.out:
        save_arrays(args.out, outputs.stacked())
    if args.json or not (args.out and args.quiet):
        print_result(outputs, as_json=args.json)
    return 0
