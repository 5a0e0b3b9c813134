"""The flags of TensorFlow's `tflite_convert`, which `litesmith` takes whenever it sees `--output_file`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from litesmith.cli import flags
from litesmith.cli.output import print_report
from litesmith.compat import OpsSet, TFLiteConverter
from litesmith.compat.settings import warn_no_effect
from litesmith.driver.input_specs import parse_input
from litesmith.driver.user_files import model_file, protect, user_file
from litesmith.errors import UsageError

if TYPE_CHECKING:
    from litesmith.compat import TFLiteConverter

_TYPES = {"FLOAT": "float32", "FLOAT32": "float32", "INT8": "int8", "UINT8": "uint8", "QUANTIZED_UINT8": "uint8"}
_SWITCHES = ("post_training_quantize", "quantize_weights", "quantize_to_float16", "allow_custom_ops")
_WITHOUT_EFFECT = (
    "enable_v1_converter", "experimental_new_converter", "experimental_new_quantizer", "drop_control_dependency",
    "reorder_across_fake_quant", "change_concat_input_ranges", "dump_graphviz_dir", "dump_graphviz_video",
    "conversion_summary_dir", "custom_opdefs", "experimental_select_user_tf_ops",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_file", required=True)
    sources = parser.add_mutually_exclusive_group(required=True)
    for name in ("saved_model_dir", "keras_model_file", "graph_def_file"):
        sources.add_argument(f"--{name}")
    parser.add_argument("--saved_model_signature_key")
    for name in ("saved_model_tag_set", "input_arrays", "output_arrays", "target_ops"):
        parser.add_argument(f"--{name}", type=_names, default=[], metavar="A,B")
    parser.add_argument("--input_shapes", metavar="1,2:3,4")
    for name in ("inference_type", "inference_input_type"):
        parser.add_argument(f"--{name}", type=str.upper, choices=_TYPES)
    for name in ("mean_values", "std_dev_values"):
        parser.add_argument(f"--{name}", type=_numbers, default=[], metavar="A,B")
    for name in ("default_ranges_min", "default_ranges_max"):
        parser.add_argument(f"--{name}", type=float)
    parser.add_argument("--output_format", type=str.upper, choices=("TFLITE",))
    for name in _SWITCHES:
        parser.add_argument(f"--{name}", nargs="?", const=True, default=False, type=_truth, metavar="BOOL")
    for name in _WITHOUT_EFFECT:
        parser.add_argument(f"--{name}", nargs="?", const=True, help=argparse.SUPPRESS)
    flags.add_options(parser, "verify", "keep_failed")


def run(args: argparse.Namespace) -> int:
    for name in _WITHOUT_EFFECT:
        if getattr(args, name) is not None:
            warn_no_effect(f"--{name}")
    model = args.saved_model_dir or args.keras_model_file or args.graph_def_file or ""
    protect(model_file(model), user_file("the output", args.output_file))
    result = _converter(model, args).convert_to_result()
    result.save(args.output_file)
    return print_report(result.report._replace(output=args.output_file), as_json=args.json, quiet=args.quiet)


def _converter(model: str, args: argparse.Namespace) -> TFLiteConverter:
    shapes = [] if args.input_shapes is None else args.input_shapes.split(":")
    for flag, values in (
        ("input_shapes", shapes),
        ("mean_values", args.mean_values),
        ("std_dev_values", args.std_dev_values),
    ):
        if values and len(values) != len(args.input_arrays):
            raise UsageError(f"--{flag} needs one entry for each of --input_arrays")
    if len(args.mean_values) != len(args.std_dev_values):
        raise UsageError("--mean_values and --std_dev_values go together")
    if (args.default_ranges_min is None) != (args.default_ranges_max is None):
        raise UsageError("--default_ranges_min and --default_ranges_max go together")
    if unknown := [name for name in args.target_ops if name not in OpsSet.__members__]:
        raise UsageError(f"--target_ops cannot be {unknown[0]}", hint=f"choose from {', '.join(OpsSet.__members__)}")
    # The format is told from the content, so one constructor serves all three.
    converter = TFLiteConverter.from_saved_model(
        model,
        input_arrays=args.input_arrays,
        input_shapes={
            name: parse_input(f"{name}={shape}").shape for name, shape in zip(args.input_arrays, shapes, strict=False)
        },
        output_arrays=args.output_arrays,
        tag_set=args.saved_model_tag_set,
        signature_key=args.saved_model_signature_key,
    )
    converter.inference_type = _TYPES.get(args.inference_type)
    converter.inference_input_type = _TYPES.get(args.inference_input_type)
    converter.quantized_input_stats = dict(
        zip(args.input_arrays, zip(args.mean_values, args.std_dev_values, strict=True), strict=False)
    )
    if args.default_ranges_min is not None:
        converter.default_ranges_stats = args.default_ranges_min, args.default_ranges_max
    converter.post_training_quantize = args.post_training_quantize or args.quantize_weights or args.quantize_to_float16
    converter.target_spec.supported_types = ["float16"] if args.quantize_to_float16 else []
    converter.target_spec.supported_ops = args.target_ops or converter.target_spec.supported_ops
    converter.allow_custom_ops = args.allow_custom_ops
    options = flags.read_options(args)
    converter.verify, converter.keep_failed = options.verify, options.keep_failed
    return converter


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in _names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers with commas between, not '{text}'") from None


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, not '{text}'")
    return text.lower() in ("true", "1")
