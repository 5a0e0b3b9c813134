"""Everything that a user can ask of a conversion."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeAlias

from litesmith.errors import UsageError
from litesmith.language.options import LanguageOptions, is_language_model
from litesmith.option_schema import (
    ACCURACY,
    CHECK,
    READING,
    TARGET,
    WRITING,
    Flag,
    Option,
    byte_count,
    check_choices,
    options_of,
    take,
)
from litesmith.quantize.options import FilePath, QuantizeOptions
from litesmith.quantize.serving.options import OpSetName, ServingOptions
from litesmith.samples.options import DataOptions
from litesmith.tasks.options import TaskOptions

if TYPE_CHECKING:
    from litesmith.importers.selection import Selection
    from litesmith.samples.labelled import Labelled
    from litesmith.samples.reading import SampleSource

OutputFormat: TypeAlias = Literal["tflite", "mlir", "pb", "saved-model", "cc", "litertlm"]

_BY_SUFFIX: dict[str, OutputFormat] = {
    ".tflite": "tflite", ".lite": "tflite", ".mlir": "mlir", ".pb": "pb", ".cc": "cc", ".cpp": "cc",
    ".litertlm": "litertlm",
}  # fmt: skip


class Options(NamedTuple):
    """The options of one conversion: the flags of `litesmith convert`, and the keywords of `litesmith.convert`."""

    inputs: Annotated[
        tuple[str, ...] | Mapping[str, Any],
        Flag(
            READING,
            "an input's shape, such as x=1,224,224,3; -1 is dynamic; an inner node's name cuts the graph there",
            "--input",
            "NAME=SHAPE[:DTYPE]",
        ),
    ] = ()
    outputs: Annotated[tuple[str, ...], Flag(READING, "a tensor to give as an output", "--output", "NAME")] = ()
    signatures: Annotated[tuple[str, ...], Flag(READING, "a signature to keep", "--signature", "KEY")] = ()
    channels_last: Annotated[
        tuple[str, ...],
        Flag(READING, "an image input or output to turn from [N,C,H,W] into [N,H,W,C]", metavar="NAME"),
    ] = ()
    trust_code: Annotated[
        bool, Flag(READING, "load a Keras file with Keras, which runs its Lambdas and imports its custom classes")
    ] = False
    debug_info: Annotated[FilePath | None, Flag(READING, "a GraphDef's source locations")] = None

    to: Annotated[OutputFormat, Flag(WRITING, "the format of the result, where its name does not tell")] = "tflite"
    op_set: Annotated[OpSetName | None, Flag(WRITING, "the ops of a SavedModel, GraphDef or MLIR result")] = None
    sparse: Annotated[bool, Flag(WRITING, "store pruned weights without their zeros")] = False

    target: Annotated[
        str,
        Flag(
            TARGET,
            "litert, litert:VERSION, micro, gpu, gpu-classic, nnapi, ethos-u55, ethos-u65, ethos-u85, edgetpu "
            "or a target file",
            metavar="NAME|FILE",
        ),
    ] = "litert"
    max_ram: Annotated[
        int | None,
        Flag(TARGET, "the most that a microcontroller's arena may take, such as 256K", metavar="SIZE", parse=str),
    ] = None
    max_flash: Annotated[
        int | None, Flag(TARGET, "the most that the model's file may take, such as 1.5M", metavar="SIZE", parse=str)
    ] = None
    allow_flex: Annotated[bool, Flag(TARGET, "keep ops with no builtin form as TensorFlow ops")] = False
    allow_custom: Annotated[bool, Flag(TARGET, "keep unknown ops as custom ops")] = False
    unroll_loops: Annotated[bool, Flag(TARGET, "unroll loops whose number of steps is known")] = False
    space_to_depth: Annotated[
        bool, Flag(TARGET, "give the first strided convolution stride 1 and more channels, for matrix accelerators")
    ] = False
    tune: Annotated[bool, Flag(TARGET, "time the equivalent forms of costly blocks here, and keep the fastest")] = False
    save_timings: Annotated[FilePath | None, Flag(TARGET, "write what --tune measured")] = None
    timings: Annotated[FilePath | None, Flag(TARGET, "choose forms by saved timings, for the same file again")] = None

    quantize: QuantizeOptions | None = None
    serving: ServingOptions | None = None  # How to quantize a SavedModel, where that is not the default way.
    data: DataOptions = DataOptions()
    app: TaskOptions = TaskOptions()
    language: LanguageOptions = LanguageOptions()

    sample: Annotated[
        SampleSource | None, Flag(CHECK, "inputs in place of generated ones: an .npz, an .npy, a photo or a folder")
    ] = None
    tolerance: Annotated[
        float | None, Flag(CHECK, "the largest error that passes, as a share of an output's peak", metavar="T")
    ] = None
    verify: Annotated[bool, Flag(CHECK, "skip the check", "--no-verify")] = True
    against_source: Annotated[bool, Flag(CHECK, "compare with the model run in its own framework")] = False
    require_check: Annotated[bool, Flag(CHECK, "fail if the check is inconclusive")] = False
    keep_failed: Annotated[bool, Flag(CHECK, "write the file even if it fails")] = False

    labelled: Annotated[
        FilePath | tuple[SampleSource, Any] | Labelled | None,
        Flag(ACCURACY, "labelled data: a folder for each class, or an .npz or a table with labels", keyword="eval"),
    ] = None
    eval_output: Annotated[
        str | None, Flag(ACCURACY, "the output that holds the classes, if there are several", metavar="NAME")
    ] = None

    @staticmethod
    def from_keywords(model: object = None, /, **keywords: Any) -> Options:
        """The validated options. `quantize` and `serving` are None if none of their keywords is given.

        The `model` tells whether they are for a language model, which has other defaults and rules.
        """
        own, quantize, serving, data, app, language = (take(owner, keywords) for owner in _OWNERS)
        if keywords:
            raise TypeError(f"convert() got an unexpected keyword argument '{min(keywords)}'")
        if is_language_model(model):
            own.setdefault("to", "litertlm")
            language["is_in_use"] = True
        elif language or own.get("to") == "litertlm":
            hint = "give a folder with config.json and model.safetensors, or hf://NAME"
            raise UsageError("a .litertlm file, --context, --prefill and --lora are for a language model", hint=hint)
        is_for_micro = own.get("to") == "cc" or "max_ram" in own
        own["target"] = os.fspath(own.get("target", "micro" if is_for_micro else "litert"))
        for budget in own.keys() & {"max_ram", "max_flash"}:
            own[budget] = byte_count(own[budget], f"--{budget.replace('_', '-')}")
        options = Options(
            **own,
            quantize=QuantizeOptions(**quantize) if quantize else None,
            serving=ServingOptions(**serving) if serving else None,
            data=DataOptions(**data),
            app=TaskOptions(**app),
            language=LanguageOptions(**language),
        )
        options.validate()
        return options

    @property
    def selection(self) -> Selection:
        from litesmith.driver.input_specs import input_specs
        from litesmith.importers.selection import Selection

        return Selection(
            input_specs(self.inputs), self.outputs, self.signatures, self.debug_info, channels_last=self.channels_last
        )

    @property
    def serving_options(self) -> ServingOptions:
        given = self.serving or ServingOptions()
        return given._replace(op_set=self.op_set or given.op_set)

    @property
    def is_for_litert(self) -> bool:
        """Whether the result is made of tfl ops."""
        return self.to in ("tflite", "cc", "litertlm") or (self.to == "mlir" and self.op_set is None)

    @property
    def is_float_stablehlo(self) -> bool:
        """Whether the result is the text of StableHLO ops alone."""
        return self.to == "mlir" and self.op_set == "stablehlo" and self.quantize is None

    @property
    def needs_litert(self) -> bool:
        """Whether the check, quantization or tuning runs a `.tflite` file."""
        return self.is_for_litert and (self.quantize is not None or self.tune or (self.verify and self.to != "mlir"))

    def validate(self) -> None:
        check_choices(self)
        if self.op_set is not None and self.is_for_litert:
            raise UsageError("--op-set is for a SavedModel, a GraphDef or MLIR", hint="add --to saved-model")
        if (self.max_ram or self.max_flash) and self.to in ("mlir", "pb", "saved-model"):
            raise UsageError("--max-ram and --max-flash are for a .tflite file or its C++ source")
        if self.sparse and not self.is_for_litert:
            raise UsageError("--sparse is for a .tflite file", hint="a SavedModel or a GraphDef has no such encoding")
        if self.quantize is None and self.op_set not in (None, "tf") and not self.is_float_stablehlo:
            hint = "add --quantize int8" + ", or write an .mlir file" * (self.op_set == "stablehlo")
            raise UsageError(f"--op-set {self.op_set} is a way to quantize", hint=hint)
        if self.serving is not None and (self.quantize is None or self.is_for_litert):
            flags = "--skip-layer, --skip-op, --min-weights, --dump-tensors and --debugger"
            raise UsageError(f"{flags} are for quantizing a SavedModel", hint="add --quantize and --to saved-model")
        if self.quantize is not None:
            self.quantize.check(is_language_model=self.language.is_in_use)
            if not self.is_for_litert:
                self.serving_options.check(self.quantize)
        for flag, is_given in (("--require-check", self.require_check), ("--against-source", self.against_source)):
            if is_given and not self.verify:
                raise UsageError(f"{flag} and --no-verify contradict each other")
        if self.save_timings is not None and not self.tune:
            raise UsageError("--save-timings needs --tune")
        if (self.tune or self.timings is not None) and not self.is_for_litert:
            raise UsageError("--tune and --timings are for a .tflite file")
        self.language.check()
        self._validate_task()
        self._validate_data()
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise UsageError(f"the tolerance has to be a number of 0 or more, not {self.tolerance}")

    def _validate_data(self) -> None:
        self.data.check()
        quantize, has_eval = self.quantize or QuantizeOptions(), self.labelled is not None
        has_samples = has_eval or self.sample is not None or quantize.calibration is not None
        if self.data.has_image_flags and not (has_samples or self.app.takes_images):
            raise UsageError(
                "the --image flags say how to read photos", hint="give some with --calibration or --sample"
            )
        if self.data.labels is not None and not has_eval and self.app.task in (None, "image-embedder"):
            raise UsageError("--labels is for --eval, or for a --task that has classes")
        if not has_eval and (quantize.max_accuracy_drop is not None or self.eval_output is not None):
            raise UsageError("--max-accuracy-drop and --eval-output need labelled data", hint="give it with --eval")
        if has_eval and not self.verify:
            raise UsageError("--eval and --no-verify contradict each other")
        if has_eval and self.quantize is None and not self.needs_litert:
            raise UsageError("--eval is for a .tflite file, or for a quantized model")

    def _validate_task(self) -> None:
        check_choices(self.app)
        task = self.app.task
        if task == "audio-classifier" and self.data.sample_rate is None:
            hint = "give the one that the model was trained with, such as --sample-rate 16000"
            raise UsageError("--task audio-classifier needs the rate of the audio", hint=hint)
        if task is not None and not self.is_for_litert:
            raise UsageError("--task is for a .tflite file")
        if task is not None and self.quantize is not None:
            takes_uint8 = {"input": task != "audio-classifier", "output": task != "object-detector"}
            for (side, may_be_uint8), type in zip(takes_uint8.items(), self.quantize.io_types, strict=True):
                if type != "float32" and not (type == "uint8" and may_be_uint8):
                    hint = f"give --{side}-type float32" + " or uint8" * may_be_uint8
                    raise UsageError(f"MediaPipe's {task} takes no {type} {side}", hint=hint)


_OWNERS = (Options, QuantizeOptions, ServingOptions, DataOptions, TaskOptions, LanguageOptions)


def all_options() -> list[Option]:
    return [option for owner in _OWNERS for option in options_of(owner)]


def format_by_suffix(output: Path) -> OutputFormat | None:
    return _BY_SUFFIX.get(output.suffix.lower())


def format_of(output: Path) -> OutputFormat:
    """The format that a file's name asks for. Raises if it asks for none."""
    if found := format_by_suffix(output):
        return found
    raise UsageError(
        f"the name '{output}' does not tell which format to write",
        hint="end it in .tflite, .mlir, .pb, .cc or .litertlm, or add --to saved-model for a folder",
    )
