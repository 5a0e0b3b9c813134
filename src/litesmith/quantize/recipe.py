"""Recipes: each layer's precision and the repairs to make, as data that users can edit and replay."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import ConversionError
from litesmith.quantize.options import BLOCK_MULTIPLE, REPAIRS, FilePath, Repair

FORMAT_VERSION = 1

LayerMode: TypeAlias = Literal["float", "fp16", "weights", "dynamic", "int8", "int16x8"]
LAYER_MODES: tuple[LayerMode, ...] = get_args(LayerMode)


class Precision(NamedTuple):
    """How one op computes, and how its weights are stored."""

    mode: LayerMode
    weight_bits: int = 8
    block_size: int | None = None
    per_channel: bool = True

    @property
    def bits(self) -> int | None:
        """Of its activations; None if they are floats."""
        return {"int8": 8, "int16x8": 16}.get(self.mode)


FLOAT = Precision("float")
INT8 = Precision("int8")


class Rule(NamedTuple):
    """`layer` is a name in which `*` stands for any text; `op` is an operator such as `CONV_2D`. Empty matches all."""

    precision: Precision
    layer: str = ""
    op: str = ""

    def matches(self, names: Sequence[str], op: str) -> bool:
        if self.op and self.op.upper() != op.upper():
            return False
        if "*" not in self.layer:
            return not self.layer or self.layer in names
        pattern = ".*".join(map(re.escape, self.layer.split("*")))
        return any(re.fullmatch(pattern, name, re.DOTALL) for name in names)


class Recipe(NamedTuple):
    """The last rule that matches a layer counts. With no `repairs`, they are chosen by measuring."""

    default: Precision
    rules: tuple[Rule, ...] = ()
    repairs: tuple[Repair, ...] | None = None

    def encode(self) -> bytes:
        """JSON, with a line for each rule."""
        head = {"version": FORMAT_VERSION, **_fields(self.default)}
        if self.repairs is not None:
            head["repairs"] = self.repairs
        rules = [
            {key: text for key, text in (("layer", rule.layer), ("op", rule.op)) if text} | _fields(rule.precision)
            for rule in self.rules
        ]
        lines = ",".join(f"\n    {json.dumps(rule, ensure_ascii=False)}" for rule in rules)
        entries = [f'  "{key}": {json.dumps(value)}' for key, value in head.items()]
        entries.append(f'  "layers": [{lines}\n  ]' if rules else '  "layers": []')
        return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


def read_recipe(path: FilePath) -> Recipe:
    file = str(path)
    try:
        return _recipe(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise ConversionError(f"cannot read the recipe: {error.strerror or error}", file=file) from error
    except json.JSONDecodeError as error:
        message = f"the recipe is not JSON: {error.msg}, at line {error.lineno}, column {error.colno}"
        raise ConversionError(message, file=file, hint="--save-recipe writes one to start from") from error
    except (UnicodeError, RecursionError) as error:
        raise ConversionError("the recipe is not JSON text", file=file, hint="--save-recipe writes one") from error
    except ValueError as error:
        raise ConversionError(str(error), file=file) from error


def _fields(precision: Precision) -> dict[str, Any]:
    defaults = Precision._field_defaults
    return {key: value for key, value in precision._asdict().items() if key not in defaults or value != defaults[key]}


def _recipe(document: Any) -> Recipe:
    _require_object(document, "the recipe", ("version", "repairs", "layers"))
    if document.get("version") != FORMAT_VERSION:
        raise ValueError(f"the recipe has version {document.get('version')!r}, but we read version {FORMAT_VERSION}")
    repairs, layers = document.get("repairs"), document.get("layers", [])
    if repairs is not None and not (isinstance(repairs, list) and all(repair in REPAIRS for repair in repairs)):
        raise ValueError(f"'repairs' must be a list of some of {', '.join(REPAIRS)}")
    if not isinstance(layers, list):
        raise ValueError("'layers' must be a list")
    rules = tuple(_rule(entry, f"entry {number} of 'layers'") for number, entry in enumerate(layers, 1))
    return Recipe(_precision(document, "the recipe"), rules, None if repairs is None else tuple(repairs))


def _rule(entry: Any, where: str) -> Rule:
    _require_object(entry, where, ("layer", "op"))
    layer, op = entry.get("layer", ""), entry.get("op", "")
    if not (isinstance(layer, str) and isinstance(op, str) and (layer or op)):
        raise ValueError(f"{where} needs a 'layer' or an 'op', as text")
    return Rule(_precision(entry, where), layer, op)


def _precision(entry: dict[str, Any], where: str) -> Precision:
    if entry.get("mode") not in LAYER_MODES:
        raise ValueError(f"{where} needs a 'mode' among {', '.join(LAYER_MODES)}, not {entry.get('mode')!r}")
    precision = Precision(**{key: entry[key] for key in Precision._fields if key in entry})
    block = precision.block_size
    if precision.weight_bits not in (4, 8) or not isinstance(precision.per_channel, bool):
        raise ValueError(f"in {where}, 'weight_bits' must be 4 or 8, and 'per_channel' true or false")
    if block is not None and not (isinstance(block, int) and block > 0 and block % BLOCK_MULTIPLE == 0):
        raise ValueError(f"in {where}, 'block_size' must be a whole number, and a multiple of {BLOCK_MULTIPLE}")
    if block and precision.mode not in ("weights", "dynamic"):
        raise ValueError(f"in {where}, 'block_size' needs the mode weights or dynamic")
    if precision.weight_bits != 8 and precision.mode in ("float", "fp16"):
        raise ValueError(f"in {where}, 'weight_bits' needs a mode with integer weights")
    return precision


def _require_object(entry: Any, where: str, own_keys: tuple[str, ...]) -> None:
    if not isinstance(entry, dict):
        raise ValueError(f"{where} must be a JSON object")
    known = (*own_keys, *Precision._fields)
    if unknown := [key for key in entry if key not in known]:
        raise ValueError(f"{where} has the unknown key '{unknown[0]}'; its keys are {', '.join(known)}")
