"""Ops of rank 6, fitted to a target whose kernels stop at rank 3 or 4."""

import pytest

from litesmith.dialects import tfl
from litesmith.ir import dtypes
from litesmith.passes.legalize.stages import fit_kernels
from litesmith.targets import find_target
from support.rules import assert_keeps_numbers, build, op_names

SHAPE = (3, 2, 4, 2, 3)
CASES = {
    "unary": lambda g, x: g.exp(x),
    "broadcast_that_merges": lambda g, x: g.add(x, g.input(2, 3)),
    "broadcast_that_alternates": lambda g, x: g.sub(x, g.input(3, 1, 4, 1, 3)),
    "select": lambda g, x: g.where(g.less(x, 0), x, g.input(1, 2, 1, 2, 1)),
    "pad": lambda g, x: g.pad(x, [[1, 0], [0, 1], [0, 0], [2, 1], [0, 1], [1, 1]], 7),
    "mirror_pad": lambda g, x: g.op(
        tfl.MirrorPad, x, g.ints([[0, 0], [1, 2], [0, 0], [2, 1], [0, 0], [0, 1]]), mode="REFLECT"
    ),
    "tile": lambda g, x: g.tile(x, [2, 1, 2, 1, 1, 3]),
    "broadcast_to": lambda g, x: g.broadcast_to(g.input(3, 1, 4, 1, 3), [2, 3, 2, 4, 2, 3]),
    "slice": lambda g, x: g.slice(x, [0, 1, 1, 1, 0, 2], [-1, 2, 1, 2, 2, 1]),
    "strided_slice": lambda g, x: g.index(x, slice(None), -1, slice(None, None, -1), None, slice(1, 4, 2), ..., 1),
    "reverse": lambda g, x: g.reverse(x, 3),
    "reverse_first": lambda g, x: g.reverse(x, 0),
    "concat": lambda g, x: g.concat([x, g.exp(x)], 2),
    "split": lambda g, x: g.split(x, 2, 3),
    "split_v": lambda g, x: g.split(x, [1, 2], -1),
    "cumsum": lambda g, x: g.cumsum(x, 1, reverse=True),
    "softmax": lambda g, x: g.softmax(x),
    "mean": lambda g, x: g.mean(x, [1, 3, 5]),
    "max": lambda g, x: g.max(x, [2, 3], True),
    "argmax": lambda g, x: g.argmax(x, 3),
    "transpose_that_merges": lambda g, x: g.transpose(x, [0, 4, 5, 1, 2, 3]),
    "transpose": lambda g, x: g.transpose(x, [5, 3, 1, 4, 2, 0]),
    "matmul": lambda g, x: g.matmul(x, g.input(2, 1, 5, 3), adj_y=True),
    "fully_connected": lambda g, x: g.dense(x),
    "gather": lambda g, x: g.gather(x, [[3, 0], [1, 1]], 3),
    "pack": lambda g, x: g.pack([x, g.exp(x)], 2),
    "unpack": lambda g, x: g.unpack(x, 2),
    "squeeze": lambda g, x: g.squeeze(g.input(2, 1, 3, 1, 2, 2), [1, 3]),
    "space_to_batch": lambda g, x: g.op(tfl.SpaceToBatchND, x, g.ints([2, 1, 2]), g.ints([[1, 0], [0, 0], [0, 0]])),
}


def target_of_rank(rank):
    litert = find_target("litert")
    kernels = {
        name: kernel if name in ("tfl.reshape", "tfl.shape") else kernel._replace(rank={"*": rank})
        for name, kernel in litert.kernels.items()
    }
    return litert._replace(kernels=kernels)


@pytest.mark.parametrize(("rank", "batch"), [(3, 2), (4, 2), (4, None)])
@pytest.mark.parametrize("case", CASES)
def test_fits_and_keeps_the_numbers(case, rank, batch):
    target, module = target_of_rank(rank), build(lambda g: CASES[case](g, g.input(batch, *SHAPE)))
    assert_keeps_numbers(module, lambda module: fit_kernels(module, target=target))
    assert not [why for op in module.function("main").walk() if (why := target.why_not(op))]


@pytest.mark.parametrize("case", CASES)
def test_leaves_alone_what_the_kernel_takes(case):
    module = build(lambda g: CASES[case](g, g.input(2, *SHAPE, dtype=dtypes.F32)))
    before = op_names(module)
    fit_kernels(module, target=target_of_rank(7))
    assert op_names(module) == before
