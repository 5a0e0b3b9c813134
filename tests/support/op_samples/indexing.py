"""Reductions, scans, searches, scatters and segments."""

import numpy as np

from support.op_samples.sample import Fixed, bools, call, f32, floats, i32, i64, ints

SORTED_IDS, MIXED_IDS = i32([0, 0, 2, 2, 2, 3]), i32([3, 0, -1, 3, 1, 0])
ROWS, CELLS = i32([[3], [0], [3]]), i32([[[0, 1], [3, 2]], [[1, 1], [0, 1]]])
BOTH_WAYS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]
DEEP = floats(2, 3, 2, 2, 1, 3, 2, 2, 2)

SAMPLES = [
    *(call(op, floats(2, 3, 4), [0, -1]) for op in ("Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm")),
    *(call(op, ints(2, 3, dtype=t), 1, keep_dims=True) for op in ("Sum", "Mean", "Max", "Prod") for t in ("i4", "i8")),
    *(call(op, floats(2, 3), Fixed(i32([]))) for op in ("Sum", "Max")),
    *(call(op, DEEP, [1, 3, 6]) for op in ("Sum", "Mean", "Max")),
    *(call(op, bools(4, 2), 1) for op in ("All", "Any")),
    *(call(op, floats(2, 5, 3), 1) for op in ("ArgMax", "ArgMin")),
    call("ArgMax", ints(4, 9, high=-6), -1, output_type="int32"),
    call("Sum", floats(3, 4, dtype="f2"), 0, tolerance=2e-3),
    call("L2Loss", floats(3, 4)),
    call("BiasAddGrad", floats(2, 3, 4, 5)),
    call("BiasAddGrad", floats(2, 3, 4, 5), data_format="NCHW"),
    *(call(op, floats(2, 5), -1, **way) for op in ("Cumsum", "Cumprod", "CumulativeLogsumexp") for way in BOTH_WAYS),
    call("Cumprod", i32([[2, -1], [0, 3], [5, 2]]), 0),
    call("CumulativeLogsumexp", f32([-200, -150, 90, 95, -np.inf]), 0),
    call("CumulativeLogsumexp", f32([-np.inf, -np.inf, 1]), 0),
    *(call(op, floats(3, 5) * 30) for op in ("Softmax", "LogSoftmax")),
    call("SoftmaxCrossEntropyWithLogits", floats(3, 4), np.eye(4, dtype="f4")[:3] * 0.9 + 0.025),
    call("SparseSoftmaxCrossEntropyWithLogits", floats(3, 4), i64([3, 0, 1])),
    call("TopKV2", floats(2, 3, 7), 3),
    call("TopKV2", ints(3, 9, high=-5), i32(4)),
    call("TopKV2", floats(2, 7), 2, index_type="int64"),
    call("ApproxTopK", floats(6, 3), k=2, reduction_dimension=0, is_max_k=False, dynamic="none"),
    call("XlaDynamicUpdateSlice", floats(4, 5), floats(2, 2), i32([3, 1])),
    call("InTopKV2", ints(6, 5, high=-6).astype("f4"), i32([0, 1, 2, 3, 4, 7]), 2),
    call("InTopK", floats(3, 5), i64([0, 4, 2]), k=3),
    *(call("NthElement", floats(3, 6), 2, reverse=reverse) for reverse in (False, True)),
    call("Where", bools(3, 4)),
    call("Where", f32([0, 2, 0, -1])),
    call("Unique", i32([4, 1, 4, 7, 1, 9])),
    call("Unique", f32([0.5, 1, 0.5]), out_idx="int64"),
    call("UniqueWithCounts", i64([4, 1, 4, 7, 4, 1])),
    *(call(op, i32([4, 1, 4, 7, 4, 1]), [0]) for op in ("UniqueV2", "UniqueWithCountsV2")),
    call("ListDiff", i32([5, 1, 3, 1, 8]), i32([1, 9])),
    *(
        call(op, f32([[1, 2, 2, 5], [0, 0, 3, 4]]), f32([[2, 6, 0], [0, 3.5, 4]]))
        for op in ("LowerBound", "UpperBound")
    ),
    call("Bucketize", f32([[-3, 0, 0.5], [1, 2, 9]]), boundaries=[0, 1, 5]),
    call("Bucketize", ints(7), boundaries=[-2.5, 1, 5]),
    call("HistogramFixedWidth", floats(4, 9), [-1.0, 1.5], 5),
    call("ScatterNd", ROWS, floats(3, 2), [5, 2], dynamic="batch"),
    call("ScatterNd", CELLS.astype("i8"), ints(2, 2), Fixed(i64([4, 3])), dynamic="batch"),
    *(
        call(f"TensorScatter{way}", floats(4, 3), indices, floats(*shape), dynamic="batch")
        for way in ("Update", "Add", "Sub", "Max", "Min")
        for indices, shape in ((ROWS, (3, 3)), (CELLS, (2, 2)))
    ),
    call("TensorScatterUpdate", f32([np.inf, np.nan, 1, 2]), i64([[0], [3]]), f32([5, -np.inf]), dynamic="batch"),
    call("TensorScatterUpdate", bools(4, 3), [[2], [0]], bools(2, 3)),
    call("TensorScatterUpdate", floats(4, 3), i32([[2]]), floats(1, 3), dynamic="none"),
    *(call(f"Inplace{way}", floats(4, 3), i32([2, 0]), floats(2, 3)) for way in ("Update", "Add", "Sub")),
    call("TensorStridedSliceUpdate", floats(4, 5), [1, 4], [3, 0], [1, -2], floats(2, 2)),
    call("TensorStridedSliceUpdate", floats(4, 5), [2], [3], [1], floats(5), shrink_axis_mask=1),
    call("SparseToDense", i32([[0, 1], [2, 2]]), [3, 4], floats(2), 9.0, dynamic="batch"),
    call("SparseToDense", i64([1, 3]), Fixed(i64([5])), 7, -1),
    call("SparseTensorDenseMatMul", i64([[0, 1], [2, 0], [2, 3]]), floats(3), Fixed(i64([3, 4])), floats(4, 2)),
    call(
        "SparseTensorDenseMatMul",
        *(i64([[0, 1], [2, 0], [2, 3]]), floats(3), Fixed(i64([3, 4])), floats(2, 3)),
        adjoint_a=True,
        adjoint_b=True,
    ),
    call("DynamicPartition", floats(2, 3, 2), i32([[0, 2, 0], [2, 2, 0]]), num_partitions=3),
    *(
        call(op, (i32([[3, 0]]), i32([1, 2, 4])), (floats(1, 2, 2), floats(3, 2)))
        for op in ("DynamicStitch", "ParallelDynamicStitch")
    ),
    *(call(f"Segment{way}", floats(6, 2), SORTED_IDS) for way in ("Sum", "Mean", "Max", "Min", "Prod")),
    call("SegmentMean", ints(6, 2), SORTED_IDS.astype("i8")),
    *(call(f"UnsortedSegment{way}", floats(6, 2), MIXED_IDS, 5, tolerance=1e-6) for way in ("Sum", "Prod")),
    *(call(f"UnsortedSegment{way}", floats(6, 2), MIXED_IDS, 5, tolerance=0) for way in ("Max", "Min")),
    call("UnsortedSegmentSum", ints(2, 3, 2), MIXED_IDS.reshape(2, 3).astype("i8"), i32(4)),
    *(
        call(f"SparseSegment{way}", floats(4, 2), i32([3, 0, 1, 1, 2, 0]), SORTED_IDS)
        for way in ("Sum", "Mean", "SqrtN")
    ),
    *(
        call(f"SparseSegment{way}WithNumSegments", floats(4, 2), i32([3, 0, 1, 1, 2, 0]), SORTED_IDS, 6)
        for way in ("Sum", "Mean", "SqrtN")
    ),
    call("Bincount", i32([1, 4, 1, 9, 0]), 5, Fixed(i32([]))),
    call("Bincount", i32([1, 4, 1, 9, 0]), i32(5), floats(5), dynamic="none"),
    call("DenseBincount", i64([[1, 4, 1], [9, 0, 3]]), Fixed(i64(5)), floats(2, 3)),
    call("DenseBincount", i32([1, 4, 1, 9, 0]), 5, Fixed(i64([])), binary_output=True),
    call("EuclideanNorm", f32([[-1], [2]]), [1], keep_dims=True),
    call("UnsortedSegmentMax", np.int8([[2, -1], [7, 3]]), i32([2, 0]), 3),
    call("UnsortedSegmentMin", np.int16([[2, -1], [7, 3]]), i32([2, 0]), 3),
]
