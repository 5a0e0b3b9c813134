"""Converts a language model at each precision, and measures the conversion and the file's speed in LiteRT-LM.

    python benchmarks/language_models.py FOLDER [--peer-python PYTHON] [--text FILE]

Conversions are timed by the wall clock, and their memory is that of the largest process. With --peer-python, a Python
that has litert-torch, its exports are measured too. Perplexity is taken on passages of a text, by default Python's help
pages, and is given against that of litesmith's float file.
"""

import argparse
import contextlib
import math
import pydoc_data.topics
import sys
import tempfile
import time
from pathlib import Path

import litert_lm
import numpy as np
from race import measure

PRECISIONS = {"float": "", "8-bit": "--quantize dynamic", "4-bit": "--quantize dynamic --weight-bits 4"}
PEER_RECIPES = {"litert-torch, 8-bit": "dynamic_wi8_afp32", "litert-torch, 4-bit": "dynamic_wi4b32_afp32"}
PASSAGES, PROMPT_WORDS, WORDS = 12, 20, 100


def score(engine, words):
    """The loss on a passage after its prompt, the number of those tokens, and the processor seconds to decode them."""
    rest = " " + " ".join(words[PROMPT_WORDS:])
    with engine.create_session(apply_prompt_template=False) as session:
        session.run_prefill([" ".join(words[:PROMPT_WORDS])])
        before = time.process_time()
        loss = -session.run_text_scoring([rest]).scores[0]
        return loss, len(engine.tokenize(rest)), time.process_time() - before


def score_in_turns(files, words):
    """For each file, the loss for each token and the median tokens in a second, on one thread."""
    step, backend = (len(words) - WORDS) // PASSAGES, litert_lm.Backend.CPU(thread_count=1)
    with contextlib.ExitStack() as stack:
        caches = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in files]
        engines = [
            stack.enter_context(litert_lm.Engine(str(file), backend, cache_dir=cache))
            for file, cache in zip(files, caches, strict=True)
        ]
        passages = [words[start : start + WORDS] for start in range(0, PASSAGES * step, step)]
        losses, counts, seconds = np.array([[score(engine, each) for engine in engines] for each in passages]).T
    return losses.sum(1) / counts.sum(1), np.median(counts / seconds, 1)


def jobs(model, folder, peer_python):
    """For each file to measure, its command and its path."""
    found = {}
    for name, flags in PRECISIONS.items():
        file = folder / f"{name}.litertlm"
        found[name] = [sys.executable, "-m", "litesmith", "convert", model, "-o", file, *flags.split()], file
    for name, recipe in PEER_RECIPES.items() if peer_python else ():
        script = Path(__file__).with_name("litert_torch_export.py")
        found[name] = [peer_python, script, model, folder / recipe, recipe], folder / recipe / "model.litertlm"
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--peer-python")
    parser.add_argument("--text", type=Path)
    args = parser.parse_args()
    text = args.text.read_text() if args.text else " ".join(pydoc_data.topics.topics.values())
    words = [word for word in text.split() if word.isascii() and word.rstrip(".,").isalpha()]
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        commands, files = zip(*(found := jobs(args.model, Path(folder), args.peer_python)).values(), strict=True)
        conversions = [measure(list(map(str, command))) for command in commands]
        losses, speeds = score_in_turns(files, words)
        for name, file, (seconds, memory), loss, speed in zip(found, files, conversions, losses, speeds, strict=True):
            print(
                f"{name:20} {seconds:6.1f} s {memory:5.0f} MiB   {file.stat().st_size / 1e6:6.1f} MB   "
                f"perplexity {100 * math.expm1(loss - losses[0]):+5.1f} %   {speed:.1f} tokens/s"
            )


if __name__ == "__main__":
    main()
