"""Which values reach a step."""

from litesmith.ir import Block, rewrite
from litesmith.passes import steps
from litesmith.passes.optimize.constants import CONSTANTS
from litesmith.passes.steps import feeds_a_step, feeds_a_step_exactly
from support.rules import TflGraph, build, op_names


def test_only_the_exact_question_stops_at_a_layer_and_a_ranking():
    g = TflGraph(Block())
    x, y, z, unused = (g.input(1, 4) for _ in range(4))
    g.floor(g.dense(x)), g.argmax(y, 1), g.less(g.reshape(g.abs(z), [4]), 1.0), g.shape(g.tanh(unused))
    assert [feeds_a_step(value, g) for value in (x, y, z, unused)] == [True, True, True, False]
    assert [feeds_a_step_exactly(value, g) for value in (x, y, z, unused)] == [False, False, True, False]


def test_scales_are_not_merged_ahead_of_a_distant_floor():
    module = build(lambda g: g.floor(g.tanh(g.abs(g.mul(g.div(g.input(4), 41.0), 41.0)))))
    assert "the rounding of the first product may matter" in rewrite(module, CONSTANTS).skipped.values()
    assert op_names(module)[:2] == ["div", "mul"]


def test_each_op_is_looked_at_once(monkeypatch):
    g = TflGraph(Block())
    values = [g.input(4)]
    for _ in range(3000):
        values.append(g.add(values[-1], values[-1]))
    looked_at = []
    monkeypatch.setattr(steps, "_is_step", looked_at.append)
    assert not any(feeds_a_step(value, g) for value in values)
    assert len(looked_at) == 3000
