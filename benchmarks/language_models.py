"""Converts a language model at each precision, and measures the conversion and the file's speed in LiteRT-LM.

    python benchmarks/language_models.py FOLDER|hf://NAME [--also OTHER.litertlm...] [--text FILE]

Times are processor seconds, with the child processes. Perplexity is taken on passages of a text, by default Python's
help pages, and is given against that of the first file, which is the float one.
"""

import argparse
import math
import os
import pydoc_data.topics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import litert_lm

PRECISIONS = {"float": "", "8-bit": "--quantize dynamic", "4-bit": "--quantize dynamic --weight-bits 4"}
PASSAGES, PROMPT_WORDS, WORDS = 12, 20, 100


def convert(model, output, flags):
    """The processor seconds, and the peak megabytes of the largest process."""
    command = [sys.executable, "-m", "litesmith", "convert", model, "-o", output, "--quiet", *flags.split()]
    process = subprocess.Popen(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the conversion to {output} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def score(file, words):
    """The loss for each token, and the tokens decoded in a processor second on one thread."""
    loss = seconds = count = 0
    backend, step = litert_lm.Backend.CPU(thread_count=1), (len(words) - WORDS) // PASSAGES
    with tempfile.TemporaryDirectory() as cache, litert_lm.Engine(str(file), backend, cache_dir=cache) as engine:
        for start in range(0, PASSAGES * step, step):
            rest = " " + " ".join(words[start + PROMPT_WORDS : start + WORDS])
            with engine.create_session(apply_prompt_template=False) as session:
                session.run_prefill([" ".join(words[start : start + PROMPT_WORDS])])
                before = time.process_time()
                loss -= session.run_text_scoring([rest]).scores[0]
                seconds += time.process_time() - before
            count += len(engine.tokenize(rest))
    return loss / count, count / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--also", nargs="+", type=Path, default=[], help="files from another converter")
    parser.add_argument("--text", type=Path)
    args = parser.parse_args()
    text = args.text.read_text() if args.text else " ".join(pydoc_data.topics.topics.values())
    words = [word for word in text.split() if word.isascii() and word.rstrip(".,").isalpha()]
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.litertlm") for name in PRECISIONS}
        for name, file in files.items():
            print("{}: converted in {:.1f} s and {:.0f} MB".format(name, *convert(args.model, file, PRECISIONS[name])))
        scores = {file: score(file, words) for file in (*files.values(), *args.also)}
        for file, (loss, speed) in scores.items():
            excess = 100 * math.expm1(loss - scores[files["float"]][0])
            print(f"{file.name}: {file.stat().st_size / 1e6:.1f} MB, perplexity {excess:+.1f} %, {speed:.0f} tokens/s")


if __name__ == "__main__":
    main()
