"""Sparse and ragged tensors, sets, and CTC decoders."""

import numpy as np

from support.op_samples.sample import Fixed, call, f32, floats, i32, i64, ints

SHAPE = i64([3, 4, 5])
SORTED = i64([[0, 0, 1], [0, 0, 4], [0, 3, 1], [2, 0, 1], [2, 2, 0], [2, 2, 3]])
OTHERS = i64([[0, 0, 4], [1, 1, 1], [2, 2, 0], [2, 3, 4]])
NONE = np.zeros((0, 3), np.int64), f32([]), Fixed(SHAPE)
SETS = i32([2, 2, 0, 1, 1, -5])
SPLITS = i64([0, 0, 3, 3, 4, 6, 6])


def sparse(indices=SORTED, values=None):
    return indices, floats(len(indices)) if values is None else values, Fixed(SHAPE)


def shuffled():
    return sparse(SORTED[[4, 1, 5, 0, 3, 2]])


SAMPLES = [
    call("SparseReshape", i64([[0, 1, 1], [1, 2, 0]]), i64([2, 3, 4]), Fixed(i64([-1, 8])), dynamic="none"),
    *(
        call(
            "SparseFillEmptyRows",
            i64([[2, 1], [0, 3], [2, 0], [1, 1]]),
            floats(4),
            i64([rows, 4]),
            9.0,
            dynamic="batch",
        )
        for rows in (3, 5)
    ),
    *(call("CTCGreedyDecoder", floats(9, 3, 3), i32([9, 0, 5]), merge_repeated=merge) for merge in (False, True)),
    *(
        call("RaggedTensorToTensor", Fixed(i64(shape)), floats(6, 2), 9.0, partitions, row_partition_types=kinds)
        for shape, partitions, kinds in (
            (-1, (i64([0, 4, 4, 6]),), ["ROW_SPLITS"]),
            ([4, 1, -1, 2], (i64([0, 2, 3]), i64([0, 1, 4, 6])), ["ROW_SPLITS"] * 2),
            ([-1, 2, 2], (i64(5), i64([0, 0, 0, 2, 3, 3])), ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]),
        )
    ),
    *(call("SparseReorder", *each) for each in (shuffled(), NONE)),
    call("SparseReorder", i64([[2**61, 1], [5, 2], [5, 0]]), ints(3), Fixed(i64([2**61 + 1, 3]))),
    *(
        call("SparseConcat", (SORTED, OTHERS), (floats(6), floats(4)), (Fixed(SHAPE),) * 2, concat_dim=axis)
        for axis in (0, -2)
    ),
    *(call("SparseSlice", *sparse(), i64(start), i64([2, 9, 3])) for start in ([1, 0, 1], [0, 5, 0])),
    call("SparseSplit", i64(2), *sparse(), num_split=3),
    call("SparseAdd", *sparse(values=f32([1, 2, 0, 4, 5, 6])), *sparse(OTHERS, f32([-2, 0, 1, 1])), 0.5),
    call("SparseAdd", *sparse(values=ints(6)), *sparse(OTHERS, ints(4)), 0),
    call("SparseAdd", *NONE, *NONE, 0.0),
    *(call(f"SparseSparse{op}", *sparse(), *sparse(OTHERS)) for op in ("Maximum", "Minimum")),
    *(
        call(f"SparseDenseCwise{op}", *sparse(), floats(*shape))
        for op, shape in (("Add", (3, 4, 5)), ("Mul", (4, 1)), ("Div", ()))
    ),
    call("SparseTensorDenseAdd", *sparse(), floats(3, 4, 5), dynamic="batch"),
    *(
        call(f"SparseReduce{op}", *shuffled(), axes, keep_dims=keep_dims)
        for op in ("Sum", "Max", "SumSparse", "MaxSparse")
        for axes, keep_dims in (([-2], False), ([0, 2], True))
    ),
    call("SparseReduceSum", *sparse(), [0, 1, 2]),
    call("SparseReduceMax", *NONE, [1]),
    call("SparseSoftmax", *shuffled()),
    call("SparseBincount", SORTED[:, ::2], i32([1, 1, 0, 7, 2, 2]), Fixed(i64([3, 5])), 4, floats(6)),
    call(
        "SparseBincount", i64([[0], [2], [3]]), i32([1, 1, 0]), Fixed(i64([5])), 3, Fixed(i32([])), binary_output=True
    ),
    *(
        call(
            "DenseToDenseSetOperation", ints(2, 3, 5, low=-3, high=4), ints(2, 3, 2, low=-3, high=4), set_operation=how
        )
        for how in ("a-b", "b-a", "intersection", "union")
    ),
    call("DenseToSparseSetOperation", ints(3, 4, 2, low=0, high=3), *sparse(values=SETS), set_operation="intersection"),
    call("SparseToSparseSetOperation", *sparse(values=SETS), *sparse(OTHERS, i32([2, 2, 0, 7])), set_operation="union"),
    call("DenseToDenseSetOperation", i32([[1, 2]]), i32([[3]]), set_operation="intersection"),
    call("SparseToDense", NONE[0], i64([2, 0, 1]), f32([]), 0.0, dynamic="none"),
    call("SetSize", *sparse(values=SETS)),
    call("RaggedRange", i64([2, 5, 8, -1]), i64([4, 5, 3, 2]), Fixed(i64(1))),
    call("RaggedRange", i32([0, 9, 3]), i32([7, 2, 4]), i32([3, -2, -1]), Tsplits="int32"),
    call("RaggedRange", f32(0.5), f32([2, 0, 1.25]), f32(0.5)),
    *(call("RaggedRange", limits, limits, 1) for limits in (i32([3, 4]), i32([]))),
    *(
        call("RaggedGather", splits, floats(6, 2), picks, OUTPUT_RAGGED_RANK=len(splits) + picks.ndim - 1)
        for splits, picks in (
            ((SPLITS,), i32([4, 1, 0, 1])),
            ((SPLITS,), i32([0, 2])),
            ((i64([0, 2, 2, 6]), SPLITS), i64([[2, 1], [0, 2], [1, 1]])),
            ((i64([0, 2, 2, 6]), SPLITS), i64(2)),
        )
    ),
    call("RaggedTensorToSparse", (SPLITS,), ints(6)),
    call("RaggedTensorToSparse", (i64([0, 2, 2, 6]), SPLITS), floats(6, 2)),
    call("RaggedTensorToSparse", (i64([0, 0, 0]),), f32([])),
    *(call("RaggedBincount", SPLITS, i32([1, 1, 0, 7, 2, 2]), 4, weights) for weights in (floats(6), f32([]))),
    call("RaggedFillEmptyRows", i64([1, 1, 3]), floats(3), i64(5), 9.0),
    *(
        call("CTCBeamSearchDecoder", scores, i32(lengths), dynamic=dynamic, tolerance=1e-5, **settings)
        for scores, lengths, dynamic, settings in (
            (floats(7, 3, 4), [7, 0, 3], "all", {"beam_width": 100, "top_paths": 1, "merge_repeated": False}),
            # In a narrow beam, TensorFlow's order of work decides which beams are extended.
            (floats(30, 24, 5) * 2, [30] * 24, "none", {"beam_width": 4, "top_paths": 3, "merge_repeated": False}),
            (floats(12, 4, 50) * 4, [12, 9, 12, 5], "none", {"beam_width": 40, "top_paths": 2}),
        )
    ),
]
