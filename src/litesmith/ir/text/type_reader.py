"""Reads types."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Any

from litesmith.ir import dtypes
from litesmith.ir.dtypes import DType
from litesmith.ir.quantization import Quantization
from litesmith.ir.text.scanner import Malformed, Scanner
from litesmith.ir.text.spellings import FunctionType
from litesmith.ir.types import NONE, OpaqueType, Type

_PLAIN_TENSOR = re.compile(r"tensor<[^<>\n]*+>")
_SIZE = re.compile(r"(\d{1,18}|\?)\s*x")
_TYPE_NAME = re.compile(
    r"![\w$.]+|(?:[su]?i\d+|b?f\d+\w*|tf32|index|none|complex|tuple|vector|memref)\b(?![$.])",
)
_ALIAS_DEFINITION = re.compile(r"^[ \t]*([#!][\w$-]+)[ \t]*=\s*", re.MULTILINE)
_SCALE = re.compile(r"(0x[0-9a-fA-F]{16}|[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)(?:\s*:\s*([-+]?\d{1,19}))?")
_STORAGE = re.compile(r"(u|s?)i?(\d+)")


class TypeReader(Scanner):
    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self._tensors: dict[str, Type] = {}
        # Locations' aliases are defined at the end of a file, after their uses.
        self._alias_starts = {found[1]: found.end() for found in _ALIAS_DEFINITION.finditer(text)}
        self._aliases: dict[str, Any] = {}

    def alias(self, name: str, read: Callable[[], Any], start: int) -> Any:
        """Returns the definition of the alias that is used at `start`."""
        if name not in self._aliases:
            if name not in self._alias_starts:
                raise Malformed(f"undefined alias '{name}'", start)
            resume = self.position
            self.move_to(self._alias_starts.pop(name))
            self._aliases[name] = read()
            self.position = resume
        return self._aliases[name]

    def sees_type(self) -> bool:
        return self.sees("tensor<") or _TYPE_NAME.match(self.text, self.position) is not None

    def type(self) -> Type:
        """Reads a type. Each `?` becomes a fresh symbol."""
        if plain := _PLAIN_TENSOR.match(self.text, self.position):
            known = self._tensors.get(plain[0])
            if known is None:
                known = self._tensors[plain[0]] = self._tensor()
                return known
            self.move_to(plain.end())
            return known.with_fresh_symbols()
        if self.next_word() == "tensor":
            return self._tensor()
        if self.sees("("):
            inputs, results = (", ".join(map(str, side)) for side in self.function_type())
            return OpaqueType(f"({inputs}) -> ({results})")
        start = self.position
        name = self.require(_TYPE_NAME, "a type")[0]
        if name[0] == "!" and "." not in name and not self.sees("<"):
            aliased: Type = self.alias(name, self.type, start)
            return aliased.with_fresh_symbols()
        return NONE if name == "none" else OpaqueType(name + self.angled())

    def types(self) -> list[Type]:
        """One type, or any number in parentheses."""
        return self.enclosed("()", self.type) if self.sees("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.enclosed("()", self.type)
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.types()))

    def _tensor(self) -> Type:
        self.expect("tensor", "<")
        sizes: list[int] | None = None
        if self.take("*"):
            self.expect("x")
        else:
            sizes = []
            while size := self.match(_SIZE):
                sizes.append(-1 if size[1] == "?" else int(size[1]))
        element = self._element(sizes)
        if self.take(","):  # An encoding holds hints, such as bounds of dynamic sizes, that change no meaning.
            self.require(re.compile(r"#[\w.]+"), "an encoding")
            self.angled()
        self.expect(">")
        return Type.of(element, sizes) if isinstance(element, DType) else Type.of(element.storage, sizes, element)

    def _element(self, sizes: list[int] | None) -> DType | Quantization:
        start = self.position
        if self.take("!quant.uniform<"):
            if (quantization := self._quantization(sizes)) is not None:
                return quantization
            self.position = start
        for handle in (dtypes.RESOURCE, dtypes.VARIANT):
            if self.sees(f"{handle.name}<") and self.take(handle.name):
                return handle.holding(*self.enclosed("<>", self.type))
        element = self.type()
        if not isinstance(element, OpaqueType):
            raise Malformed("a tensor cannot hold tensors", start)
        if element.dtype.name.startswith("!quant.uniform<") and not self.text.startswith("!quant.", start):
            shape = "*x" if sizes is None else "".join(f"{size}x".replace("-1", "?") for size in sizes)
            return self.type_from(f"tensor<{shape}{element}>").quant or element.dtype  # It came through an alias.
        return element.dtype

    def type_from(self, text: str) -> Type:
        """Parses a type from text that was kept verbatim."""
        try:
            return TypeReader(text, self.file, 1).type()
        except Malformed as fault:
            raise self.malformed(f"in {text}: {fault}") from None

    def _quantization(self, sizes: list[int] | None) -> Quantization | None:
        """What follows `!quant.uniform<`; None for a form that `Quantization` cannot hold."""
        start = self.position
        spelled = self.match(_STORAGE)
        if spelled is None:
            return None
        storage = dtypes.named(f"{'u' if spelled[1] == 'u' else ''}i{spelled[2]}")
        if not storage.is_integer:
            return None
        narrowed = None
        if self.take("<"):
            low = self.integer()
            self.expect(":")
            narrowed = (low, self.integer())
            self.expect(">")
            if not storage.limits[0] <= low < narrowed[1] <= storage.limits[1]:
                raise Malformed(f"the range {low}:{narrowed[1]} does not fit the storage type", start)
        self.expect(":")
        expressed = self.type().dtype
        axis = block_size = None
        if self.take(":"):
            if not self.sees("{"):
                axis = self.integer()
            elif (block_size := _last_axis_block(dict(self.enclosed("{}", self._block)), sizes)) is None:
                return None
        self.expect(",")
        scales, zero_points = zip(*self._scales(), strict=True)
        self.expect(">")
        if axis is None and block_size is None and len(scales) > 1:
            raise Malformed("several scales need an axis", start)
        narrowed = None if narrowed == storage.limits else narrowed
        return Quantization(storage, scales, zero_points, axis, narrowed, expressed, block_size)

    def _block(self) -> tuple[int, int]:
        axis = self.integer()
        self.expect(":")
        return axis, self.integer()

    def _scales(self) -> list[tuple[float, int]]:
        if self.take("{"):
            groups = self.separated(self._scales)
            self.expect("}")
            return [pair for group in groups for pair in group]
        scale, zero_point = self.require(_SCALE, "a scale").groups()
        if scale.startswith("0x"):
            return [(struct.unpack(">d", bytes.fromhex(scale[2:]))[0], int(zero_point or 0))]
        return [(float(scale), int(zero_point or 0))]


def _last_axis_block(blocks: dict[int, int], sizes: list[int] | None) -> int | None:
    """The length of the blocks, if they are runs along the last axis."""
    if not sizes or any(blocks.get(axis, size) != 1 for axis, size in enumerate(sizes[:-1])):
        return None
    return blocks.get(len(sizes) - 1, sizes[-1])
