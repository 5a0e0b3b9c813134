"""Quantizes a tfl module that a test has built, and measures the result in LiteRT."""

import atexit
import functools

import numpy as np

from litesmith.ir import Location
from litesmith.ir.verifier import verify
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.calibration import calibrate_in_interpreter
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.lite import compose
from litesmith.quantize.lite.backend import LiteBackend
from litesmith.quantize.lite.build import CandidateBuilder
from litesmith.quantize.lite.calibrated import CalibratedModule, name_layers
from litesmith.quantize.lite.calibration import requests_for
from litesmith.quantize.quantizer import Quantizer
from litesmith.runtime.interpreter import Interpreter
from litesmith.runtime.litert import LiteRT
from litesmith.targets import find_target
from litesmith.targets.quantized import Kernels
from litesmith.verify.metrics import snr_db
from support.converting import run_in_litert
from support.rules import build


@functools.cache
def runtime():
    shared = LiteRT()
    atexit.register(shared.close)
    return shared


def model(make):
    """`make(g)` builds tfl ops, which are named `<op>_<n>`, counted from 0 for each kind."""
    module, counts = build(make), {}
    for op in module.entries[0].walk():
        if op.operands and op.results:
            counts[op.name] = counts.get(op.name, -1) + 1
            op.result.name = f"{op.source_name}_{counts[op.name]}"
            op.location = Location(op.result.name)
    return module


def normal_samples(module, count=24, seed=0):
    random = np.random.default_rng(seed)
    shapes = [[abs(size) for size in value.type.sizes] for value in module.entries[0].arguments]
    return [[random.normal(size=shape).astype(np.float32) for shape in shapes] for _ in range(count)]


def quantized(module, mode, *, target="litert", **options):
    """Calibrates on normal samples, unless the mode needs none or `calibration` is given."""
    if mode in ("int8", "int16x8", "auto"):
        options.setdefault("calibration", normal_samples(module))
    backend = LiteBackend(module, module, QuantizeOptions(mode, **options), find_target(target), runtime())
    atexit.register(backend.close)
    outcome = Quantizer(backend, module)
    verify(outcome.module)
    assert not any(map(find_target(target).why_not, outcome.module.entries[0].walk()))
    return outcome


def snr_of(result, module, samples=None):
    """Of the first output in LiteRT, against the float module in the interpreter, on samples it has not seen."""
    samples = samples or normal_samples(module, 8, seed=1)
    want = [Interpreter(module).call(module.entries[0], sample)[0] for sample in samples]
    return snr_db(np.stack(want), np.stack([run_in_litert(result, *sample)[0] for sample in samples]))


def builder_for(module, samples=None):
    compose.prepare(module, find_target("litert"), for_integers=True)
    options = QuantizeOptions("int8", calibration=samples or normal_samples(module))
    collectors = calibrate_in_interpreter(module, requests_for(module), CalibrationData(module, options).stream())
    statistics = {value: collector.statistics() for value, collector in collectors.items()}
    return CandidateBuilder(
        CalibratedModule(module, statistics, name_layers(module)), Kernels(find_target("litert")), options
    )


def ops_named(module, name):
    return [op for op in module.walk() if op.source_name == name]


def layer_norm(g, x):
    deviation = g.sub(x, g.mean(x, -1, True))
    return g.mul(deviation, g.rsqrt(g.add(g.mean(g.mul(deviation, deviation), -1, True), 1e-6)))
