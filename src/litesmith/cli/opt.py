"""`litesmith opt`: single passes under their upstream names, with MLIR text in and out."""

from __future__ import annotations

import argparse
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from litesmith.errors import UsageError

if TYPE_CHECKING:
    from litesmith.ir import Pass
    from litesmith.pipeline.opt import OptOptions

TAKES_EXTRA_ARGUMENTS = True

_PIPELINE = "--pass-pipeline"
_PASSES_HELP = (
    "Every other flag names a pass, as in -canonicalize or -tf-layout-assignment='force-data-format=NHWC'. Passes run "
    "in the order given. Any flag may have one dash or two."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint="see `litesmith opt --help`")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags of passes are many, keep their order and may have one dash, so `run` reads the words itself."""
    parser.usage = "litesmith opt [FILE] [-o OUT] [-PASS[='OPTION=VALUE ...']]... [options]"
    parser.epilog = _PASSES_HELP
    add = parser.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="MLIR text; default: standard input, which is also -")
    add("-o", "--output", default="-", metavar="OUT", help="default: standard output")
    add(_PIPELINE, metavar="PIPELINE", help="passes as in 'builtin.module(func.func(cse,canonicalize{...}))'")
    add("--list-passes", action="store_true", help="show every pass and its options")
    add("--split-input-file", action="store_true", help="treat the text between lines of // ----- as modules")
    add("--verify-diagnostics", action="store_true", help="succeed if errors are those of expected-error comments")
    add("--no-verify-each", action="store_true", help="do not run the verifier after each pass")
    add("--check-numerics", action="store_true", help="interpret each function before and after each pass")
    add("--tolerance", type=float, metavar="T", help="for --check-numerics, of a result's peak; default: 1e-4")
    for when in ("before", "after"):
        names = f"--print-ir-{when}", f"--mlir-print-ir-{when}"
        add(*names, action="append", default=[], metavar="PASS", help=f"show the module {when} that pass")
        add(*(f"{name}-all" for name in names), action="store_true", help=f"show the module {when} each pass")
    add("--timing", "--mlir-timing", action="store_true", help="show the time that each step took")
    add("--print-locations", "--mlir-print-debuginfo", action="store_true", help="write each op's loc(...)")
    add(
        "--elide-constants-above",
        "--mlir-elide-elementsattrs-if-larger",
        type=int,
        metavar="N",
        help="leave out the data of constants with more than N elements",
    )
    for always_so in ("--allow-unregistered-dialect", "--mlir-print-local-scope", "--mlir-disable-threading"):
        add(always_so, action="store_true", help=argparse.SUPPRESS)


def main(words: Sequence[str]) -> int:
    from litesmith.importers.mlir import decode_text
    from litesmith.pipeline.opt import Opt

    args, options = read_command_line(words)
    if args.list_passes:
        _list_passes(as_json=args.json)
        return 0
    if args.file == "-" and sys.stdin.isatty():
        raise UsageError("no input", hint="name a file of MLIR text, or pipe one in")
    file, raw = ("<stdin>", sys.stdin.buffer.read()) if args.file == "-" else (args.file, Path(args.file).read_bytes())
    opt = Opt(options, lambda message: print(message, file=sys.stderr))
    _write(opt.run(decode_text(raw, file), file), args.output)
    if args.timing:
        total = sum(opt.seconds.values())
        for name, seconds in (*opt.seconds.items(), ("total", total)):
            print(f"{seconds:10.4f} s {seconds / total:7.1%}  {name}", file=sys.stderr)
    return 0


def read_command_line(words: Sequence[str]) -> tuple[argparse.Namespace, OptOptions]:
    from litesmith.pipeline.catalog import find_pass
    from litesmith.pipeline.opt import EVERY_PASS, OptOptions

    parser = _Parser(prog="litesmith opt", allow_abbrev=False)
    add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the list of passes, or an error, as JSON")
    parser.add_argument("--quiet", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    own, passes = _split(words, parser._option_string_actions)
    args = parser.parse_args(own)

    def dumped(names: list[str], is_all: bool) -> list[str]:
        return [EVERY_PASS] if is_all else [find_pass(name).name for each in names for name in each.split(",")]

    return args, OptOptions(
        passes=passes,
        split_input=args.split_input_file,
        verify_diagnostics=args.verify_diagnostics,
        verify_each=not args.no_verify_each,
        check_numerics=args.check_numerics,
        tolerance=args.tolerance,
        print_before=dumped(args.print_ir_before, args.print_ir_before_all),
        print_after=dumped(args.print_ir_after, args.print_ir_after_all),
        locations=args.print_locations,
        elide_above=args.elide_constants_above,
    )


def _split(words: Sequence[str], actions: dict[str, argparse.Action]) -> tuple[list[str], list[Pass]]:
    """The words for argparse, with two dashes, and the passes that the other words name."""
    from litesmith.pipeline.pass_flags import parse_pipeline, pass_from_flag

    own: list[str] = []
    passes: list[Pass] = []
    pending = iter(words)
    for word in pending:
        name, has_value, value = word.lstrip("-").partition("=")
        flag = f"-{name}" if len(name) == 1 else f"--{name}"
        if word == "-" or not word.startswith("-"):
            own.append(word)
        elif flag == _PIPELINE:
            if not (pipeline := value if has_value else next(pending, "")):
                raise UsageError(f"{_PIPELINE} needs a pipeline")
            passes += parse_pipeline(pipeline)
        elif flag in actions:
            own.append(flag + has_value + value)
        else:
            passes.append(pass_from_flag(word))
    return own, passes


def _write(text: str, output: str) -> None:
    if output == "-":
        sys.stdout.write(text)
        return
    from litesmith.formats.atomic import atomic_file

    with atomic_file(output) as file:
        file.write(text.encode(errors="surrogateescape"))


def _list_passes(*, as_json: bool) -> None:
    from litesmith.cli.output import print_json
    from litesmith.pipeline.catalog import all_passes
    from litesmith.pipeline.pass_flags import options_of

    records: list[dict[str, Any]] = [
        {
            "flag": flag,
            "summary": (inspect.getdoc(each.function) or "").partition("\n")[0],
            "options": {name: _default_text(parameter) for name, parameter in options_of(each).items()},
        }
        for flag, each in all_passes().items()
    ]
    if as_json:
        print_json(records)
        return
    for record in records:
        print(f"--{record['flag']}\n      {record['summary']}")
        if record["options"]:
            print("      options:", " ".join(f"{name}={default}" for name, default in record["options"].items()))


def _default_text(parameter: inspect.Parameter) -> str:
    match default := parameter.default:
        case bool():
            return str(default).lower()
        case None | parameter.empty:
            return "..."
        case tuple() | list() | frozenset():
            return ",".join(map(str, default)) or "..."
    return str(getattr(default, "value", default)) or "..."
