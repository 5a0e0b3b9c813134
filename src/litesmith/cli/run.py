"""`litesmith run`"""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.cli import flags
from litesmith.cli.output import print_json
from litesmith.errors import ConversionError
from litesmith.pipeline.options import Options

if TYPE_CHECKING:
    from litesmith.ir import Array

_MOST_PRINTED_ELEMENTS = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=flags.PATH_HELP)
    parser.add_argument("--sample", type=Path, metavar="X.npz", help="the inputs by name (default: generated ones)")
    parser.add_argument("-o", dest="out", type=Path, metavar="Y.npz", help="save the outputs by name")
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter on a .tflite file too")
    flags.add_selection(parser)


def run(args: argparse.Namespace) -> int:
    from litesmith.execute.progress import Progress
    from litesmith.pipeline.running import Model

    selection = Options(**flags.selection_options(args)).selection
    with Model(args.model, selection, interpret=args.interpret) as model, Progress("running"):
        samples = itertools.islice(model.samples(args.sample), None if args.sample else 1)
        calls = [model.run(sample) for sample in samples]
    if args.sample is None and not args.quiet:
        print("note: the inputs are generated; give your own with --sample X.npz", file=sys.stderr)
    if args.out:
        _save(calls, args.out)
    if args.json:
        records = [{name: _record(array) for name, array in outputs.items()} for outputs in calls]
        print_json({"ok": True, "engine": model.engine, "signature": model.function.signature_key, "calls": records})
    elif not (args.out and args.quiet):
        for index, outputs in enumerate(calls):
            for name, array in outputs.items():
                print(f"sample {index}: " * (len(calls) > 1) + _described(name, array))
    return 0


def _save(calls: list[dict[str, Array]], path: Path) -> None:
    """Several calls are stacked along a new first axis, as their samples were."""
    import zipfile

    import numpy as np

    from litesmith.formats.atomic import atomic_file

    # `numpy.savez` takes names as keywords, and so cannot save an output that is named `file`.
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name in calls[0]:
            arrays = [outputs[name] for outputs in calls]
            if len({array.shape for array in arrays}) > 1:
                raise ConversionError(f"the output '{name}' has a shape for each sample", hint="run them one by one")
            array = arrays[0] if len(arrays) == 1 else np.stack(arrays)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _plain(array), allow_pickle=False)


def _plain(array: Array) -> Array:
    """In a type that NumPy alone can read back: strings are not objects, and bfloat16 is widened."""
    return array.astype({"O": "S", "V": "f4"}.get(array.dtype.kind, array.dtype))


def _described(name: str, array: Array) -> str:
    import numpy as np

    from litesmith.report.text import printable

    title = f"{printable(name)}  {_type_name(array)}{list(array.shape)}"
    if array.size > _MOST_PRINTED_ELEMENTS and array.dtype.kind in "fiu":
        title += f"  min {array.min():.6g}, mean {array.mean(dtype=float):.6g}, max {array.max():.6g}"
        title += f" at {[int(index) for index in np.unravel_index(array.argmax(), array.shape)]}"
    edge = 3 if array.ndim < 3 else 2
    return f"{title}\n{np.array2string(array, 120, 6, threshold=_MOST_PRINTED_ELEMENTS, edgeitems=edge)}"


def _record(array: Array) -> dict[str, Any]:
    import numpy as np

    values = array
    if array.dtype.kind in "OS":
        values = np.strings.decode(_plain(array), errors="backslashreplace")
    elif array.dtype.kind == "c":
        values = np.stack([array.real, array.imag], -1)
    return {"dtype": _type_name(array), "shape": array.shape, "values": _plain(values).tolist()}


def _type_name(array: Array) -> str:
    return "string" if array.dtype.kind in "OS" else array.dtype.name
