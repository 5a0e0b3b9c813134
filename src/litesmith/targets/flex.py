"""The TensorFlow ops that the Flex delegate is built with, as LiteRT's `allowlisted_flex_ops.cc` lists them."""

from __future__ import annotations

import functools
from pathlib import Path


@functools.cache
def flex_ops() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("builtin").joinpath("flex_ops.txt").read_text("ascii").split())
