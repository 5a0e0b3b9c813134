"""Checks the written file in its target's own runtime, where that is installed."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.dialects.tfl.custom import Custom
from litesmith.driver.verification import Conclusion
from litesmith.errors import ConversionError, Problem
from litesmith.ir import Function, Module
from litesmith.runtime.devices import Device, DeviceUnavailable
from litesmith.targets.target import DeviceName
from litesmith.verify.check import check
from litesmith.verify.verdict import AS_WRITTEN, Verdict

if TYPE_CHECKING:
    from litesmith.samples.reading import Sample

_DEVICES: dict[DeviceName, str] = {
    "gpu": "litesmith.runtime.gpu:Gpu",
    "micro": "litesmith.runtime.micro:Micro",
    "vela": "litesmith.runtime.vela:Vela",
}


def start_device(name: DeviceName, **settings: str) -> Device:
    device: Device = pkgutil.resolve_name(_DEVICES[name])(**settings)
    return device


def check_on_device(
    device: Device, module: Module, path: Path, samples: dict[str, list[Sample]], tolerance: float | None = None
) -> Conclusion:
    """Compares the file on the device with `module`, from which it was written, in the interpreter.

    The check and the guard have compared that file with the source, so what is left to find is the device's own doing.
    """
    if any(isinstance(op, Custom) and not op.has_stock_kernel for op in module.walk()):
        return Conclusion(Verdict("skipped", "the file needs kernels that the application supplies"))
    try:
        runner = device.load(path, module)
        if device.computes:
            stored = {f.signature_key: _as_stored(f, samples.get(f.signature_key, [])) for f in module.entries}
            widest = max(filter(None, (tolerance, device.tolerance)), default=None)
            verdict, _ = check(module, module, runner, {key: each for key, each in stored.items() if each}, widest)
        else:
            runner.prepare()
            verdict = Verdict("passed")
    except DeviceUnavailable as error:
        return Conclusion(Verdict("skipped", str(error)))
    except ConversionError as error:
        verdict = Verdict("failed", error.problems[0].message)
    verdict = verdict._replace(reference=AS_WRITTEN, ran_on=device.name)
    if verdict.status != "failed":
        return Conclusion(verdict)
    hint = "this is a fault of that runtime which the target does not list; --keep-failed writes the file all the same"
    return Conclusion(verdict, Problem(f"the file failed its check on {device.name}: {verdict.reason}", hint=hint))


def _as_stored(function: Function, samples: list[Sample]) -> list[Sample]:
    """The samples for a signature whose float inputs may have been quantized since."""
    quants = {name: value.type.quant for name, value in zip(function.input_names, function.arguments, strict=True)}
    return [
        {name: quant.quantize(x) if (quant := quants[name]) and x.dtype.kind == "f" else x for name, x in each.items()}
        for each in samples
    ]
