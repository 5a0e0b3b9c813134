import copy
import os
import time

import numpy as np
import pytest

from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import dtypes
from litesmith.runtime.litert import LiteRT, LiteRTError
from support.rules import build

X = {"input_0": np.float32([1, -2])}


class InChild:
    """A `reduce` that calls `function(*arguments)` in LiteRT's process, as soon as it is unpickled there."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.fixture
def runtime():
    with LiteRT() as runtime:
        runtime.load(tflite_bytes(build(lambda g: g.neg(g.input(None)))))
        yield runtime


def test_only_bfloat16_makes_the_process_import_ml_dtypes(runtime):
    has_imported = InChild(eval, "lambda outputs: 'ml_dtypes' in __import__('sys').modules")
    runtime.start(X, reduce=has_imported)
    assert not runtime.finish()
    runtime.load(tflite_bytes(build(lambda g: g.cast(g.input(2), dtypes.BF16))))
    assert runtime.run(X)["output_0"].astype(np.float32).tolist() == [1, -2]


def test_queued_runs_answer_in_order_however_large(runtime):
    for value in range(3):
        runtime.start({"input_0": np.full(1 << 20, value, np.float32)})
    runtime.start(X, reduce=copy.deepcopy)
    assert [runtime.finish()["output_0"][-1] for _ in range(3)] == [0, -1, -2]
    assert runtime.finish()["output_0"].tolist() == [-1, 2]


def test_a_crash_is_one_message_and_the_next_call_works(runtime):
    runtime.start(X, reduce=InChild(os.abort))
    with pytest.raises(LiteRTError, match=r"^error: LiteRT crashed \(.+\)$"):
        runtime.finish()
    assert runtime.run(X)["output_0"].tolist() == [-1, 2]


def test_a_run_that_never_ends_is_given_up(runtime):
    runtime.run(X)
    runtime.start(X, reduce=InChild(time.sleep, 600))
    with pytest.raises(LiteRTError, match="gave no answer"):
        runtime.finish(timeout=0.2)


def test_a_file_that_does_not_load_says_so_at_the_first_run(runtime):
    runtime.load(b"no flatbuffer at all")
    with pytest.raises(LiteRTError, match="cannot load the file"):
        runtime.run(X)


def test_an_empty_output_is_returned_as_such(runtime):
    runtime.load(tflite_bytes(build(lambda g: g.range(0, g.input(dtype=dtypes.I32)))))
    assert runtime.run({"input_0": np.int32(0)})["output_0"].shape == (0,)
