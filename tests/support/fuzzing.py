"""Damaged models for each of our readers. The quick tests and benchmarks/fuzz.py share them.

An input is one byte that picks a seed model, and then the bytes that take the place of one of its files.
"""

import io
import json
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import h5py
import numpy as np
from google.protobuf.message import DecodeError

import litesmith
from litesmith.errors import ConversionError, UsageError
from litesmith.formats.archives import DAMAGE
from litesmith.formats.onnx import protos as onnx_protos
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.table import read_table, write_table
from litesmith.importers import load
from litesmith.ir import Dense
from support.paths import ROOT, SHARED

EXAMPLE = ROOT / "examples" / "shapes"
CASES = SHARED / "cases"

_LARGEST_SEED = 80_000
_MOST_READ_ELEMENTS = 1 << 24
_NUMBERS = (0, 1, -1, 2, 3, -2, 7, 64, 255, 65536, 2**31 - 1, -(2**31), 2**40, 2**63 - 1)
_JSON_VALUES = (None, True, "", "x", 1.5, [], {}, [None], [[]], *_NUMBERS)


class Seed(NamedTuple):
    model: Path
    file: Path  # The model itself, or a file in it.


class Reader(NamedTuple):
    seeds: Callable[[Path], Iterator[Seed]]  # Given a scratch folder.
    mutate: Callable[[bytes, Random], bytes]
    quick_rounds: int = 150


class Target:
    """One reader, with its seeds copied to a scratch folder."""

    def __init__(self, name: str, folder: Path) -> None:
        self._reader = READERS[name]
        self._seeds = [seed for seed in self._reader.seeds(folder) if seed.file.stat().st_size <= _LARGEST_SEED][:256]
        self.corpus = [bytes([index]) + seed.file.read_bytes() for index, seed in enumerate(self._seeds)]

    def mutate(self, data: bytes, random: Random) -> bytes:
        try:
            return data[:1] + self._reader.mutate(data[1:], random)
        except (ValueError, RecursionError, DecodeError, ConversionError):  # Too damaged to have a structure.
            return data[:1] + _mutate_bytes(data[1:], random)

    def is_accepted(self, data: bytes) -> bool:
        """Reads the model and its weights. Any error but a clear refusal is a fault, and is raised."""
        seed = self._seeds[data[0] % len(self._seeds) if data else 0]
        seed.file.unlink()  # An earlier model may still have it mapped.
        seed.file.write_bytes(data[1:])
        try:
            with warnings.catch_warnings(action="ignore"):
                for op in load(seed.model).walk():
                    for dense in op.attrs.values():
                        if isinstance(dense, Dense) and not dense.is_elided and dense.size <= _MOST_READ_ELEMENTS:
                            dense.array()
        except (ConversionError, UsageError) as refusal:
            assert str(refusal)
            return False
        return True


# Mutations.


def _mutate_bytes(data: bytes, random: Random) -> bytes:
    at, roll = random.randrange(len(data) + 1), random.random()
    if roll < 0.05:
        return data[:at]
    if roll < 0.5:
        at -= at % 4
        return data[:at] + (random.choice(_NUMBERS) % 2**32).to_bytes(4, "little") + data[at + 4 :]
    return data[:at] + bytes([random.choice((random.randrange(256), random.randrange(8)))]) + data[at + 1 :]


def _mutate_text(data: bytes, random: Random) -> bytes:
    tokens = re.findall(rb"[A-Za-z_]+|\d+|.", data, re.DOTALL) or [b""]
    at = random.randrange(len(tokens))
    number = str(random.choice(_NUMBERS)).encode()
    choices = (number, b"?") if tokens[at].isdigit() else (b"", number, tokens[at] * 300)
    tokens[at] = random.choice((*choices, random.choice(tokens)))
    return b"".join(tokens)


def _mutate_json(data: bytes, random: Random) -> bytes:
    root = [json.loads(data)]
    places, pending = [], [root]
    while pending:
        holder = pending.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], (dict, list)):
                pending.append(holder[key])
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    if random.random() < 0.25 and holder is not root:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(random.choice((random.choice(_JSON_VALUES), other[other_key]))))
    return json.dumps(root[0]).encode()


