import itertools
import random
import struct

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.tflite.schema import OFFLINE_PLAN, OFFLINE_PLAN_ATTR
from litesmith.importers import load
from litesmith.targets.arena import arena_bytes, head_bytes, offline_plan
from litesmith.targets.memory_plan import Buffer, bytes_in_use, end_of, greedy_offsets, searched_offsets
from support.rules import build
from support.runtimes import micro_arenas, run_all


@pytest.mark.parametrize("seed", range(10))
def test_no_two_buffers_in_use_together_share_bytes(seed):
    draw = random.Random(seed).randrange
    buffers = tuple(Buffer(16 * draw(1, 50), first, first + draw(1, 6)) for first in range(40))
    offsets = searched_offsets(buffers)
    for (a, at), (b, other) in itertools.combinations(zip(buffers, offsets, strict=True), 2):
        assert a.last < b.first or at + a.size <= other or other + b.size <= at
    assert max(bytes_in_use(buffers)) <= end_of(buffers, offsets) <= end_of(buffers, greedy_offsets(buffers))


def awkward_chain(g):
    """The two largest tensors both go to the bottom, so the two between them have to go above, one on the other."""
    return g.dense(g.dense(g.dense(g.input(1, 400), 240), 200), 400)


def planned(make):
    module = build(make)
    module.attrs[OFFLINE_PLAN_ATTR] = True
    return module


def test_the_search_beats_the_greedy_planner():
    assert head_bytes(build(awkward_chain)) == (400 + 240 + 200) * 4
    assert head_bytes(planned(awkward_chain)) == (400 + 240) * 4


def test_a_reshape_shares_its_bytes_for_as_long_as_either_tensor_lives():
    module = planned(lambda g: [g.reshape(x := g.input(1, 400), [20, 20]), g.neg(x)])
    assert head_bytes(module) == 800 * 4


@pytest.mark.parametrize(("is_read_later", "copies"), [(False, 1), (True, 2)])
def test_an_update_is_in_place_unless_its_operand_is_read_later(is_read_later, copies):
    def make(g):
        x = g.input(400)
        updated = g.op(tfl.DynamicUpdateSlice, g.reshape(x, [20, 20]), g.weights(1, 20), g.ints([3, 0]))
        return [updated, x] if is_read_later else updated

    assert head_bytes(planned(make)) == 400 * 4 * copies


def test_no_plan_is_written_where_it_gains_nothing():
    module = planned(lambda g: g.dense(g.input(1, 8)))
    assert offline_plan(module) is None
    assert OFFLINE_PLAN.encode() not in tflite_bytes(module)


def test_a_file_with_a_plan_reads_back_with_its_arena(tmp_path):
    module = planned(awkward_chain)
    (tmp_path / "m.tflite").write_bytes(data := tflite_bytes(module))
    assert struct.pack("<3i", 1, 1, 10) in data  # Four tensors, and three pairs of constants.
    assert arena_bytes(load(tmp_path / "m.tflite")) == arena_bytes(module)


@pytest.mark.slow
def test_micro_follows_the_plan():
    pytest.importorskip("tflite_micro")

    def make(g):
        return g.tanh(g.reshape(awkward_chain(g), [20, 20]))

    modules, x = (build(make), planned(make)), np.random.default_rng(0).normal(0, 1e-4, (1, 400)).astype(np.float32)
    files = list(map(tflite_bytes, modules))
    greedy, offline = micro_arenas(files)
    assert greedy - offline == head_bytes(modules[0]) - head_bytes(modules[1]) > 0
    np.testing.assert_array_equal(*run_all("micro", [(file, [[x]]) for file in files]))
