"""`--tune`: times the forms of a block in LiteRT, and stores the timings so that a build can be repeated."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from litesmith.dialects import tfl
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.atomic import atomic_file
from litesmith.ir import Block, Function, Module, Op, Return, Value, dtypes
from litesmith.ir.cloning import clone
from litesmith.ir.work import typical_size
from litesmith.quantize.options import FilePath
from litesmith.report import text
from litesmith.runtime.litert import LiteRT
from litesmith.targets import Target

FORMAT_VERSION = 1

_LEAST_NANOSECONDS = 20_000  # A cheaper block is lost in the cost of a call.
_LOADS = 3  # Where a load lands in memory changes its speed.
_NANOSECONDS_PER_LOAD = 1e7
_RUNS_PER_LOAD = (3, 100)


class Tuner:
    """A `Timer` that looks blocks up in the `stored` timings, and times the others if it has a `runtime`.

    A block is known by its ops and shapes and not by its weights, so timings outlive a retraining.
    """

    def __init__(self, target: Target, runtime: LiteRT | None, stored: FilePath | None) -> None:
        if runtime is not None and not target.xnnpack:
            raise UsageError(f"--tune times this computer's processor, which says nothing of {target.name}")
        self._target, self._runtime = target, runtime
        self._stored = {} if stored is None else _read(stored)
        self._used: dict[str, tuple[float, float] | None] = {}

    def __call__(self, old: Sequence[Op], new: Sequence[Op]) -> tuple[float, float] | None:
        cost = sum(map(self._target.cost, old))
        if cost < _LEAST_NANOSECONDS or not (_can_time(old) and _can_time(new)):
            return None
        digest = hashlib.sha256(repr([_outline(old), _outline(new)]).encode()).hexdigest()[:16]
        key = f"{old[-1].source_name} {'x'.join(map(str, old[-1].result.type.sizes or ()))} {digest}"
        if key not in self._used:
            self._used[key] = self._stored.get(key) or self._time([old, new], cost)
        return self._used[key]

    def summary(self) -> str:
        timed = sum(found is not None and key not in self._stored for key, found in self._used.items())
        stored = sum(key in self._stored for key in self._used)
        counts = {"timed": timed, "from stored timings": stored, "estimated": len(self._used) - timed - stored}
        details = ", ".join(f"{count} {how}" for how, count in counts.items() if count)
        return text.plural(len(self._used), "form") + f": {details}" * bool(details)

    def save(self, path: FilePath) -> None:
        blocks = {key: found for key, found in sorted(self._used.items()) if found}
        with atomic_file(path) as file:
            file.write(json.dumps({"version": FORMAT_VERSION, "nanoseconds": blocks}, indent=1).encode() + b"\n")

    def _time(self, forms: Sequence[Sequence[Op]], cost: float) -> tuple[float, float] | None:
        """The best time of each form on one thread. The two take turns, so that a busy computer slows both."""
        if self._runtime is None:
            return None
        least, most = _RUNS_PER_LOAD
        runs, random = min(max(int(_NANOSECONDS_PER_LOAD / cost), least), most), np.random.default_rng(0)
        best = [math.inf, math.inf]
        for index, (file, entry) in [*enumerate(map(_as_model, forms))] * _LOADS:
            shapes = (tuple(map(abs, x.type.sizes or ())) for x in entry.arguments)
            inputs = {
                name: random.random(shape, np.float32) for name, shape in zip(entry.input_names, shapes, strict=True)
            }
            self._runtime.load(file)
            best[index] = min(best[index], round(1e9 * self._runtime.latency(inputs, entry.signature_key, runs)))
        return best[0], best[1]


def _inputs(ops: Sequence[Op]) -> list[Value]:
    inside = set(ops)
    return list(dict.fromkeys(x for op in ops for x in op.operands if x.producer not in inside and not _is_fixed(x)))


def _is_fixed(value: Value) -> bool:
    return value.producer is not None and not value.producer.operands


def _can_time(ops: Sequence[Op]) -> bool:
    """Whether the block takes floats, of sizes that are fixed but for the batch."""
    return all(x.dtype is dtypes.F32 and x.type.sizes and min(x.type.sizes[1:], default=0) >= 0 for x in _inputs(ops))


def _outline(ops: Sequence[Op]) -> list[object]:
    """What the time of a block depends on."""
    return [
        (op.name, sorted((name, str(value)) for name, value in op.attrs.items()), [x.type.sizes for x in op.operands])
        for op in ops
        if op.operands
    ]


def _as_model(ops: Sequence[Op]) -> tuple[bytes, Function]:
    """A file that computes the last of `ops`. Its weights are stand-ins, since the real ones may be slow to compute."""
    inputs = _inputs(ops)
    body = Block(x.type for x in inputs)
    b, mapping = tfl.TflBuilder(body), dict(zip(inputs, body.arguments, strict=True))
    for op in filter(lambda op: op.operands, ops):
        for x in op.operands:
            if x not in mapping and x.producer is not None:
                is_weight = x.constant is not None and x.dtype is dtypes.F32 and typical_size(x) > 1
                if is_weight:
                    mapping[x] = b.constant(np.random.default_rng(0).random(x.type.static_shape, np.float32) / 64)
                else:
                    b.insert(clone(x.producer, mapping))
        b.insert(clone(op, mapping))
    b.create(Return, [mapping[ops[-1].result]])
    entry = Function.create("main", body)
    return tflite_bytes(Module.create([entry])), entry


def _read(path: FilePath) -> dict[str, tuple[float, float]]:
    file, hint = str(path), "--tune --save-timings writes one"
    try:
        document = json.loads(Path(path).read_bytes())
        if (version := document["version"]) != FORMAT_VERSION:
            raise ConversionError(f"the timings have version {version!r}, but we read {FORMAT_VERSION}", file=file)
        return {key: (float(old), float(new)) for key, (old, new) in document["nanoseconds"].items()}
    except OSError as error:
        raise ConversionError(f"cannot read the timings: {error.strerror or error}", file=file) from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ConversionError("it is no file of timings", file=file, hint=hint) from error
