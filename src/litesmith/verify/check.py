"""The check: tries inputs on the source and on the converted model, until it can say whether they agree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from litesmith.ir import Module
from litesmith.runtime.frameworks import SourceRuntime
from litesmith.runtime.runners import InterpreterRunner, Runner
from litesmith.verify.comparator import Comparison, Outcome, RuntimePolicy
from litesmith.verify.differential import DifferentialRun, Mismatch
from litesmith.verify.input_uses import reads_inputs
from litesmith.verify.reference import ReferenceRun
from litesmith.verify.search import InputSearch
from litesmith.verify.verdict import AS_IMPORTED, Verdict

if TYPE_CHECKING:
    from litesmith.samples.reading import Sample


def check(
    source: Module,
    result: Module,
    runner: Runner,
    samples: dict[str, list[Sample]] | None = None,
    tolerance: float | None = None,
    runtime: SourceRuntime | None = None,
) -> tuple[Verdict, ReferenceRun | None]:
    """Compares `runner`, which runs the converted model, with `source`. A failure comes with the run that showed it.

    Signatures that have no `samples` get generated inputs; `result`, the converted IR, only guides their choice.
    With a `runtime`, that is the reference. If it cannot run the source at all, the interpreter takes its place, and
    the verdict's `runtime_failure` says why.
    """
    if _ignores_its_inputs(source, result):
        hint = "export the model for inference with its real outputs, or choose inner ones with --output"
        return Verdict("failed", "no output depends on an input, so the result has no ops", hint=hint), None
    differential = DifferentialRun(InterpreterRunner(source), runner, RuntimePolicy(tolerance), runtime)
    # Signatures that share state are tried together, and others one by one.
    groups = [source.entries] if differential.has_state else [[function] for function in source.entries]
    converted = {function.signature_key: function for function in result.entries}
    searches: list[InputSearch] = []

    def search_all() -> None:
        searches.clear()
        for functions in groups:
            guides = [converted.get(function.signature_key, function) for function in functions]
            searches.append(InputSearch(differential, functions, guides))
            searches[-1].run(samples or {})

    failed_run, runtime_failure = None, ""
    try:
        search_all()
        if runtime_failure := differential.runtime_failure:
            differential.drop_runtime()
            search_all()
        # Even with nothing to run it on, a file has to load; but dynamic sizes may rightly fail at their default of 1.
        is_static = all(value.type.is_static for function in source.entries for value in function.arguments)
        if is_static and not any(search.passed for search in searches):
            differential.require_loading()
        verdict = _conclude(searches, has_samples=bool(samples))
    except Mismatch as mismatch:
        _, error, widest, reason = mismatch.comparison
        verdict, failed_run = Verdict("failed", reason, error, widest), mismatch.reference
    reference = runtime.name if runtime and not runtime_failure else AS_IMPORTED
    runs = sum(search.runs for search in searches)
    return verdict._replace(runs=runs, reference=reference, runtime_failure=runtime_failure), failed_run


def _conclude(searches: list[InputSearch], *, has_samples: bool) -> Verdict:
    passed = [comparison for search in searches for comparison in search.passed]
    worst = max(passed, key=lambda each: each.error, default=Comparison(Outcome.AGREES))
    if incomplete := next((search for search in searches if search.shortfall), None):
        advice = f"give {'other' if has_samples else 'real'} inputs with --sample X.npz"
        hint = None if incomplete.lacks_reference else advice
        return Verdict("inconclusive", incomplete.shortfall, worst.error, worst.tolerance, hint=hint)
    return Verdict("passed", "", worst.error, worst.tolerance)


def _ignores_its_inputs(source: Module, result: Module) -> bool:
    """Whether the model takes inputs and only returns constants, as when a placeholder function was exported."""
    has_ops = any(op.operands and not op.is_terminator for function in result.entries for op in function.body)
    return not has_ops and any(f.arguments for f in source.entries) and not any(map(reads_inputs, source.entries))
