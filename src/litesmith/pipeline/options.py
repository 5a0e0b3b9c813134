"""Everything that a user can ask of a conversion."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from litesmith.execute.samples import SampleSource
    from litesmith.importers.selection import InputSpec
    from litesmith.quantize import QuantizeOptions

OutputFormat: TypeAlias = Literal["tflite", "mlir", "pb", "saved-model", "cc"]


class Options(NamedTuple):
    """The options of one conversion. Each is a flag of `litesmith convert` and a keyword of `litesmith.convert`."""

    # What to read.
    inputs: tuple[InputSpec, ...] = ()
    outputs: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()
    debug_info: Path | None = None

    # What to make.
    to: OutputFormat = "tflite"
    target: str = "litert"
    allow_flex: bool = False
    allow_custom: bool = False
    unroll_loops: bool = False
    quantize: QuantizeOptions | None = None
    op_set: str | None = None

    # How to check it.
    verify: bool = True
    sample: SampleSource | None = None
    tolerance: float | None = None
    require_check: bool = False
    keep_failed: bool = False
