"""Tables of samples, as spreadsheets and scripts save them: a sample in each row, and maybe its label."""

from __future__ import annotations

import csv
import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array, Function

TABLE_SUFFIXES = (".csv", ".tsv")
LABEL_NAMES = ("label", "labels", "class", "target", "y")

_DELIMITERS = "\t;|,"  # The comma is last, since it is also a decimal sign.
_LINES_FOR_DELIMITER = 50
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TRUTHS = {"true": "1", "false": "0"}


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """The rows of a file below its titles and its header, without row numbers and whatever is empty."""

    def __init__(self, path: Path) -> None:
        self._file = str(path)
        try:
            rows = _read_rows(path)
        except OSError as error:
            raise self._error(f"cannot be read: {error.strerror or error}") from error
        except (UnicodeDecodeError, csv.Error) as error:
            raise self._error(f"it is no table in UTF-8: {error}", 'save it as "CSV UTF-8"') from error
        if not rows:
            raise self._error("the table has no rows")
        width = statistics.mode(_filled_width(row.cells) for row in rows[::-1])
        rows = list(itertools.dropwhile(lambda row: _is_title(row.cells, width), rows))
        self.has_header = len(rows) > 1 and _is_header(rows[0].cells, rows[1].cells)
        names = rows.pop(0).cells if self.has_header else [str(number + 1) for number in range(width)]
        width = max(width, _filled_width(names))
        if ragged := next((row for row in rows if len(row.cells) < width or any(row.cells[width:])), None):
            raise self._error(f"line {ragged.line} has {_filled_width(ragged.cells)} cells, but the table has {width}")
        self.rows, self._names = rows, (names + [""] * width)[:width]
        first = int(self._names[0] in ("", "Unnamed: 0"))  # As pandas writes row numbers.
        self.columns = [column for column in range(first, width) if any(row.cells[column] for row in rows)]

    def label_column(self, named: str | None) -> int | None:
        """The column that `--label-column` names or numbers; else one of a usual name, or the only one of text."""
        if named is None:
            usual = [column for column in self.columns if self._names[column].casefold() in LABEL_NAMES]
            texts = list(filter(self._is_text, self.columns))
            if len(usual) > 1:  # A `y` may be a feature, as beside an `x`.
                usual = [column for column in usual if self._names[column].casefold() != "y"]
            elif usual and self._names[usual[0]].casefold() == "y" and self._find("x") is not None:
                usual = []
            return next((found[0] for found in (usual, texts) if len(found) == 1), None)
        if (column := self._find(named)) is None and named.isdecimal() and 0 < int(named) <= len(self._names):
            return int(named) - 1
        if column is None:
            raise self._error(f"it has no column '{named}'", f"its columns are {self._listed(self.columns)}")
        return column

    def texts(self, column: int) -> list[str]:
        if empty := next((row for row in self.rows if not row.cells[column]), None):
            raise self._error(f"line {empty.line} has nothing in column {self._listed([column])}")
        return [row.cells[column] for row in self.rows]

    def inputs(self, function: Function, label_column: int | None, *, may_window: bool) -> dict[str, Array]:
        """Each input's samples, stacked. With `may_window`, a sequence may take several rows."""
        named = {name: self._find(name) for name in function.input_names}
        types = dict(zip(function.input_names, (value.type for value in function.arguments), strict=True))
        shapes = {name: _sample_shape(type.sizes or ()) for name, type in types.items()}
        if all(column is not None and math.prod(shapes[name]) in (1, -1) for name, column in named.items()):
            return {
                name: self._values([column], types[name].dtype.kind).reshape(-1, *map(abs, shapes[name]))
                for name, column in named.items()
                if column is not None
            }
        if len(named) != 1:
            names = ", ".join(f"'{name}'" for name in named)
            raise self._error(f"the model takes {names}", "give each input a column of its name, or give an .npz")
        [(name, shape)] = shapes.items()
        columns = [column for column in self.columns if column != label_column and not self._is_text(column)]
        size, is_open = math.prod(map(abs, shape)), min(shape, default=0) < 0
        if size == len(columns) or (is_open and shape.count(-1) == 1 and len(columns) % size == 0):
            return {name: self._values(columns, "float").reshape(len(self.rows), *shape)}
        steps = size // max(len(columns), 1)
        if may_window and not is_open and len(shape) > 1 and shape[-1] == len(columns) and steps <= len(self.rows):
            return {name: self._values(columns, "float")[: len(self.rows) // steps * steps].reshape(-1, *shape)}
        raise self._error(
            f"its rows have {len(columns)} values ({self._listed(columns)}), but the input '{name}' is {types[name]}",
            "keep only the model's features, in its order, and the labels; --label-column names the labels' column",
        )

    def _values(self, columns: Sequence[int], kind: str) -> Array:
        if kind == "string":
            return np.array([[row.cells[column] for column in columns] for row in self.rows])
        cells = [(row, column, row.cells[column]) for row in self.rows for column in columns]
        commas = [cell for cell in cells if "," in cell[2]]
        has_points = bool(commas) and any("." in text for _, _, text in cells)
        if commas and (has_points or all(_MAYBE_THOUSANDS.fullmatch(text) for _, _, text in commas)):
            raise self._bad_cell(*commas[0], "whose comma may set thousands apart", "save plain numbers, as 1234.5")
        if bad := next((cell for cell in cells if not _is_number(cell[2])), None):
            raise self._bad_cell(*bad, "which is no number", "fill in the cell, or remove the row or the column")
        numbers = [_TRUTHS.get(text.casefold(), text).replace(",", ".") for _, _, text in cells]
        is_whole = kind != "float" and all(text.lstrip("+-").isdecimal() and len(text) < 19 for text in numbers)
        return np.array(numbers).astype(np.int64 if is_whole else np.float64).reshape(len(self.rows), -1)

    def _is_text(self, column: int) -> bool:
        return not any(_is_number(row.cells[column]) for row in self.rows)

    def _find(self, name: str) -> int | None:
        same = (column for column in self.columns if self._names[column].casefold() == name.casefold())
        return next(same, None) if self.has_header else None

    def _listed(self, columns: Sequence[int]) -> str:
        names = [repr(self._names[column]) if self.has_header else self._names[column] for column in columns]
        return ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])

    def _bad_cell(self, row: Row, column: int, text: str, cause: str, hint: str) -> ConversionError:
        return self._error(f"line {row.line} has {text!r} in column {self._listed([column])}, {cause}", hint)

    def _error(self, message: str, hint: str | None = None) -> ConversionError:
        return ConversionError(message, file=self._file, hint=hint)


