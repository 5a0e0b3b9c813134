"""The `litesmith` command: picks a subcommand, and turns whatever happens into a message and an exit status."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import NoReturn

from litesmith import __version__
from litesmith.cli.flags import Parser, add_messages
from litesmith.errors import ConversionError, InternalError, LitesmithError, UsageError
from litesmith.progress import showing_progress

COMMANDS = {
    "convert": "convert a model, and check the result",
    "inspect": "show a model's signatures, ops and sizes, and whatever blocks its conversion",
    "run": "run a model of any supported format",
    "compare": "show how two models differ, output by output and layer by layer",
    "opt": "run single passes on MLIR text",
    "place": "split a .tflite model among devices",
    "completion": "print a shell completion script",
}
"""Each is the module `litesmith.cli.<name>`, with `add_arguments(parser)` and `run(args) -> int`.

`opt` has `main(words)` in place of `run`: its flags are an ordered list of passes, which argparse cannot take.
"""

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def build_parser(commands: Sequence[str] = tuple(COMMANDS)) -> Parser:
    """The parser, with the arguments of `commands` only: loading a command costs start-up time."""
    parser = Parser(prog="litesmith", description="Compiles models into small, fast, checked .tflite files.")
    parser.add_argument("--version", action="version", version=f"litesmith {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in commands:
            _add_command(subparser, name)
    return parser


def _add_command(parser: argparse.ArgumentParser, name: str) -> None:
    _command(name).add_arguments(parser)
    add_messages(parser)


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"litesmith.cli.{name}")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with _showing_warnings(debug="--debug" in words):
            status = _dispatch(words)
        sys.stdout.flush()
        return status
    except SystemExit as done:  # How argparse ends after --help and --version.
        return int(done.code or 0)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except Exception as error:
        return _report(error, debug="--debug" in words, as_json="--json" in words)


def run() -> NoReturn:
    """The console script: `main` in a process that is tuned to live for a second."""
    # A module is one large cycle that lives to the end, so collections would only rescan it.
    gc.disable()
    _limit_blas_threads(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that temporary files go.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    status = [InternalError.exit_status]
    atexit.register(lambda: _exit_at_once(status[0]))  # The first to be registered runs last.
    status[0] = main()
    sys.exit(status[0])


def _limit_blas_threads(words: list[str]) -> None:
    """Keeps OpenBLAS's threads from competing with LiteRT's process. It has to run before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Otherwise idle ones spin for a tenth of a second.
    if words[:1] == ["convert"] and not any(word.startswith(("--quantize", "--recipe")) for word in words):
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1" if "--no-verify" in words else str(max(1, cores - 1)))


def _exit_at_once(status: int) -> NoReturn:
    """Exits without freeing objects one by one. Everything is written and closed by now."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["opt"]:
        return int(_command("opt").main(words[1:]))
    if any(word.partition("=")[0] == "--output_file" for word in words):
        parser = Parser(prog="litesmith", description="Takes the flags of TensorFlow's tflite_convert.")
        _add_command(parser, "tflite_convert")
        parser.set_defaults(command="tflite_convert")
        words = words[1:] if words[0] == "convert" else words
    else:
        parser = build_parser(words[:1])
    if not words:
        parser.print_help(sys.stderr)
        return UsageError.exit_status
    args, unknown = parser.parse_known_args(words)
    if unknown:
        typed = args.command if args.command in COMMANDS else "--output_file X"
        raise UsageError(f"unknown arguments: {' '.join(unknown)}", hint=f"see `litesmith {typed} --help`")
    with showing_progress(not args.quiet):
        return int(_command(args.command).run(args))


@contextlib.contextmanager
def _showing_warnings(*, debug: bool) -> Iterator[None]:
    """Prints litesmith's warnings as plain lines, and those of libraries only with --debug."""

    def show(message: Warning | str, category: type[Warning], *_: object) -> None:
        if debug or issubclass(category, UserWarning):
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _report(error: Exception, *, debug: bool, as_json: bool) -> int:
    known = _as_litesmith_error(error)
    if debug:
        import traceback

        traceback.print_exception(error)
    message = str(known)
    if isinstance(known, InternalError):
        message = message.replace("error: ", "internal error: ", 1)
        message += "" if debug else " (a bug in litesmith; --debug shows the traceback)"
    print(message, file=sys.stderr)
    if as_json:
        from litesmith.cli.output import print_json
        from litesmith.report.problems import problem_records

        print_json({"ok": False, "status": known.exit_status, "errors": problem_records(known.problems)})
    return known.exit_status


def _as_litesmith_error(error: Exception) -> LitesmithError:
    if isinstance(error, LitesmithError):
        return error
    if isinstance(error, OSError):
        return ConversionError(error.strerror or str(error), file=error.filename and os.fsdecode(error.filename))
    if isinstance(error, MemoryError):
        return ConversionError(
            "out of memory", hint="free some, or raise the limit; `convert --no-verify` needs far less"
        )
    return InternalError(" ".join(f"{type(error).__name__}: {error}".split()))
