"""The meanings and shape rules of tfl builtins, against LiteRT's kernels."""

import numpy as np
import pytest

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import hlo
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Block, Function, Op, Return, Type, dtypes, op_class, registry
from litesmith.ir.attributes import SymbolRef
from litesmith.runtime.interpreter import Interpreter
from support.converting import run_in_litert
from support.op_samples.images import BOXES, SCORES
from support.op_samples.sample import Fixed, bools, call, complexes, f32, floats, i32, i64, ints
from support.oracle import assert_matches
from support.rules import TflGraph, build

ADD = SymbolRef("add")
IDS = i32([3, 0, -1, 3])
POOL = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 1}
SPARSE = i32([1, 3, 0]), i32([[0, 0], [2, 0], [2, 1]]), Fixed(i32([3, 2])), f32([1, 2, 4]), floats(4, 3)
SAMPLES = [
    call("atan2", floats(3, 4), floats(3, 4)),
    call("bitcast", floats(3, 2), type=dtypes.C64),
    call("bitwise_xor", ints(3, 4), ints(4)),
    call("right_shift", ints(3, 4) * 99, ints(4, low=0)),
    call("topk_v2", ints(3, 9, high=-5), 4),
    call("where", bools(3, 4)),
    call("unique", i32([4, 1, 4, 7])),
    call("bucketize", f32([-3, 0, 0.5, 1, 9]), boundaries=(0.0, 1.0)),
    call("scatter_nd", i32([[1], [1], [3]]), floats(3, 2), [4, 2]),
    call("sparse_to_dense", i32([[0, 1], [2, 2]]), [3, 4], floats(2), 9.0),
    call("dynamic_update_slice", floats(4, 5), floats(2, 2), i32([3, -1])),
    call("segment_sum", floats(4, 2), i32([0, 0, 1, 2])),
    *(call(f"unsorted_segment_{way}", floats(4, 2), IDS, 5, tolerance=0) for way in ("sum", "prod", "max", "min")),
    *(call(op, complexes(2, 3)) for op in ("real", "imag", "complex_abs")),
    call("rfft2d", floats(2, 5, 7), [4, 8]),
    call("broadcast_args", i32([2, 1, 4]), i32([3, 1])),
    call("reverse_sequence", floats(2, 4, 3), i32([3, 2]), seq_dim=1, batch_dim=0),
    call("local_response_normalization", floats(1, 2, 2, 7), radius=2, bias=1.5, alpha=0.3, beta=0.75),
    call("matrix_diag", floats(2, 3)),
    call("matrix_set_diag", floats(2, 3, 4), floats(2, 3)),
    *(call("non_max_suppression_v4", boxes, SCORES, 15, 0.3, 0.2) for boxes in (BOXES, BOXES.clip(0, 0.5))),
    call("non_max_suppression_v5", BOXES, SCORES, 15, 0.4, 0.2, 0.5),
    *(call("l2_pool_2d", floats(1, 5, 6, 2), padding=padding, **POOL) for padding in ("SAME", "VALID")),
    call("embedding_lookup", i32([2, 0, 2]), floats(4, 3)),
    call("hashtable_lookup", i32([7, 1, 99]), i32([1, 5, 7]), floats(3, 2)),
    *(call("embedding_lookup_sparse", *SPARSE, combiner=combiner) for combiner in ("SUM", "MEAN", "SQRTN")),
    call("dilate", floats(2, 3), [2, 3], 7.0),
    *(
        call(
            "reduce_window",
            floats(5, 7),
            0.5,
            *(Fixed(i64(each)) for each in ([2, 3], [2, 1], [1, 2])),
            reduce_function=how,
        )
        for how in ("ADD", "MAXIMUM")
    ),
]

