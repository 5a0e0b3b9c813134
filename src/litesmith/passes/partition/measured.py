"""Costs that the user measured, from a TOML file. docs/placement.md describes it."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.errors import ConversionError, UsageError
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Op
from litesmith.passes.partition.costs import CostModel, priced_count
from litesmith.passes.partition.marks import CPU, FLOAT, HYBRID, QUANTIZED, converts, inference_type

FORMAT_VERSION = 1
_ANY_OP = "*"


class _Price(NamedTuple):
    fixed: float = 0.0
    per_count: float = 0.0


class MeasuredCosts(CostModel):
    """A device runs what the file prices for it. Ops are not rewritten, since they were measured as they are."""

    def __init__(self, file: str) -> None:
        self._file = file
        try:
            root = tomllib.loads(Path(file).read_text("utf-8"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise self._invalid(f"this is not TOML: {error}") from None
        if root.get("version") != FORMAT_VERSION:
            raise self._invalid(f"expected `version = {FORMAT_VERSION}`, but found {root.get('version', 'no version')}")
        self._table(root, "the file", ("version", "transfer", "conversion", "devices"))
        transfer = self._numbers(root.get("transfer", {}), "transfer", ("per_byte", "fixed"))
        conversion = self._numbers(root.get("conversion", {}), "conversion", ("per_element",))
        self.transfer_per_byte, self.transfer_fixed = transfer.get("per_byte", 0.0), transfer.get("fixed", 0.0)
        self.conversion_per_element = conversion.get("per_element", 0.0)
        self._ops: dict[str, dict[str, _Price]] = {}
        self._nodes: dict[str, dict[str, _Price]] = {}
        for name, device in self._table(root.get("devices", {}), "devices").items():
            self._table(device, f"devices.{name}", ("ops", "nodes"))
            self._ops[name.upper()] = self._prices(device.get("ops", {}), f"devices.{name}.ops")
            self._nodes[name.upper()] = self._prices(device.get("nodes", {}), f"devices.{name}.nodes")
            for key in self._ops[name.upper()]:
                self._check_op_key(key)
        self.devices = list(self._ops)
        if CPU not in self.devices:
            raise self._invalid("there is no [devices.CPU], which runs whatever the others cannot")

    def supports(self, device: str, op: Op) -> bool:
        return op.dialect == "tfl" and (device == CPU or converts(op) or self._price(device, op) is not None)

    def op_cost(self, device: str, op: Op) -> float:
        price = self._price(device, op)
        if price is None:
            raise ConversionError(
                f"{self._file} has no cost for {op.source_name} on {device}",
                at=op.location,
                hint=f'add `{op.source_name} = COST` or `"*" = COST` under [devices.{device}.ops]',
            )
        return price.fixed + price.per_count * (priced_count(op) or 0)

    def _price(self, device: str, op: Op) -> _Price | None:
        nodes, ops, type = self._nodes.get(device, {}), self._ops.get(device, {}), inference_type(op)
        for table, key in (*((nodes, result.name) for result in op.results), (ops, op.source_name), (ops, _ANY_OP)):
            if (price := table.get(f"{key}:{type}", table.get(key))) is not None:
                return price
        return None

    def _prices(self, table: Any, where: str) -> dict[str, _Price]:
        return {
            key: _Price(
                **self._numbers(
                    entry if isinstance(entry, dict) else {"fixed": entry}, f"{where}.{key}", _Price._fields
                )
            )
            for key, entry in self._table(table, where).items()
        }

    def _numbers(self, table: Any, where: str, keys: Collection[str]) -> dict[str, float]:
        for key, value in self._table(table, where, keys).items():
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise self._invalid(f"{where}: '{key}' has to be a number that is not negative, but is {value!r}")
        return {key: float(value) for key, value in table.items()}

    def _table(self, table: Any, where: str, keys: Collection[str] = ()) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise self._invalid(f"{where} has to be a table")
        for key in table:
            if keys and key not in keys:
                raise self._invalid(f"{where} has the unknown key '{key}'", f"its keys are {', '.join(keys)}")
        return table

    def _check_op_key(self, key: str) -> None:
        name, _, type = key.partition(":")
        if name != _ANY_OP and f"tfl.{name}" not in BY_OP_NAME:
            raise self._invalid(f"there is no op '{name}'", "write a builtin's name in lower case, such as conv_2d")
        if type not in ("", FLOAT, HYBRID, *QUANTIZED):
            raise self._invalid(f"there is no inference type '{type}'", f"use {', '.join((FLOAT, HYBRID, *QUANTIZED))}")

    def _invalid(self, message: str, hint: str | None = None) -> UsageError:
        return UsageError(message, file=self._file, hint=hint)
