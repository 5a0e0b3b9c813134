import pytest

from litesmith.dialects import tfl
from litesmith.errors import InternalError
from litesmith.ir import Location, Patterns, Skip, rewrite
from litesmith.passes.optimize.rounds import optimize
from support.rules import build, op_names


def test_a_deep_chain_needs_no_recursion():
    def chain(g):
        x = g.input(2)
        for _ in range(3000):
            x = g.add(x, 2.0**-10)
        return x

    module = build(chain)
    optimize(module)
    (add,) = (op for op in module.walk() if isinstance(op, tfl.Add))
    assert add.y.uniform == 3000 * 2.0**-10


def test_a_fused_op_keeps_its_tensor_name_and_every_origin():
    def layer(g):
        x = g.input(1, 4, 4, 2)
        for name, step in (("conv", g.conv), ("scale", lambda x: g.mul(x, 2)), ("relu", g.relu)):
            g.location = Location(name)
            x = step(x)
            x.name = name
        return x

    module = build(layer)
    optimize(module)
    (result,) = module.function("main").body.results
    assert result.name == "relu"
    assert {origin.name for origin in result.producer.location.origins()} == {"conv", "scale", "relu"}


def test_what_a_rule_built_in_vain_is_cleared_away():
    patterns = Patterns()
    patterns.on(tfl.Exp)(lambda op, b: b.sin(b.cos(op.x)) and Skip("no"))
    module = build(lambda g: g.exp(g.input(2)))
    assert list(rewrite(module, patterns).skipped.values()) == ["no"]
    assert op_names(module) == ["exp"]


def test_rules_that_undo_each_other_are_named():
    patterns = Patterns()

    @patterns.on(tfl.Add)
    def swap(op, b):
        return b.add(op.y, op.x)

    with pytest.raises(InternalError, match="without end: swap"):
        rewrite(build(lambda g: g.add(g.input(2), g.input(2))), patterns)


def test_a_replacement_of_another_shape_is_caught():
    patterns = Patterns()

    @patterns.on(tfl.Transpose)
    def forget(op, b):
        return op.x

    with pytest.raises(InternalError, match="forget replaced a tensor<3x2xf32> with a tensor<2x3xf32>"):
        rewrite(build(lambda g: g.transpose(g.input(2, 3), [1, 0])), patterns)
