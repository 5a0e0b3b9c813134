"""IF and WHILE alias their subgraphs' inputs and outputs, so every way to wire a region is run in LiteRT."""

import itertools

import numpy as np
import pytest

from litesmith.dialects.tfl.control import If, While, Yield
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Type, dtypes
from litesmith.ir.text import parse
from support.rules import build
from support.runtimes import run_all
from support.tflite_files import operator_names, runner, unpack

SOURCES = ("first", "second", "sum", "captured", "constant")
WIRINGS = list(itertools.product(SOURCES, repeat=2))
A, B, C, CONSTANT = (np.array([n, -n], np.float32) for n in (1, 10, 100, 1000))


def choices(first, second, captured, constant, add):
    return dict(zip(SOURCES, (first, second, add(first, second), captured, constant), strict=True))


def loop(g, wiring, size):
    first, second, captured = (g.input(size) for _ in range(3))
    turns, constant = g.input(dtype=dtypes.I32), g.constant(CONSTANT)
    types = [Type(dtypes.I32, ()), first.type, second.type]
    condition, body = g.at(Block(types)), g.at(Block(types))
    condition.create(Yield, [condition.less(condition.block.arguments[0], turns)])
    count, *variables = body.block.arguments
    values = choices(*variables, captured, constant, body.add)
    body.create(Yield, [body.add(count, 1), *(values[name] for name in wiring)])
    return g.create(While, [g.ints(0), first, second], types=types, regions=[condition.block, body.block]).results[1:]


def branch(g, wiring, size):
    first, second, captured = (g.input(size) for _ in range(3))
    turns, constant, regions = g.input(dtype=dtypes.I32), g.constant(CONSTANT), []
    for names in (wiring, ("second", "sum")):
        inner = g.at(Block())
        values = choices(first, second, captured, constant, inner.add)
        inner.create(Yield, [values[name] for name in names])
        regions.append(inner.block)
    return g.create(If, [g.greater(turns, 0)], regions=regions).results


def expected(make, wiring, turns):
    variables = A, B
    for names in [wiring] * turns if make is loop else [wiring if turns else ("second", "sum")]:
        values = choices(*variables, C, CONSTANT, np.add)
        variables = [values[name] for name in names]
    return variables


@pytest.mark.parametrize("make", [loop, branch])
@pytest.mark.parametrize(("runtime", "size"), [("litert", 2), ("litert-builtin", 2), ("litert", None), ("micro", 2)])
def test_every_wiring(make, runtime, size):
    if runtime == "micro":
        pytest.importorskip("tflite_micro")
    counts = (3, 0, 2)
    calls = [[A, B, C, np.array(turns, np.int32)] for turns in counts]
    answers = run_all(runtime, [(tflite_bytes(build(make, wiring, size)), calls) for wiring in WIRINGS])
    for wiring, answer in zip(WIRINGS, answers, strict=True):
        assert np.array_equal(answer, [expected(make, wiring, turns) for turns in counts]), (wiring, answer)


def test_a_plain_loop_needs_no_copy():
    assert "RESHAPE" not in operator_names(unpack(tflite_bytes(build(loop, ("sum", "second"), 2))))


def test_a_region_reaches_a_variable_that_an_initializer_filled():
    handle = "tensor<!tf_type.resource<tensor<f32>>>"
    text = f"""
    func.func @main(%go: tensor<i1>) -> tensor<f32> {{
      "tfl.call_once"() {{session_init_function = "start"}} : () -> ()
      %v = "tfl.var_handle"() {{shared_name = "v"}} : () -> {handle}
      %old = "tfl.read_variable"(%v) : ({handle}) -> tensor<f32>
      %new = "tfl.if"(%go) ({{
        %0 = "tfl.add"(%old, %old) : (tensor<f32>, tensor<f32>) -> tensor<f32>
        "tfl.assign_variable"(%v, %0) : ({handle}, tensor<f32>) -> ()
        "tfl.yield"(%0) : (tensor<f32>) -> ()
      }}, {{
        "tfl.yield"(%old) : (tensor<f32>) -> ()
      }}) : (tensor<i1>) -> tensor<f32>
      return %new : tensor<f32>
    }}
    func.func private @start() {{
      %v = "tfl.var_handle"() {{shared_name = "v"}} : () -> {handle}
      %0 = arith.constant dense<3.0> : tensor<f32>
      "tfl.assign_variable"(%v, %0) : ({handle}, tensor<f32>) -> ()
      return
    }}"""
    run = runner(tflite_bytes(parse(text, "test")))
    assert [run(np.array(go))[0] for go in (False, True, True, False)] == [3, 6, 12, 12]
