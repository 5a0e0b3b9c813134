"""Reads the names of a model's classes."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from litesmith.errors import ConversionError

_FORMS = "give one name on each line, in the order of the classes; or JSON: a list, or a table from number to name"


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The names by class number, from a text file or from JSON such as a Hugging Face `config.json`."""
    file = os.fspath(path)
    try:
        text = Path(path).read_text("utf-8-sig")
        labels = _from_json(json.loads(text)) if file.lower().endswith(".json") else text.rstrip().split("\n")
    except OSError as error:
        raise ConversionError(f"cannot be read: {error.strerror or error}", file=file) from error
    except UnicodeDecodeError as error:
        raise ConversionError("the labels are not UTF-8 text", file=file, hint="save the file as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise ConversionError(f"the labels cannot be read: {error}", file=file, hint=_FORMS) from error
    if any("\0" in label for label in labels):
        raise ConversionError("the labels are not UTF-8 text", file=file, hint="save the file as UTF-8")
    labels = [" ".join(label.split()) for label in labels]
    if not any(labels):
        raise ConversionError("the file holds no labels", file=file, hint=_FORMS)
    return labels


def _from_json(content: Any) -> list[str]:
    if isinstance(content, dict):
        table = content.get("id2label", content)
        if isinstance(table, dict) and all(type(number) is int for number in table.values()):
            table = {str(number): name for name, number in table.items()}  # As Keras's `class_indices`.
        content = [table.get(str(number)) for number in range(len(table))] if isinstance(table, dict) else None
    if not isinstance(content, list) or not all(isinstance(label, str) for label in content):
        raise ValueError("they are not one name for each number from 0 up")
    return content
