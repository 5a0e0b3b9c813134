"""What a conversion for an NPU refuses, and what it reports."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from litesmith.dialects.tfl.base import is_state
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.errors import ConversionError, UsageError
from litesmith.ir import Function, Module, Op
from litesmith.ir.cloning import clone
from litesmith.passes.legalize.npu import legalize_for_npu
from litesmith.report.describe import computing_ops, display_name, has_integers
from litesmith.report.npu import CpuOps, NpuUse
from litesmith.targets import Target

if TYPE_CHECKING:
    from litesmith.driver.options import Options
    from litesmith.runtime.devices import Compilation

_QUANTIZE = "give --quantize int8 and --calibration"


def check_options(options: Options, target: Target) -> None:
    if options.quantize is not None and not options.quantize.is_static:
        message = f"the mode {options.quantize.mode} computes in float, which the NPU of {target.name} cannot"
        raise UsageError(message, hint=_QUANTIZE)
    if options.max_ram is not None or options.max_flash is not None:
        message = f"--max-ram and --max-flash are not for {target.name}, whose own compiler lays out the memory"
        raise UsageError(message, hint="Vela takes a budget of RAM as --arena-cache-size")
    if options.to == "cc":
        message = f"a model for {target.name} has to go through the NPU's compiler before it becomes source code"
        raise UsageError(message, hint="write a .tflite file")


def require_integers(module: Module, target: Target) -> None:
    if not has_integers(module):
        raise ConversionError(f"the NPU of {target.name} computes in integers, and the model does not", hint=_QUANTIZE)


def expected_npu_use(module: Module, target: Target) -> NpuUse:
    """Where each op would run. A float module gets the forms that would wait for its quantization."""
    module = clone(module)
    legalize_for_npu(module, target, is_final=True)
    return npu_use(module, target)


def npu_use(module: Module, target: Target, compilation: Compilation | None = None) -> NpuUse:
    """Where each op runs. The compiler has the last word; the target's file supplies the layers and the reasons."""
    assert target.npu is not None
    ops = list(computing_ops(module))
    rejected: dict[str, dict[str, list[Op]]] = defaultdict(dict)
    for op in ops:
        if reason := _why_on_cpu(op, target.npu):
            rejected[display_name(op)].setdefault(reason, []).append(op)
    groups = {
        name: [CpuOps(name, len(alike), alike[0].location.name or "", reason) for reason, alike in reasons.items()]
        for name, reasons in rejected.items()
    }
    if compilation is not None:
        groups = {name: _as_compiled(name, groups.get(name, []), compilation) for name in compilation.on_cpu}
    return NpuUse(len(ops), [group for each in groups.values() for group in each], compilation)


def _as_compiled(operator: str, expected: list[CpuOps], compilation: Compilation) -> list[CpuOps]:
    count = compilation.on_cpu[operator]
    surplus = count - sum(group.ops for group in expected)
    if surplus < 0:
        return [expected[0]._replace(ops=count)]
    reason = compilation.reasons.get(operator) or "it gives no reason"
    return expected + [CpuOps(operator, surplus, "", f"{compilation.compiler} declines it: {reason}")] * (surplus > 0)


def _why_on_cpu(op: Op, npu: Target) -> str | None:
    if (reason := npu.why_not(op)) is None:
        return None
    if isinstance(op, Quantize) and op.x.producer is None and isinstance(op.parent, Function):
        return "the input is float; give --input-type int8"
    if isinstance(op, Dequantize) and all(user.is_terminator for user in op.result.users):
        return "the output is float; give --output-type int8"
    if isinstance(op, (Quantize, Dequantize)):
        return "an op beside it computes in float"
    return "it clears the state of a fused LSTM" if any(map(is_state, op.results)) else reason
