"""Runs upstream's own passes, in a child process: a pipeline that it dislikes aborts it."""

import json
import subprocess
import sys

import pytest

_SCRIPT = """
import json, sys, tensorflow as tf
def run(text, pipeline):
    try:
        return tf.mlir.experimental.run_pass_pipeline(text, pipeline)
    except tf.errors.OpError as error:
        return "REFUSED: " + error.message
json.dump([run(*job) for job in json.load(sys.stdin)], sys.stdout)
"""


def run_upstream(jobs):
    """The text that each (text, pipeline) gives, or `REFUSED: ` and the message."""
    from importlib.util import find_spec

    if find_spec("tensorflow") is None:
        pytest.skip("TensorFlow is not installed")
    done = subprocess.run([sys.executable, "-c", _SCRIPT], input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)
