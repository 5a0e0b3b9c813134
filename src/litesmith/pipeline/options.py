"""Everything that a user can ask of a conversion."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import UsageError
from litesmith.execute.photo_options import PhotoOptions

if TYPE_CHECKING:
    from litesmith.execute.samples import SampleSource
    from litesmith.importers.selection import InputSpec, Selection
    from litesmith.quantize import QuantizeOptions
    from litesmith.quantize.serving.options import ServingOptions

OutputFormat: TypeAlias = Literal["tflite", "mlir", "pb", "saved-model", "cc"]

OUTPUT_FORMATS: tuple[OutputFormat, ...] = get_args(OutputFormat)
OP_SETS = ("tf", "xla", "uniform", "stablehlo")

_BY_SUFFIX: dict[str, OutputFormat] = {
    ".tflite": "tflite", ".lite": "tflite", ".mlir": "mlir", ".pb": "pb", ".cc": "cc", ".cpp": "cc",
}  # fmt: skip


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
    space_to_depth: bool = False
    quantize: QuantizeOptions | None = None
    op_set: str | None = None
    serving: ServingOptions | None = None  # How to quantize a SavedModel, where that is not the default way.

    # How photos among the samples become tensors.
    photos: PhotoOptions = PhotoOptions()

    # How to check it.
    verify: bool = True
    against_source: bool = False
    sample: SampleSource | None = None
    tolerance: float | None = None
    require_check: bool = False
    keep_failed: bool = False

    @property
    def selection(self) -> Selection:
        from litesmith.importers.selection import Selection

        return Selection(self.inputs, self.outputs, self.signatures, self.debug_info)

    @property
    def serving_options(self) -> ServingOptions:
        from litesmith.quantize.serving.options import ServingOptions

        given = self.serving or ServingOptions()
        return given._replace(op_set=self.op_set or given.op_set)

    @property
    def is_for_litert(self) -> bool:
        """Whether the result is made of tfl ops."""
        return self.to in ("tflite", "cc") or (self.to == "mlir" and self.op_set is None)

    @property
    def needs_litert(self) -> bool:
        """Whether the check, or quantization, runs a `.tflite` file."""
        return self.is_for_litert and (self.quantize is not None or (self.verify and self.to != "mlir"))

    def validate(self) -> None:
        if self.to not in OUTPUT_FORMATS:
            raise UsageError(f"there is no output format '{self.to}'", hint=f"choose from {', '.join(OUTPUT_FORMATS)}")
        if self.op_set not in (None, *OP_SETS):
            raise UsageError(f"there is no op set '{self.op_set}'", hint=f"choose from {', '.join(OP_SETS)}")
        if self.op_set is not None and self.is_for_litert:
            raise UsageError("--op-set is for a SavedModel, a GraphDef or MLIR", hint="add --to saved-model")
        if self.quantize is None and self.op_set not in (None, "tf"):
            raise UsageError(f"--op-set {self.op_set} is a way to quantize", hint="add --quantize int8")
        if self.serving is not None and (self.quantize is None or self.is_for_litert):
            flags = "--skip-layer, --skip-op, --min-weights, --dump-tensors and --debugger"
            raise UsageError(f"{flags} are for quantizing a SavedModel", hint="add --quantize and --to saved-model")
        if self.quantize is not None:
            self.quantize.check()
            if not self.is_for_litert:
                self.serving_options.check(self.quantize)
        for flag, is_given in (("--require-check", self.require_check), ("--against-source", self.against_source)):
            if is_given and not self.verify:
                raise UsageError(f"{flag} and --no-verify contradict each other")
        self.photos.check()
        has_samples = self.sample is not None or (self.quantize is not None and self.quantize.calibration is not None)
        if self.photos != PhotoOptions() and not has_samples:
            raise UsageError(
                "the --image flags say how to read photos", hint="give some with --calibration or --sample"
            )
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise UsageError(f"the tolerance has to be a number of 0 or more, not {self.tolerance}")


def default_target(to: OutputFormat) -> str:
    return "micro" if to == "cc" else "litert"


def format_by_suffix(output: Path) -> OutputFormat | None:
    return _BY_SUFFIX.get(output.suffix.lower())


def format_of(output: Path) -> OutputFormat:
    """The format that a file's name asks for. Raises if it asks for none."""
    if found := format_by_suffix(output):
        return found
    raise UsageError(
        f"the name '{output}' does not tell which format to write",
        hint="end it in .tflite, .mlir, .pb or .cc, or add --to saved-model for a folder",
    )
