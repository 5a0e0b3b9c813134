"""Seeded programs of nested loops, branches and lists: LiteRT on the converted file against the source's meaning."""

import random

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

from litesmith.dialects.tf import control, lists
from litesmith.driver.options import Options
from litesmith.driver.stages import to_tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Type, dtypes, run_passes
from litesmith.ir.cloning import clone
from litesmith.runtime.interpreter import Interpreter
from support.rules import TfGraph


class Program:
    """Every value is a matrix of two columns and any number of rows, none included."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        g = TfGraph(Block())
        values = [g.input(None, 2), g.input(1, 2)]
        self.count = g.input(dtype=dtypes.I32)
        self.module = g.module([g.neg(value) for value in self.extend(g, values, [self.count], depth=2)[-2:]])

    def extend(self, b, values, integers, depth):
        values = list(values)
        for _ in range(self.random.randint(2, 3)):
            if depth and self.random.random() < 0.6:
                values += self.random.choice([self.loop, self.loop, self.branch, self.collect])(
                    b, values, integers, depth - 1
                )
            else:
                values.append(self.simple(b, *self.pick(values, 2), self.random.choice(integers)))
        return values

    def pick(self, values, count):
        return self.random.choices(values, [1 + index for index in range(len(values))], k=count)

    def simple(self, b, x, y, integer):
        return self.random.choice(
            [
                lambda: b.tanh(b.add(x, b.cast(integer, dtypes.F32))),
                lambda: b.index(b.concat([x, y], 0), slice(None, 6)),
                lambda: b.concat([x, b.weights(1, 2)], 0),
                lambda: b.index(x, slice(1, None)),
                lambda: b.sub(x, b.sum(y, 0, keep_dims=True)),
                lambda: b.sum(b.sin(x), 0, keep_dims=True),
                lambda: b.weights(self.random.randint(0, 2), 2),
            ]
        )()

    def while_op(self, b, variables, integers, step):
        types = [
            Type(dtypes.I32, ()),
            *(v.type if v.dtype.is_handle else Type.of(v.dtype, (None, 2)) for v in variables),
        ]
        test, body = b.at(Block(types)), b.at(Block(types))
        limit = self.random.choice([*integers, 1, 2])
        test.create(control.Yield, [test.less(test.block.arguments[0], limit)])
        body.create(control.Yield, [body.add(body.block.arguments[0], 1), *step(body, *body.block.arguments)])
        return b.create(control.WhileRegion, [b.ints(0), *variables], regions=[test.block, body.block]).results[1:]

    def loop(self, b, values, integers, depth):
        def step(b, i, *current):
            return self.pick(self.extend(b, [*values[-2:], *current], [*integers, i], depth), 2)

        return self.while_op(b, self.pick(values, 2), integers, step)

    def collect(self, b, values, integers, depth):
        def step(b, i, items):
            item = self.extend(b, values, [*integers, i], depth)[-1]
            return [b.op(lists.TensorListSetItem, items, i, item, resize_if_index_out_of_bounds=True)]

        shape = b.ints([-1, 2])
        empty = b.op(lists.TensorListReserve, shape, b.ints(0), type=lists.list_type(Type(dtypes.F32, None)))
        if self.random.random() < 0.5:
            empty = b.op(lists.TensorListPushBack, empty, values[-1])
        return [b.op(lists.TensorListConcatV2, *self.while_op(b, [empty], integers, step), shape, b.ints(()))]

    def branch(self, b, values, integers, depth):
        regions = [b.at(Block()) for _ in range(3)]
        for region in regions:
            region.create(control.Yield, self.pick(self.extend(region, values, integers, depth), 2))
        return b.create(control.CaseRegion, [self.random.choice(integers)], regions=[r.block for r in regions]).results


@pytest.mark.parametrize("seed", range(30))
def test_random_program(seed):
    source = Program(seed).module
    module = clone(source)
    run_passes(module, to_tfl(Options()))
    run = LiteRT(model_content=tflite_bytes(module)).get_signature_runner()
    for rows, count in ((2, 2), (1, 0), (3, 1), (1, 3)):
        x = np.random.default_rng(rows).normal(size=(rows + 1, 2)).astype(np.float32)
        inputs = {"input_0": x[1:], "input_1": x[:1], "input_2": np.array(count, np.int32)}
        got = run(**inputs)
        for name, want in Interpreter(source).run(inputs).items():
            assert got[name].shape == want.shape
            np.testing.assert_allclose(got[name], want, rtol=1e-3, atol=1e-3)
