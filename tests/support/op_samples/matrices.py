"""Products, diagonals and small systems of equations."""

import numpy as np

from support.op_samples.sample import Fixed, call, complexes, f32, floats, i32, i64, ints

EINSUMS = [
    ("bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
    ("...i,ij->...j", (2, 3, 4), (4, 5)),
    ("ij,k->kj", (2, 3), (4,)),
    ("...ij,...jk->...ki", (2, 1, 3, 4), (5, 4, 2)),
]
NEEDS_PIVOTING = f32([[0, 2, 1, 0], [0, 0, 3, 1], [4, 1, 0, 0], [1, 0, 0, -2]])


def regular(*batch, n):
    return floats(*batch, n, n) + np.eye(n, dtype="f4")[::-1] * 4


def definite(n):
    root = regular(2, n=n)
    return root @ root.transpose(0, 2, 1)


SAMPLES = [
    call("MatMul", floats(2, 3), floats(3, 4)),
    call("MatMul", floats(3, 2), Fixed(floats(4, 3)), transpose_a=True, transpose_b=True),
    *(call("MatMul", ints(2, 3, dtype=t), ints(3, 4, dtype=t)) for t in ("i4", "i8")),
    call("MatMul", floats(2, 3, dtype="f8"), Fixed(floats(3, 4, dtype="f8"))),
    call("MatMul", complexes(2, 3), complexes(3, 4)),
    call("SparseMatMul", floats(2, 3), floats(4, 3), transpose_b=True, a_is_sparse=True),
    call("BatchMatMul", floats(2, 3, 4), floats(2, 5, 4), adj_y=True),
    call("BatchMatMulV2", floats(2, 1, 4, 3), floats(3, 4, 5), adj_x=True),
    call("BatchMatMulV2", floats(2, 1, 2, 3, 2, 4), floats(2, 3, 1, 3, 4, 2), dynamic="none"),
    call("BatchMatMulV2", complexes(2, 3, 2), complexes(2, 3, 4), adj_x=True),
    call("BatchMatMulV3", floats(2, 3, 4), Fixed(floats(4, 5)), Tout="float32"),
    *(call("Einsum", tuple(floats(*shape) for shape in shapes), equation=equation) for equation, *shapes in EINSUMS),
    call("Einsum", (floats(2, 3, 3),), equation="bii->bi", dynamic="batch"),
    *(call("MatrixBandPart", floats(2, 4, 5), *band) for band in ((-1, 0), (0, -1), (1, 2), (-1, -1))),
    call("MatrixBandPart", f32([[1, np.inf], [np.nan, 2]]), i64(0), i64(-1)),
    call("MatrixDiag", floats(2, 3)),
    *(call("MatrixDiag", ints(2, 3).astype(t)) for t in ("bool", "i2", "i8")),
    call("MatrixDiagV2", floats(2, 3), 0, -1, -1, 0.0),
    call("MatrixDiagV3", floats(2, 3), 1, -1, -1, 9.0),
    call("MatrixDiagV3", ints(3), -1, 4, 5, 0, dynamic="none"),
    *(
        call("MatrixDiagV3", floats(2, 4, 3), [-1, 2], 3, 4, 7.0, align=align, dynamic="batch")
        for align in ("LEFT_RIGHT", "RIGHT_LEFT")
    ),
    call("MatrixDiagPart", floats(2, 3, 4)),
    call("MatrixDiagPartV2", floats(2, 3, 4), [-1, 1], 9.0, dynamic="batch"),
    call("MatrixDiagPartV3", floats(2, 3, 4), -1, 0.0),
    call("MatrixDiagPartV3", floats(2, 3, 4), [-2, 3], 9.0, dynamic="batch"),
    call("MatrixSetDiag", floats(2, 3, 4), floats(2, 3)),
    call("MatrixSetDiagV2", floats(2, 3, 4), floats(2, 2), 2),
    call("MatrixSetDiagV3", floats(2, 3, 4), floats(2, 4, 3), [-1, 2], dynamic="none"),
    call("Diag", floats(3)),
    call("Diag", ints(2, 3)),
    call("DiagPart", floats(2, 3, 2, 3)),
    call("Cross", floats(2, 4, 3), floats(2, 4, 3)),
    call("Cross", i32([1, 2, 3]), i32([4, -5, 6])),
    *(
        call(op, matrix, dynamic="batch" if matrix.ndim > 2 else "none", tolerance=1e-5)
        for op in ("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant")
        for matrix in (regular(2, n=1), regular(2, n=2), regular(2, 2, n=3), NEEDS_PIVOTING, regular(3, n=6))
    ),
    call("MatrixDeterminant", f32([[1, 2, 3, 4], [2, 4, 6, 8], [0, 0, 0, 0], [1, 0, 1, 0]]), dynamic="none"),
    call("MatrixInverse", regular(2, n=3), adjoint=True, dynamic="batch", tolerance=1e-5),
    *(
        call("MatrixSolve", regular(2, n=4), floats(2, 4, 3), adjoint=adjoint, dynamic="batch", tolerance=1e-5)
        for adjoint in (False, True)
    ),
    *(
        call("MatrixTriangularSolve", definite(4), floats(4, 2)[None], lower=lower, adjoint=adjoint, dynamic="batch")
        for lower in (False, True)
        for adjoint in (False, True)
    ),
    call("Cholesky", definite(4), dynamic="batch", tolerance=1e-5),
    *(
        call(op, complexes(2, 3, 3), *rhs, dynamic="batch", tolerance=2e-5, **attrs)
        for op, rhs, attrs in (
            ("MatrixInverse", (), {}),
            ("MatrixDeterminant", (), {}),
            ("LogMatrixDeterminant", (), {}),
            ("MatrixSolve", (complexes(2, 3, 2),), {"adjoint": True}),
            ("MatrixTriangularSolve", (complexes(2, 3, 2),), {"adjoint": True}),
        )
    ),
    call("Cholesky", (root := complexes(2, 3, 5)) @ root.mT.conj(), dynamic="batch", tolerance=1e-5),
    call("MatrixDiagV3", complexes(2, 3), 0, -1, -1, Fixed(complexes())),
    call("MatrixBandPart", complexes(3, 3), 0, -1),
]
