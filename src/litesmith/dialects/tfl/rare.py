"""The tfl names of the rarer ops in `ops.common`, and the builtins that are close to them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import binary, bits, boxes, named, randomness, scattering, searching, sequences, spectra
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, Value, dtypes

Atan2 = binary(np.arctan2, "tfl.atan2")
Bitcast = named("tfl.bitcast", bits.Bitcast)
BitwiseXor = named("tfl.bitwise_xor", bits.BitwiseXor)
RightShift = named("tfl.right_shift", bits.RightShift)

TopK = named("tfl.topk_v2", searching.TopK)
Where = named("tfl.where", searching.Where)
Unique = named("tfl.unique", searching.Unique)
Bucketize = named("tfl.bucketize", searching.Bucketize)

ScatterNd = named("tfl.scatter_nd", scattering.ScatterNd)
SparseToDense = named("tfl.sparse_to_dense", scattering.SparseToDense, validate_indices=Attr(False))
DynamicUpdateSlice = named("tfl.dynamic_update_slice", scattering.DynamicUpdateSlice)
SegmentSum = named("tfl.segment_sum", scattering.SortedSegments, how="sum")
UnsortedSegmentSum = named("tfl.unsorted_segment_sum", scattering.UnsortedSegments, how="sum")
UnsortedSegmentProd = named("tfl.unsorted_segment_prod", scattering.UnsortedSegments, how="product")
UnsortedSegmentMax = named("tfl.unsorted_segment_max", scattering.UnsortedSegments, how="max")
UnsortedSegmentMin = named("tfl.unsorted_segment_min", scattering.UnsortedSegments, how="min")

Real = named("tfl.real", spectra.Real)
Imag = named("tfl.imag", spectra.Imag)
ComplexAbs = named("tfl.complex_abs", spectra.ComplexAbs)
Rfft2D = named("tfl.rfft2d", spectra.Rfft, axes=2)

RandomUniform = named("tfl.random_uniform", randomness.RandomUniform)
RandomNormal = named("tfl.random_standard_normal", randomness.RandomNormal)
Multinomial = named("tfl.multinomial", randomness.Multinomial)

BroadcastArgs = named("tfl.broadcast_args", sequences.BroadcastArgs)
ReverseSequence = named(
    "tfl.reverse_sequence", sequences.ReverseSequence, seq_dim=Attr(spelling="i32"), batch_dim=Attr(0, spelling="i32")
)
LocalResponseNormalization = named(
    "tfl.local_response_normalization", sequences.LocalResponseNormalization, radius=Attr(spelling="i32")
)


class MatrixDiag(Op, name="tfl.matrix_diag"):
    diagonal = Operand(0)

    def infer_shape(self) -> Shape:
        return (*self.diagonal.shape, *self.diagonal.shape[-1:])

    def evaluate(self, diagonal: Array) -> Array:
        return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0)


class MatrixSetDiag(Op, name="tfl.matrix_set_diag"):
    x = Operand(0)
    diagonal = Operand(1)
    moves_data = True

    @property
    def data_operands(self) -> list[Value]:
        return self.operands

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, diagonal: Array) -> Array:
        result, places = x.copy(), np.arange(diagonal.shape[-1])
        result[..., places, places] = diagonal
        return result


class NonMaxSuppression(boxes.Suppression):
    """Unlike TensorFlow's ops it always pads, drops a box at the threshold, and repeats a box with no area."""

    most_overlap = Operand(3)
    least_score = Operand(4)

    def kept(self, corners: Array, all_scores: Array, most: Array, overlap: Array, *rest: Array) -> list[Array]:
        just_below = np.nextafter(overlap, -1, dtype=overlap.dtype).item()
        indices, scores = boxes.suppress(
            corners, all_scores, most.item(), just_below, *(value.item() for value in rest)
        )
        flat = np.flatnonzero((corners[indices, :2] == corners[indices, 2:]).any(1))
        if len(flat):
            picks = np.minimum(np.arange(min(most.item(), (all_scores > rest[0]).sum())), flat[0])
            indices, scores = indices[picks], scores[picks]
        return [boxes.zero_padded(indices, most.item()), boxes.zero_padded(scores, most.item()), np.array(len(indices))]


class NonMaxSuppressionV4(NonMaxSuppression, name="tfl.non_max_suppression_v4"):
    def infer_dtype(self) -> list[DType]:
        return [dtypes.I32, dtypes.I32]

    def infer_shape(self) -> list[Shape | None]:
        return [self.kept_shape(padded=True), ()]

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.kept(*operands)[::2]


class NonMaxSuppressionV5(NonMaxSuppression, name="tfl.non_max_suppression_v5"):
    sigma = Operand(5)

    def infer_dtype(self) -> list[DType]:
        return [dtypes.I32, self.scores.dtype, dtypes.I32]

    def infer_shape(self) -> list[Shape | None]:
        return [*[self.kept_shape(padded=True)] * 2, ()]

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.kept(*operands)
