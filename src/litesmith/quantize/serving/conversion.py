"""A whole quantization for serving: lift, calibrate, swap, lower, and at last guard what was written."""

from __future__ import annotations

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from litesmith.dialects.other.quant import QuantizeCast
from litesmith.dialects.tf.probes import DumpTensor
from litesmith.dialects.tf.xla import deserialize_calls
from litesmith.errors import ConversionError, UsageError
from litesmith.formats.atomic import atomic_file, atomic_folder, require_replaceable_folder
from litesmith.ir import Array, Module, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.lower.tf_to_tfl import lower_einsum
from litesmith.progress import Progress
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Fault, Findings
from litesmith.quantize.options import METHODS, QuantizeOptions
from litesmith.quantize.serving import aggregators, dumps, lifting, prepare, stored, units
from litesmith.quantize.serving.annotate import granularity
from litesmith.quantize.serving.bias_correction import correct_biases
from litesmith.quantize.serving.lowering import lowering_passes
from litesmith.quantize.serving.options import LEAST_WEIGHTS, OP_SETS, SCHEMES, Debugger, ServingOptions
from litesmith.quantize.serving.swapping import Swapped, quantize_units
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import Interpreter
from litesmith.samples.reading import Sample
from litesmith.verify.metrics import snr_db
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.guard import GuardSamples, ModelPair, Run, guard, inputs_for

_GENERATED_SAMPLES = 4
_MOST_WEIGHTS_FOR_FOLDS = 1 << 18
_FAULTS_SHOWN = 5
_PRECISIONS = {"ptq": "int8", "drq": "dynamic", "weight_only": "weights", None: "float"}


