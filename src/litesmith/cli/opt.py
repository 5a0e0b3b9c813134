"""`litesmith opt`: single passes under their upstream names, with MLIR text in and out."""

from __future__ import annotations

import argparse
import inspect
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.cli import flags
from litesmith.cli.output import print_json
from litesmith.driver.input_specs import parse_input
from litesmith.driver.opt import EVERY_PASS, Opt, OptOptions, as_flatbuffer
from litesmith.driver.options import Options, format_by_suffix
from litesmith.driver.pass_flags import options_of, parse_pipeline, pass_from_flag
from litesmith.driver.pass_table import all_passes, find_pass
from litesmith.driver.user_files import existing_file, model_file, protect, user_file
from litesmith.errors import ConversionError, UsageError
from litesmith.formats.atomic import atomic_file
from litesmith.importers import Format, Selection, detect, locate
from litesmith.importers.mlir import decode_text
from litesmith.ir.text.chunks import Chunk

if TYPE_CHECKING:
    from litesmith.ir import Module, Pass

_PIPELINE = "--pass-pipeline"
_ALWAYS_SO = (
    "--allow-unregistered-dialect", "--graphdef-to-mlir", "--mlir-disable-threading", "--mlir-print-local-scope",
)  # fmt: skip
"""Upstream's flags that are accepted and ignored, as litesmith always does what they ask for."""

_PASSES_HELP = (
    "Every other flag names a pass, as in -canonicalize or -tf-layout-assignment='force-data-format=NHWC'. Passes run "
    "in the order given. Any flag may have one dash or two."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags of passes are many, keep their order and may have one dash, so `main` reads the words itself."""
    parser.usage = "litesmith opt [FILE] [-o OUT] [-PASS[='OPTION=VALUE ...']]... [options]"
    parser.epilog = _PASSES_HELP
    add = parser.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="MLIR text, or a model; default: - for standard input")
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
    for flag, to in (("--mlir-to-tflite-flatbuffer", "tflite"), ("--mlir-to-graphdef", "pb")):
        add(flag, dest="to", action="store_const", const=to, help=f"write a .{to} file, as -o does by its suffix")
    add("--tflite-flatbuffer-to-mlir", action="store_true", help="standard input is a .tflite file, and not text")
    add("--tf-input-arrays", default="", metavar="A,B", help="a model's tensors that become arguments")
    add("--tf-input-shapes", metavar="1,8:2", help="their shapes")
    add("--tf-output-arrays", default="", metavar="A,B", help="a model's tensors that become results")
    add("--tf-debug-info", metavar="FILE", help="a GraphDef's source locations")
    for always_so in _ALWAYS_SO:
        add(always_so, action="store_true", help=argparse.SUPPRESS)


def main(words: Sequence[str]) -> int:
    args, options = read_command_line(words)
    if args.list_passes:
        _list_passes(as_json=args.json)
        return 0
    opt = Opt(options, lambda message: print(message, file=sys.stderr))
    to = args.to or format_by_suffix(Path(args.output))
    is_binary = to in ("tflite", "pb")
    if is_binary and (options.split_input or options.verify_diagnostics):
        raise UsageError("--split-input-file and --verify-diagnostics need MLIR text as the output")
    if is_binary and args.output == "-" and (args.json or sys.stdout.isatty()):
        raise UsageError("the output is binary", hint="name a file with -o")
    model = _find_model(args.file)
    if args.output != "-":
        inputs = model_file(args.file) if model else existing_file("the input", args.file)
        protect(inputs + user_file("--tf-debug-info", args.tf_debug_info), user_file("the output", args.output))
    if model or (args.tflite_flatbuffer_to_mlir and args.file == "-"):
        selection = _selection(args)
        read = opt.import_model(model, selection) if model else opt.import_flatbuffer(_read_input(), selection)
        module = opt.transform(read)
        data = _encode(module, to) if is_binary else _as_bytes(opt.print(module))
    elif is_binary:
        text, name = _read_text(args.file)
        data = _encode(opt.transform(opt.read(Chunk(text), name)), to)
    else:
        data = _as_bytes(opt.run(*_read_text(args.file)))
    _write(data, args.output, as_json=args.json)
    if args.timing:
        total = sum(opt.seconds.values())
        for name, seconds in (*opt.seconds.items(), ("total", total)):
            print(f"{seconds:10.4f} s {seconds / total:7.1%}  {name}", file=sys.stderr)
    return 0


def read_command_line(words: Sequence[str]) -> tuple[argparse.Namespace, OptOptions]:
    parser = flags.Parser(prog="litesmith opt")
    add_arguments(parser)
    flags.add_messages(parser)
    own, passes = _split(words, parser._option_string_actions)
    args = parser.parse_args(own)
    Options(tolerance=args.tolerance).validate()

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


def _find_model(file: str) -> Path | None:
    """The model that is to be imported; None for MLIR text, which may also be empty or come through a pipe."""
    path = Path(file)
    if file == "-" or not (path.is_dir() or (path.is_file() and path.stat().st_size)):
        return None
    found = locate(path)
    try:
        return None if found == path and detect(found) is Format.MLIR else found
    except ConversionError:  # Text that is too broken to be told from its content should get the parser's message.
        return None if found == path and path.is_file() else found


def _read_text(file: str) -> tuple[str, str]:
    """The MLIR text, and what to call its file."""
    if file != "-":
        return decode_text(Path(file).read_bytes(), file), file
    return decode_text(_read_input(), "<stdin>"), "<stdin>"


def _read_input() -> bytes:
    if sys.stdin.isatty():
        raise UsageError("no input", hint="name a file of MLIR text, or pipe one in")
    return sys.stdin.buffer.read()


def _selection(args: argparse.Namespace) -> Selection:
    names = [name for name in args.tf_input_arrays.split(",") if name]
    shapes = args.tf_input_shapes.split(":") if args.tf_input_shapes is not None else None
    if shapes is not None and len(shapes) != len(names):
        raise UsageError(f"--tf-input-shapes has {len(shapes)} shapes for {len(names)} --tf-input-arrays")
    specs = names if shapes is None else [f"{name}={shape}" for name, shape in zip(names, shapes, strict=True)]
    outputs = [name for name in args.tf_output_arrays.split(",") if name]
    return Selection(list(map(parse_input, specs)), outputs, (), args.tf_debug_info)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _encode(module: Module, to: str | None) -> bytes:
    if to == "tflite":
        return as_flatbuffer(module)
    from litesmith.exporters.tensorflow import write_graphdef
    from litesmith.passes.upstream.executor import break_up_islands

    break_up_islands(module)  # A node is one op.
    write_graphdef(module, buffer := io.BytesIO())
    return buffer.getvalue()


def _write(data: bytes, output: str, *, as_json: bool) -> None:
    if output != "-":
        with atomic_file(output) as file:
            file.write(data)
    if as_json:
        print_json({"ok": True} | ({"text": data.decode(errors="replace")} if output == "-" else {"output": output}))
    elif output == "-":
        sys.stdout.buffer.write(data)


def _list_passes(*, as_json: bool) -> None:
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
