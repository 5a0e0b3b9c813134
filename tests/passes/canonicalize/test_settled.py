"""A variable is frozen if its assignments change no result, and only then."""

import numpy as np
import pytest

from litesmith.dialects.tf.variables import AssignVariableOp, ReadVariableOp, VarHandleOp
from litesmith.ir import Dense, erase_dead_ops
from litesmith.passes.canonicalize.state.settled import freeze_settled_variables
from litesmith.runtime.interpreter import Interpreter
from support.rules import TfGraph, build, op_names

X = np.float32([1, 10, 100])
MASK = np.float32([1, 0, 1])


def variable(g, name="w"):
    return g.op(VarHandleOp, shared_name=name, initial_value=Dense.of(np.float32([2, 3, 4])))


def updated(g, handle, update):
    """The variable's values before and after an assignment."""
    before = g.op(ReadVariableOp, handle)
    g.create(AssignVariableOp, [handle, update(before)])
    return before, g.op(ReadVariableOp, handle)


def masked(g, x):
    return g.mul(x, updated(g, variable(g), lambda w: g.mul(w, MASK))[1])


def read_before_it_is_masked(g, x):
    return g.mul(x, updated(g, variable(g), lambda w: g.mul(w, MASK))[0])


def masked_by_the_input(g, x):
    return updated(g, variable(g), lambda w: g.mul(w, x))[1]


def toggled(g, x):
    return g.mul(x, updated(g, variable(g), g.neg)[1])


def masked_beside_a_counter(g, x):
    return g.add(masked(g, x), updated(g, variable(g, "count"), lambda count: g.add(count, 1.0))[1])


@pytest.mark.parametrize(
    ("make", "left", "calls"),
    [
        (masked, 0, [[2, 0, 400]] * 3),
        (read_before_it_is_masked, 1, [[2, 30, 400], [2, 0, 400], [2, 0, 400]]),
        (masked_by_the_input, 1, [[2, 30, 400], [2, 300, 4e4], [2, 3e3, 4e6]]),
        (toggled, 1, [[-2, -30, -400], [2, 30, 400], [-2, -30, -400]]),
        (masked_beside_a_counter, 1, [[5, 4, 405], [6, 5, 406], [7, 6, 407]]),
    ],
)
def test_only_a_variable_that_settles_is_frozen(make, left, calls):
    module = build(lambda g: make(g, g.input(3)), graph=TfGraph)
    freeze_settled_variables(module)
    erase_dead_ops(module.body.ops())
    assert op_names(module).count("AssignVariableOp") == left
    interpreter = Interpreter(module)
    assert [interpreter.call(module.entries[0], [X])[0].tolist() for _ in calls] == calls
