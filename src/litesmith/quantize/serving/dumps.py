"""The quantization debugger: each unit's result, in float and quantized, recorded side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from litesmith.dialects.nodedef.decoding import decode_tensor
from litesmith.dialects.nodedef.encoding import encode_tensor
from litesmith.dialects.other.quant import Cast, Statistics
from litesmith.dialects.tf.probes import CustomAggregator, DumpTensor
from litesmith.errors import ConversionError
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.records import RecordWriter, read_records
from litesmith.ir import Array, Builder, Dense, Function, Module, Op, Value, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone
from litesmith.quantize.serving import units
from litesmith.quantize.serving.options import Debugger
from litesmith.quantize.serving.units import Unit
from litesmith.runtime.calls import Call, run_calls
from litesmith.runtime.interpreter import Interpreter

FLOAT_FILE, QUANTIZED_FILE, UNIT_FILE = "unquantized_tensor_data.pb", "quantized_tensor_data.pb", "quant_unit.pb"
FOLDER_PARTS = (f"*/{FLOAT_FILE}", f"*/{QUANTIZED_FILE}", f"*/{UNIT_FILE}", "litesmith-dumps")
"""All that a folder of dumps may hold, if it is to be replaced. Release 0.1.0 marked it with the last."""


class Dump(NamedTuple):
    """One unit's folder."""

    layer: str
    function: str
    folder: Path

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        """The float and the quantized result of each run."""
        return zip(_tensors(self.folder / FLOAT_FILE), _tensors(self.folder / QUANTIZED_FILE), strict=False)


@define_pass("quant-add-dump-tensor-op", "tf-quant-add-dump-tensor-op")
def add_dumps(module: Module, *, debugger_type: Debugger = "whole_model", log_dir_path: str = "dumps") -> None:
    """Records the result of each quantizable call. The per-layer modes record that of a float copy beside it."""
    for unit in units.quantizable_units(module):
        folder = f"{log_dir_path}/{unit.function.sym_name}"
        marks = _range_marks(unit.call.result)
        result = marks[-1].result if marks else unit.call.result
        if debugger_type == "whole_model":
            _dump(result, unit, folder, FLOAT_FILE)
            continue
        real = _float_copy(module, unit)
        if debugger_type == "float_per_layer":
            mapping, b = {unit.call.result: real}, Builder.after(result.producer or unit.call)
            for mark in marks:
                b.insert(clone(mark, mapping))
            result.replace_with(mapping[result])
        _dump(real, unit, folder, FLOAT_FILE)
        _dump(result, unit, folder, QUANTIZED_FILE)


def run_with_dumps(module: Module, calls: Sequence[Call], sink: Callable[[DumpTensor, Array], None]) -> None:
    dumps: dict[Value, list[DumpTensor]] = {}
    for op in module.walk():
        if isinstance(op, DumpTensor):
            dumps.setdefault(op.x, []).append(op)

    def watch(value: Value, array: Array) -> None:
        for op in dumps.get(value, ()):
            sink(op, array)

    run_calls(Interpreter(module), calls, watch)


def write_dumps(module: Module, calls: Sequence[Call], root: Path) -> None:
    """Writes under `root` what TensorFlow would under the ops' own folder."""
    writers: dict[DumpTensor, RecordWriter] = {}

    def append(op: DumpTensor, array: Array) -> None:
        folder = root / op.log_dir_path.rpartition("/")[2]
        if not folder.exists():
            folder.mkdir()
            unit = protos.new("QuantizationUnit", node_name=op.node_name, func_name=op.func_name)
            (folder / UNIT_FILE).write_bytes(unit.SerializeToString())
        if op not in writers:
            writers[op] = RecordWriter(folder / op.file_name)
        writers[op].add(protos.new("TensorProto", **encode_tensor(Dense.of(array))).SerializeToString())

    run_with_dumps(module, calls, append)
    for writer in writers.values():
        writer.close()


def read_dumps(root: Path) -> list[Dump]:
    """The units under `root` that have both files, in the order of their layers' names."""
    folders = [file.parent for file in root.glob(f"*/{QUANTIZED_FILE}") if file.with_name(FLOAT_FILE).exists()]
    if not folders:
        raise ConversionError("this folder holds no tensor dumps", hint="--dump-tensors writes them", file=str(root))
    dumps = []
    for folder in folders:
        unit = protos.parse(
            "QuantizationUnit", (folder / UNIT_FILE).read_bytes() if (folder / UNIT_FILE).exists() else b""
        )
        dumps.append(Dump(unit.node_name or folder.name, folder.name, folder))
    return sorted(dumps)


def _tensors(path: Path) -> Iterator[Array]:
    return (decode_tensor(protos.parse("TensorProto", data)).array() for data in read_records(path))


def _range_marks(value: Value) -> list[Op]:
    """The ops after a call that give its result a range. A dump goes after them, or the result would stay float."""
    marks: list[Op] = []
    while isinstance(user := value.only_user, (Cast, Statistics, CustomAggregator)):
        marks.append(user)
        value = user.result
    return marks


def _float_copy(module: Module, unit: Unit) -> Value:
    function, call = clone(unit.function), clone(unit.call)
    function.attrs["sym_name"] = module.unused_name(f"{function.sym_name}_0")
    module.body.insert(function, unit.function.next)
    call.attrs[units.callee_attr(call)] = SymbolRef(function.sym_name)
    del call.attrs[units.TRAIT]
    Builder.after(unit.call).insert(call)
    return call.result


def _dump(value: Value, unit: Unit, folder: str, file: str) -> None:
    enclosing = unit.call.enclosing(Function)
    attrs = {"enabled": True, "log_dir_path": folder, "file_name": file, "node_name": unit.name}
    attrs["func_name"] = enclosing.sym_name if enclosing else ""
    Builder.after(value.producer or unit.call).create(DumpTensor, [value], attrs)
