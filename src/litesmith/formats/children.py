"""Starts Python again, for native code whose crash has to become a message of ours."""

from __future__ import annotations

import os
import sys


def python_child(*arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a process that finds the same packages as this one, and no others."""
    paths = os.pathsep.join(filter(None, sys.path))
    return [sys.executable, "-P", *arguments], os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": paths}