def _read_rows(path: Path) -> list[Row]:
    """The rows that are not empty. The delimiter is the first that splits most lines."""

    def rows(delimiter: str) -> Iterator[Row]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]) and not cells[0].startswith("sep="):
                    yield Row(reader.line_num, cells)

    def splits(delimiter: str) -> bool:
        widths = [len(row.cells) for row in itertools.islice(rows(delimiter), _LINES_FOR_DELIMITER)]
        return 2 * sum(width > 1 for width in widths) > len(widths)

    return list(rows(next(filter(splits, _DELIMITERS), ",")))


def _filled_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) <= width // 2 and len(filled) < width - 1 + (width == 2) and not all(map(_is_number, filled))


def _is_header(first: list[str], second: list[str]) -> bool:
    """Whether there is text above a number, or the columns are numbered from 0, as pandas numbers them."""
    filled = [cell for cell in first if cell]
    if len(filled) > 2 and filled == [str(number) for number in range(len(filled))]:
        return True
    pairs = list(zip(first, second, strict=False))
    has_no_numbers = not any(map(_is_number, first + second))
    return has_no_numbers or any(above and not _is_number(above) and _is_number(below) for above, below in pairs)


def _is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None or text.casefold() in _TRUTHS


def _sample_shape(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of one sample, without the batch axis of an input that has one."""
    return sizes[1:] if len(sizes) > 1 or sizes in ((1,), (-1,)) else sizes
