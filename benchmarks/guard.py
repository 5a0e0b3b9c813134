"""Holds the guard's verdicts against the real loss of quantized files, measured on labels or on real text.

    python benchmarks/guard.py CACHE ../shared [--only NAME...] [--redraw]

A file is bad if it loses 10 points (or half again its perplexity), and good if it loses under 2 points (or 10 %).
Exits 1 if the guard passes a bad file or does not pass a good one. CACHE keeps the models, and each file's verdict and
outputs; delete its `files` to convert again. `--redraw` also judges the kept outputs on other draws of samples, with
the guard as it is now, which is how to try other limits without converting.

Needs tensorflow, scikit-learn, huggingface_hub, safetensors and tokenizers==0.21.*.
"""

import argparse
import functools
import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from guard_models import SUBJECTS, perplexity

import litesmith
from litesmith.quantize.options import REPAIRS

DRAWS = 20
PLAIN = {"skip_repairs": REPAIRS}


def variants(name, x):
    """The options of each file: the usual ones, and the ways in which users come by a damaged file."""
    four = {"quantize": "dynamic", "weight_bits": 4}
    uncalibrated = {
        "dynamic": {"quantize": "dynamic"},
        "4-bit": four,
        "4-bit-per-tensor": four | {"per_channel": False},
    }
    if name == "distilgpt2":
        uncalibrated |= {"weights": {"quantize": "weights"}, "4-bit-blocks": four | {"block_size": 32}}
        uncalibrated |= {"per-tensor": {"quantize": "weights", "per_channel": False}}
        uncalibrated |= {"4-bit-weights": four | {"quantize": "weights"}}
    else:
        for limit in (2, 8, 100):
            uncalibrated[f"range-{limit}"] = {"quantize": "int8", "default_range": (-limit, limit)}
    found = {key: options | {"sample": list(x[:, None])} for key, options in uncalibrated.items()}
    found["int8-plain"] = {"quantize": "int8", "calibration": x, **PLAIN}
    if name != "distilgpt2":
        found |= {mode: {"quantize": mode, "calibration": x} for mode in ("int8", "auto")}
        found["int8-per-tensor"] = found["int8-plain"] | {"per_channel": False}
    for factor in (10, 30, 100) if x.dtype.kind == "f" else ():
        found[f"outlier-{factor}"] = found["int8-plain"] | {"calibration": np.concatenate([x[:1] * factor, x[1:]])}
    return found


def prepare(name, cache, shared):
    """The model's path, its inputs and their labels."""
    folder = cache / "models" / name
    if not (folder / "data.npz").exists():
        model, x, labels = SUBJECTS[name].make(shared)
        folder.mkdir(parents=True, exist_ok=True)
        if callable(model):
            export(model, x, folder / "saved_model")
        np.savez(
            folder / "data.npz", x=x, labels=labels, path=str(folder / "saved_model" if callable(model) else model)
        )
    data = np.load(folder / "data.npz")
    return Path(data["path"].item()), data["x"], data["labels"]


def export(function, x, folder):
    import tensorflow as tf

    module = tf.Module()
    module.serve = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec(x[:1].shape, x.dtype, "x")
    )
    module.weights = list(module.serve.variables)
    tf.saved_model.save(module, str(folder), signatures=module.serve)


def run(content, x):
    runner = Interpreter(model_content=content).get_signature_runner()
    (name,) = runner.get_input_details()
    outputs = [runner(**{name: row[None]}) for row in x]
    return {key: np.concatenate([each[key] for each in outputs]) for key in outputs[0]}


def score_of(subject, shared, outputs, labels):
    return subject.score(subject.head(shared, outputs) if subject.head else outputs, labels)


def measured(path, model, options, unseen, labels, score):
    """Converts and runs a file, unless the cache has it. Returns its score and the guard's verdict."""
    if not path.with_suffix(".json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        result = litesmith.convert(model, keep_failed=True, **options)
        if not options:
            result.save(path.with_suffix(".tflite"))
        outputs, findings = run(bytes(result), unseen), result.report.quantization
        np.savez(path.with_suffix(".npz"), **outputs)
        shown = "; ".join(map(str, findings.fidelity.outputs)) if findings and findings.fidelity else ""
        record = {"score": float(score(outputs, labels)), "status": findings and findings.status, "shown": shown}
        path.with_suffix(".json").write_text(json.dumps(record))
    return json.loads(path.with_suffix(".json").read_text())


def redraw(folder, variant, unseen, count):
    """The guard's verdicts on random draws of the samples that the real loss was measured on."""
    from litesmith.importers import Selection, load
    from litesmith.runtime.calls import Call
    from litesmith.verify.quantized.meters import measure

    module, random = load(folder / "float.tflite", Selection()), np.random.default_rng(0)
    (function,), sides = module.entries, [dict(np.load(folder / f"{each}.npz")) for each in ("float", variant)]
    for _ in range(DRAWS if len(unseen) > 2 * count else 1):
        rows = random.choice(len(unseen), count, replace=False)
        calls = [Call(function.signature_key, {function.input_names[0]: unseen[row, None]}) for row in rows]
        yield measure(
            module, calls, *([{key: y[row, None] for key, y in side.items()} for row in rows] for side in sides)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, metavar="NAME")
    parser.add_argument("--redraw", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    files, draws = Counter(), Counter()
    for name in args.only or SUBJECTS:
        subject, folder = SUBJECTS[name], args.cache / "files" / name
        model, x, labels = prepare(name, args.cache, args.shared)
        test = x[subject.samples :], labels[subject.samples :], functools.partial(score_of, subject, args.shared)
        before = measured(folder / "float", model, {}, *test)["score"]
        group = "held out" if subject.is_held_out else "tuning"
        print(f"{name} ({group}): {subject.score.__name__} {before:.1f}")
        for variant, options in variants(name, x[: subject.samples]).items():
            found = measured(folder / variant, model, options, *test)
            is_text = subject.score is perplexity
            loss = 100 * (found["score"] / before - 1) if is_text else before - found["score"]
            truth = "good" if loss < (10 if is_text else 2) else "between" if loss < (50 if is_text else 10) else "bad"
            verdict = {"passed": "passed", "inconclusive": "inconclusive"}.get(found["status"], "refused")
            files[group, truth, verdict] += 1
            line = f"  {variant:17} {loss:8.1f} {truth:8} {verdict:8} {'WRONG' * is_wrong(truth, verdict):5}"
            if args.redraw:
                severities = [each.severity() for each in redraw(folder, variant, test[0], subject.samples)]
                draws.update((group, truth, "refused" if severity > 1 else "passed") for severity in severities)
                line += f" {min(severities):6.2f} to {max(severities):6.2f} of the limit "
            print(line, found["shown"], flush=True)
    for unit, counts in (("files", files), ("draws", draws)):
        for key, count in sorted(counts.items()):
            print(f"{count:5} {unit}: {', '.join(key)}")
    return int(any(is_wrong(truth, verdict) for _, truth, verdict in files))


def is_wrong(truth, verdict):
    return verdict != {"good": "passed", "bad": "refused"}.get(truth, verdict)


if __name__ == "__main__":
    sys.exit(main())
