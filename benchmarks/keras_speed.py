"""The CPU time and memory of converting each zoo model from its .keras file and from its SavedModel.

    python benchmarks/keras_speed.py ZOO [NAME ...]

ZOO is a folder that make_zoo.py has filled. Each figure is the least of three whole runs without the check. Unix only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def cost(model: Path, output: Path) -> tuple[float, float]:
    """Seconds of CPU, and the peak of memory in MiB."""
    command = ["litesmith", "convert", str(model), "-o", str(output), "--no-verify", "--quiet"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{model} did not convert")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    zoo = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or sorted(path.parent.name for path in zoo.glob("*/model.keras")):
            for source in ("model.keras", "saved_model"):
                seconds, memory = min(cost(zoo / name / source, Path(folder, "model.tflite")) for _ in range(3))
                print(f"{name:<16}{source:<13}{seconds:>6.2f} s{memory:>6.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
