"""Tests one rewrite rule at a time, on a graph that it must rewrite and on near misses that it must leave alone.

    rule = rule_tests(FUSIONS)

    @rule("another op reads the result")
    def test_fuse_activation(g, miss):
        y = g.conv(g.input(1, 4, 4, 2))
        return [g.relu(y), y] if miss else g.relu(y)

`miss` is 0 for the match, and 1, 2, ... for the near miss of each reason. The rewritten function has to verify and to
compute what the original does. On a near miss, the rule has to return a `Skip` with exactly that reason. A rule that
has no precondition says so with `@rule(UNCONDITIONAL)`, and its test takes `g` alone.
"""

import numpy as np
import pytest

from litesmith.dialects import tf, tfl
from litesmith.ir import Block, ConstantOp, Function, Module, Return, Type, Value, dtypes, rewrite
from litesmith.ir.builtin import NoValue
from litesmith.ir.cloning import clone
from litesmith.ir.verifier import verify
from litesmith.verify.equivalence import Equivalence, compare_function

TESTED = set()
UNCONDITIONAL = "the rule has no precondition"


class _Inputs:
    def input(self, *sizes, dtype=dtypes.F32):
        return self.block.add_argument(Type.of(dtype, sizes))

    def weights(self, *shape):
        return self.constant(np.random.default_rng([*shape, len(self.made)]).normal(size=shape).astype(np.float32))

    def module(self, results):
        self.create(Return, [results] if isinstance(results, Value) else results)
        return Module.create([Function.create("main", self.block)])


class TflGraph(_Inputs, tfl.TflBuilder):
    def conv(self, x, size=3, outputs=3, stride=1, padding="SAME", **attrs):
        filter, bias = self.weights(outputs, size, size, x.shape[-1]), self.weights(outputs)
        return self.op(tfl.Conv2D, x, filter, bias, padding=padding, stride_h=stride, stride_w=stride, **attrs)

    def depthwise(self, x, size=(3, 3), stride=1, padding="SAME", **attrs):
        filter, bias = self.weights(1, *size, x.shape[-1]), self.weights(x.shape[-1])
        return self.op(tfl.DepthwiseConv2D, x, filter, bias, padding=padding, stride_h=stride, stride_w=stride, **attrs)

    def dense(self, x, units=3):
        return self.fully_connected(x, self.weights(units, x.shape[-1]), self.weights(units))


class TfGraph(_Inputs, tf.TfBuilder):
    def conv(self, x, size=(3, 3), outputs=3, stride=1, padding="VALID", **attrs):
        filter = self.weights(*size, x.shape[-1], outputs)
        return self.op(tf.Conv2D, x, filter, padding=padding, strides=(1, stride, stride, 1), **attrs)


def build(make, *arguments, graph=TflGraph):
    g = graph(Block())
    return g.module(make(g, *arguments))


def op_names(module):
    ops = (op for op in module.function("main").walk() if not isinstance(op, (ConstantOp, NoValue, Return)))
    return [op.source_name for op in ops]


def assert_keeps_numbers(module, transform):
    """Returns what `transform` does."""
    before = clone(module)
    outcome = transform(module)
    verify(module)
    comparison = compare_function(before, module, "main", tolerance=1e-5)
    assert comparison.verdict in (Equivalence.SAME, Equivalence.UNCHANGED), comparison.reason
    return outcome


def rule_tests(patterns, graph=TflGraph):
    """Returns `rule(*reasons)`, a decorator for functions named `test_<rule>` or `test_<rule>__<variant>`."""

    def decorate(make, reasons):
        name = make.__name__.removeprefix("test_").partition("__")[0]
        (tested,) = {pattern.rule for pattern in patterns.patterns if pattern.name == name}
        TESTED.add(tested)
        unconditional = reasons == (UNCONDITIONAL,)
        cases = ["match"] if unconditional else ["match", *reasons]

        @pytest.mark.parametrize("miss", range(len(cases)), ids=cases)
        def test(miss):
            module = build(make, graph=graph) if unconditional else build(make, miss, graph=graph)
            done = assert_keeps_numbers(module, lambda module: rewrite(module, patterns.only(tested), folding=False))
            if miss:
                assert not done.fired
                assert cases[miss] in done.skipped.values(), list(done.skipped.values())
            else:
                assert done.fired, list(done.skipped.values())

        return test

    def rule(reason, *more):
        assert isinstance(reason, str), "give the reason of the near miss, or UNCONDITIONAL"
        return lambda make: decorate(make, (reason, *more))

    return rule


def untested(patterns):
    return sorted({pattern.name for pattern in patterns.patterns if pattern.rule not in TESTED})
