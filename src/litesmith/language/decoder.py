"""One description of a decoder-only transformer, which serves every family, in float and quantized."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from litesmith.ir import Array, Dense, Quantization

Activation: TypeAlias = Literal["silu", "gelu", "gelu_tanh", "relu"]


class Matrix(NamedTuple):
    """Weights with a row for each output. With `quant`, `data` holds the stored integers."""

    data: Dense
    quant: Quantization | None = None

    @property
    def rows(self) -> int:
        return self.data.shape[0]


class Projection(NamedTuple):
    """`rotate(x * input_scales) @ weights.T + bias`, where the weights are the rows of `parts`, one after the other.

    Layers that read the same input, such as the queries, keys and values, are parts of one projection. Each part has
    its own precision. The quantizer adds the scales and the rotation, and gives the weights their inverse.
    """

    name: str
    parts: tuple[Matrix, ...]
    bias: Array | None = None
    input_scales: Array | None = None
    rotation: int = 1
    """The input is multiplied by `hadamard(rotation)`, in blocks of that many channels."""

    @property
    def width(self) -> int:
        return self.parts[0].data.shape[1]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def spans(self) -> Iterator[tuple[slice, Matrix]]:
        """Each part, with its range of the outputs."""
        start = 0
        for part in self.parts:
            yield slice(start, start + part.rows), part
            start += part.rows


class Norm(NamedTuple):
    """RMS normalization; or layer normalization, if there is a bias."""

    gain: Array
    epsilon: float
    bias: Array | None = None


class Rotary(NamedTuple):
    """Channel `i` of a head and channel `i + len(frequencies)` turn by `position * frequencies[i]`, and are scaled."""

    frequencies: tuple[float, ...]
    magnitude: float = 1.0


class Layer(NamedTuple):
    attention_norm: Norm
    qkv: Projection
    attention_out: Projection
    mlp_norm: Norm
    mlp_in: Projection
    """The gate and then the values, if the model is gated."""

    mlp_out: Projection
    score_scale: float
    rotary: Rotary | None = None
    window: int | None = None
    """How many tokens a query sees, itself among them."""

    query_norm: Norm | None = None
    key_norm: Norm | None = None
    post_attention_norm: Norm | None = None
    post_mlp_norm: Norm | None = None

    @property
    def projections(self) -> tuple[Projection, ...]:
        return self.qkv, self.attention_out, self.mlp_in, self.mlp_out

    @property
    def is_gated(self) -> bool:
        return self.mlp_in.rows != self.mlp_out.width


class Decoder(NamedTuple):
    family: str
    embedding: Projection
    """Its rows are looked up. A tied model has the same object as its `head`."""

    layers: tuple[Layer, ...]
    final_norm: Norm
    head: Projection
    heads: int
    kv_heads: int
    head_size: int
    activation: Activation
    context: int
    embedding_scale: float = 1.0
    positions: Array | None = None
    """Learned position embeddings."""

    score_cap: float | None = None
    logit_cap: float | None = None

    @property
    def is_tied(self) -> bool:
        return self.head is self.embedding

    @property
    def projections(self) -> list[Projection]:
        """All of them, with a tied table once."""
        tables = [self.head] if self.is_tied else [self.embedding, self.head]
        return [*(projection for layer in self.layers for projection in layer.projections), *tables]

    @property
    def weight_count(self) -> int:
        return sum(projection.rows * projection.width for projection in self.projections)

    def with_projections(self, projections: Sequence[Projection]) -> Decoder:
        """A copy, in which these take the places of the projections of the same names."""
        new = {projection.name: projection for projection in (*self.projections, *projections)}
        layers = tuple(
            layer._replace(
                qkv=new[layer.qkv.name],
                attention_out=new[layer.attention_out.name],
                mlp_in=new[layer.mlp_in.name],
                mlp_out=new[layer.mlp_out.name],
            )
            for layer in self.layers
        )
        return self._replace(layers=layers, embedding=new[self.embedding.name], head=new[self.head.name])


@functools.cache
def hadamard(size: int) -> Array:
    """Sylvester's matrix for a power of two, scaled to be orthogonal. It is symmetric, and so its own inverse."""
    matrix: Array = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return np.asarray(matrix / np.sqrt(size), np.float32)
