"""Shows the passes of a conversion at work."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from litesmith.errors import UsageError

if TYPE_CHECKING:
    from litesmith.ir import Module, Pass
    from litesmith.ir.passes import Observer

_LARGEST_PRINTED_CONSTANT = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("looking inside")
    group.add_argument("--time-passes", action="store_true", help="print each pass's time and the ops that it leaves")
    group.add_argument(
        "--print-after", action="append", default=[], metavar="PASS", help="print the MLIR after this pass, or 'all'"
    )


def observers(args: argparse.Namespace, passes: Sequence[Pass]) -> list[Observer]:
    names = dict.fromkeys(each.name for each in passes)
    if unknown := [name for name in args.print_after if name not in (*names, "all")]:
        raise UsageError(f"this conversion has no pass '{unknown[0]}'", hint=f"it runs {', '.join(names)}")

    def show_time(done: Pass, module: Module, seconds: float) -> None:
        from litesmith.report.describe import computing_ops

        print(f"{seconds * 1e3:8.1f} ms {sum(1 for _ in computing_ops(module)):7,} ops  {done.name}", file=sys.stderr)

    def show_module(done: Pass, module: Module, _: float) -> None:
        from litesmith.ir.text import print_module

        if done.name in args.print_after or "all" in args.print_after:
            text = print_module(module, elide_above=_LARGEST_PRINTED_CONSTANT)
            print(f"// ----- after {done.name} -----\n{text}", file=sys.stderr)

    return [observer for observer, wanted in ((show_time, args.time_passes), (show_module, args.print_after)) if wanted]
