"""Imports StableHLO bytecode, bare or inside a file that `jax.export` serialized."""

from __future__ import annotations

import re
import struct
from pathlib import Path

from flatbuffers.table import Table

from litesmith.dialects.stablehlo.bytecode import MAGIC, read_bytecode
from litesmith.dialects.tf.xla import choose_platform
from litesmith.errors import ConversionError
from litesmith.importers.selection import Selection
from litesmith.ir import Call, Function, Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.inference import infer_block
from litesmith.ir.verifier import verify

# Where the table `Exported` keeps these fields, as offsets into its vtable.
_PLATFORMS, _ORDERED_EFFECTS, _MODULE = 22, 24, 30


def import_stablehlo(path: Path, selection: Selection) -> Module:
    bytecode, platforms = _unwrapped(path.read_bytes())
    module = read_bytecode(bytecode)
    verify(module)
    if (entry := module.function("main")) is None:
        raise ConversionError("the module has no function @main")
    if platforms is None:  # Bare bytecode does not list its platforms, so the first is used.
        constants = [attrs.get("jax.global_constant") for attrs in entry.attrs.get("arg_attrs", ())]
        platforms = ["", ""] if "_platform_index" in constants[:1] else []
    names = _input_names(entry)[len(platforms) > 1 :]
    choose_platform(entry, platforms)
    inputs, outputs = _distinct(names, "input"), _distinct(_output_names(entry), "output")
    entry.export_as(DEFAULT_SIGNATURE, inputs, outputs)
    for argument, name in zip(entry.arguments, inputs, strict=True):
        argument.name = name
    infer_block(module.body)
    return module


def _unwrapped(data: bytes) -> tuple[bytes, list[str] | None]:
    """The bytecode, and the platforms that it is for."""
    if data.startswith(MAGIC):
        return data, None
    try:
        table = Table(data, int.from_bytes(data[:4], "little"))
        module, platforms, effects = map(table.Offset, (_MODULE, _PLATFORMS, _ORDERED_EFFECTS))
        if effects and table.VectorLen(effects):
            raise ConversionError(
                "the function has ordered effects, such as printing or callbacks", hint="export it without them"
            )
        places = range(table.Vector(platforms), table.Vector(platforms) + 4 * table.VectorLen(platforms), 4)
        return table.String(table.Pos + module), [table.String(place).decode() for place in places]
    except (struct.error, TypeError, ValueError):
        raise ConversionError("this jax.export file is damaged", hint="copy it again") from None


def _input_names(entry: Function) -> list[str]:
    """Returns the inputs' names. For dynamic sizes or several platforms they are on the function that JAX wraps."""
    names = {argument: argument.name for argument in entry.arguments}
    for call in entry.body:
        if isinstance(call, Call) and call.callee == "_wrapped_jax_export_main" and (wrapped := call.function):
            names |= {x: inner.name for x, inner in zip(call.operands, wrapped.arguments, strict=True) if x in names}
    return list(names.values())


def _output_names(entry: Function) -> list[str]:
    table = entry.attrs.get("res_attrs") or [{}] * len(entry.body.results)
    return [str(attrs.get("jax.result_info", "")).removeprefix("result") for attrs in table]


def _distinct(paths: list[str], side: str) -> list[str]:
    """Turns paths into unique names: `params['w'][0]` becomes `params_w_0`. A path without a word gets a number."""
    names = ["_".join(re.findall(r"\w+", path)) for path in paths]
    is_usable = [bool(re.match(r"[^\d]", name)) and names.count(name) == 1 for name in names]
    return [name if is_usable[index] else f"{side}_{index}" for index, name in enumerate(names)]