def _mutate_message(name: str, data: bytes, random: Random, schema=protos) -> bytes:
    root = schema.parse(name, data)
    places, texts, pending = [], [""], [root]
    while pending:
        message = pending.pop()
        for field, value in message.ListFields():
            places.append((message, field))
            items = (
                [value[key] for key in sorted(value)]
                if hasattr(value, "keys")
                else value
                if field.is_repeated
                else [value]
            )
            pending += (item for item in items if hasattr(item, "ListFields"))
            texts += (item for item in items if isinstance(item, str))
    if not places:
        raise ValueError("the message is empty")
    message, field = random.choice(places)
    old = getattr(message, field.name)

    def changed(value):
        if isinstance(value, (str, bytes)):
            return random.choice(texts) if isinstance(value, str) else _mutate_bytes(value, random)
        return type(value)(random.choice(_NUMBERS))

    if hasattr(old, "keys"):
        del old[random.choice(sorted(old))]
    elif field.is_repeated:
        at = random.randrange(len(old))
        if random.random() < 0.2:
            old.append(old[at])
        elif field.message_type or random.random() < 0.3:
            del old[at]
        else:
            old[at] = changed(old[at])
    elif field.message_type:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, changed(old))
    return root.SerializeToString()


def _mutate_onnx(data: bytes, random: Random) -> bytes:
    return _mutate_bytes(data, random) if random.random() < 0.2 else _mutate_message("Model", data, random, onnx_protos)


