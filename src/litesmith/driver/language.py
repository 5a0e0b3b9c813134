"""A language model's conversion: read the folder, check the graph, quantize, write, guard, pack and chat."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from litesmith.driver import writers
from litesmith.driver.checks import Refusals
from litesmith.driver.options import Options
from litesmith.errors import ConversionError, LitesmithError, Problem, UsageError
from litesmith.ir import Module
from litesmith.language import check
from litesmith.language.container import write_container
from litesmith.language.decoder import Decoder
from litesmith.language.engine import Engine, has_engine
from litesmith.language.families import read_decoder
from litesmith.language.findings import LanguageFindings
from litesmith.language.graph import build_module
from litesmith.language.hub import model_folder
from litesmith.language.options import DEFAULT_PREFILL
from litesmith.language.quantizer import Quantizer, weight_bytes
from litesmith.language.texts import choose_texts, held_out_tokens
from litesmith.language.tokenizer import Tokenizer
from litesmith.option_schema import LANGUAGE, options_of
from litesmith.progress import Progress
from litesmith.quantize.options import BLOCK_MULTIPLE, QuantizeOptions
from litesmith.report import text
from litesmith.report.conversion import Report
from litesmith.report.describe import op_counts, signatures_of
from litesmith.runtime.litert import LiteRT
from litesmith.samples.options import sample_files
from litesmith.verify.verdict import SKIPPED, Verdict

_KEYWORDS = {
    "to", "max_flash", "tolerance", "verify", "require_check", "keep_failed", "quantize", "weight_bits", "block_size",
    "calibration", "min_agreement",
}  # fmt: skip
"""The options that apply to a language model, besides its own."""

_MEAN_BITS = 5.3
"""What `--weight-bits 4` spends on a weight: 4.5 with its share of a scale, and the rest on a fifth of them in 8."""

_GUARD_STEPS = {8: 64, 4: 256}


def convert_language_model(model: str | os.PathLike[str], output: Path, options: Options) -> tuple[Report, Module]:
    _require_supported(options)
    started = time.perf_counter()
    try:
        with (
            writers.staged(output, options.to) as scratch,
            tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True) as folder,
        ):
            report, module = _Job(model, output, options, Path(folder)).write_to(scratch)
    except OSError as error:
        raise ConversionError(f"cannot write {output}: {error.strerror or error}") from error
    except LitesmithError as error:
        error.file = error.file or os.fspath(model)
        raise
    return report._replace(seconds=time.perf_counter() - started), module


def _require_supported(options: Options) -> None:
    if options.to not in ("litertlm", "tflite"):
        raise UsageError("a language model becomes a .litertlm or a .tflite file")
    for owner in filter(None, (options, options.quantize, options.serving, options.data, options.app)):
        for option in options_of(type(owner)):
            given = getattr(owner, option.field)
            is_default = given is option.default or (type(given) is type(option.default) and given == option.default)
            if not (is_default or option.flag.group == LANGUAGE or option.flag.keyword in _KEYWORDS):
                raise UsageError(f"{option.flag.name} does not apply to a language model")
    if (quantize := options.quantize) is None:
        return
    if quantize.mode not in ("dynamic", "auto"):
        hint = "use --quantize dynamic, with --weight-bits 4 for the smallest file"
        raise UsageError(f"--quantize {quantize.mode} does not apply to a language model", hint=hint)
    if quantize.mode == "auto" and options.max_flash is None:
        raise UsageError("for a language model, --quantize auto fills a size", hint="add --max-flash, such as 100M")
    if quantize.block_size is not None and quantize.weight_bits != 4:
        raise UsageError("for a language model, --block-size needs --weight-bits 4")
    if quantize.calibration is not None and len(sample_files(quantize.calibration)) != 1:
        raise UsageError("for a language model, --calibration takes one text file")


class _Job:
    def __init__(self, model: str | os.PathLike[str], output: Path, options: Options, scratch: Path) -> None:
        self._name, self._output, self._options, self._scratch = os.fspath(model), output, options, scratch
        asked, folder = options.language, model_folder(model)
        self._decoder = read_decoder(folder, asked.context, None if asked.lora is None else model_folder(asked.lora))
        self._tokenizer = Tokenizer(folder, self._decoder.head.rows)
        self._prefill = sorted(set(asked.prefill)) or [min(DEFAULT_PREFILL, self._decoder.context // 2)]
        if self._prefill[-1] >= self._decoder.context:
            raise UsageError(f"--prefill must be less than the context, which is {self._decoder.context}")
        self._bare = scratch / "model.tflite"
        self._refusals = Refusals(options.keep_failed)

    def write_to(self, path: Path) -> tuple[Report, Module]:
        options, verdict = self._options, SKIPPED
        if options.quantize is None:
            module, findings = self._write(self._decoder, path), LanguageFindings.of(self._decoder)
            self._require_fit(path)
            if options.verify:
                verdict, findings = self._check(self._decoder), findings._replace(checked_layers=findings.layers)
        else:
            # A fault would hide in quantization's noise. The whole model in float would take four times the memory.
            sample = check.representative_layers(self._decoder)
            if options.verify:
                writers.write(build_module(sample, self._prefill), self._bare, "tflite", shown_as=self._output)
                verdict = self._check(sample)
            module, findings = self._quantize(options.quantize, path)
            findings = findings._replace(checked_layers=len(sample.layers) * options.verify)
        if options.verify and options.to == "litertlm":
            findings = self._chat(path, findings)
        ops = op_counts(module)
        report = Report(
            source=self._name,
            output=os.fspath(self._output),
            companions=[],
            size=writers.size_of(path),
            target=options.target,
            signatures=signatures_of(module),
            source_ops=ops,
            ops=ops,
            footprint={},
            check=verdict,
            quantization=None,
            problems=self._refusals.problems,
            language=findings,
        )
        return report, module

    def _write(self, decoder: Decoder, path: Path) -> Module:
        with Progress("writing"):
            module = build_module(decoder, self._prefill)
            writers.write(module, self._bare, "tflite", shown_as=self._output)
            if self._options.to == "litertlm":
                write_container(self._bare, self._tokenizer, decoder.context, path)
            else:
                shutil.copyfile(self._bare, path)
        return module

    def _check(self, decoder: Decoder) -> Verdict:
        with Progress("checking"), LiteRT(check.DECODE_WORKER) as runtime:
            tokens = held_out_tokens(self._tokenizer)
            verdict = check.check_graph(decoder, self._bare, self._prefill, tokens, runtime, self._options.tolerance)
        self._refusals.refuse([Problem(verdict.reason)] if verdict.status == "failed" else [])
        return verdict

    def _quantize(self, options: QuantizeOptions, path: Path) -> tuple[Module, LanguageFindings]:
        decoder, limit, signatures = self._decoder, self._options.max_flash, len(self._prefill) + 1
        is_narrow = options.weight_bits == 4 or options.mode == "auto"
        if limit is not None and limit < decoder.weight_count / (2 if is_narrow else 1):
            raise self._too_large(decoder.weight_count // (2 if is_narrow else 1))
        file = None if options.calibration is None else sample_files(options.calibration)[0][1]
        texts = choose_texts(decoder, self._tokenizer, file, is_narrow=is_narrow)
        block_size = (options.block_size or BLOCK_MULTIPLE) if is_narrow else None
        quantizer = Quantizer(decoder, texts.calibration, block_size, self._scratch)
        room = math.inf if options.mode == "auto" else decoder.weight_count * _MEAN_BITS / 8
        room = min(room, limit or math.inf)
        mixed = quantizer.mix(room, signatures)
        module = self._write(mixed, path)
        # The graph and the tokenizer take room too, and how much shows only in the file.
        while limit is not None and (excess := writers.size_of(path) - limit) > 0 and is_narrow and room > 0:
            room = min(room, weight_bytes(mixed, signatures)) - excess
            if weight_bytes(smaller := quantizer.mix(room, signatures), signatures) == weight_bytes(mixed, signatures):
                break
            mixed, module = smaller, self._write(smaller, path)
        self._require_fit(path)
        calibration = f"{text.plural(texts.calibration.size, 'token')} of {texts.origin}"
        findings = LanguageFindings.of(mixed)._replace(calibration=calibration)
        if self._options.verify:
            guarded = self._guard(texts.held_out, _GUARD_STEPS[4 if is_narrow else 8], options.min_agreement)
            findings = findings._replace(guard=guarded)
        return module, findings

    def _guard(self, tokens: Sequence[int], steps: int, least_agreement: float | None) -> check.Guarded:
        with Progress("guarding"), LiteRT(check.DECODE_WORKER) as runtime:
            guarded = check.guard(self._decoder, self._bare, self._prefill[0], tokens, steps, runtime)
        missed = [limit for limit, share in guarded.fidelity.breaches().items() if share > 1]
        if least_agreement is not None and (guarded.fidelity.agreement or 0) < least_agreement:
            missed.append(f"{least_agreement:g} % agreement")
        if missed:
            message = f"the quantized model has {guarded.fidelity}, and needs {' and '.join(missed)}"
            self._refusals.refuse(
                [Problem(message, hint="give it more bits: --quantize auto --max-flash SIZE, or 8 for all")]
            )
        return guarded

    def _chat(self, path: Path, findings: LanguageFindings) -> LanguageFindings:
        if not has_engine():
            if self._options.require_check:
                self._refusals.refuse([Problem("the container cannot be checked", hint="pip install litert-lm-api")])
            return findings._replace(chat_skipped="litert-lm is not installed")
        with Progress("chatting"), contextlib.closing(Engine()) as engine:
            outcome = check.check_container(path, self._tokenizer, self._decoder.context, engine)
        if isinstance(outcome, Problem):
            self._refusals.refuse([outcome])
            return findings
        return findings._replace(chat=outcome)

    def _require_fit(self, path: Path) -> None:
        if self._options.max_flash is not None and writers.size_of(path) > self._options.max_flash:
            raise self._too_large(writers.size_of(path))

    def _too_large(self, size: int) -> ConversionError:
        quantize = self._options.quantize
        is_narrow = quantize is not None and (quantize.mode == "auto" or quantize.weight_bits == 4)
        message = f"the file takes at least {size:,} bytes, and --max-flash allows {self._options.max_flash:,}"
        return ConversionError(
            message, hint="allow more" if is_narrow else "--quantize auto finds the best mix for a size"
        )
