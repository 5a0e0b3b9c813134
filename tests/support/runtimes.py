"""Runs .tflite files in LiteRT, in an old tflite-runtime or in LiteRT Micro."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

OLD_PYTHON = os.environ.get("LITESMITH_TFLITE_2_14_PYTHON")
_WORKER = Path(__file__).with_name("runtime_worker.py")


def run_all(runtime, jobs, python=sys.executable):
    """For each (file's bytes, [inputs of a call, ...]): [outputs of a call, ...], or a message if it failed.

    `runtime` is `litert`, `old` (tflite-runtime, in the environment of `python`) or `micro`. The first two use
    XNNPACK, unless `-builtin` follows.
    """
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "jobs"), Path(folder, "answers")
        asked.write_bytes(pickle.dumps(list(jobs)))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([python, "-P", _WORKER, runtime, asked, answered], check=True, env=environment)
        return pickle.loads(answered.read_bytes())


def micro_arenas(models):
    """The bytes of arena that LiteRT Micro reports for each file, or None if it does not load."""
    reports = run_all("micro-arena", [(model, []) for model in models])
    return [int(found[1]) if (found := re.search(r"allocation total (\d+)", report)) else None for report in reports]
