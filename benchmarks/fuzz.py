"""Fuzzes one of litesmith's readers with atheris (`pip install atheris`), under a 2 GB memory cap.

    python benchmarks/fuzz.py tflite --seconds 600
    python benchmarks/fuzz.py tflite --replay findings/tflite-KeyError-graphs.py-88

It goes on after a traceback, keeps the shortest input for each place that raised one, and exits 1 if there were any.
A hang, a crash or a use of too much memory ends the run, and libFuzzer saves that input.
"""

import argparse
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

MEMORY_MB = 2048
HANG_SECONDS = 30


def cpu_seconds() -> float:
    """Of this process and its children."""
    return sum(os.times()[:4])


def fuzz(reader: str, seconds: int, findings: Path, scratch: Path) -> None:
    import atheris

    # The readers are imported late, so the hook has to stay in place.
    atheris.instrument_imports(include=["litesmith"], enable_loader_override=False).__enter__()
    from support.fuzzing import Target

    target, found = Target(reader, scratch), {}
    corpus = scratch / "corpus"
    corpus.mkdir()
    for index, data in enumerate(target.corpus):
        (corpus / str(index)).write_bytes(data)
    findings.mkdir(exist_ok=True)
    deadline, runs = cpu_seconds() + seconds, 0

    def run(data: bytes) -> None:
        nonlocal runs
        runs += 1
        try:
            target.is_accepted(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((frame for frame in reversed(frames) if "litesmith" in frame.filename), frames[-1])
            name = f"{reader}-{type(error).__name__}-{Path(frame.filename).name}-{frame.lineno}"
            if name not in found:
                print(f"{name}: {str(error)[:120]}", flush=True)
            if len(data) < found.get(name, sys.maxsize):
                found[name] = len(data)
                (findings / name).write_bytes(data)
        for unpacked in scratch.glob("litesmith-*"):
            shutil.rmtree(unpacked)
        if cpu_seconds() > deadline:
            print(f"{reader}: {runs} inputs in {seconds} s of CPU, {len(found)} faults", flush=True)
            shutil.rmtree(scratch)
            os._exit(bool(found))  # libFuzzer never returns.

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        return atheris.Mutate(data, most) if seed % 4 == 0 else target.mutate(data, Random(seed))[:most]

    flags = [f"-rss_limit_mb={MEMORY_MB}", f"-timeout={HANG_SECONDS}", f"-artifact_prefix={findings}/{reader}-"]
    atheris.Setup([sys.argv[0], str(corpus), "-verbosity=0", "-max_len=120000", *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reader", help="a key of READERS in tests/support/fuzzing.py")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time")
    parser.add_argument("--findings", type=Path, default=Path("findings"))
    parser.add_argument("--replay", type=Path, help="run one saved input, and show its traceback")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # Unpacked archives go with it.
        if args.replay:
            from support.fuzzing import Target

            print("read" if Target(args.reader, Path(scratch)).is_accepted(args.replay.read_bytes()) else "refused")
        else:
            fuzz(args.reader, args.seconds, args.findings, Path(scratch))


if __name__ == "__main__":
    main()