class Quantizer:
    """Quantizes a flat module of tf ops, which it leaves as it is. `module` is the result, ready to be written.

    The guard uses `samples`, by signature, in place of samples held out of calibration. `imported` is the model
    before any pass, to which stored statistics refer.
    """

    def __init__(
        self,
        source: Module,
        options: QuantizeOptions,
        serving: ServingOptions,
        samples: Mapping[str, Sequence[Sample]] | None = None,
        imported: Module | None = None,
    ) -> None:
        serving.check(options)
        if serving.dump_tensors is not None:
            require_replaceable_folder(serving.dump_tensors, dumps.FOLDER_PARTS)
        self._imported = imported or source
        self._source, self._options, self._serving = source, options, serving
        self._scheme, self._op_set = SCHEMES[options.mode], OP_SETS[serving.op_set]
        self._given = [Call(key, sample) for key, each in (samples or {}).items() for sample in each]
        self._data = (
            None if options.calibration is None else CalibrationData(source, options, holds_out=not self._given)
        )
        self._samples = GuardSamples(self._given, self._data, self._imported, options.range_source)
        self._statistics: bytes | None = None
        self._input_means: dict[str, Array] = {}
        self._lifted = self._lift(clone(source))
        if self._scheme == "ptq":
            self._calibrate()
        elif self._data:
            self._data.read_through()
        self.module = clone(self._lifted)
        with Progress("quantizing"):
            self._swapped = self._swap(self.module)
            run_passes(self.module, lowering_passes(self._op_set))
        if not any(each.scheme for each in self._swapped):
            warnings.warn("no layer was quantized", stacklevel=2)

    def unguarded(self) -> Findings:
        return Findings(
            f"{self._options.mode} for {self._serving.op_set}",
            dict(Counter(_PRECISIONS[each.scheme] for each in self._swapped).most_common()),
            repairs=("bias",) if self._input_means else (),
            float_ops=tuple((each.name, each.reason) for each in self._swapped if each.scheme is None),
            calibration_samples=self._data.count if self._data and self._scheme == "ptq" else 0,
            goal=Goal(self._options.min_snr, self._options.min_agreement),
        )

    def guard(self, written: Module) -> Findings:
        """Runs the model, as it was read back from its file, against the float one."""
        findings = self.unguarded()
        with Progress("measuring"):
            result, calls = guard(self._model_pair(written), self._samples, findings.goal)
        findings = findings.with_guard(result)
        if not findings.is_too_coarse:
            return findings
        return findings._replace(faults=self._faults(calls[0]), advice="leave those layers out with --skip-layer")

    def save_extras(self) -> None:
        """Writes the statistics and the tensor dumps, if they were asked for."""
        if self._statistics is not None and self._options.save_statistics is not None:
            with atomic_file(self._options.save_statistics) as file:
                file.write(self._statistics)
        if self._serving.dump_tensors is not None:
            with (
                Progress("dumping tensors"),
                atomic_folder(self._serving.dump_tensors, parts=dumps.FOLDER_PARTS) as folder,
            ):
                calls = inputs_for(self._model_pair(self._source), self._samples)
                for module in self._debug_modules(self._serving.debugger.replace("-", "_")):  # type: ignore[arg-type]
                    dumps.write_dumps(module, calls, Path(folder))

    def _lift(self, module: Module) -> Module:
        serving, is_static = self._serving, self._scheme == "ptq"
        least = (0 if is_static else LEAST_WEIGHTS) if serving.min_weights is None else serving.min_weights
        products = lifting.lift_products.with_options(quantization_method=self._scheme, all_products=True)
        passes = [
            prepare.widen_bfloat16,
            prepare.fake_quant_to_casts,
            *[lower_einsum] * (self._op_set == "UNIFORM_QUANTIZED" and "Einsum" not in serving.skip_ops),
            prepare.prepare_lifting,
            (lifting.lift_layers if is_static else products).with_options(
                target_opset=self._op_set,
                skip_layers=serving.skip_layers,
                skip_ops=serving.skip_ops,
                min_num_elements_for_weights=least,
            ),
        ]
        run_passes(module, passes)
        for unit in units.quantizable_units(module):
            # Two rounded factors, such as attention's, cost much accuracy and save no space.
            if units.constant_behind(unit.weights) is None:
                unit.leave_in_float("its weights are not constant")
        return module

    def _calibrate(self) -> None:
        module, options, data = self._lifted, self._options, self._data
        case = aggregators.TEST_CASES[METHODS.index(options.calibration_method)]
        aggregators.insert_aggregators(module, test_case=case, percentile=options.percentile)
        probes = {op.id.rpartition("_calibration_method")[0]: op for op in aggregators.aggregators_of(module)}
        tensors = {}
        if options.statistics is not None:
            tensors = stored.restore_statistics(options.statistics, probes, self._imported)
            for key, statistics in tensors.items():
                probes[key].attrs["min"], probes[key].attrs["max"] = statistics.range
            if data:
                data.read_through()
        elif data:
            seen = aggregators.calibrate(module, data.stream(), data.expected_count())
            if not data.count:
                raise ConversionError("the calibration data holds no sample")
            tensors = {key: seen[op.id].statistics(options.percentile) for key, op in probes.items() if op.id in seen}
        elif probes and options.default_range is None and not any(isinstance(op, QuantizeCast) for op in module.walk()):
            raise UsageError("--quantize int8 needs the ranges of the activations", hint="add --calibration")
        if options.save_statistics is not None:
            self._statistics = stored.encode(tensors, probes, self._imported)
        for op in probes.values():
            if op.min is None and options.default_range is not None:
                op.attrs["min"], op.attrs["max"] = options.default_range
        means = {probes[key].result: statistics.mean for key, statistics in tensors.items()}
        for unit in () if "bias" in options.skip_repairs else units.quantizable_units(module):
            if unit.call.operands[0] in means:
                self._input_means[unit.function.sym_name] = means[unit.call.operands[0]]
        aggregators.aggregators_to_statistics(module)

    def _swap(self, module: Module) -> list[Swapped]:
        correct_biases(module, self._input_means, per_channel=self._options.per_channel)
        chosen = granularity(self._options.per_channel, of_dense_layers=True)
        return quantize_units(module, self._scheme, self._op_set, chosen, "free", symmetric=False)

    def _model_pair(self, written: Module) -> ModelPair:
        def recalibrated(calls: Sequence[Call]) -> Run:
            options = self._options._replace(calibration=list(map(tuple, calls)), save_statistics=None)
            everything = {call.signature: [call.inputs] for call in calls}  # With samples given, none is held out.
            module = Quantizer(self._source, options, self._serving, everything, self._imported).module
            deserialize_calls(module)
            return _runner(module)

        is_calibrated = self._scheme == "ptq" and self._options.statistics is None
        has_folds = is_calibrated and _weight_count(self._source) <= _MOST_WEIGHTS_FOR_FOLDS
        runners = _runner(self._source), _runner(written)
        return ModelPair(self._source, *runners, _GENERATED_SAMPLES, recalibrated if has_folds else None)

    def _debug_modules(self, debugger: Debugger) -> list[Module]:
        """For the whole model there are two: one in float, and one quantized."""
        module = clone(self._lifted)
        dumps.add_dumps(module, debugger_type=debugger)
        in_float = [clone(module)] if debugger == "whole_model" else []
        for op in module.walk() if in_float else ():
            if isinstance(op, DumpTensor):
                op.attrs["file_name"] = dumps.QUANTIZED_FILE
        self._swap(module)
        return [*in_float, module]

    def _faults(self, call: Call) -> list[Fault]:
        results: dict[tuple[str, str], dict[str, Array]] = defaultdict(dict)
        op_types = {each.name: each.op_type for each in self._swapped}

        def keep(op: DumpTensor, array: Array) -> None:
            results[op.node_name, op.log_dir_path][op.file_name] = array

        with Progress("finding the layers at fault"):
            dumps.run_with_dumps(self._debug_modules("float_per_layer")[0], [call], keep)
        faults = [
            Fault(name, op_types.get(name, ""), snr_db(pair[dumps.FLOAT_FILE], pair[dumps.QUANTIZED_FILE]))
            for (name, _), pair in results.items()
        ]
        return sorted(faults, key=lambda fault: fault.snr_db)[:_FAULTS_SHOWN]


def _runner(module: Module) -> Run:
    def run(calls: Sequence[Call]) -> Outputs:
        keys = [function.signature_key for function in module.entries]
        # A GraphDef does not keep its signature's key.
        renamed = [call._replace(signature=keys[0]) for call in calls] if len(keys) == 1 else calls
        return run_calls(Interpreter(module), renamed)

    return run


def _weight_count(module: Module) -> int:
    constants = (op.result.constant for op in module.walk() if op.results)
    return sum(math.prod(constant.shape) for constant in constants if constant is not None)