SAMPLES += [
    *(
        call(f"stablehlo_{op}", ints(2, 3), ints(2, 3, low=0))
        for op in ("add", "multiply", "maximum", "minimum", "and", "shift_left")
    ),
    call(
        "stablehlo_pad",
        floats(2, 3),
        7.0,
        edge_padding_low=(1, -1),
        edge_padding_high=(0, 2),
        interior_padding=(1, 0),
        gives=(4, 4),
    ),
    call(
        "stablehlo_gather",
        floats(4, 3),
        i32([[2], [0]]),
        offset_dims=(1,),
        collapsed_slice_dims=(0,),
        start_index_map=(0,),
        index_vector_dim=1,
        slice_sizes=(1, 2),
        gives=(2, 2),
    ),
    call(
        "stablehlo_scatter",
        floats(4, 3),
        i32([[2], [2]]),
        floats(2, 3),
        update_window_dims=(1,),
        inserted_window_dims=(0,),
        scatter_dims_to_operand_dims=(0,),
        index_vector_dim=1,
        update_computation_subgraph_index=ADD,
        gives=(4, 3),
    ),
    call(
        "stablehlo_reduce_window",
        floats(4, 5),
        0.0,
        window_dimensions=(2, 3),
        window_strides=(2, 1),
        base_dilations=(1, 1),
        window_dilations=(1, 1),
        padding=(0, 0, 1, 0),
        body_subgraph_index=ADD,
        gives=(2, 4),
    ),
    call(
        "stablehlo_composite",
        floats(),
        floats(),
        name="sum",
        decomposition_subgraph_index=ADD,
        composite_attributes=b"\0",
        gives=(),
    ),
    call("stablehlo_case", i32(5), floats(), floats(), branch_subgraph_indices=(ADD, ADD), gives=()),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)
def test_meaning_matches_the_kernel(sample):
    inputs = [operand for operand in sample.operands if isinstance(operand, np.ndarray)]

    def make(g):
        def value(operand):
            if isinstance(operand, np.ndarray):
                return g.input(*operand.shape, dtype=dtypes.from_numpy(operand.dtype))
            return g.constant(operand.array if isinstance(operand, Fixed) else operand)

        attrs = dict(sample.attrs)
        types = [Type(dtypes.F32, attrs.pop("gives"))] if "gives" in attrs else []
        return g.create(op_class(f"tfl.{sample.op}"), list(map(value, sample.operands)), attrs, types=types).results

    module = build(make)
    if ADD in sample.attrs.values() or "branch_subgraph_indices" in sample.attrs:
        g = TflGraph(Block())
        g.create(Return, [g.op(op_class("tfl.stablehlo_add"), g.input(), g.input())])
        module.body.insert(Function.create(ADD, g.block, private=True))
    ours = Interpreter(module).call(module.entries[0], inputs)
    for value, got, want in zip(module.entries[0].body.results, ours, run_in_litert(module, *inputs), strict=True):
        assert_matches(got, want, sample.tolerance)
        assert not value.type.shape_conflicts(want.shape)


def test_every_builtin_that_no_conversion_test_covers_has_a_sample():
    """The elementwise, shape and weight ops are run in LiteRT by the tests of the tf ops that lower to them."""
    covered_by_tf_ops = {kind for kind in vars(common).values() if isinstance(kind, type) and kind is not Op}
    defined = {
        kind.name
        for module in (hlo, tfl.arrays, tfl.detection, tfl.indexing, tfl.reductions)
        for kind in vars(module).values()
        if getattr(kind, "dialect", "") == "tfl" and covered_by_tf_ops.isdisjoint(kind.__bases__)
    }
    tested_elsewhere = {"tfl.random_uniform", "tfl.random_standard_normal", "tfl.multinomial"}
    assert defined - {f"tfl.{sample.op}" for sample in SAMPLES} == tested_elsewhere


def test_every_builtin_that_computes_on_numbers_is_defined():
    undefined = {name for name in BY_OP_NAME if not registry.find(name) and "stablehlo" not in name}
    # The first two hash text; LiteRT has no kernel for the others.
    assert undefined <= {
        "tfl.lsh_projection",
        "tfl.skip_gram",
        "tfl.concat_embeddings",
        "tfl.call",
        "tfl.delegate",
        "tfl.custom",
    }


@pytest.mark.parametrize("is_constant", [False, True], ids=["input", "constant"])
def test_no_shape_is_read_from_an_operand_longer_than_any_shape(is_constant):
    g = TflGraph(Block())
    x, sizes = g.input(2), g.full([1 << 40], 1, dtypes.I32) if is_constant else g.input(1 << 40, dtype=dtypes.I32)
    assert g.reshape(x, sizes).type.dims is None
    assert g.slice(x, sizes, sizes).type.dims is None
