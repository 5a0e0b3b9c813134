"""`litesmith run MODEL.litertlm --prompt TEXT`"""

from __future__ import annotations

import argparse
import contextlib

from litesmith.cli.output import print_json
from litesmith.errors import ConversionError, UsageError
from litesmith.language.engine import Engine, EngineError, has_engine


def run_prompt(args: argparse.Namespace) -> int:
    """Prints the model's greedy answer as it is written."""
    if args.model.suffix.lower() != ".litertlm":
        hint = "convert the model's folder with -o x.litertlm"
        raise UsageError("--prompt and --max-tokens are for a .litertlm file", hint=hint)
    if not args.prompt or args.out or args.interpret or getattr(args, "sample", None):
        raise UsageError("a .litertlm file takes --prompt TEXT, and none of -o, --sample and --interpret")
    if args.max_tokens is not None and args.max_tokens < 1:
        raise UsageError("--max-tokens must be 1 or more")
    if not args.model.is_file():
        raise ConversionError("there is no such file", file=str(args.model))
    if not has_engine():
        raise UsageError("a .litertlm file runs in LiteRT-LM", hint="pip install 'litesmith[llm]'")
    try:
        with contextlib.closing(Engine()) as engine:
            engine.load(args.model)
            pieces = engine.answer(args.prompt, args.max_tokens)
            if args.json:
                print_json({"engine": "LiteRT-LM", "prompt": args.prompt, "answer": "".join(pieces)})
                return 0
            for piece in pieces:
                print(piece, end="", flush=True)
            print()
    except EngineError as error:
        error.file = str(args.model)
        raise
    return 0