def _mutate_pt2(data: bytes, random: Random) -> bytes:
    """Mostly one of the JSON members, under a fresh checksum."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    except DAMAGE as error:
        raise ValueError(error) from error
    texts = [name for name in members if name.endswith(".json")]
    if not texts or random.random() < 0.1:
        return _mutate_bytes(data, random)
    [name] = random.choices(texts, [1 + len(members[name]) for name in texts])
    members[name] = (_mutate_json if random.random() < 0.6 else _mutate_number)(members[name], random)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


def _mutate_number(data: bytes, random: Random) -> bytes:
    found = random.choice(list(re.finditer(rb"(?<=[ \[(])-?\d+(?=[,\]})])", data)) or [re.match(b"", data)])
    return data[: found.start()] + str(random.choice(_NUMBERS)).encode() + data[found.end() :]


def _mutate_index(data: bytes, random: Random) -> bytes:
    """Mostly one entry, under fresh checksums, or else nothing would get past them."""
    if random.random() < 0.2:
        return _mutate_bytes(data, random)
    entries = dict(read_table(data)) or {b"": b""}
    key = random.choice(sorted(entries))
    entries[key] = _mutate_message("BundleEntryProto" if key else "BundleHeaderProto", bytes(entries[key]), random)
    return write_table(entries)


# Seeds: the project's own models, and the shared cases where they are present.


def _cases(*formats: str) -> Iterator[Path]:
    for file in sorted(CASES.glob("*/case.json")):
        case = json.loads(file.read_text("utf-8"))
        if case["format"] in formats:
            yield file.parent / case["model"]


def _copies(models: list[Path], folder: Path, file: str = "") -> Iterator[Seed]:
    for index, model in enumerate(models):
        copy = folder / f"{index}{model.suffix}"
        if model.is_dir():
            shutil.copytree(model, copy, copy_function=shutil.copyfile)
            for each in (copy, *copy.rglob("*")):
                each.chmod(0o700)
        else:
            shutil.copyfile(model, copy)
        if (copy / file).exists():
            yield Seed(copy, copy / file)


def _converted(folder: Path, suffix: str) -> Iterator[Seed]:
    for index, model in enumerate([EXAMPLE, *list(_cases("saved-model"))[::12]]):
        try:
            with warnings.catch_warnings(action="ignore"):
                result = litesmith.convert(model, to=suffix, verify=False)
        except ConversionError:
            continue
        result.save(path := folder / f"converted-{index}.{suffix}")
        yield Seed(path, path)


def _keras_seeds(folder: Path) -> Iterator[Seed]:
    def layer(kind, **config):
        return {"module": "keras.layers", "class_name": kind, "config": {"name": kind.lower(), **config}}

    own = folder / "own"
    own.mkdir()
    layers = [
        layer("InputLayer", batch_shape=[None, 4, 3], dtype="float32"),
        layer("MaxPooling1D", pool_size=[2]),
        layer("Dense", units=2, activation="relu"),
    ]
    (own / "config.json").write_text(json.dumps(layer("Sequential", layers=layers)))
    with h5py.File(own / "model.weights.h5", "w") as weights:
        weights["layers/dense/vars/0"], weights["layers/dense/vars/1"] = np.ones((3, 2), "f4"), np.ones(2, "f4")
    yield Seed(own, own / "config.json")
    for index, model in enumerate(filter(zipfile.is_zipfile, _cases("keras-v3"))):
        shutil.unpack_archive(model, unpacked := folder / str(index), "zip")
        yield Seed(unpacked, unpacked / "config.json")


def _hdf5_seeds(folder: Path) -> Iterator[Seed]:
    own = next(_keras_seeds(folder)).model
    yield Seed(own, own / "model.weights.h5")
    yield from _copies(list(_cases("keras-h5")), folder)


def _compressed_hdf5_seeds(folder: Path) -> Iterator[Seed]:
    """These are read by h5py, in a child process."""
    own = next(_keras_seeds(folder)).model
    with h5py.File(own / "model.weights.h5", "w") as weights:
        weights.attrs["note"] = "text"
        for number, shape in enumerate([(3, 2), (2,)]):
            weights.create_dataset(f"layers/dense/vars/{number}", data=np.ones(shape, "f4"), compression="gzip")
    yield Seed(own, own / "model.weights.h5")


def _mlir_seeds(folder: Path) -> Iterator[Seed]:
    files = [file for file in sorted((ROOT / "tests").rglob("*.mlir")) if "// -----" not in file.read_text("utf-8")]
    return _copies([file for file in files if file.stat().st_size < 6000], folder)


def _onnx_seeds(folder: Path) -> Iterator[Seed]:
    from support.onnx_seeds import save_seeds

    return (Seed(path, path) for path in save_seeds(folder))


def _archive_seeds(folder: Path) -> Iterator[Seed]:
    for kind in ("zip", "gztar", "tar"):
        path = Path(
            shutil.make_archive(str(folder / "model"), kind, EXAMPLE / "variables" if kind == "tar" else EXAMPLE)
        )
        yield Seed(path, path)


READERS = {
    "checkpoint": Reader(lambda folder: _copies([EXAMPLE], folder, "variables/variables.index"), _mutate_index),
    "graphdef": Reader(
        lambda folder: iter([*_converted(folder, "pb"), *_copies(list(_cases("graphdef")), folder)]),
        lambda data, random: _mutate_message("GraphDef", data, random),
    ),
    "saved-model": Reader(
        lambda folder: _copies([EXAMPLE, *_cases("saved-model")], folder, "saved_model.pb"),
        lambda data, random: _mutate_message("SavedModel", data, random),
    ),
    "keras-config": Reader(_keras_seeds, _mutate_json),
    "keras-h5": Reader(_hdf5_seeds, _mutate_bytes),
    "keras-h5-compressed": Reader(_compressed_hdf5_seeds, _mutate_bytes, quick_rounds=15),
    "onnx": Reader(_onnx_seeds, _mutate_onnx, quick_rounds=600),
    "pt2": Reader(lambda folder: _copies(sorted(ROOT.glob("tests/**/*.pt2")), folder), _mutate_pt2, quick_rounds=200),
    "tflite": Reader(lambda folder: _converted(folder, "tflite"), _mutate_bytes),
    "mlir": Reader(_mlir_seeds, _mutate_text),
    "archive": Reader(_archive_seeds, _mutate_bytes),
}
