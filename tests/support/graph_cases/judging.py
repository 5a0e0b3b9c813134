"""Converts seeded cases, runs the files in LiteRT, and compares them with the framework run eagerly."""

import contextlib
import itertools
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import litesmith
from support.graph_cases.case import is_float
from support.graph_cases.programs import program
from support.runtimes import run_all

OUTCOMES = ("right", "refused", "fails when empty", "wrong", "crashed")
"""The third is right but for calls that meet an empty tensor: LiteRT raises an error, or XNNPACK mistakes a size."""

CHECKED_EVERY = 11
"""One model in so many is converted live and with litesmith's own check, which must not fail. That takes longer."""


class Finding(NamedTuple):
    seed: int
    outcome: str  # One of OUTCOMES.
    description: str
    detail: str = ""


def tensorflow_or_jax(seed, random):
    """A case, and the function that makes its framework's tensors."""
    from support.graph_cases import jax_steps, tensorflow_steps
    from support.graph_cases.single_ops import single_op

    steps = jax_steps if seed % 8 == 0 else tensorflow_steps if seed % 8 < 4 else None
    return program(random, steps) if steps else single_op(random), (steps or tensorflow_steps).tensor


def pytorch(seed, random):
    """As `tensorflow_or_jax`. Odd seeds are stacks of layers, and even ones chains of operators."""
    from support.graph_cases import torch_modules, torch_steps

    return torch_modules.network(random) if seed % 2 else program(random, torch_steps), torch_steps.tensor


def case_for(seed, source=tensorflow_or_jax):
    """A case, with only the calls that its framework accepts; and the framework's results for those."""
    for attempt in itertools.count():
        case, tensor = source(seed, np.random.default_rng([seed, attempt]))
        calls, wanted = [], []
        for arrays in case.calls:
            with contextlib.suppress(Exception):
                wanted.append([np.asarray(result) for result in case.function(*map(tensor, arrays))])
                calls.append(arrays)
        if calls and calls[0]:
            with contextlib.suppress(Exception):  # The framework cannot trace it with these sizes open.
                traced = _traced(case := case._replace(calls=calls))
                kept = [index for index, arrays in enumerate(calls) if _graph_accepts(case, traced, arrays)]
                if kept:
                    return case._replace(calls=[calls[i] for i in kept]), [wanted[i] for i in kept], traced
    raise AssertionError


def judge(seeds, source=tensorflow_or_jax):
    """A finding for each seed."""
    findings, pending = [], []
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            case, wanted, traced = case_for(seed, source)
            types = ", ".join(f"{x.dtype}{list(shape)}" for x, shape in zip(case.calls[0], case.shapes, strict=True))
            finding = Finding(seed, "right", f"{case.framework}: {case.description} on {types}")
            try:
                pending.append((finding, case, wanted, _converted(case, traced, seed % CHECKED_EVERY == 0)))
            except litesmith.ConversionError as error:
                findings.append(finding._replace(outcome="refused", detail=error.problems[0].message))
            except litesmith.CheckError as error:
                findings.append(finding._replace(outcome="wrong", detail=f"the check fails: {error}"))
            except Exception:
                findings.append(finding._replace(outcome="crashed", detail=traceback.format_exc(-3)))
    answers = run_all("litert", [(model, case.calls) for _, case, _, model in pending])
    for (finding, case, wanted, model), answer in zip(pending, answers, strict=True):
        # One interpreter serves all the calls, which shows faults in resizing. If it stops, each call gets its own.
        if isinstance(answer, str):
            each = run_all("litert", [(model, [arrays]) for arrays in case.calls])
            errors = {index: one for index, one in enumerate(each) if isinstance(one, str)}
            is_fair = _stops_only_when_empty(case, model, wanted, [answer, *errors.values()])
            finding = finding._replace(outcome="fails when empty" if is_fair else "crashed", detail=f"LiteRT: {answer}")
            answer = [None if index in errors else one[0] for index, one in enumerate(each)]
        if difference := _first_difference(case, answer, wanted):
            is_fair = finding.outcome != "crashed" and _only_xnnpack_errs(case, model, answer, wanted)
            finding = finding._replace(outcome="fails when empty" if is_fair else "wrong", detail=difference)
        findings.append(finding)
    return sorted(findings)


