"""Converts many random Keras 2 and 3 models, live and from both file formats, and holds each against Keras.

python benchmarks/differential_keras.py 2000

Ctrl-C ends the run early, with the counts so far.
"""

import argparse
import contextlib
import gc
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.keras_differential import outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many seeds; even ones are for Keras 3, odd ones for Keras 2")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--step", type=int, default=1, help="2 keeps to one Keras")
    parser.add_argument("--live-every", type=int, default=1, help="convert only one live model in this many")
    args = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    refusals: Counter[str] = Counter()
    models = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        for seed in range(args.first, args.first + args.count * args.step, args.step):
            results, description = outcomes(seed, Path(folder), args.live_every)
            models += bool(results)
            if models < 3:
                gc.freeze()  # Each collection would walk through all of TensorFlow.
            counts.update((result.form, result.status) for result in results)
            for form, status, detail in results:
                if status == "refused":
                    refusals[reason := re.sub(r"\d+", "N", detail)] += 1
                if status in ("wrong", "crashed") or (status == "refused" and refusals[reason] == 1):
                    print(f"seed {seed}, {form}: {status}: {detail}\n  {description}", flush=True)
    print(f"{models} models that Keras runs, up to seed {seed}")
    for form in ("live", "keras", "h5"):
        print(
            f"{form}:",
            ", ".join(f"{counts[form, each]} {each}" for each in ("right", "refused", "wrong", "crashed", "random")),
        )
    for reason, count in refusals.most_common():
        print(f"{count:5} refused: {reason}")
    return int(any(status in ("wrong", "crashed") for _, status in counts))


if __name__ == "__main__":
    sys.exit(main())
