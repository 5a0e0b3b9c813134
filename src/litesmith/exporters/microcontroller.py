"""A model as C++ source for LiteRT Micro: its bytes, their header, and a resolver for exactly its operators."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from litesmith.dialects.common.state import VariableHandle
from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.atomic import atomic_file
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.builtins import BY_CODE
from litesmith.formats.tflite.flatbuffer import View
from litesmith.ir import Module, Value
from litesmith.targets.arena import ALIGNMENT, arena_bytes, safe_arena_bytes
from litesmith.targets.operands import type_name

_NOTICE = "// Written by litesmith. Convert the model again rather than edit this file.\n"
_BYTES_PER_LINE = 16
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "CIRCULAR_BUFFER": "CircularBuffer",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}
"""The resolver's methods that are not just an operator's name in camel case, and those for its own custom ops."""


def footprint(module: Module) -> dict[str, int]:
    """The bytes that the model takes on a microcontroller, without the runtime's code."""
    return {"flash": len(tflite_bytes(module)), "arena": arena_bytes(module)}


def companions(source: Path) -> tuple[Path, Path]:
    """The header and the resolver that go with `source`."""
    return source.with_suffix(".h"), source.with_name(f"{source.stem}_ops.h")


def write_c_files(module: Module, flatbuffer: bytes, source: Path, max_ram: int | None = None) -> None:
    """Writes `source` and its companions. `flatbuffer` is the module as a .tflite file, fitted to any `max_ram`."""
    name, (header, resolver) = _identifier(source.stem), companions(source)
    texts = {
        source: _source(name, flatbuffer, header.name),
        header: _header(name, module, len(flatbuffer), max_ram),
        resolver: _resolver(name, flatbuffer),
    }
    with contextlib.ExitStack() as stack:  # No file is replaced until all are written.
        for path, lines in texts.items():
            file = stack.enter_context(atomic_file(path))
            file.writelines(f"{line}\n".encode(errors="surrogateescape") for line in (_NOTICE, *lines))
            file.flush()


def _source(name: str, flatbuffer: bytes, header: str) -> Iterator[str]:
    yield f'#include "{header}"\n'
    yield f"alignas({ALIGNMENT}) const unsigned char {name}_data[{name.upper()}_SIZE] = {{"
    for start in range(0, len(flatbuffer), _BYTES_PER_LINE):
        yield f"    0x{flatbuffer[start : start + _BYTES_PER_LINE].hex(' ').replace(' ', ', 0x')},"
    yield "};"


def _header(name: str, module: Module, size: int, max_ram: int | None) -> Iterator[str]:
    function, macro = module.entries[0], name.upper()
    variables = {op.attrs.get("shared_name") for op in module.walk() if isinstance(op, VariableHandle)}
    yield "#pragma once\n"
    for side, labels, values in (
        ("input", function.input_names, function.arguments),
        ("output", function.output_names, function.body.results),
    ):
        for index, (label, value) in enumerate(zip(labels, values, strict=True)):
            yield f"// {side}({index}) is {_quoted(label)}: {_described(value)}"
    yield f"\n#define {macro}_SIZE {size}\n"
    arena = -(-max(arena_bytes(module) * 11, safe_arena_bytes(module) * 10) // 10240) * 1024
    origin = "An estimate and a tenth more"
    if max_ram is not None and max_ram < arena:
        arena, origin = max_ram, "The budget that the model was fitted to"
    yield f"// {origin}. MicroInterpreter::arena_used_bytes() tells what your build needs."
    yield f"#define {macro}_ARENA_SIZE {arena}\n"
    if variables:
        yield "// For MicroResourceVariables::Create."
        yield f"#define {macro}_VARIABLE_COUNT {len(variables)}\n"
    yield '#ifdef __cplusplus\nextern "C" {\n#endif'
    yield f"extern const unsigned char {name}_data[{macro}_SIZE];"
    yield "#ifdef __cplusplus\n}\n#endif"


def _resolver(name: str, flatbuffer: bytes) -> Iterator[str]:
    calls, declarations = set(), set()
    for code in View.root(memoryview(flatbuffer), schema.MODEL)["operator_codes"]:
        operator = code["custom_code"] or BY_CODE[code["builtin_code"]].name
        if code["custom_code"] and operator not in _METHODS:
            register = f"Register_{_identifier(operator)}()"
            declarations.add(f"TFLMRegistration* {register};  // Yours to define.\n")
            calls.add(f"AddCustom({_quoted(operator)}, {register})")
        else:
            calls.add(f"Add{_METHODS.get(operator) or operator.title().replace('_', '')}()")
    yield "#pragma once\n"
    yield '#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"\n'
    yield from sorted(declarations)
    yield f"using {name}_resolver = tflite::MicroMutableOpResolver<{max(1, len(calls))}>;\n"
    yield f"inline TfLiteStatus {name}_add_ops({name}_resolver& resolver) {{"
    yield from (f"  TF_LITE_ENSURE_STATUS(resolver.{call});" for call in sorted(calls))
    yield "  return kTfLiteOk;\n}"


def _described(value: Value) -> str:
    text = f"{type_name(value.dtype)} {list(value.type.sizes or ())}"
    quant = value.type.quant
    return f"{text}, real = {quant.scales[0]:.9g} * (stored - {quant.zero_points[0]})" if quant else text


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _quoted(text: str) -> str:
    """Returns a one-line C string literal, escaped so that a name can end neither it nor a comment around it."""
    data = text.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^\w .:/+-]", lambda byte: b"\\%03o" % byte[0][0], data).decode() + '"'