def _stops_only_when_empty(case, model, wanted, errors):
    """Whether no error was a crash, and one interpreter runs all calls in which the source meets no empty tensor."""
    pairs = zip(case.calls, wanted, strict=True)
    full = [arrays for arrays, outputs in pairs if not any(0 in x.shape for x in (*case.stages(*arrays), *outputs))]
    (answer,) = run_all("litert", [(model, full)])
    return (
        len(full) < len(case.calls) and not isinstance(answer, str) and not any(e.endswith("crashed") for e in errors)
    )


def _only_xnnpack_errs(case, model, answers, wanted):
    """Whether the differences lie only in results that should be empty, which LiteRT's own kernels get right."""
    empty = [index for index, outputs in enumerate(wanted) if not any(output.size for output in outputs)]
    builtin = run_all("litert-builtin", [(model, [case.calls[index]]) for index in empty])
    mended = dict(enumerate(answers)) | {
        i: one[0] for i, one in zip(empty, builtin, strict=True) if not isinstance(one, str)
    }
    return _first_difference(case, list(mended.values()), wanted) is None


def _traced(case):
    """The framework's own graph of the case: a concrete function, a `jax.export.Exported` or an `ExportedProgram`."""
    if case.framework == "torch":
        from support.graph_cases.torch_steps import trace

        return trace(case)
    inputs = list(zip(case.shapes, (array.dtype for array in case.calls[0]), strict=True))
    if case.framework == "tensorflow":
        import tensorflow as tf

        specs = [tf.TensorSpec(shape, dtype, f"x{index}") for index, (shape, dtype) in enumerate(inputs)]
        return tf.function(case.function, autograph=False).get_concrete_function(*specs)
    import jax
    from jax import export

    ((shape, dtype),) = inputs
    sizes = export.symbolic_shape(",".join(f"n{axis}" if n is None else str(n) for axis, n in enumerate(shape)))
    return export.export(jax.jit(case.function, keep_unused=True))(jax.ShapeDtypeStruct(sizes, dtype))


def _graph_accepts(case, traced, arrays):
    """Unlike eager TensorFlow, a graph cannot stack no elements if their shape is open. PyTorch's has guards."""
    if case.framework == "torch":
        from support.graph_cases.torch_steps import accepts

        return accepts(traced, arrays)
    if case.framework == "tensorflow" and any(op.type == "TensorListStack" for op in traced.graph.get_operations()):
        import tensorflow as tf

        try:
            traced(*map(tf.constant, arrays))
        except tf.errors.InvalidArgumentError:
            return False
    return True


def _converted(case, traced, is_checked):
    if is_checked or case.framework != "tensorflow":
        sample = {f"x{index}": array for index, array in enumerate(case.calls[0])}
        options = {"sample": [sample]} if is_checked and case.framework == "tensorflow" else {}
        return bytes(litesmith.convert(traced, verify=is_checked, **options))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        path.write_bytes(traced.graph.as_graph_def().SerializeToString())
        inputs, outputs = ([tensor.op.name for tensor in side] for side in (traced.inputs, traced.outputs))
        return bytes(litesmith.convert(path, inputs=inputs, outputs=outputs, verify=False))


def _first_difference(case, answers, wanted):
    for arrays, outputs, expected in zip(case.calls, answers, wanted, strict=True):
        for index, (got, want) in enumerate(zip(outputs, expected, strict=True) if outputs else ()):
            if not _agree(got, want, case.tolerance):
                shown = [f"{x.dtype}{list(x.shape)} {x.ravel()[:8].tolist()}" for x in (got, want)]
                return f"for {[x.shape for x in arrays]}, output {index} is {shown[0]}, not {shown[1]}"
    return None


def _agree(got, want, tolerance):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if not is_float(want.dtype) and want.dtype.kind != "c":
        return np.array_equal(got, want)
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    peak = np.abs(want[np.isfinite(want)]).max(initial=0.1)
    return np.allclose(got, want, rtol=0, atol=tolerance * peak, equal_nan=True)
