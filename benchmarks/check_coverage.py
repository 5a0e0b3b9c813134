"""How often the check is conclusive with generated inputs, on folders of cases (see docs/check.md).

python benchmarks/check_coverage.py ../shared/models ../shared/cases

Each case is converted in float with no sample. Cases that are meant to be refused are left out.
"""

import argparse
import json
import time
import warnings
from collections import Counter
from pathlib import Path

import litesmith


def selection(flags: list[str]) -> dict[str, list[str]]:
    pairs = list(zip(flags[::2], flags[1::2], strict=True))
    return {f"{side}s": [value for flag, value in pairs if flag == f"--{side}"] for side in ("input", "output")}


def outcome(folder: Path, case: dict) -> tuple[str, str]:
    try:
        check = litesmith.convert(folder / case["model"], **selection(case["flags"])).report.check
    except litesmith.CheckError as error:
        return "failed", str(error)
    except litesmith.LitesmithError as error:
        return "not converted", str(error).splitlines()[0]
    return check.status, str(check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list the cases that pass too")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for path in sorted(path for root in args.roots for path in root.glob("**/case.json")):
        case = json.loads(path.read_text())
        if case["expect"] == "match":
            started = time.process_time()
            status, detail = outcome(path.parent, case)
            counts[status] += 1
            if args.verbose or status != "passed":
                print(f"{path.parent.name} ({time.process_time() - started:.1f} s): {detail}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()), f"of {counts.total()}")


if __name__ == "__main__":
    main()
