"""The quantizer's back end for SavedModels and GraphDefs."""

from __future__ import annotations

import hashlib
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from litesmith.dialects.other.quant import QuantizeCast
from litesmith.dialects.tf.probes import DumpTensor
from litesmith.dialects.tf.xla import deserialize_calls
from litesmith.errors import UsageError
from litesmith.formats.atomic import atomic_folder, require_replaceable_folder
from litesmith.ir import Array, Module, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.lower.tf_to_tfl import lower_einsum
from litesmith.progress import Progress
from litesmith.quantize.backend import Backend, Executable
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Findings, LayerNoise
from litesmith.quantize.options import METHODS, QuantizeOptions
from litesmith.quantize.serving import aggregators, dumps, lifting, prepare, units
from litesmith.quantize.serving.annotate import granularity
from litesmith.quantize.serving.bias_correction import correct_biases
from litesmith.quantize.serving.lowering import lowering_passes
from litesmith.quantize.serving.options import LEAST_WEIGHTS, OP_SETS, SCHEMES, Debugger, ServingOptions
from litesmith.quantize.serving.swapping import UnitResult, quantize_units
from litesmith.quantize.statistics import TensorStatistics
from litesmith.quantize.statistics_file import Entry, Origin, StatisticsFile, pair_by_origin
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.accuracy import Evaluation
from litesmith.verify.metrics import snr_db

_GENERATED_SAMPLES = 4
_MOST_WEIGHTS_FOR_FOLDS = 1 << 18
_PRECISIONS = {"ptq": "int8", "drq": "dynamic", "weight_only": "weights", None: "float"}


