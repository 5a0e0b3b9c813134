"""`litesmith completion`"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

import shtab

from litesmith.cli.output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def run(args: argparse.Namespace) -> int:
    from litesmith.cli.main import build_parser

    pending = [parser := build_parser()]
    while pending:
        for action in pending.pop()._actions:
            if isinstance(action, argparse._SubParsersAction):
                pending += action.choices.values()
            elif action.type is Path or re.search(r"FILE|OUT|X\.", str(action.metavar)):
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    script = shtab.complete(parser, args.shell)
    if args.json:
        print_json({"ok": True, "shell": args.shell, "script": script})
    else:
        print(script)
    return 0
