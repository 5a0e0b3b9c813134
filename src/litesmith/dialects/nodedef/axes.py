"""The `dimension_numbers` attributes, which hold a serialized message."""

from __future__ import annotations

from typing import Literal, TypeVar

from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes
from litesmith.formats.tensorflow import protos
from litesmith.ir.attributes import Struct, string_bytes

AxesT = TypeVar("AxesT", ConvolutionAxes, DotAxes)
Kind = Literal["XlaDotDimensions", "XlaConvolutionDimensions", "UniformConvolutionDimensions"]


def decode_axes(axes: type[AxesT], kind: Kind, attribute: str | bytes) -> AxesT:
    data = string_bytes(attribute)
    message = protos.parse(kind, data)
    fields = [getattr(message, name) for name in axes._fields]
    return axes._make(field if isinstance(field, int) else tuple(field) for field in fields)


def decode_windows(op: Literal["gather", "scatter"], attribute: str | bytes) -> Struct:
    """Returns the same attribute as StableHLO's op has it."""
    fields = protos.parse(f"Xla{op.title()}Dimensions", string_bytes(attribute)).ListFields()
    return Struct(f"stablehlo.{op}", {key.name: each if isinstance(each, int) else tuple(each) for key, each in fields})


def encode_axes(axes: ConvolutionAxes | DotAxes, kind: Kind) -> bytes:
    data: bytes = protos.new(kind, **axes._asdict()).SerializeToString()
    return data