class ServingBackend(Backend):
    """Quantizes a copy of a flat module of tf ops."""

    def __init__(self, module: Module, options: QuantizeOptions, serving: ServingOptions) -> None:
        serving.check(options)
        if serving.dump_tensors is not None:
            require_replaceable_folder(serving.dump_tensors, dumps.FOLDER_PARTS)
        self.float_module, self.options, self._serving = module, options, serving
        self._scheme, self._op_set = SCHEMES[options.mode], OP_SETS[serving.op_set]
        self.needs_statistics = self.needs_ranges = self._scheme == "ptq"
        self._lifted = self._lift(clone(module))
        if self.needs_statistics:
            case = aggregators.TEST_CASES[METHODS.index(options.calibration_method)]
            aggregators.insert_aggregators(self._lifted, test_case=case, percentile=options.percentile)
        probes = aggregators.aggregators_of(self._lifted) if self.needs_statistics else []
        self._probes = {op.id.rpartition("_calibration_method")[0]: op for op in probes}
        self._statistics: dict[str, TensorStatistics] = {}

    def restore(self, file: StatisticsFile) -> int:
        probes = self._probes
        if not probes or file.graph == self._graph_digest():
            self._set_statistics({entry.key: entry.statistics for entry in file.entries if entry.key in probes})
            return 0
        if file.version == 1:
            raise file.of_another_model("its layers' tensors have other names or shapes")
        pairs = pair_by_origin(file.entries, {op.x: Origin.of(op.x) for op in probes.values()})
        fitting = {x for x, entry in pairs.items() if entry.statistics.mean.size == aggregators.channels_of(x)}
        found = {key: pairs[op.x].statistics for key, op in probes.items() if op.x in fitting}
        if not found:
            raise file.of_another_model("its layers' tensors have other names")
        self._set_statistics(found)
        return len(probes) - len(found)

    def calibrate(self, data: CalibrationData) -> None:
        self._measure(data.stream(), data.expected_count())

    def build(self, calls: Sequence[Call], evaluation: Evaluation | None = None) -> Module:
        options = self.options
        has_ranges = any(each is not None for each in (options.calibration, options.statistics, options.default_range))
        if self._probes and not has_ranges and not any(isinstance(op, QuantizeCast) for op in self._lifted.walk()):
            raise UsageError("--quantize int8 needs the ranges of the activations", hint="add --calibration")
        module = self._with_ranges()
        with Progress("quantizing"):
            self._results = self._swap(module)
            run_passes(module, lowering_passes(self._op_set))
        if not any(each.scheme for each in self._results):
            warnings.warn("no layer was quantized", stacklevel=2)
        return module

    def describe(self) -> Findings:
        return Findings(
            f"{self.options.mode} for {self._serving.op_set}",
            dict(Counter(_PRECISIONS[each.scheme] for each in self._results).most_common()),
            repairs=("bias",) if self._input_means() else (),
            float_ops=tuple((each.name, each.reason) for each in self._results if each.scheme is None),
        )

    def load(self, module: Module, file: Path | None = None) -> Executable:
        return _Interpreted(module)

    def generated_count(self) -> int:
        return _GENERATED_SAMPLES

    def can_cross_validate(self) -> bool:
        constants = (op.result.constant for op in self.float_module.walk() if op.results)
        return sum(math.prod(data.shape) for data in constants if data is not None) <= _MOST_WEIGHTS_FOR_FOLDS

    def requantize(self, calls: Sequence[Call]) -> Module:
        other = ServingBackend(self.float_module, self.options, self._serving)
        other._measure(calls, len(calls))
        module = other.build(calls)
        deserialize_calls(module)
        return module

    def layer_noise(self, call: Call) -> list[LayerNoise]:
        results: dict[tuple[str, str], dict[str, Array]] = defaultdict(dict)
        op_types = {each.name: each.op_type for each in self._results}

        def keep(op: DumpTensor, array: Array) -> None:
            results[op.node_name, op.log_dir_path][op.file_name] = array

        dumps.run_with_dumps(self._debug_modules("float_per_layer")[0], [call], keep)
        return [
            LayerNoise(name, op_types.get(name, ""), snr_db(pair[dumps.FLOAT_FILE], pair[dumps.QUANTIZED_FILE]))
            for (name, _), pair in results.items()
        ]

    def advice(self, findings: Findings) -> str:
        return "leave those layers out with --skip-layer"

    def measured_tensors(self) -> tuple[list[Entry], str]:
        entries = [Entry(key, Origin.of(self._probes[key].x), found) for key, found in self._statistics.items()]
        return entries, self._graph_digest()

    def save(self, debug_calls: Callable[[], list[Call]]) -> None:
        if self._serving.dump_tensors is None:
            return
        with Progress("dumping tensors"), atomic_folder(self._serving.dump_tensors, parts=dumps.FOLDER_PARTS) as folder:
            calls = debug_calls()
            for module in self._debug_modules(self._serving.debugger.replace("-", "_")):  # type: ignore[arg-type]
                dumps.write_dumps(module, calls, Path(folder))

    def close(self) -> None:
        pass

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

    def _graph_digest(self) -> str:
        """A hash of each measured tensor's place, source name and type. Format 1 has no other fingerprint."""
        tensors = [(key, op.x.name, op.x.type) for key, op in self._probes.items()]
        return hashlib.sha256(repr(tensors).encode()).hexdigest()

    def _measure(self, calls: Iterable[Call], total: int | None) -> None:
        restored, percentile = self._statistics, self.options.percentile
        seen = aggregators.calibrate(self._lifted, calls, total)
        self._statistics = {
            key: seen[op.id].statistics(percentile) for key, op in self._probes.items() if op.id in seen
        }
        self._set_statistics(restored)

    def _set_statistics(self, statistics: dict[str, TensorStatistics]) -> None:
        self._statistics |= statistics
        for key, found in statistics.items():
            self._probes[key].attrs["min"], self._probes[key].attrs["max"] = found.range

    def _with_ranges(self) -> Module:
        """A copy of the lifted module, in which statistics ops give the ranges."""
        module = clone(self._lifted)
        if self.needs_ranges:
            for op in aggregators.aggregators_of(module):
                if op.min is None and self.options.default_range is not None:
                    op.attrs["min"], op.attrs["max"] = self.options.default_range
            aggregators.aggregators_to_statistics(module)
        return module

    def _input_means(self) -> dict[str, Array]:
        """For bias correction: the mean of each input channel, by the name of the unit's function."""
        means = {self._probes[key].result: found.mean for key, found in self._statistics.items()}
        corrected = [] if "bias" in self.options.skip_repairs else units.quantizable_units(self._lifted)
        return {unit.function.sym_name: means[x] for unit in corrected if (x := unit.call.operands[0]) in means}

    def _swap(self, module: Module) -> list[UnitResult]:
        correct_biases(module, self._input_means(), per_channel=self.options.per_channel)
        chosen = granularity(self.options.per_channel, of_dense_layers=True)
        return quantize_units(module, self._scheme, self._op_set, chosen, "free", symmetric=False)

    def _debug_modules(self, debugger: Debugger) -> list[Module]:
        """For the whole model there are two: one in float, and one quantized."""
        module = self._with_ranges()
        dumps.add_dumps(module, debugger_type=debugger)
        in_float = [clone(module)] if debugger == "whole_model" else []
        for op in module.walk() if in_float else ():
            if isinstance(op, DumpTensor):
                op.attrs["file_name"] = dumps.QUANTIZED_FILE
        self._swap(module)
        return [*in_float, module]


class _Interpreted(Executable):
    def __init__(self, module: Module) -> None:
        self._module = module

    def run(self, calls: Sequence[Call]) -> Outputs:
        return run_calls(Interpreter(self._module), calls)
